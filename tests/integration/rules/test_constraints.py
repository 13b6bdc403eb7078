"""Item constraints, top_k and the rule filters."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sqlmine
from tests.support import oracles
from tests.support.cli import run_cli
from tests.support.results import get_rule_counts
from tests.support.samples import TEXTBOOK_BASKETS
from tests.support.strategies import (
    execution_options,
    item_lists,
    mine_or_discard_example,
    search_options,
    small_baskets,
    top_k_values,
    with_double_examples,
)

rule_options = st.fixed_dictionaries(
    {"min_confidence": st.sampled_from([0, 0.5, 0.8])},
    optional={
        "max_consequent": st.integers(1, 2),
        "antecedent_in": item_lists,
        "consequent_in": item_lists,
        "non_redundant": st.just(True),
        "max_p_value": st.sampled_from([0.05, 0.5, 1]),
    },
)


@with_double_examples
@given(
    baskets=small_baskets,
    options=search_options,
    filter_options=rule_options,
    top_k=top_k_values,
    execution_settings=execution_options,
)
def test_rule_option_combinations_match_brute_force(
    database, baskets, options, filter_options, top_k, execution_settings
):
    result = mine_or_discard_example(
        database.mine_rules, baskets, top_k=top_k, **options, **filter_options, **execution_settings
    )
    expected = oracles.compute_filtered_rules(
        *oracles.compute_constrained_itemsets(baskets, **options), **filter_options
    )
    assert get_rule_counts(result) == oracles.select_top_k(expected, top_k, lambda rule: rule[0])


@given(baskets=small_baskets, filter_options=rule_options, top_k=top_k_values, uses_correction=st.booleans())
def test_derive_rules_options_match_brute_force(single_node_database, baskets, filter_options, top_k, uses_correction):
    if uses_correction:
        baskets, filter_options = baskets * 4, filter_options | {"max_p_value": 0.05, "correction": "bonferroni"}
    single_node_database.mine_itemsets(baskets, min_count=1)
    result = mine_or_discard_example(
        single_node_database.db.derive_rules, "o", top_k=top_k, replace=True, **filter_options
    )
    expected = oracles.compute_filtered_rules(baskets, oracles.compute_frequent_itemsets(baskets), **filter_options)
    assert get_rule_counts(result) == oracles.select_top_k(expected, top_k, lambda rule: rule[0])


def test_consequent_in_does_not_change_measures(database):
    [rule] = database.mine_rules(["ab", "ab", "ac", "c"], min_count=2, consequent_in="b").rules
    assert (rule.antecedent, rule.support, rule.confidence, rule.lift) == (["a"], 1 / 2, 2 / 3, 4 / 3)


def test_non_redundant_compares_all_antecedent_subsets(single_node_database):
    rules = get_rule_counts(single_node_database.mine_rules(["abc", "ac", "b"], min_count=1, non_redundant=True))
    assert (("a",), ("c",)) in rules
    assert (("a", "b"), ("c",)) not in rules
    # The confidence of a → y is at least that of abc → y, although ab, ac and bc all have a lower confidence.
    baskets = ["abcy", "abc", "ab", "ac", "bc", *["ay"] * 3]
    assert (("a", "b", "c"), ("y",)) not in get_rule_counts(
        single_node_database.mine_rules(baskets, min_count=1, non_redundant=True)
    )


@pytest.mark.parametrize(
    "options",
    [
        {"min_size": 3, "max_size": 2},
        {"must_contain": "milk", "exclude": "milk"},
        {"must_contain": "tea", "antecedent_in": "milk", "consequent_in": "bread"},
        {"must_contain": []},
        {"top_k": 3, "keep": "maximal"},
        {"correction": "bonferroni", "min_count": 1},
        {"correction": "bonferroni", "max_p_value": 0.05},
        {"max_p_value": 5},
    ],
)
def test_conflicting_options_are_rejected(single_node_database, options):
    with pytest.raises(sqlmine.InvalidOptionError):
        single_node_database.mine_rules(TEXTBOOK_BASKETS, **options)


def test_cli_accepts_repeated_flags_and_array_literals(single_node_database):
    single_node_database.create_baskets(TEXTBOOK_BASKETS)
    arguments = [
        "rules",
        "source",
        "--basket=basket",
        "--item=item",
        "--min-count=2",
        "--format=csv",
        "--dsn",
        single_node_database.dsn,
    ]
    repeated_flags_output = run_cli(
        *arguments, "--antecedent-in=bread", "--antecedent-in=cereal", "--consequent-in=milk", "--measures"
    ).stdout
    assert (
        repeated_flags_output
        == run_cli(*arguments, "--antecedent-in={bread,cereal}", "--consequent-in={milk}", "--measures").stdout
    )
    assert len(repeated_flags_output.splitlines()) == 3
    assert "kulczynski" in repeated_flags_output
