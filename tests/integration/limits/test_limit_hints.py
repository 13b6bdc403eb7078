"""Each set of options that a TooManyResultsError suggests yields a result within max_results."""

import re
from decimal import Decimal
from functools import partial

import pytest

import sqlmine
from tests.support.config import ALGORITHMS
from tests.support.samples import create_sample_table, generate_dense_baskets


def parse_suggestions(hint):
    """Yield each set of options that hint suggests."""
    for suggestion in re.split(r", and so would | \(", hint.partition("would fit: ")[2]):
        assignments = re.findall(r"(\w+) => (\d+(?:\.\d+)?)", suggestion)
        yield {name: Decimal(value) if name == "min_support" else int(value) for name, value in assignments}


def assert_suggestions_succeed(run_miner, **options):
    with pytest.raises(sqlmine.TooManyResultsError, match="would fit") as exc_info:
        run_miner(**options)
    for suggestion in parse_suggestions(exc_info.value.hint):
        assert suggestion
        run_miner(**options | suggestion)


CONSTRAINT_OPTIONS = [
    {},
    {"keep": "closed"},
    {"keep": "maximal"},
    {"min_size": 3},
    {"top_k": 40},
    {"must_contain": ["a"]},
    {"keep": "closed", "algorithm": "apriori"},
    {"min_size": 2, "algorithm": "apriori"},
]


@pytest.mark.parametrize("options", CONSTRAINT_OPTIONS, ids=str)
@pytest.mark.parametrize("routine", ["mine_itemsets", "mine_rules"])
def test_itemset_and_rule_suggestions_succeed(single_node_database, routine, options):
    run_miner = partial(getattr(single_node_database, routine), **options, min_count=3)
    single_node_database.create_baskets(generate_dense_baskets(3, item_count=7, basket_count=20))
    max_row_count = max(table["rows"] for table in run_miner().run["tables"].values())
    for max_results in (6, max_row_count // 3, max_row_count - 1):
        assert_suggestions_succeed(run_miner, max_results=max_results)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_itemset_limit_suggestions_account_for_rules(database, algorithm):
    database.create_baskets(generate_dense_baskets(4, basket_count=30))
    assert_suggestions_succeed(database.mine_rules, min_count=1, min_confidence=0, max_results=300, algorithm=algorithm)


@pytest.mark.parametrize("routine", ["mine_itemsets", "mine_rules"])
def test_suggestions_succeed_with_automatic_threshold(single_node_database, routine):
    single_node_database.create_baskets(generate_dense_baskets(5, item_count=7, basket_count=40))
    assert_suggestions_succeed(getattr(single_node_database, routine), max_results=50)


def test_suggested_min_count_replaces_min_support(single_node_database):
    rows = [(store, n, item) for store, size in enumerate((20, 500)) for n in range(size) for item in "z"]
    rows += [(store, n, item) for store, size in enumerate((10, 50)) for n in range(size) for item in "abcdefgh"]
    single_node_database.create_table("source", "store integer, basket integer, item text", rows)
    with pytest.raises(sqlmine.TooManyResultsError) as exc_info:
        single_node_database.mine_itemsets(group_by="store", min_support=0.2, max_results=100)
    assert (
        len(
            single_node_database.mine_itemsets(
                group_by="store", max_results=100, **[*parse_suggestions(exc_info.value.hint)][-1]
            ).itemsets
        )
        == 1
    )


@pytest.mark.parametrize("max_results", [50, 500])
def test_derive_rules_suggestions_use_only_its_options(single_node_database, max_results):
    single_node_database.mine_itemsets(generate_dense_baskets(6, item_count=7), min_count=1)
    assert_suggestions_succeed(
        partial(single_node_database.db.derive_rules, "o", replace=True), max_results=max_results
    )


def test_automatic_sequence_threshold_does_not_truncate_to_max_results(single_node_database):
    rows = [
        (n // 3, n, item)
        for n, basket in enumerate(generate_dense_baskets(7, item_count=3, basket_count=30))
        for item in basket
    ]
    single_node_database.create_table("source", "person integer, day integer, item text", rows)
    run_miner = partial(
        single_node_database.db.mine_sequences, "source", sequence="person", ordered_by="day", item="item"
    )
    assert_suggestions_succeed(run_miner, max_results=len(run_miner().sequences) - 1)


def test_max_results_applies_to_dbscan_points(database):
    create_sample_table(database)
    assert_suggestions_succeed(
        partial(database.db.dbscan, "source", id="id", features="basket,line_number", eps=1), max_results=3
    )


def test_max_results_applies_to_recommendations(database):
    rules = database.mine_rules(["abc", "ab", "a", "b"], min_count=1, min_confidence=0).rules
    assert_suggestions_succeed(
        partial(database.db.recommend_baskets, rules, "source", basket="basket", item="item"), max_results=2
    )


def test_per_item_may_exceed_item_count(single_node_database):
    single_node_database.create_baskets(["abc"])
    run_miner = partial(
        single_node_database.db.related_items, "source", basket="basket", item="item", per_item=2**31 - 1
    )
    assert len(run_miner().related) == 6
    assert_suggestions_succeed(run_miner, max_results=2)


@pytest.mark.parametrize(
    ("count", "basket_count", "support"), [(51, 9835, "0.0051"), (1234, 8124, "0.1518"), (3, 3, "1")]
)
def test_suggested_support_matches_suggested_count(single_node_database, count, basket_count, support):
    description = single_node_database.fetch_value(
        "SELECT sqlmine_internal.format_min_count_option(%s, %s)", [count, basket_count]
    )
    assert description == f"min_count => {count} (min_support => {support})"
