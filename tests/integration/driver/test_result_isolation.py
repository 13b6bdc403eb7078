"""A Python result keeps its own rows, and runs with no output leave no tables behind."""

import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import sqlmine
from tests.support.cli import run_cli
from tests.support.results import get_itemset_counts
from tests.support.samples import BASKET_COLUMNS, TEXTBOOK_BASKETS, TEXTBOOK_ITEMSET_COUNTS, create_sample_table


def list_private_tables(database):
    return {name for name in database.list_tables() if name.startswith("sqlmine_tmp_")}


def test_results_with_no_output_keep_their_rows(database):
    first = database.db.mine_rules(TEXTBOOK_BASKETS, min_count=2)
    suggestions = database.db.recommend(first, "milk")
    expected_suggestions = list(suggestions)
    with sqlmine.connect(database.dsn) as other:
        assert get_itemset_counts(other.mine_rules([["x"]], min_count=1)) == {("x",): 1}
        database.db.mine_rules([["y"]], min_count=1)
    assert get_itemset_counts(first) == TEXTBOOK_ITEMSET_COUNTS
    assert "5 baskets" in first.report()
    del first
    database.db.mine_rules([["z"]], min_count=1)
    assert list(suggestions) == expected_suggestions


def test_unreferenced_tables_are_dropped_by_the_next_run_and_all_at_close(database):
    with sqlmine.connect(database.dsn) as db:
        for _ in range(4):
            db.mine_rules(TEXTBOOK_BASKETS, min_count=2)
            assert len(list_private_tables(database)) == 3
    assert database.list_tables() == set()


def test_tables_of_an_ended_connection_are_dropped_by_another(single_node_database):
    database = single_node_database
    with psycopg.connect(database.dsn, autocommit=True) as connection:
        sqlmine.connect(connection).mine_rules(TEXTBOOK_BASKETS, min_count=2)
        pid, abandoned = connection.info.backend_pid, list_private_tables(database)
        database.db.mine_itemsets([["a"]], min_count=1)
        assert abandoned < list_private_tables(database)
    while database.execute("SELECT FROM pg_stat_activity WHERE pid = %s", [pid]):
        time.sleep(0.01)
    database.db.mine_itemsets([["a"]], min_count=1)
    assert not abandoned & list_private_tables(database)


def test_pooled_outputs_expire_after_a_day(single_node_database):
    database = single_node_database
    database.create_baskets(["ab"])
    for age_hours in (23, 25):
        database.mine_itemsets(
            output=f"sqlmine_tmp_0_{int(time.time()) - age_hours * 3600}_000000{age_hours}", min_count=1
        )
    database.db.mine_itemsets([["a"]], min_count=1)
    assert {name[25:33] for name in list_private_tables(database) if name.startswith("sqlmine_tmp_0_")} == {"00000023"}


def test_last_run_names_this_connections_latest_result(database):
    create_sample_table(database)
    run_cli("itemsets", "source", "--basket=basket", "--item=line_number", "--min-count=5", "--dsn", database.dsn)
    database.db.mine_itemsets("source", **BASKET_COLUMNS, min_count=2, period="day")
    assert database.fetch_value("SELECT count(*) FROM last_run_itemsets") == len(TEXTBOOK_ITEMSET_COUNTS)
    rule_count = len(database.db.derive_rules("last_run").rules)
    assert len(database.db.refresh().rules) == database.fetch_value("SELECT count(*) FROM last_run_rules") == rule_count
    assert len(database.db.bundles("last_run_rules", value="line_number"))
    assert len(database.db.rule_baskets("last_run", antecedent="milk", consequent="coffee").baskets) == 4
    database.db.drop_run("last_run")
    assert database.list_tables() == {"source", "last_run_items", "last_run_itemsets"}
    assert database.fetch_value("SELECT count(*) FROM last_run_itemsets") == 7


def test_a_result_that_another_connection_replaced_raises_an_error(single_node_database, tmp_path):
    database = single_node_database
    result = database.mine_rules(TEXTBOOK_BASKETS, min_count=2)
    rules, measures = result.rules, result.measures
    with sqlmine.connect(database.dsn) as other:
        other.mine_rules([["x", "y"]], "o", min_count=1, replace=True)
    for read in (
        rules.to_pandas,
        measures.to_polars,
        result.report,
        lambda: len(rules),
        lambda: list(rules),
        lambda: rules.export(tmp_path / "rules.csv"),
        lambda: database.db.bundles(result),
    ):
        with pytest.raises(sqlmine.UnusableResultError, match="has replaced this result"):
            read()
    assert not list(tmp_path.iterdir())


def test_a_result_follows_its_own_connections_replace_but_its_report_does_not(single_node_database):
    result = single_node_database.mine_rules(TEXTBOOK_BASKETS, min_count=2)
    single_node_database.db.derive_rules("o", min_confidence=1, replace=True)
    assert {rule.confidence for rule in result.rules} == {1}
    with pytest.raises(sqlmine.UnusableResultError, match="has replaced this result"):
        result.report()


def test_a_rollback_restores_last_run_and_leaks_no_table(single_node_database):
    with psycopg.connect(single_node_database.dsn) as connection:
        db = sqlmine.connect(connection)
        for _ in range(3):
            db.mine_rules(TEXTBOOK_BASKETS, min_count=2)
            connection.commit()
            db.mine_rules([["x"]], min_count=1)
            connection.rollback()
            assert len(list_private_tables(single_node_database)) == 3
            assert len(db.bundles("last_run_rules")) == 1


def test_threads_may_share_a_database_object(single_node_database):
    def mine_item(item):
        return get_itemset_counts(single_node_database.db.mine_itemsets([[item]], min_count=1))

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(mine_item, "abc")) == [{(item,): 1} for item in "abc"]


def test_a_named_run_with_period_rejects_a_private_taxonomy(single_node_database):
    create_sample_table(single_node_database)
    taxonomy = single_node_database.db.make_taxonomy("source", levels="item,day").taxonomy
    with pytest.raises(sqlmine.InvalidOptionError, match="taxonomy that refresh can read again"):
        single_node_database.mine_rules(min_count=2, period="day", taxonomy=taxonomy)


def test_a_report_of_derived_rules_names_no_staging_table(single_node_database):
    single_node_database.db.mine_itemsets(TEXTBOOK_BASKETS, "o", min_count=2)
    assert "rules from the stored itemsets" in single_node_database.db.derive_rules("o").report()
