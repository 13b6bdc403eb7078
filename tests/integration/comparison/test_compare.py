import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import sqlmine
from tests.support import oracles
from tests.support.cli import run_cli
from tests.support.samples import BASKET_COLUMNS, create_store_baskets
from tests.support.strategies import small_baskets


@given(north_baskets=small_baskets, south_baskets=small_baskets, partitions=st.integers(1, 3))
def test_compare_counts_each_pattern_in_both_datasets(database, north_baskets, south_baskets, partitions):
    create_store_baskets(database, north_baskets, south_baskets)
    result = database.db.compare(
        "source",
        **BASKET_COLUMNS,
        group_by="store",
        groups=["S", "N"],
        min_count=2,
        max_q_value=1,
        partitions=partitions,
    )
    rows = list(result.differences)
    assert result.run["input"]["items"] == len({item for basket in north_baskets + south_baskets for item in basket})
    counts_a, counts_b = oracles.count_subsets(south_baskets), oracles.count_subsets(north_baskets)
    assert {tuple(row.items): (row.count_a, row.count_b) for row in rows} == {
        items: (counts_a[items], counts_b[items])
        for items in counts_a | counts_b
        if max(counts_a[items], counts_b[items]) >= 2
    }
    for row in rows[:3]:
        contingency_table = [
            [row.count_a, len(south_baskets) - row.count_a],
            [row.count_b, len(north_baskets) - row.count_b],
        ]
        one_sided_p_values = [
            stats.fisher_exact(contingency_table, alternative=alternative).pvalue for alternative in ("less", "greater")
        ]
        assert row.p_value == pytest.approx(min(1, 2 * min(one_sided_p_values)))
    if rows:
        expected_q_values = stats.false_discovery_control([row.p_value for row in rows], method="by")
        assert [row.q_value for row in rows] == pytest.approx(list(expected_q_values))


def test_compare_detects_true_difference_and_none_after_shuffling(database):
    rng = random.Random(5)
    baskets = [{f"i{int(rng.expovariate(0.08))}" for _ in range(rng.choice([4, 4, 25]))} for _ in range(900)]
    baskets[:60] = [basket | {"snails"} for basket in baskets[:60]]
    options = {**BASKET_COLUMNS, "group_by": "store", "groups": ["N", "S"], "min_support": 0.03, "max_size": 3}
    create_store_baskets(database, baskets[:450], baskets[450:])
    assert next(iter(database.db.compare("source", **options).differences)).items == ["snails"]
    for _ in range(3):
        rng.shuffle(baskets)
        create_store_baskets(database, baskets[:450], baskets[450:])
        result = database.db.compare("source", **options)
        assert result.run["plan"]["itemsets_tested"] > 1000
        assert len(result.differences) == 0


def test_compare_accepts_runs_or_tables(database):
    for name, baskets in (("may", ["ab"] * 30), ("june", ["ac"] * 30)):
        database.create_baskets(baskets, name=name)
        database.mine_itemsets(source=name, output=name, min_count=5)
    run_differences = json.loads(run_cli("compare", "--runs={may,june}", "--format=json", "--dsn", database.dsn).stdout)
    table_differences = database.db.compare("may", other_source="june", **BASKET_COLUMNS, min_count=5).differences
    assert (
        [row["items"] for row in run_differences]
        == [row.items for row in table_differences]
        == [["a", "b"], ["a", "c"], ["b"], ["c"]]
    )


def test_max_results_applies_only_to_differences(single_node_database):
    create_store_baskets(single_node_database, ["abcd"] * 5, ["abcd"] * 5)
    result = single_node_database.db.compare(
        "source", **BASKET_COLUMNS, group_by="store", groups=["N", "S"], min_count=5, max_results=1
    )
    assert (len(result.differences), result.run["plan"]["itemsets_tested"]) == (0, 15)


def test_empty_group_is_rejected(single_node_database):
    create_store_baskets(single_node_database, ["a"], ["a"])
    with pytest.raises(sqlmine.InvalidSourceError, match="'East' contains no baskets"):
        single_node_database.db.compare("source", **BASKET_COLUMNS, group_by="store", groups=["N", "East"])
