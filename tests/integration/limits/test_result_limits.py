"""max_results and its lower bounds reject results above the limit, and accept all others."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sqlmine
from tests.support import oracles
from tests.support.config import ALGORITHMS, parametrize_algorithms
from tests.support.samples import SMALL_TAXONOMY, TEXTBOOK_BASKETS
from tests.support.strategies import counting_methods, small_baskets


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_lower_bound_sums_over_disjoint_baskets(single_node_database, algorithm):
    single_node_database.execute("SET statement_timeout = '100s'")
    baskets = [range(start, start + 30) for start in (0, 30, 60)]
    with pytest.raises(sqlmine.TooManyResultsError):
        single_node_database.mine_itemsets(baskets, min_count=1, max_results=2_000_000_000, algorithm=algorithm)


@given(small_baskets, st.sampled_from([0, 0.5, 0.8, 1]), st.sampled_from([None, None, 1, 2]))
def test_rule_lower_bound_accepts_results_within_limit(single_node_database, baskets, confidence, max_consequent):
    options = {"min_confidence": confidence, "max_consequent": max_consequent}
    itemsets = oracles.compute_frequent_itemsets(baskets)
    rules = oracles.compute_rules(baskets, itemsets, **options)
    assert len(
        single_node_database.mine_rules(
            baskets, min_count=1, max_results=max(len(rules), len(itemsets), 1), **options
        ).rules
    ) == len(rules)


def test_rule_lower_bound_from_many_itemsets_raises_before_decoding(single_node_database):
    # Rules with one antecedent item have low confidence. Rules with two have confidence 1.
    baskets = [range(12), *([item] for item in range(12) for _ in range(3))]
    single_node_database.mine_itemsets(baskets, min_count=1)
    for mine_rules in (
        lambda **options: single_node_database.mine_rules(min_count=1, **options),
        lambda **options: single_node_database.db.derive_rules("o", replace=True, **options),
    ):
        single_node_database.notices.clear()
        with pytest.raises(sqlmine.TooManyResultsError, match="would fit: max_consequent => 1"):
            mine_rules(max_results=100_000)
        assert not [notice for notice in single_node_database.notices if notice.message.startswith("decoded")]


def test_negative_rule_lower_bound_counts_items_without_co_occurrence(single_node_database):
    def mine_negative_rules(max_results):
        return single_node_database.db.mine_negative_rules(
            "source", basket="basket", item="item", min_count=1, max_results=max_results
        )

    single_node_database.create_baskets([[item] for item in range(30)], "integer")
    assert len(mine_negative_rules(30 * 29).rules) == 30 * 29
    single_node_database.create_baskets([[item] for item in [0, 1, *range(50_000)]], "integer")
    single_node_database.execute("SET statement_timeout = '100s'")
    with pytest.raises(sqlmine.TooManyResultsError, match="would fit"):
        mine_negative_rules(2_000_000_000)


def test_negative_rule_lower_bound_ignores_items_below_automatic_threshold(single_node_database):
    single_node_database.create_baskets(
        [[item] for item in range(800) for _ in range(10 if item < 260 else 6)], "integer"
    )
    rules = single_node_database.db.mine_negative_rules(
        "source", basket="basket", item="item", max_results=100_000
    ).rules
    assert len(rules) == 260 * 259


def test_related_items_limit_error_suggests_per_item(single_node_database):
    def compute_related_items(**options):
        return single_node_database.db.related_items(
            "source", basket="basket", item="item", max_results=42, **options
        ).related

    single_node_database.create_baskets(["abcdefg"])
    assert len(compute_related_items()) == 42
    single_node_database.create_baskets(["abcdefgh"])
    with pytest.raises(sqlmine.TooManyResultsError, match="per_item => 5"):
        compute_related_items()
    assert len(compute_related_items(per_item=5)) == 40


@pytest.mark.parametrize("taxonomy", [None, "tree"])
def test_itemset_lower_bound_applies_with_max_size(single_node_database, taxonomy):
    single_node_database.create_table(
        "tree", "child integer, parent integer", [(item, 1000 + item % 5) for item in range(200)]
    )
    single_node_database.create_baskets([set(range(200)) - {missing_item} for missing_item in range(200)], "integer")
    single_node_database.execute("SET statement_timeout = '100s'")
    with pytest.raises(sqlmine.TooManyResultsError):
        single_node_database.mine_itemsets(min_count=2, max_size=7, max_results=2_000_000_000, taxonomy=taxonomy)


@given(small_baskets, st.integers(1, 2), st.sampled_from([None, 3, 4]), st.booleans(), counting_methods)
def test_itemset_lower_bounds_accept_results_within_limit(
    single_node_database, baskets, min_count, max_size, has_taxonomy, counting
):
    single_node_database.create_table("tree", "child text, parent text", SMALL_TAXONOMY * has_taxonomy)
    extended_baskets = [oracles.extend_with_ancestors(basket, SMALL_TAXONOMY * has_taxonomy) for basket in baskets]
    expected_itemsets = [
        items
        for items in oracles.compute_frequent_itemsets(extended_baskets, 0, min_count, max_size)
        if not oracles.contains_ancestor_pair(items, SMALL_TAXONOMY)
    ]
    options = {"max_size": max_size, "taxonomy": "tree" if has_taxonomy else None, "counting": counting}
    assert len(
        single_node_database.mine_itemsets(
            baskets, min_count=min_count, max_results=len(expected_itemsets) or 1, **options
        ).itemsets
    ) == len(expected_itemsets)


@parametrize_algorithms
def test_itemset_limit_error_suggests_max_size(database, algorithm):
    with pytest.raises(sqlmine.TooManyResultsError, match=r"(?s)max_results.*max_size => 6"):
        database.mine_itemsets([range(40)] * 2, min_count=2, algorithm=algorithm)
    assert len(database.mine_itemsets(min_count=2, max_size=3, algorithm=algorithm).itemsets) == 10_700


def test_apriori_lower_bound_from_item_counts_raises_before_level_two(single_node_database):
    with pytest.raises(sqlmine.TooManyResultsError):
        single_node_database.mine_itemsets(
            [set(range(300)) - {missing_item} for missing_item in range(40)], min_count=10, algorithm="apriori"
        )
    assert not [notice for notice in single_node_database.notices if notice.message.startswith("size 2")]
    dense_baskets = [set(range(6)) - {missing_item} for missing_item in range(6)]
    assert (
        len(
            single_node_database.mine_itemsets(dense_baskets, min_count=3, max_results=41, algorithm="apriori").itemsets
        )
        == 41
    )


@parametrize_algorithms
def test_max_results_is_inclusive_and_suggested_min_count_succeeds(single_node_database, algorithm):
    assert (
        len(
            single_node_database.mine_itemsets(
                TEXTBOOK_BASKETS, min_count=2, max_results=11, algorithm=algorithm
            ).itemsets
        )
        == 11
    )
    with pytest.raises(sqlmine.TooManyResultsError, match="min_count => 3 "):
        single_node_database.mine_itemsets(min_count=2, max_results=10, algorithm=algorithm)
    assert len(single_node_database.mine_itemsets(min_count=3, max_results=10, algorithm=algorithm).itemsets) == 8


def test_rule_limit_error_suggests_max_consequent(single_node_database):
    assert len(single_node_database.mine_rules(["abcd"], min_count=1, max_results=50).rules) == 50
    with pytest.raises(sqlmine.TooManyResultsError, match="max_consequent => 1"):
        single_node_database.mine_rules(min_count=1, max_results=49)


def test_rule_lower_bound_from_one_itemset_raises_before_writing(single_node_database):
    with pytest.raises(sqlmine.TooManyResultsError, match="would fit: max_consequent => 1"):
        single_node_database.mine_rules([list(range(16))], min_count=1)
    assert not [notice for notice in single_node_database.notices if notice.message.startswith("wrote")]
