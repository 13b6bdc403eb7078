import json

import pytest

from tests.support.cli import run_cli
from tests.support.config import RUN_SLOW_TESTS
from tests.support.public_data import (
    DATA_DIRECTORY,
    parametrize_reference_results,
    read_dat_file,
    read_reference_results,
    requires_public_data,
)

pytestmark = requires_public_data


def load_dataset(database, entry):
    if "basket" in entry:
        database.db.load(DATA_DIRECTORY / entry["file"], "source")
        return {"basket": entry["basket"], "item": entry["item"]}
    database.create_baskets(read_dat_file(DATA_DIRECTORY / entry["file"]), "integer")
    return {}


def get_itemset_totals(database):
    return tuple(database.execute("SELECT count(*) AS itemsets, sum(count) FROM o_itemsets")[0])


@parametrize_reference_results("rules", "plain")
def test_itemset_and_rule_counts_match_reference(database, entry):
    options = load_dataset(database, entry) | {"min_support": entry["min_support"]}
    result = database.mine_rules(**options, min_confidence=entry["min_confidence"], max_consequent=1)
    assert result.run["input"]["baskets"] == entry["baskets"]
    assert get_itemset_totals(database) == (entry["itemsets"], entry["sum_of_counts"])
    assert len(result.rules) == entry["rules_with_one_consequent"]
    if entry["rules"] < 1_000_000 or RUN_SLOW_TESTS:
        derived_result = database.db.derive_rules(
            "o", min_confidence=entry["min_confidence"], max_results=20_000_000, replace=True
        )
        assert len(derived_result.rules) == entry["rules"]
    if RUN_SLOW_TESTS or entry["baskets"] < 10_000:
        for keep in ("closed", "maximal"):
            assert len(database.mine_itemsets(**options, keep=keep).itemsets) == entry[keep]


@pytest.mark.parametrize("database", ["plain", "citus"], indirect=True)
def test_mushroom_closed_and_maximal_counts_at_low_support(database):
    database.create_baskets(read_dat_file(DATA_DIRECTORY / "baskets/mushroom.dat.gz"), "integer")
    # pyfim counts 12,842 closed sets, because it omits the item that is in every basket.
    for keep, expected_count in (("closed", 12_843), ("maximal", 1442)):
        assert len(database.mine_itemsets(min_support=0.05, keep=keep).itemsets) == expected_count


def test_online_retail_by_country_and_with_shuffled_countries(single_node_database):
    columns = {"basket": "InvoiceNo", "item": "StockCode", "group_by": "Country"}
    single_node_database.db.load(DATA_DIRECTORY / "online_retail.csv.gz", "source", item="StockCode")
    france_result = single_node_database.mine_itemsets(
        **columns | {"group_by": None}, where="Country = 'France'", min_support=0.01, output="france"
    )
    single_node_database.mine_itemsets(**columns, min_support=0.01)
    assert single_node_database.fetch_value("""SELECT count(*) FROM o_itemsets WHERE "Country" = 'France'""") == len(
        france_result.itemsets
    )
    for seed in range(4):
        shuffled_query = f"""SELECT "InvoiceNo", "StockCode", hashtextextended("InvoiceNo", {seed}) & 1 AS "Country"
                       FROM source WHERE "Country" IN ('France', 'Germany')"""
        assert (
            len(
                single_node_database.db.compare(
                    query=shuffled_query, **columns, groups=[0, 1], min_support=0.02
                ).differences
            )
            == 0
        )


def test_online_retail_by_each_algorithm_on_citus(citus_database):
    entry = read_reference_results("rules")[2]
    columns = load_dataset(citus_database, entry)
    for algorithm, partitions in [("auto", None), ("apriori", None), ("partition", 8)]:
        citus_database.mine_itemsets(**columns, min_support=0.005, algorithm=algorithm, partitions=partitions)
        assert get_itemset_totals(citus_database) == (entry["itemsets"], entry["sum_of_counts"]), algorithm


@parametrize_reference_results("sequences", "pgvector")
def test_sequence_counts_match_reference(database, entry):
    result = database.db.mine_sequences(DATA_DIRECTORY / entry["file"], "o", min_support=entry["min_support"])
    assert result.run["input"]["sequences"] == entry["sequences"]
    assert tuple(database.execute("SELECT count(*) AS n, sum(count) FROM o_sequences")[0]) == (
        entry["patterns"],
        entry["sum_of_counts"],
    )


def test_adult_rules_have_requested_consequent(single_node_database):
    process = run_cli(
        "rules",
        DATA_DIRECTORY / "adult.csv.gz",
        "--target=income",
        "--consequent-in=income=large",
        "--format=json",
        "--dsn",
        single_node_database.dsn,
    )
    rules = json.loads(process.stdout)
    assert len(rules) >= 50
    assert max(len(rule["antecedent"]) for rule in rules) > 1
    assert all(rule["lift"] > 1 for rule in rules)
    assert {tuple(rule["consequent"]) for rule in rules} == {("income=large",)}
    assert "skipped 16,281 of 48,842 rows" in process.stderr


@parametrize_reference_results("clusters", "plain")
def test_cluster_counts_match_reference(database, entry):
    database.db.dbscan(
        DATA_DIRECTORY / entry["file"], "o", **{name: entry[name] for name in ("features", "eps", "min_points")}
    )
    select_list = (
        "count(*) AS points, max(cluster) AS clusters, sum(is_core::int) AS core, count(*) - count(cluster) AS noise"
    )
    assert database.execute(f"SELECT {select_list} FROM o_points")[0]._asdict().items() <= entry.items()


def test_groceries_taxonomy_counts_match_reference(database):
    database.db.make_taxonomy(DATA_DIRECTORY / "groceries_taxonomy.csv", "g", levels="item,level2,level1")
    result = database.db.mine_rules(DATA_DIRECTORY / "groceries.csv", taxonomy="g_taxonomy", min_support=0.005)
    assert (len(result.itemsets), len(result.rules)) == (39_602, 77_205)


@pytest.mark.parametrize(
    ("name", "basket_count", "item_count"),
    [("Market_Basket_Optimisation.csv", 7501, 119), ("Groceries_dataset.csv", 14_963, 167)],
)
def test_unprocessed_csv_files_need_no_options(single_node_database, name, basket_count, item_count):
    result = single_node_database.db.mine_rules(DATA_DIRECTORY / "messy" / name)
    assert (result.run["input"]["baskets"], result.run["input"]["items"]) == (basket_count, item_count)
