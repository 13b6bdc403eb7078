"""Checks every PL/pgSQL routine's statements against the tables that exist during a run."""

import pytest

from harness import servers
from tests.support.config import require_tool
from tests.support.database import DatabaseFixture
from tests.support.samples import ROUTINE_CALLS, create_sample_table

FINDINGS_QUERY = """
    SELECT p.oid::regproc::text AS routine, finding.lineno, finding.message, finding.detail
    FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang AND l.lanname = 'plpgsql',
         public.plpgsql_check_function_tb(p.oid, fatal_errors => false, extra_warnings => false) finding
    WHERE p.pronamespace IN ('sqlmine'::regnamespace, 'sqlmine_internal'::regnamespace)
"""
CALLS = ROUTINE_CALLS | {"significant_rules": lambda db, source: db.mine_rules(source, basket="basket", item="item")}
CALL_SEQUENCES = [
    ["apriori"],
    ["partition"],
    ["make_taxonomy", "taxonomy"],
    ["period", "refresh"],
    ["negative"],
    ["significant_rules"],
    ["related_by_group"],
    ["values"],
    ["substitutes"],
    ["rules", "evaluate"],
    ["compare_by_customer"],
    ["threshold_search"],
    ["itemize", "itemize_with_stored_bins"],
    ["sequences"],
    ["transitions"],
    ["segments"],
    ["dbscan"],
    ["dbdc"],
]
WORK_TABLES_QUERY = """
    SELECT relname, string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum)
    FROM pg_class JOIN pg_attribute ON attrelid = oid AND attnum > 0
    WHERE relnamespace = pg_my_temp_schema() AND relkind IN ('r', 'v') GROUP BY relname
"""
CITUS_STUBS = """
    CREATE TABLE pg_dist_node (groupid integer, isactive boolean, shouldhaveshards boolean, noderole text);
    CREATE TABLE pg_dist_shard (logicalrelid regclass, shardid bigint, shardminvalue text);
    CREATE TABLE pg_dist_placement (shardid bigint, groupid integer);
    CREATE TABLE pg_dist_partition (logicalrelid regclass, partkey text);
    CREATE FUNCTION column_to_column_name(regclass, text) RETURNS text RETURN '';
    CREATE FUNCTION get_shard_id_for_distribution_column(regclass, integer) RETURNS bigint RETURN 0;
    CREATE FUNCTION create_distributed_table(regclass, text, colocate_with text, shard_count integer DEFAULT 0)
        RETURNS text RETURN '';
"""


@pytest.fixture(scope="module")
def plpgsql_check_database():
    binaries = servers.find_binaries_with_extension("plpgsql_check")
    require_tool(binaries, "plpgsql_check")
    with servers.start_local_server(binaries) as server:
        database = DatabaseFixture(server.dsn)
        with database.db:
            database.db.install()
            database.execute("CREATE EXTENSION plpgsql_check")
            database.execute(CITUS_STUBS)
            create_sample_table(database)
            tables = {}
            for routines in CALL_SEQUENCES:
                tables = get_work_table_columns(database, routines) | tables
        # In a session that has run a routine, plpgsql_check may read a plan that was freed.
        database = DatabaseFixture(server.dsn)
        with database.db:
            for name, columns in tables.items():
                database.execute(f"CREATE TEMPORARY TABLE {name} ({columns})")
            database.execute("SET search_path = pg_catalog, sqlmine_internal, public, pg_temp")
            yield database


def get_work_table_columns(database, routines):
    """Call routines in order, and map each work table that the last one creates to its column definitions."""
    with database.db.session.connection.transaction(force_rollback=True):
        for routine in routines[:-1]:
            CALLS[routine](database.db, "source")
        database.execute("SET LOCAL sqlmine.keep_work_tables = on")
        CALLS[routines[-1]](database.db, "source")
        return dict(database.execute(WORK_TABLES_QUERY))


def test_routines_have_no_findings(plpgsql_check_database):
    findings = plpgsql_check_database.execute(FINDINGS_QUERY)
    assert not findings, "\n".join(map(str, findings))


def test_check_detects_invalid_routine(plpgsql_check_database):
    plpgsql_check_database.execute(
        "CREATE FUNCTION sqlmine_internal.select_undefined_column() RETURNS void LANGUAGE plpgsql "
        "AS 'BEGIN PERFORM undefined_column FROM pg_temp.sqlmine_frequent_itemsets; END'"
    )
    assert "select_undefined_column" in [finding.routine for finding in plpgsql_check_database.execute(FINDINGS_QUERY)]
    plpgsql_check_database.execute("DROP FUNCTION sqlmine_internal.select_undefined_column")
