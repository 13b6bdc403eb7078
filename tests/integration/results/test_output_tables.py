import re
from contextlib import nullcontext

import psycopg
import pytest

import sqlmine
from tests.support.samples import ROUTINE_CALLS, TEXTBOOK_BASKETS, create_sample_table

EXPECTED_TABLES = {"source", "o_items", "o_itemsets", "o_rules"}


def test_run_creates_only_logged_result_tables(database):
    settings_query = "SELECT name, setting FROM pg_settings"
    database.mine_rules(TEXTBOOK_BASKETS, min_count=2)
    with database.db.session.open_transaction():
        expected_settings = database.execute(settings_query)
        for algorithm in ("apriori", "partition", "auto"):
            database.mine_rules(min_count=2, algorithm=algorithm)
        assert database.execute(settings_query) == expected_settings
    assert database.list_tables() == EXPECTED_TABLES
    assert database.fetch_value("SELECT relpersistence FROM pg_class WHERE oid = 'o_rules'::regclass") == "p"


def test_existing_output_requires_replace(single_node_database):
    single_node_database.mine_rules(TEXTBOOK_BASKETS, min_count=2)
    with pytest.raises(sqlmine.OutputConflictError, match="replace => true"):
        single_node_database.mine_rules(min_count=1, replace=False)


def test_unmanaged_table_is_not_replaced(single_node_database):
    single_node_database.create_table("o_rules", "user_column int", [(1,)])
    with pytest.raises(sqlmine.OutputConflictError, match="did not create it"):
        single_node_database.mine_rules(TEXTBOOK_BASKETS, min_count=2)
    assert single_node_database.fetch_value("TABLE o_rules") == 1


def test_replace_preserves_views_grants_and_comments(database):
    database.mine_rules(TEXTBOOK_BASKETS, min_count=2)
    database.execute("CREATE VIEW total AS SELECT count(*) FROM o_itemsets")
    database.execute("GRANT SELECT ON o_itemsets TO PUBLIC")
    database.execute("COMMENT ON TABLE o_itemsets IS 'for the dashboard'")
    database.mine_rules(min_count=3)
    assert database.fetch_value("TABLE total") == 8
    assert database.fetch_value("SELECT has_table_privilege('public', 'o_itemsets', 'SELECT')")


def test_column_change_preserves_grants_or_reports_dependent_view(single_node_database):
    single_node_database.mine_rules(TEXTBOOK_BASKETS, min_count=2)
    single_node_database.execute("GRANT SELECT ON o_rules TO PUBLIC")
    single_node_database.execute("CREATE VIEW dashboard AS TABLE o_rules")
    with pytest.raises(sqlmine.OutputConflictError, match="dashboard"):
        single_node_database.mine_rules([[1, 2]], min_count=1)
    assert single_node_database.fetch_value("SELECT count(*) FROM o_itemsets") == 11
    single_node_database.execute("DROP VIEW dashboard")
    assert len(single_node_database.mine_rules(min_count=1).rules) == 2
    assert single_node_database.fetch_value("SELECT has_table_privilege('public', 'o_rules', 'SELECT')")


def test_older_snapshot_reads_previous_rows(single_node_database):
    single_node_database.mine_rules(TEXTBOOK_BASKETS, min_count=2)
    with psycopg.connect(single_node_database.dsn) as reader:
        reader.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        reader.execute("SELECT 1")
        single_node_database.mine_rules(min_count=3)
        assert reader.execute("SELECT count(*) FROM o_itemsets").fetchone() == (11,)


def test_replace_from_stale_snapshot_is_rejected(single_node_database):
    single_node_database.mine_itemsets(TEXTBOOK_BASKETS, min_count=9)
    with psycopg.connect(single_node_database.dsn) as stale_connection:
        stale_connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        stale_connection.execute("SELECT 1")
        single_node_database.mine_itemsets(min_count=3)
        with pytest.raises(sqlmine.ServerError, match="a concurrent run"):
            sqlmine.connect(stale_connection).mine_itemsets(
                "source", "o", basket="basket", item="item", min_count=2, replace=True
            )
    assert single_node_database.fetch_value("SELECT count(*) FROM o_itemsets") == 8


def test_replacing_itemsets_deletes_stale_rules(single_node_database):
    single_node_database.mine_rules(TEXTBOOK_BASKETS, min_count=2)
    single_node_database.mine_itemsets(min_count=5)
    assert single_node_database.fetch_value("SELECT count(*) FROM o_rules") == 0


def test_derive_rules_requires_all_subsets(single_node_database):
    with pytest.raises(sqlmine.UnusableResultError, match="o_itemsets does not exist"):
        single_node_database.db.derive_rules("o")
    for missing_itemset in ("{milk}", "{cheese,coffee}", "{coffee,milk}"):
        single_node_database.mine_itemsets(TEXTBOOK_BASKETS, min_count=2)
        single_node_database.execute("DELETE FROM o_itemsets WHERE items = %s", [missing_itemset])
        with pytest.raises(sqlmine.UnusableResultError, match="without their subsets"):
            single_node_database.db.derive_rules("o")


def test_routines_can_be_repeated_in_one_transaction(database, monkeypatch):
    create_sample_table(database)
    row_counts = []
    with database.db.session.open_transaction():
        # As in psql or a DO block. A savepoint would invalidate PostgreSQL's cached plans.
        monkeypatch.setattr(database.db.session, "open_transaction", nullcontext)
        for _ in range(2):
            for call in ROUTINE_CALLS.values():
                call(database.db, "source")
            database.db.mine_rules("source", "automatic", basket="basket", item="item")
            created_tables = sorted(database.list_tables() - {"source"})
            row_counts.append({table: database.execute(f"SELECT count(*) FROM {table}") for table in created_tables})
            database.execute(f"DROP TABLE {', '.join(created_tables)}")
    assert row_counts[0] == row_counts[1]
    assert row_counts[0]["a_itemsets"] == [(11,)]


def test_scalar_sql_functions_do_not_read_work_tables(single_node_database):
    """A PL/pgSQL expression caches the function's plan for the transaction, even after the table is dropped."""
    bodies = single_node_database.execute(
        """SELECT proname, prosrc FROM pg_proc JOIN pg_language l ON l.oid = prolang
           WHERE pronamespace = 'sqlmine_internal'::regnamespace AND lanname = 'sql'
             AND NOT proretset AND prorettype <> 'void'::regtype"""
    )
    assert bodies
    assert [name for name, body in bodies if "pg_temp." in re.sub(r"(?s)\$q\$.*?\$q\$|'[^']*'", "", body)] == []
