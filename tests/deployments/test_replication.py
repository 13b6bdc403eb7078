"""A logical subscriber and a hot standby."""

import re
import subprocess

import pandas
import pytest
import sqlalchemy
from psycopg import sql
from psycopg.conninfo import make_conninfo

import sqlmine
from harness import servers
from harness.servers import run_sql
from tests.deployments.conftest import wait_until
from tests.support.cli import run_cli
from tests.support.config import RUN_SLOW_TESTS
from tests.support.database import DatabaseFixture
from tests.support.samples import (
    BASKET_COLUMNS,
    ROUTINE_CALLS,
    SAMPLE_EVENT_COLUMNS,
    TEXTBOOK_BASKETS,
    create_sample_table,
)

LOGICAL_SETTINGS = servers.TEST_SETTINGS | {"wal_level": "logical", "wal_retrieve_retry_interval": "100ms"}


@pytest.fixture(scope="module")
def primary_server():
    with servers.start_local_server(servers.find_embedded_binaries(), LOGICAL_SETTINGS) as server:
        yield server


def test_subscriber_keeps_running(primary_server, monkeypatch):
    (dsn, admin_dsn), (_, subscriber_dsn) = primary_server.create_database(), primary_server.create_database()
    publisher = DatabaseFixture(dsn)
    with publisher.db:
        publisher.create_baskets(TEXTBOOK_BASKETS)
        run_sql(admin_dsn, "CREATE PUBLICATION everything FOR ALL TABLES")
        run_sql(admin_dsn, "SELECT pg_create_logical_replication_slot('warehouse', 'pgoutput')")
        run_sql(
            subscriber_dsn,
            "CREATE TABLE source (basket integer, item text)",
            sql.SQL(
                "CREATE SUBSCRIPTION warehouse CONNECTION {} PUBLICATION everything WITH (create_slot = off)"
            ).format(admin_dsn),
        )
        for _ in range(2):
            publisher.db.install()
        assert len(publisher.db.mine_rules([["tea", "jam"]], min_count=1).rules) == 2
        with pytest.raises(sqlmine.OutputConflictError, match="subscriber") as error:
            publisher.mine_rules(min_count=2)
        assert publisher.fetch_value("SELECT to_regclass('o_rules')") is None
        publisher.execute("INSERT INTO source VALUES (9, 'tea')")
        wait_until(lambda: run_sql(subscriber_dsn, "SELECT FROM source WHERE basket = 9"))

        run_sql(subscriber_dsn, *re.findall("CREATE TABLE .*;", error.value.hint))
        publisher.execute("SET sqlmine.subscribers_ready = on")
        publisher.mine_rules(min_count=2)
        publisher.execute("RESET sqlmine.subscribers_ready")
        run_sql(subscriber_dsn, "ALTER SUBSCRIPTION warehouse REFRESH PUBLICATION")
        rule_count = len(publisher.mine_rules(min_count=3).rules)
        wait_until(lambda: run_sql(subscriber_dsn, "SELECT count(*) FROM o_rules") == [(rule_count,)])
        with pytest.raises(sqlmine.OutputConflictError, match="subscriber"):
            publisher.mine_rules(min_count=3, customer="basket")

        with pytest.raises(sqlmine.OutputConflictError, match="subscriber") as error:
            publisher.db.load([["tea", "jam"]], "loaded")
        run_sql(subscriber_dsn, *re.findall("CREATE TABLE .*;", error.value.hint))
        with monkeypatch.context() as patch:
            patch.setenv("PGOPTIONS", re.search('PGOPTIONS="(.*)"', error.value.hint)[1])
            run_cli("load", "-", "loaded", "--dsn", dsn, input="basket,item\n1,tea\n1,jam\n")
        run_sql(subscriber_dsn, "ALTER SUBSCRIPTION warehouse REFRESH PUBLICATION")
        wait_until(lambda: len(run_sql(subscriber_dsn, "TABLE loaded")) == 2)
        publisher.db.load([["bun"]], "loaded", replace=True)
        wait_until(lambda: run_sql(subscriber_dsn, "TABLE loaded") == [(1, "bun")])
        for source in (pandas.DataFrame({"other": [1]}), sqlalchemy.select(sqlalchemy.literal(1).label("other"))):
            with pytest.raises(sqlmine.OutputConflictError, match="subscriber"):
                publisher.db.load(source, "loaded", replace=True)
        run_sql(subscriber_dsn, "DROP SUBSCRIPTION warehouse")


def test_standby_reads_results_and_exports_rows_to_mine(primary_server, single_node_database):
    dsn, _ = primary_server.create_database()
    primary, primary_node = DatabaseFixture(dsn), primary_server.nodes[0]
    with primary.db:
        primary.db.install()
        rule_count = len(primary.mine_rules(TEXTBOOK_BASKETS, min_count=2).rules)
    with servers.start_standby(primary_node) as standby_node:
        standby_dsn = make_conninfo(dsn, port=standby_node.port)
        with sqlmine.connect(standby_dsn) as db:
            assert len(db.bundles("o_rules", value="basket")) > 0
            assert len(db.recommend("o_rules", ["cheese"])) > 0
            with pytest.raises(sqlmine.Error, match="a standby cannot"):
                db.evaluate("o_rules", "source")
            with pytest.raises(sqlmine.Error, match="a standby cannot"):
                db.mine_rules("source", "new", **BASKET_COLUMNS)
        export_command = [primary_node.binaries / "psql", standby_dsn, "--csv", "-c", "SELECT * FROM source"]
        rows = subprocess.run(export_command, capture_output=True, text=True, check=True).stdout
    process = run_cli("rules", "-", "--min-count=2", "--format=csv", "--dsn", single_node_database.dsn, input=rows)
    assert len(process.stdout.splitlines()) == rule_count + 1


@pytest.fixture(scope="module")
def citus_primary_server():
    if not (RUN_SLOW_TESTS and (binaries := servers.find_citus_binaries())):
        pytest.skip("a second Citus cluster needs Citus and SQLMINE_TEST_SLOW=1")
    with servers.start_local_server(binaries, LOGICAL_SETTINGS, citus_workers=2) as server:
        yield server


@pytest.fixture(params=["primary_server", "citus_primary_server"])
def publisher(request):
    """A database with a subscription's slot. Its view "counted" advances the sequence "reads" for each row."""
    dsn, admin_dsn = request.getfixturevalue(request.param).create_database()
    database = DatabaseFixture(dsn)
    with database.db:
        database.db.install()
        create_sample_table(database)
        database.execute(
            """CREATE SEQUENCE reads;
               CREATE FUNCTION count_read(integer) RETURNS boolean STABLE LANGUAGE plpgsql
               AS $$BEGIN RETURN nextval('public.reads') > 0; END$$;
               CREATE VIEW counted AS SELECT * FROM source WHERE count_read(basket::integer)"""
        )
        run_sql(admin_dsn, "CREATE PUBLICATION everything FOR ALL TABLES")
        run_sql(admin_dsn, "SELECT pg_create_logical_replication_slot('unused', 'pgoutput')")
        database.execute("SET max_parallel_workers_per_gather = 0")
        yield database
        run_sql(admin_dsn, "SELECT pg_drop_replication_slot('unused')")


def fetch_table_definitions(database):
    return {
        row[0]
        for row in database.execute(
            """SELECT format('CREATE TABLE public.%I (%s);', tablename,
                             string_agg(format('%I %s', name, type_sql), ', ' ORDER BY column_number))
               FROM pg_publication_tables, sqlmine_internal.list_columns(quote_ident(tablename)::regclass)
               WHERE schemaname = 'public' GROUP BY tablename"""
        )
    }


# Options that are validated against the rows, of which a dry run has none.
OPTION_CALLS = [
    ("mine_rules", BASKET_COLUMNS),
    ("mine_rules", BASKET_COLUMNS | {"must_contain": "milk", "exclude": "bread", "consequent_in": "milk", "top_k": 3}),
    ("mine_rules", BASKET_COLUMNS | {"group_by": "day", "min_count": 1, "taxonomy": "t_taxonomy", "across": True}),
    ("mine_rules", {"target": "day", "attributes": "item"}),
    ("mine_itemsets", BASKET_COLUMNS | {"value": "line_number", "min_value": 3}),
    ("mine_itemsets", BASKET_COLUMNS | {"keep": "closed", "label": "name", "label_source": "names", "min_count": 2}),
    ("compare", BASKET_COLUMNS | {"other_source": "counted", "min_count": 1}),
    ("compare", SAMPLE_EVENT_COLUMNS | {"group_by": "day", "groups": [0, 1], "min_count": 1}),
    ("compare", {"runs": ["a", "p"]}),
    ("mine_sequences", SAMPLE_EVENT_COLUMNS | {"ends_with": "milk", "group_by": "day"}),
    ("dbscan", {"features": "basket,line_number", "min_points": 2}),
    ("dbscan", {"features": "basket,line_number", "eps": 1, "group_by": "day"}),
]


def build_option_call(routine, output, options):
    return lambda db, source: getattr(db, routine)(
        None if "runs" in options else source, output, replace=True, **options
    )


def test_every_routine_fails_before_its_work_with_the_ddl_of_its_tables(publisher):
    calls = ROUTINE_CALLS | {
        **{str(call): build_option_call(call[0], f"o{index}", call[1]) for index, call in enumerate(OPTION_CALLS)},
        "derive": lambda db, source: db.derive_rules("a", replace=True),
        "new_column": lambda db, source: db.mine_rules(source, "r", **BASKET_COLUMNS, customer="day", replace=True),
    }
    publisher.execute("CREATE TABLE names AS SELECT DISTINCT item, name FROM source")
    for name, call in calls.items():
        definitions, ddl = fetch_table_definitions(publisher), set()
        read_count, notice_count = publisher.fetch_value("SELECT nextval('reads')"), len(publisher.notices)
        try:
            call(publisher.db, "counted")
        except sqlmine.OutputConflictError as error:
            ddl = set(re.findall("CREATE TABLE .*;", error.hint))
            assert publisher.fetch_value("SELECT nextval('reads')") == read_count + 1, name
            assert publisher.notices[notice_count:] == [], name
            publisher.execute("SET sqlmine.subscribers_ready = on")
            call(publisher.db, "counted")
            publisher.execute("RESET sqlmine.subscribers_ready")
            call(publisher.db, "counted")
        new_definitions = fetch_table_definitions(publisher) - definitions
        assert {line.split()[2] for line in ddl} == {line.split()[2] for line in new_definitions}, name
        assert name == "new_column" or ddl == new_definitions, name
    assert publisher.fetch_value("SELECT last_value FROM reads") > 100
