"""Servers with restrictive settings, event triggers, stale statistics or little memory."""

import re
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import sqlmine
from harness.servers import run_sql
from tests.deployments.conftest import wait_until
from tests.support.config import REPOSITORY_ROOT
from tests.support.database import DatabaseFixture
from tests.support.samples import BASKET_COLUMNS, TEXTBOOK_BASKETS, call_all_routines

EVENT_TRIGGER = """
    CREATE TABLE audit (command text);
    GRANT INSERT ON audit TO PUBLIC;
    CREATE FUNCTION secure_tables() RETURNS event_trigger LANGUAGE plpgsql AS $$
    DECLARE
        name text;
    BEGIN
        INSERT INTO audit VALUES (tg_tag);
        FOR name IN SELECT object_identity FROM pg_event_trigger_ddl_commands()
                    WHERE command_tag IN ('CREATE TABLE', 'CREATE TABLE AS') AND object_type = 'table' LOOP
            EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', name);
        END LOOP;
    END $$;
    CREATE EVENT TRIGGER secure_tables ON ddl_command_end EXECUTE FUNCTION secure_tables()
"""


def test_event_trigger_with_unqualified_names_and_row_security(new_database):
    run_sql(new_database.admin_dsn, EVENT_TRIGGER)
    new_database.db.install()
    for _ in range(2):
        assert len(call_all_routines(new_database)["apriori"].itemsets) == 11
    assert len(new_database.db.mine_itemsets(TEXTBOOK_BASKETS, min_count=2).itemsets) == 11


def test_every_update_and_delete_has_a_where_clause():
    """pg_safeupdate rejects any other."""
    for path in REPOSITORY_ROOT.glob("sql/*/*.sql"):
        for statement in re.findall(
            r"(?:UPDATE \S+(?: \w+)?\s+SET|DELETE FROM)[^;]*", re.sub("--.*", "", path.read_text())
        ):
            while re.search(r"\([^()]*\)", statement):
                statement = re.sub(r"\([^()]*\)", "", statement)
            assert "WHERE" in statement, path


def test_serializable_runs_with_different_outputs_both_commit(new_database):
    new_database.db.install()
    with psycopg.connect(new_database.dsn) as first, psycopg.connect(new_database.dsn) as second:
        first.isolation_level = second.isolation_level = psycopg.IsolationLevel.SERIALIZABLE
        for connection, output in ((first, "a"), (second, "b")):
            sqlmine.connect(connection).mine_rules("source", output, **BASKET_COLUMNS, min_count=2)
    assert new_database.fetch_value("SELECT count(*) FROM sqlmine.runs WHERE is_current") == 2


def test_role_without_create_can_evaluate_and_explain(role_databases):
    installer, guest = role_databases
    installer.mine_rules(min_count=2)
    installer.execute("GRANT SELECT ON o_rules, o_items, o_itemsets TO PUBLIC")
    reader = DatabaseFixture(guest.dsn)
    with reader.db:
        assert list(reader.db.evaluate("o_rules", "source")) == list(installer.db.evaluate("o_rules", "source"))
        assert all(bundle.revenue for bundle in reader.db.bundles("o_rules", value="id"))
        assert reader.db.explain("source", **BASKET_COLUMNS, min_count=2)["itemsets"] == "about 11"


def test_many_runs_in_one_transaction_are_refused_before_the_lock_table_overflows(single_node_database):
    single_node_database.create_baskets(TEXTBOOK_BASKETS)
    with pytest.raises(sqlmine.ServerError, match="Commit between runs"):
        single_node_database.execute(
            "DO $$ BEGIN FOR n IN 1 .. 400 LOOP "
            "CALL sqlmine.mine_rules('source', 'o', 'basket', 'item', min_count => 2, replace => true); "
            "END LOOP; END $$"
        )


def test_runs_do_not_use_parallel_hash_joins(single_node_database):
    """Their hash tables would exceed a container's 64 MB of shared memory."""
    single_node_database.execute(
        "CREATE VIEW source AS SELECT 1 AS basket, current_setting('enable_parallel_hash') AS item"
    )
    assert [row.item for row in single_node_database.mine_itemsets(min_count=1).items] == ["off"]


def test_partitions_depend_on_bytes_and_memory_but_not_on_statistics(single_node_database):
    database = single_node_database
    database.execute("CREATE TABLE source (basket integer, item text) WITH (autovacuum_enabled = off)")
    database.execute(
        "INSERT INTO source SELECT 1, 'a' FROM generate_series(1, 999); DELETE FROM source; ANALYZE source"
    )
    database.execute(
        "INSERT INTO source SELECT n / 4, repeat(md5((n % 50)::text), 32) FROM generate_series(1, 16000) n"
    )
    assert database.mine_itemsets(min_count=999).run["partitions"] <= 2
    database.execute("SET sqlmine.work_mem = '4MB'")
    assert database.mine_itemsets(min_count=999).run["partitions"] >= 6
    database.execute("CREATE VIEW source_view AS TABLE source")
    assert database.mine_itemsets(source="source_view", min_count=999).run["partitions"] >= 6


def test_related_items_of_any_length(single_node_database):
    single_node_database.execute(
        "CREATE TABLE source AS SELECT basket, (SELECT string_agg(md5(n || '.' || k), '') FROM "
        "generate_series(1, 100) k) AS item FROM generate_series(1, 3) basket, generate_series(1, 2) n"
    )
    for _ in range(2):
        assert len(single_node_database.db.related_items("source", "o", **BASKET_COLUMNS, replace=True).related) == 2


def test_another_session_sees_the_stage(single_node_database):
    database, status_query = single_node_database, "SELECT application_name FROM pg_stat_activity WHERE pid = %s"
    database.create_baskets(TEXTBOOK_BASKETS)
    database.execute("SET sqlmine.pause_at_stage = 'write itemsets'")
    pid = database.fetch_value("SELECT pg_backend_pid()")
    with ThreadPoolExecutor(1) as pool, psycopg.connect(database.dsn, autocommit=True) as observer:
        observer.execute("SELECT pg_advisory_lock(hashtextextended('sqlmine pause', 0))")
        run = pool.submit(database.mine_rules, min_count=2)
        wait_until(lambda: observer.execute(status_query, [pid]).fetchone()[0].startswith("sqlmine mine_rules: after "))
    run.result()
    assert database.fetch_value(status_query, [pid]) == "sqlmine"
