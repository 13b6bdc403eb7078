import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

import sqlmine
from harness import servers
from sqlmine.embedded import account, binaries, watchdog
from tests.support.cli import run_cli

IDLE_CLIENT_SCRIPT = "import sqlmine, sys; db = sqlmine.connect(); print(flush=True); sys.stdin.read()"


@pytest.fixture
def home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("SQLMINE_PG_BIN", str(servers.find_embedded_binaries()))
    monkeypatch.setenv("SQLMINE_HOME", str(tmp_path / "data directory"))
    monkeypatch.delenv("SQLMINE_DSN", raising=False)
    home_directory = account.choose_account().home
    yield home_directory
    shutil.rmtree(home_directory, ignore_errors=True)


def find_postmaster(home_directory):
    return watchdog.find_postmaster(next(path for path in home_directory.glob("data-*") if path.is_dir()))


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_server_is_private_shared_persistent_and_stops_when_unused(home_directory, tmp_path):
    original_mode = tmp_path.stat().st_mode
    run_cli("example", tmp_path / "orders.csv")
    with sqlmine.connect() as db:
        assert db.execute("SHOW listen_addresses") == [("",)]
        assert find_postmaster(home_directory).socket_directory.stat().st_mode & 0o077 == 0
        run_cli("rules", tmp_path / "orders.csv", "--basket=order_id", "--item=name", "--min-support=0.02")
        rule_count = db.execute("SELECT count(*) FROM last_run_rules")[0].count
    assert find_postmaster(home_directory) is None
    assert run_cli("psql", "-Atc", "SELECT count(*) FROM last_run_rules").stdout == f"{rule_count}\n"
    assert find_postmaster(home_directory) is None
    assert tmp_path.stat().st_mode == original_mode


def test_server_stops_after_last_client_is_killed_and_recovers_from_crash(home_directory):
    with subprocess.Popen(
        [sys.executable, "-c", IDLE_CLIENT_SCRIPT], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as client_process:
        client_process.stdout.readline()
        client_process.kill()
    wait_until(lambda: find_postmaster(home_directory) is None)

    with sqlmine.connect() as db:
        db.execute("CREATE TABLE committed_rows AS SELECT 1 AS one")
        os.kill(find_postmaster(home_directory).pid, signal.SIGKILL)
    with sqlmine.connect() as db:
        assert db.execute("TABLE committed_rows") == [(1,)]


@pytest.mark.skipif(os.geteuid() != 0, reason="requires root: other users run the server under their own UID")
def test_root_uses_system_directory_without_user_namespaces(tmp_path, monkeypatch):
    system_binaries = binaries._find_system_binaries() or pytest.skip("no system installation of PostgreSQL was found")
    monkeypatch.setenv("SQLMINE_PG_BIN", str(system_binaries[max(system_binaries)]))
    monkeypatch.setenv("SQLMINE_HOME", str(tmp_path))
    monkeypatch.setattr(account, "_is_wrapper_usable", lambda _: False)
    try:
        with sqlmine.connect() as db:
            assert db.execute("SHOW data_directory")[0][0].startswith("/var/lib/sqlmine-")
    finally:
        shutil.rmtree(account.choose_account().home, ignore_errors=True)


def test_failed_download_falls_back_to_system_binaries_or_raises_install_hint(tmp_path, monkeypatch):
    def raise_network_error(_):
        raise OSError("offline")

    monkeypatch.delenv("SQLMINE_PG_BIN", raising=False)
    monkeypatch.setattr(binaries, "download_binaries", raise_network_error)
    monkeypatch.setattr(binaries, "_find_system_binaries", lambda: {15: tmp_path})
    assert binaries.find_binaries(tmp_path, print) == (tmp_path, 15)
    monkeypatch.setattr(binaries, "_find_system_binaries", dict)
    with pytest.raises(sqlmine.ServerError, match="apt install postgresql"):
        binaries.find_binaries(tmp_path, print)
