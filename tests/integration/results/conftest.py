from collections import namedtuple

import pytest
from psycopg.conninfo import make_conninfo

import sqlmine
from harness import servers
from tests.support.database import DatabaseFixture
from tests.support.samples import create_sample_table

Roles = namedtuple("Roles", "installer guest superuser guest_name")


@pytest.fixture(scope="module", params=["single_node_server", "citus_server"])
def role_dsns(request):
    server = request.getfixturevalue(request.param)
    installer_dsn, superuser_dsn = server.create_database()
    with sqlmine.connect(installer_dsn) as db:
        db.install()
        guest_name = f"{db.execute('SELECT current_user')[0][0]}_guest"
    servers.run_sql(superuser_dsn, f"CREATE ROLE {guest_name} LOGIN PASSWORD '{server.password}'")
    return installer_dsn, make_conninfo(installer_dsn, user=guest_name), superuser_dsn, guest_name


@pytest.fixture
def roles(role_dsns, open_database):
    """Three roles in one schema. The guest may create tables there, and read the sample table."""
    installer_dsn, guest_dsn, superuser_dsn, guest_name = role_dsns
    installer = open_database(installer_dsn)
    create_sample_table(installer)
    installer.execute(f"GRANT ALL ON SCHEMA {installer.schema} TO PUBLIC")
    installer.execute("GRANT SELECT ON source TO PUBLIC")
    guest, superuser = DatabaseFixture(guest_dsn, installer.schema), DatabaseFixture(superuser_dsn, installer.schema)
    with guest.db, superuser.db:
        yield Roles(installer, guest, superuser, guest_name)
