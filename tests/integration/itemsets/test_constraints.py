"""Item and size constraints, top_k, and closed and maximal itemsets."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import oracles
from tests.support.results import get_itemset_counts
from tests.support.samples import generate_sparse_baskets
from tests.support.strategies import (
    execution_options,
    mine_or_discard_example,
    search_options,
    small_baskets,
    top_k_values,
    with_double_examples,
)


@settings(max_examples=10)
@given(baskets=small_baskets, max_item_support=st.sampled_from([0.25, 0.5, 1]))
def test_max_item_support_excludes_frequent_items(database, baskets, max_item_support):
    frequent_items = [
        item for (item,), count in oracles.count_subsets(baskets, 1).items() if count > max_item_support * len(baskets)
    ]
    result = database.mine_itemsets(baskets, min_count=1, max_item_support=max_item_support)
    assert get_itemset_counts(result) == oracles.compute_constrained_itemsets(baskets, exclude=frequent_items)[1]


@with_double_examples
@given(baskets=small_baskets, options=search_options, top_k=top_k_values, execution_settings=execution_options)
def test_itemset_option_combinations_match_brute_force(database, baskets, options, top_k, execution_settings):
    result = mine_or_discard_example(database.mine_itemsets, baskets, top_k=top_k, **options, **execution_settings)
    assert get_itemset_counts(result) == oracles.select_top_k(
        oracles.compute_constrained_itemsets(baskets, **options)[1], top_k
    )


@pytest.mark.parametrize("keep", ["closed", "maximal"])
def test_closed_and_maximal_itemsets_on_sparse_data(database, keep):
    baskets = generate_sparse_baskets(4, basket_count=900, item_count=1500)
    result = database.mine_itemsets(baskets, min_count=2, keep=keep, counting="projection")
    assert (result.run["plan"]["counting"], result.run["algorithm"]) == ("projection", "data_distribution")
    assert get_itemset_counts(result) == oracles.compute_constrained_itemsets(baskets, min_count=2, keep=keep)[1]


@pytest.mark.parametrize("keep", ["closed", "maximal"])
def test_duplicate_long_baskets_yield_one_closed_or_maximal_itemset(database, keep):
    assert get_itemset_counts(database.mine_itemsets([range(60)] * 2, min_count=2, keep=keep, max_results=60)) == {
        tuple(range(60)): 2
    }


def test_large_baskets_cause_warning_and_max_basket_size_excludes_them(single_node_database):
    single_node_database.mine_itemsets([range(500), *[[1, 2]] * 99], min_count=2)
    assert "1% of the baskets" in single_node_database.warnings
    input_statistics = single_node_database.mine_itemsets(min_count=2, max_basket_size=499).run["input"]
    assert (input_statistics["baskets"], input_statistics["oversized_baskets"]) == (99, 1)


def test_unknown_must_contain_items_cause_warning(database):
    result = database.mine_itemsets([[1, 2]], min_count=1, must_contain=["1", "7", "milk"])
    assert get_itemset_counts(result) == {(1,): 1, (1, 2): 1}
    assert all(f'must_contain names "{name}"' in database.warnings for name in ("7", "milk"))
