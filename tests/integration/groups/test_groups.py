from collections import defaultdict

from hypothesis import given
from hypothesis import strategies as st

from tests.support import oracles
from tests.support.strategies import (
    execution_options,
    mine_or_discard_example,
    search_options,
    small_baskets,
    top_k_values,
)


@given(
    groups=st.dictionaries(st.sampled_from(["x", "y", None]), small_baskets, min_size=1),
    options=search_options,
    top_k=top_k_values,
    execution_settings=execution_options,
)
def test_each_group_is_mined_independently(database, groups, options, top_k, execution_settings):
    rows = [
        (group, basket_id, item)
        for group, baskets in groups.items()
        for basket_id, basket in enumerate(baskets)
        for item in basket or [None]
    ]
    database.create_table("source", "store text, basket int, item text", rows)
    actual = defaultdict(dict)
    for rule in mine_or_discard_example(
        database.mine_rules, group_by="store", top_k=top_k, **options, **execution_settings
    ).rules:
        actual[rule[0]][tuple(rule.antecedent), tuple(rule.consequent)] = (
            rule.count,
            rule.antecedent_count,
            rule.consequent_count,
        )
    for group, baskets in groups.items():
        assert actual[group] == oracles.select_top_k(
            oracles.compute_filtered_rules(*oracles.compute_constrained_itemsets(baskets, **options)),
            top_k,
            lambda rule: rule[0],
        )


def test_small_groups_get_minimum_threshold_and_warning(single_node_database):
    rows = [("tiny", basket_id, "a") for basket_id in range(4)] + [("big", basket_id, "a") for basket_id in range(600)]
    single_node_database.create_table("source", "store text, basket int, item text", rows)
    assert [row.store for row in single_node_database.mine_itemsets(group_by="store", min_support=0.01).itemsets] == [
        "big"
    ]
    assert single_node_database.warnings.endswith('threshold for "tiny"')
