"""A run that fails at any stage preserves the previous result, and leaks no work tables."""

import os
import resource
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import sqlmine
from harness import servers
from tests.support.database import DatabaseFixture
from tests.support.samples import ROUTINE_CALLS, create_sample_table

STAGES = [
    ("refresh", "keep"),
    ("rules", "encode"),
    ("rules", "write itemsets"),
    ("sequences", "read"),
    ("dbscan", "write points"),
]


@pytest.fixture(scope="module")
def fault_server():
    """A dedicated server, because the faults include crashes."""
    with servers.start_local_server(servers.find_embedded_binaries()) as server:
        server.dsn, server.admin_dsn = server.create_database()
        database = DatabaseFixture(server.dsn)
        with database.db:
            database.db.install()
        yield server


def connect_with_retry(server):
    deadline = time.monotonic() + 60
    while True:
        try:
            return DatabaseFixture(server.dsn)
        except sqlmine.ServerError:
            assert time.monotonic() < deadline
            time.sleep(0.05)


def read_table_contents(database):
    return {
        name: sorted(map(str, database.execute(f"TABLE {name}")))
        for name in database.list_tables() - {"source"} | {"sqlmine.runs"}
    }


def inject_fault(server, database, fault):
    pid = database.db.session.connection.info.backend_pid
    if fault == "cancel":
        database.db.session.connection.cancel_safe()
    elif fault == "killed backend":
        servers.run_sql(server.admin_dsn, f"SELECT pg_terminate_backend({pid})")
    elif fault == "full disk":
        # With RLIMIT_FSIZE = 0, every file write of the backend fails.
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, 0))
    elif fault == "crash":
        os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("fault", ["cancel", "timeout", "killed backend", "crash", "full disk"])
@pytest.mark.parametrize(("routine", "stage"), STAGES)
def test_fault_preserves_previous_result_and_next_run_succeeds(fault_server, routine, stage, fault):
    database, call_routine = connect_with_retry(fault_server), ROUTINE_CALLS[routine]
    create_sample_table(database)
    ROUTINE_CALLS["period"](database.db, "source")
    call_routine(database.db, "source")
    expected_contents = read_table_contents(database)
    database.execute("DELETE FROM source WHERE basket = 0")
    database.execute("SELECT set_config('sqlmine.pause_at_stage', %s, false)", [stage])
    database.execute(f"SET statement_timeout = {500 if fault == 'timeout' else 0}")

    with ThreadPoolExecutor(1) as pool, psycopg.connect(fault_server.admin_dsn, autocommit=True) as lock_connection:
        lock_connection.execute("SELECT pg_advisory_lock(hashtextextended('sqlmine pause', 0))")
        future = pool.submit(call_routine, database.db, "source")
        while not future.done() and not lock_connection.execute("SELECT FROM pg_locks WHERE NOT granted").rowcount:
            time.sleep(0.005)
        inject_fault(fault_server, database, fault)
        if fault == "full disk":
            lock_connection.close()
        with pytest.raises(sqlmine.CancelledError if fault in ("cancel", "timeout") else sqlmine.ServerError):
            future.result()
    database.db.close()

    time.sleep(0.2 * (fault in ("crash", "full disk")))
    database = connect_with_retry(fault_server)
    with database.db:
        assert read_table_contents(database) == expected_contents
        assert not database.execute("SELECT relname FROM pg_class WHERE relname LIKE 'sqlmine%'")
        input_statistics = call_routine(database.db, "source").run["input"]
        assert input_statistics["rows"] == database.fetch_value("SELECT count(*) FROM source")
