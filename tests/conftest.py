"""The suite runs on each available back end, and skips the others with a reason."""

import os
import secrets
from contextlib import ExitStack
from functools import cache

import hypothesis
import pytest
from psycopg.conninfo import make_conninfo

import sqlmine
from harness import servers
from tests.support.config import RUN_SLOW_TESTS
from tests.support.database import DatabaseFixture, set_database_settings
from tests.support.samples import create_sample_table

hypothesis.settings.register_profile(
    "quick",
    max_examples=int(os.environ.get("SQLMINE_TEST_EXAMPLES", 12)),
    derandomize=True,
    database=None,
    deadline=None,
    # Each example is a run on a server, so shrinking a failure would take minutes.
    phases=[hypothesis.Phase.explicit, hypothesis.Phase.generate],
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("quick")

CITUS_SKIP_REASON = "Citus not found: set SQLMINE_CITUS_BIN to the bin directory of a PostgreSQL with Citus"


@pytest.fixture(scope="session")
def single_node_server():
    """A server that runs the embedded server's binaries on a temporary data directory."""
    with servers.start_local_server(servers.find_embedded_binaries()) as server:
        yield server


@pytest.fixture(scope="session")
def citus_server():
    binaries = servers.find_citus_binaries() or pytest.skip(CITUS_SKIP_REASON)
    with servers.start_local_server(binaries, citus_workers=2) as server:
        yield server


@pytest.fixture(scope="session")
def docker_server():
    with servers.start_docker_cluster() as server:
        yield server


@pytest.fixture(scope="session")
def get_backend_dsn(request):
    """A function from a back end's name to the DSN of a database in which a non-superuser has installed sqlmine."""

    @cache
    def get_dsn(backend):
        if backend == "dsn":
            dsn = os.environ["SQLMINE_TEST_DSN"]
        else:
            server_fixture = {"citus": "citus_server", "docker": "docker_server"}.get(backend, "single_node_server")
            dsn, admin_dsn = request.getfixturevalue(server_fixture).create_database(pgvector=backend != "plain")
            # Small inputs would otherwise never have a rare item, whose bitmap is built only in the kernel.
            set_database_settings(admin_dsn, max_rare_item_count=2)
        with sqlmine.connect(dsn) as db:
            db.install()
        return dsn

    return get_dsn


def list_backends():
    yield from ("plain", "pgvector", "citus")
    if servers.has_docker():
        yield "docker"
    if os.environ.get("SQLMINE_TEST_DSN"):
        yield "dsn"


def pytest_collection_modifyitems(items):
    """pgvector only counts intersections, so by default only the miners' tests run both with and without it.

    If a Citus cluster has pgvector, it stands in for their run on one node with pgvector.
    """

    def is_redundant(item):
        if item.path.parent.name not in ("itemsets", "rules", "sequences", "limits"):
            return "[plain" in item.name and item.nodeid.replace("[plain", "[pgvector") in node_ids
        return (
            has_pgvector_cluster and "[pgvector" in item.name and item.nodeid.replace("[pgvector", "[plain") in node_ids
        )

    node_ids, has_pgvector_cluster = {item.nodeid for item in items}, servers.has_citus_with_pgvector()
    items[:] = [item for item in items if RUN_SLOW_TESTS or not is_redundant(item)]


@pytest.fixture
def open_database():
    """A function from a DSN to a DatabaseFixture in a new schema, which is dropped at teardown."""
    with ExitStack() as stack:

        def open_in_new_schema(dsn):
            schema = f"test_{secrets.token_hex(4)}"
            servers.run_sql(dsn, f"CREATE SCHEMA {schema}")
            stack.callback(servers.run_sql, dsn, f"DROP SCHEMA {schema} CASCADE")
            database = DatabaseFixture(dsn, schema)
            stack.callback(database.db.close)
            return database

        yield open_in_new_schema


@pytest.fixture(params=list(list_backends()))
def database(request, get_backend_dsn, open_database):
    """A DatabaseFixture, parametrized by back end."""
    return open_database(get_backend_dsn(request.param))


@pytest.fixture
def single_node_database(get_backend_dsn, open_database):
    """A DatabaseFixture for behavior that does not depend on the back end."""
    return open_database(get_backend_dsn("pgvector"))


@pytest.fixture
def citus_database(get_backend_dsn, open_database):
    return open_database(get_backend_dsn("citus"))


@pytest.fixture
def role_databases(single_node_server):
    """(installer, guest) in a new database. The guest role owns guest_schema, and has only SELECT on "source"."""
    dsn, admin_dsn = single_node_server.create_database()
    installer = DatabaseFixture(dsn)
    with installer.db:
        installer.db.install()
        create_sample_table(installer)
        guest_role = f"{installer.fetch_value('SELECT current_user')}_guest"
        servers.run_sql(
            admin_dsn,
            f"CREATE ROLE {guest_role} LOGIN PASSWORD '{single_node_server.password}'; "
            f"CREATE SCHEMA guest_schema AUTHORIZATION {guest_role}; GRANT SELECT ON source TO {guest_role}",
        )
        guest = DatabaseFixture(make_conninfo(dsn, user=guest_role), "guest_schema,public")
        with guest.db:
            yield installer, guest
