import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sqlmine
from tests.support import oracles
from tests.support.cli import run_cli
from tests.support.samples import BASKET_COLUMNS, generate_sparse_baskets
from tests.support.strategies import counting_methods, small_baskets


def mine_negative_rule_counts(database, baskets, item_type="text", **options):
    database.create_baskets(baskets, item_type)
    rows = list(database.db.mine_negative_rules("source", **BASKET_COLUMNS, **options).rules)
    counts = {(tuple(row.antecedent), tuple(row.consequent), row.kind): row.count for row in rows}
    assert len(counts) == len(rows)
    return counts


@settings(max_examples=15)
@given(
    baskets=small_baskets,
    options=st.fixed_dictionaries(
        {"min_count": st.integers(1, 3)},
        optional={
            "min_confidence": st.sampled_from([0, 0.5, 0.75, 1]),
            "max_lift": st.sampled_from([0, 0.75, 1]),
            "max_size": st.integers(1, 3),
        },
    ),
    partitions=st.integers(1, 3),
    counting=counting_methods,
)
def test_negative_rules_match_brute_force(database, baskets, options, partitions, counting):
    database.set_counting_method(counting)
    assert mine_negative_rule_counts(
        database, baskets, partitions=partitions, **options
    ) == oracles.compute_negative_rules(baskets, **options)


def test_limit_error_suggests_valid_min_count(single_node_database):
    baskets = generate_sparse_baskets(2, item_count=300)
    with pytest.raises(sqlmine.TooManyResultsError, match=r"min_count => \d+") as exc_info:
        mine_negative_rule_counts(single_node_database, baskets, "integer", min_count=2, max_results=1000)
    suggested_count = int(exc_info.value.hint.split("=> ")[1].split()[0])
    assert (
        0
        < len(
            mine_negative_rule_counts(
                single_node_database, baskets, "integer", min_count=suggested_count, max_results=1000
            )
        )
        <= 1000
    )


def test_cli_sorts_by_difference_from_expected_count(single_node_database):
    single_node_database.create_baskets([["coffee"]] * 40 + [["tea"]] * 40 + [["caviar"]] * 2)
    stdout = run_cli(
        "negative", "source", "--basket=basket", "--item=item", "--min-count=2", "--dsn", single_node_database.dsn
    ).stdout
    assert stdout.splitlines()[2].split()[:5] == ["coffee", "tea", "absence", "0", "19.51"]
    with pytest.raises(sqlmine.UnusableResultError, match="negative"):
        list(single_node_database.db.recommend("last_run_rules", ["coffee"]))
