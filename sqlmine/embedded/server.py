"""Starts the embedded server on demand, and shares it between processes."""

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from psycopg.conninfo import make_conninfo

from sqlmine.embedded import watchdog
from sqlmine.embedded.account import Account, choose_account
from sqlmine.embedded.binaries import find_binaries
from sqlmine.errors import ServerError

_USER = "postgres"
_PORT = 5432


def _build_settings() -> dict[str, object]:
    cpu_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return {
        "listen_addresses": "",
        "port": _PORT,
        "shared_buffers": "256MB",
        "max_wal_size": "4GB",
        # There is no replica, so bulk writes to a new table can skip the WAL.
        "wal_level": "minimal",
        "max_wal_senders": 0,
        "max_parallel_workers_per_gather": cpu_count - 1,
        "max_parallel_workers": cpu_count,
        "max_worker_processes": cpu_count + 4,
        # POSIX shared memory uses /dev/shm, whose 64 MB in containers is too small for a large parallel join.
        "dynamic_shared_memory_type": "sysv" if sys.platform == "linux" else "posix",
        "client_connection_check_interval": "1s",
        "timezone": "UTC",
    }


def _try_lock(lock_file: IO[str]) -> bool:
    try:
        fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def create_cluster(account: Account, binaries: Path, data_directory: Path) -> None:
    staging_directory = data_directory.with_name(f"{data_directory.name}.new")
    shutil.rmtree(staging_directory, ignore_errors=True)
    staging_directory.mkdir(mode=0o700)
    account.change_owner(staging_directory)
    options = ["--username", _USER, "--auth-local=trust", "--auth-host=reject", "--encoding=UTF8", "--locale=C"]
    initdb = account.start_process(
        [binaries / "initdb", *options, staging_directory], stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    initdb_output = initdb.communicate()[0].decode(errors="replace")
    if initdb.returncode:
        raise ServerError(f"the embedded database could not be created in {data_directory}", initdb_output[-1000:])
    staging_directory.rename(data_directory)


def start_server(
    account: Account, binaries: Path, data_directory: Path, settings: dict[str, object]
) -> watchdog.Postmaster:
    # A Unix socket path is limited to about 100 bytes, which data_directory may exceed.
    socket_directory = Path(tempfile.mkdtemp(prefix="sqlmine-", dir="/tmp"))
    account.change_owner(socket_directory)
    log_path = data_directory.with_name(f"{data_directory.name}.log")
    with log_path.open("wb") as log_file:
        options = [f"--{name}={value}" for name, value in settings.items()]
        process = account.start_process(
            [binaries / "postgres", "-D", data_directory, "-k", socket_directory, *options],
            stdout=log_file,
            stderr=log_file,
        )
    while process.poll() is None:
        if (postmaster := watchdog.find_postmaster(data_directory)) and postmaster.status == "ready":
            # Reap the process on exit: PostgreSQL treats a zombie process as a running server.
            threading.Thread(target=process.wait, daemon=True).start()
            return postmaster
        time.sleep(0.005)
    shutil.rmtree(socket_directory, ignore_errors=True)
    raise ServerError(
        f"the embedded server did not start; its log is {log_path}", log_path.read_text(errors="replace")[-1000:]
    )


def _start_watchdog(data_directory: Path, clients_lock_path: Path) -> None:
    # The lock file name is shared with other installed versions of sqlmine, so it must not change.
    with data_directory.with_name(f"{data_directory.name}.keeper.lock").open("a") as watchdog_lock:
        if _try_lock(watchdog_lock):
            subprocess.run(
                [
                    sys.executable,
                    "-I",
                    "-S",
                    watchdog.__file__,
                    data_directory,
                    clients_lock_path,
                    str(watchdog_lock.fileno()),
                ],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                pass_fds=[watchdog_lock.fileno()],
                start_new_session=True,
                check=True,
            )


def _ensure_server_ready(account: Account, binaries: Path, data_directory: Path) -> watchdog.Postmaster:
    while postmaster := watchdog.find_postmaster(data_directory):
        if postmaster.status == "ready":
            return postmaster
        time.sleep(0.05)
    return start_server(account, binaries, data_directory, _build_settings())


@contextmanager
def use_server(log_message: Callable[[str], None]) -> Iterator[str]:
    """Yield the DSN of the embedded server, which runs until its last client exits."""
    account = choose_account()
    account.home.mkdir(mode=0o711 if account.user else 0o700, parents=True, exist_ok=True)
    with (account.home / "start.lock").open("a") as start_lock:
        fcntl.flock(start_lock, fcntl.LOCK_EX)
        binaries, major_version = find_binaries(account.home, log_message)
        data_directory = account.home / f"data-{major_version}"
        clients_lock_path = account.home / f"data-{major_version}.users.lock"
        with clients_lock_path.open("a") as clients_lock:
            fcntl.flock(clients_lock, fcntl.LOCK_SH)
            if not data_directory.exists():
                create_cluster(account, binaries, data_directory)
            _start_watchdog(data_directory, clients_lock_path)
            postmaster = _ensure_server_ready(account, binaries, data_directory)
            fcntl.flock(start_lock, fcntl.LOCK_UN)
            try:
                yield make_conninfo(
                    host=str(postmaster.socket_directory),
                    port=_PORT,
                    user=_USER,
                    dbname="postgres",
                    sslmode="disable",
                )
            finally:
                fcntl.flock(clients_lock, fcntl.LOCK_UN)
                if _try_lock(clients_lock):
                    watchdog.stop_server(data_directory)
                else:
                    # Returns immediately if other clients remain; otherwise blocks until the watchdog stops the server.
                    fcntl.flock(clients_lock, fcntl.LOCK_SH)


def find_psql() -> str:
    binaries, _ = find_binaries(choose_account().home, lambda _: None)
    return str(binaries / "psql")
