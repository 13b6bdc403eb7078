import random

import pytest

from tests.support import oracles
from tests.support.config import ALGORITHMS, parametrize_algorithms
from tests.support.results import get_itemset_counts, get_rule_counts
from tests.support.samples import TEXTBOOK_BASKETS, generate_sparse_baskets


def get_level_values(result, key):
    return [level[key] for level in result.run["levels"]]


def test_apriori_top_k_repeats_search_in_one_run(single_node_database):
    result = single_node_database.mine_itemsets(["a", "b"] * 7 + ["ab"], top_k=3, algorithm="apriori")
    assert get_itemset_counts(result) == {("a",): 8, ("b",): 8, ("a", "b"): 1}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(("counting", "partitions"), [("projection", 1), ("bitmaps", 1), ("projection", 3)])
def test_sparse_itemsets_match_brute_force(database, algorithm, counting, partitions):
    # Three frequent items produce prefix classes and bitmaps longer than one block.
    baskets = [
        basket + [-1, -2, -3][index % 7 // 5 :] for index, basket in enumerate(generate_sparse_baskets(1, 3000, 600))
    ]
    result = database.mine_itemsets(baskets, min_count=4, algorithm=algorithm, partitions=partitions, counting=counting)
    assert result.run["plan"]["counting"] == counting
    assert get_itemset_counts(result) == oracles.compute_frequent_itemsets(baskets, min_count=4)


def test_textbook_example(database):
    result = database.mine_rules(TEXTBOOK_BASKETS, min_support=0.4, min_confidence=0.6, algorithm="apriori")
    assert get_level_values(result, "survivors") == [5, 5, 1]
    assert get_level_values(result, "candidates")[1:] == [10, 1]
    assert all(seconds > 0 for seconds in get_level_values(result, "seconds"))
    rules = {(tuple(rule.antecedent), tuple(rule.consequent)): rule for rule in result.rules}
    assert len(rules) == 14
    assert rules[("milk",), ("cheese", "coffee")].confidence == 3 / 4
    bread_rule = rules[("bread",), ("milk",)]
    assert bread_rule[2:] == pytest.approx((2, 2 / 5, 2 / 3, 5 / 6, -2 / 25, 3 / 5, 3, 4))


def test_duplicate_item_counts_once_per_basket(database):
    result = database.mine_rules(["abb", "a"], min_count=1)
    assert get_rule_counts(result)[("a",), ("b",)] == (1, 2, 1)
    assert get_itemset_counts(result)[("a",)] == 2


def test_run_log_counts_skipped_rows_empty_baskets_and_duplicates(database):
    database.create_table(
        "source", "basket int, item text", [(1, "a"), (1, "a"), (1, None), (2, None), (None, "a"), (None, "b")]
    )
    result = database.mine_itemsets(min_count=1)
    assert [(row.items, row.support) for row in result.itemsets] == [(["a"], 0.5)]
    assert result.run["input"].items() >= {
        "rows": 6, "baskets": 2, "rows_without_basket": 2, "empty_baskets": 1, "repeated_items": 1
    }.items()  # fmt: skip


@parametrize_algorithms
def test_itemset_size_is_unlimited_by_default(database, algorithm):
    assert len(database.mine_itemsets([range(11)], min_count=1, algorithm=algorithm).itemsets) == 2047


def test_each_candidate_is_generated_once(database):
    assert get_level_values(database.mine_rules(["abcd"], min_count=1, algorithm="apriori"), "candidates") == [
        4,
        6,
        4,
        1,
    ]


def test_candidates_are_pruned_by_their_subsets(single_node_database):
    result = single_node_database.mine_itemsets(["ab", "ac", "b", "c", "b", "c"], min_count=1, algorithm="apriori")
    assert get_level_values(result, "candidates") == [3, 3]


def test_special_items_round_trip(database):
    items = ["007", "7", "a,b", "NULL", "{x}", 'O\'Neil "x"', "日本茶", ""]
    result = database.mine_itemsets([items], min_count=1)
    assert {row.item for row in result.items} == set(items)
    assert set(max(get_itemset_counts(result), key=len)) == set(items)


@parametrize_algorithms
def test_long_basket_increments_each_count_by_one(database, algorithm):
    rng = random.Random(1)
    baskets = [rng.sample(range(600), 3) for _ in range(10_000)]
    original_counts = get_itemset_counts(database.mine_itemsets(baskets, min_count=19, algorithm=algorithm))
    extended_counts = get_itemset_counts(
        database.mine_itemsets([*baskets, range(2000)], min_count=20, algorithm=algorithm)
    )
    assert extended_counts == {items: count + 1 for items, count in original_counts.items()}


def test_partition_falls_back_to_apriori_when_local_result_exceeds_limit(database):
    baskets = [range(50), *([item] for item in range(50)), [0, 1]]
    result = database.mine_itemsets(baskets, min_count=2, algorithm="partition", partitions=8)
    assert get_itemset_counts(result) == {(item,): 2 for item in range(50)} | {(0,): 3, (1,): 3, (0, 1): 2}
    assert (result.run["algorithm"], result.run["plan"]["fell_back_from"]) == ("apriori", "partition")


def test_sparse_data_uses_bitmaps_only_with_pair_prefilter(database):
    rng = random.Random(2)
    baskets = [*(rng.sample(range(1500), 3) for _ in range(20_000)), range(50), *[[1, 2, 3]] * 25]
    prefiltered_result = database.mine_itemsets(baskets, min_count=25, algorithm="data_distribution")
    assert prefiltered_result.run["plan"]["counting"] == "bitmaps"
    expected = get_itemset_counts(prefiltered_result)
    assert {items for items in expected if len(items) > 1} == {(1, 2), (1, 3), (2, 3), (1, 2, 3)}
    maximal_result = database.mine_itemsets(None, min_count=25, keep="maximal")
    assert maximal_result.run["plan"]["counting"] == "projection"
    assert {items for items in get_itemset_counts(maximal_result) if len(items) > 1} == {(1, 2, 3)}
    for algorithm in ("apriori", "partition"):
        result = database.mine_itemsets(None, min_count=25, algorithm=algorithm, partitions=30)
        assert get_itemset_counts(result) == expected
        assert (result.run["algorithm"], result.run["plan"]["counting"]) == ("apriori", "projection")
