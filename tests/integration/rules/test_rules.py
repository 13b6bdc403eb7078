import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import oracles
from tests.support.config import ALGORITHMS
from tests.support.results import get_itemset_counts, get_rule_counts
from tests.support.strategies import counting_methods, small_baskets


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@given(
    baskets=small_baskets,
    thresholds=st.fixed_dictionaries(
        {"min_support": st.sampled_from([0.01, 0.1, 0.25, 1 / 3, 0.5, 1])},
        optional={"min_count": st.integers(1, 4), "max_size": st.integers(1, 4)},
    ),
    rule_options=st.fixed_dictionaries(
        {"min_confidence": st.sampled_from([0, 0.5, 2 / 3, 0.75, 1])},
        optional={"min_lift": st.sampled_from([1, 1.2]), "max_consequent": st.integers(1, 2)},
    ),
    execution_settings=st.fixed_dictionaries({"partitions": st.integers(1, 7), "counting": counting_methods}),
)
def test_rules_match_brute_force(database, algorithm, baskets, thresholds, rule_options, execution_settings):
    result = database.mine_rules(baskets, algorithm=algorithm, **execution_settings, **thresholds, **rule_options)
    expected_itemsets = oracles.compute_frequent_itemsets(baskets, **thresholds)
    assert get_itemset_counts(result) == expected_itemsets
    assert get_rule_counts(result) == oracles.compute_rules(baskets, expected_itemsets, **rule_options)


@given(baskets=small_baskets, confidence=st.sampled_from([0, 0.6, 1]))
def test_derived_rules_equal_mined_rules(single_node_database, baskets, confidence):
    mined_rules = sorted(single_node_database.mine_rules(baskets, min_count=2, min_confidence=confidence).rules)
    assert (
        sorted(single_node_database.db.derive_rules("o", min_confidence=confidence, replace=True).rules) == mined_rules
    )


@pytest.mark.parametrize(("baskets", "expected_warning"), [(["a", "b", "c"], "a support of 0.333"), ([], "no items")])
def test_empty_result_has_columns_and_warning(database, baskets, expected_warning):
    result = database.mine_rules(baskets, min_support=0.5)
    assert [len(table) for table in result.tables.values()] == [0, 0, 0]
    assert list(result.rules.columns)[:4] == ["antecedent", "consequent", "count", "support"]
    assert expected_warning in database.warnings
