import time

import pytest

from tests.support.database import DatabaseFixture
from tests.support.samples import create_sample_table


def wait_until(condition, timeout_seconds=60):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, "timeout"
        time.sleep(0.05)


@pytest.fixture
def new_database(single_node_server):
    """A new database with the table "source", and without sqlmine."""
    dsn, admin_dsn = single_node_server.create_database()
    database = DatabaseFixture(dsn)
    database.admin_dsn = admin_dsn
    with database.db:
        create_sample_table(database)
        yield database
