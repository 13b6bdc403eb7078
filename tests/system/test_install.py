import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import sqlmine
from harness import servers
from sqlmine import install
from tests.support.cli import run_cli
from tests.support.database import DatabaseFixture
from tests.support.results import get_itemset_counts
from tests.support.samples import TEXTBOOK_BASKETS


@pytest.fixture(params=["single_node_server", "citus_server"])
def empty_database(request):
    server = request.getfixturevalue(request.param)
    dsn, admin_dsn = server.create_database()
    database = DatabaseFixture(dsn)
    database.admin_dsn, database.server = admin_dsn, server
    with database.db:
        yield database


def test_reinstall_and_uninstall_preserve_user_objects(empty_database):
    with pytest.raises(sqlmine.InstallError, match="sqlmine install"):
        empty_database.mine_rules(TEXTBOOK_BASKETS, min_count=2)
    run_cli("install", "--dsn", empty_database.dsn)
    empty_database.mine_rules(min_count=2)
    empty_database.execute("CREATE VIEW user_view AS SELECT id, sqlmine.version() FROM sqlmine.runs")
    empty_database.execute("CREATE PROCEDURE sqlmine.mine_rules(source regclass) LANGUAGE sql AS 'SELECT 1'")
    empty_database.db.install()
    assert empty_database.fetch_value("SELECT count(*) FROM user_view") == 1
    assert empty_database.fetch_value("SELECT count(*) FROM pg_proc WHERE proname = 'mine_rules'") == 1

    with pytest.raises(sqlmine.InstallError, match=r"view .*user_view depends"):
        empty_database.db.uninstall()
    empty_database.execute("DROP VIEW user_view")
    run_cli("uninstall", "--dsn", empty_database.dsn)
    assert empty_database.fetch_value("SELECT count(*) FROM pg_namespace WHERE nspname LIKE 'sqlmine%'") == 0
    assert empty_database.fetch_value("SELECT count(*) FROM o_itemsets") == 11


def test_sql_command_output_installs_through_psql(empty_database):
    psql_command = [servers.find_embedded_binaries() / "psql", "-v", "ON_ERROR_STOP=1", "-q", empty_database.dsn]
    subprocess.run(psql_command, input=run_cli("sql").stdout, text=True, check=True)
    assert len(empty_database.mine_itemsets(TEXTBOOK_BASKETS, min_count=2).itemsets) == 11


def test_concurrent_installs_succeed(empty_database):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: run_cli("install", "--dsn", empty_database.dsn), range(2)))
    assert len(empty_database.mine_itemsets(TEXTBOOK_BASKETS, min_count=2).itemsets) == 11


def test_version_mismatch_is_rejected(single_node_server):
    dsn, _ = single_node_server.create_database()
    with sqlmine.connect(dsn) as db:
        db.install()
        db.execute("CREATE OR REPLACE FUNCTION sqlmine.version() RETURNS text LANGUAGE sql RETURN '9.0'")
        db.execute("CREATE OR REPLACE VIEW sqlmine.migrations AS SELECT '9999_future' AS name")
        with pytest.raises(sqlmine.InstallError, match=r"has sqlmine 9\.0"):
            db.mine_rules("t", basket="b", item="i")
        with pytest.raises(sqlmine.InstallError, match="newer"):
            db.install()


def test_create_extension(empty_database):
    with servers.open_extension_directory(empty_database.server.nodes[0].binaries) as directory:
        if run_cli("extension", directory, check=False).returncode:
            pytest.skip(f"{directory} is not writable")
        empty_database.execute("CREATE EXTENSION sqlmine")
    assert len(empty_database.mine_rules(TEXTBOOK_BASKETS, min_count=2, min_confidence=0.6).rules) == 14
    with pytest.raises(sqlmine.InstallError, match="extension"):
        empty_database.db.install()
    empty_database.execute("DROP EXTENSION sqlmine")
    assert empty_database.fetch_value("SELECT count(*) FROM o_rules") == 14


@pytest.fixture
def is_pgvector_usable(single_node_server):
    """pgvector before version 0.7 has no Hamming distance, so sqlmine must not use it."""
    rows = servers.run_sql(
        single_node_server.dsn, "SELECT default_version FROM pg_available_extensions WHERE name = 'vector'"
    )
    if not rows:
        pytest.skip("this PostgreSQL has no pgvector")
    return [*map(int, rows[0][0].split("."))] >= [0, 7]


def test_pgvector_availability_is_detected_per_run(single_node_server, is_pgvector_usable):
    dsn, admin_dsn = single_node_server.create_database()
    database = DatabaseFixture(dsn)
    with database.db:
        database.db.install()
        results = [database.mine_itemsets(TEXTBOOK_BASKETS, min_count=2, output="without")]
        for statement in ("CREATE EXTENSION vector", "CREATE SCHEMA other; ALTER EXTENSION vector SET SCHEMA other"):
            servers.run_sql(admin_dsn, statement)
            results.append(database.mine_itemsets(min_count=2, output=f"o{len(results)}"))
        assert [result.run["plan"]["pgvector"] for result in results] == [False, is_pgvector_usable, False]
        assert get_itemset_counts(results[0]) == get_itemset_counts(results[1]) == get_itemset_counts(results[2])


@pytest.mark.parametrize("extension_schema", ["public", "extensions"])
def test_pgvector_in_any_schema_can_be_dropped_during_session(single_node_server, is_pgvector_usable, extension_schema):
    dsn, admin_dsn = single_node_server.create_database()
    servers.run_sql(
        admin_dsn,
        f"CREATE SCHEMA IF NOT EXISTS {extension_schema}; GRANT USAGE ON SCHEMA {extension_schema} TO PUBLIC; "
        f"CREATE EXTENSION vector SCHEMA {extension_schema}",
    )
    database = DatabaseFixture(dsn)
    with database.db:
        database.db.install()
        first_result = database.mine_itemsets(TEXTBOOK_BASKETS, min_count=2, output="first")
        servers.run_sql(admin_dsn, "DROP EXTENSION vector")
        second_result = database.mine_itemsets(min_count=2)
        assert [result.run["plan"]["pgvector"] for result in (first_result, second_result)] == [
            is_pgvector_usable,
            False,
        ]
        assert get_itemset_counts(first_result) == get_itemset_counts(second_result)


def test_migrated_schema_equals_new_installation(single_node_server, monkeypatch):
    (migrated_dsn, _), (new_dsn, _) = single_node_server.create_database(), single_node_server.create_database()
    migrations = install._list_migrations()
    database = DatabaseFixture(migrated_dsn)
    with database.db:
        for migration_count in range(1, len(migrations) + 1):
            monkeypatch.setattr(
                install, "_list_migrations", lambda migration_count=migration_count: migrations[:migration_count]
            )
            database.db.install()
            database.mine_itemsets(TEXTBOOK_BASKETS, min_count=2)
        assert database.fetch_value("SELECT count(*) FROM sqlmine.runs") == len(migrations)
    run_cli("install", "--dsn", new_dsn)

    def dump_schema(dsn):
        command = [
            single_node_server.nodes[0].binaries / "pg_dump",
            "--schema-only",
            "--no-owner",
            "--schema=sqlmine*",
            dsn,
        ]
        return re.sub(
            r"\\(un)?restrict .*", "", subprocess.run(command, capture_output=True, text=True, check=True).stdout
        )

    assert dump_schema(migrated_dsn) == dump_schema(new_dsn)
    assert "CREATE POLICY" in dump_schema(new_dsn)


def test_install_grants_execute_despite_default_privileges(empty_database):
    empty_database.execute("ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON ROUTINES FROM PUBLIC")
    empty_database.db.install()
    assert empty_database.fetch_value(
        "SELECT has_function_privilege('public', 'sqlmine_internal.mine_eclat'::regproc, 'EXECUTE')"
    )
    assert len(empty_database.mine_itemsets(TEXTBOOK_BASKETS, min_count=2).itemsets) == 11


def test_pg_tle_script_passes_the_extension_script_as_one_literal():
    script = run_cli("sql", "--client=pg_tle").stdout
    call, body, end = script.split("$_pgtle_$")
    assert (call.split(", ")[:2], end) == (
        ["SELECT pgtle.install_extension('sqlmine'", f"'{sqlmine.__version__}'"],
        ");\n",
    )
    assert install.build_extension_files()[f"sqlmine--{sqlmine.__version__}.sql"].endswith(body)
    assert script.isascii()
