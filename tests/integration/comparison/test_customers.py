"""compare with the customer as the unit of its test."""

import random
from collections import Counter

import pytest
from scipy import stats

import sqlmine
from tests.support.cli import run_cli
from tests.support.samples import BASKET_COLUMNS

SIDES = {"group_by": "side", "groups": ["a", "b"]}
COLUMNS = "basket integer, item text, side text, household_id integer"


def generate_household_baskets(seed, household_count=80):
    """Return (household, items) pairs. Each household buys mostly from its own four items."""
    rng, items = random.Random(seed), [f"i{index}" for index in range(20)]
    baskets = []
    for household in range(household_count):
        usual_items = rng.sample(items, 4)
        baskets += [(household, {*rng.sample(usual_items, 2), rng.choice(items)}) for _ in range(rng.randint(2, 40))]
    return baskets


def build_rows(baskets, sides):
    return [
        (index, item, sides[index], household) for index, (household, items) in enumerate(baskets) for item in items
    ]


def test_random_splits_of_households_give_no_difference(single_node_database):
    db, baskets = single_node_database.db, generate_household_baskets(1)
    options = {**BASKET_COLUMNS, **SIDES, "min_count": 10, "max_size": 2}
    false_discovery_count = 0
    for seed in range(20):
        rng = random.Random(seed)
        household_sides = rng.choices("ab", [1, 1 + seed % 4], k=80)
        sides = [household_sides[household] for household, _ in baskets]
        single_node_database.create_table("source", COLUMNS, build_rows(baskets, sides))
        false_discovery_count += len(db.compare("source", **options).differences) > 0
    assert false_discovery_count <= 1
    assert 'customer defaults to the column "household_id"' in single_node_database.warnings
    assert len(db.compare("source", **options, customer="basket").differences) > 5


def test_a_seasonal_change_of_the_same_households_is_found(database):
    rng, baskets = random.Random(2), generate_household_baskets(2)
    sides = rng.choices("ab", k=len(baskets))
    for (_, items), side in zip(baskets, sides, strict=True):
        items |= {"sunscreen"} if rng.random() < (0.15 if side == "a" else 0.03) else set()
    database.create_table("source", COLUMNS, build_rows(baskets, sides))
    differences = database.db.compare("source", **BASKET_COLUMNS, **SIDES, min_count=10, max_size=1).differences
    assert [row.items for row in differences] == [["sunscreen"]]


@pytest.mark.parametrize("partitions", [1, 3])
def test_p_values_equal_a_direct_computation(database, partitions):
    rng = random.Random(3)
    baskets = [(household or None, items) for household, items in generate_household_baskets(3, 15)]
    sides = ["a" if (household or 0) % 3 == 0 and rng.random() < 0.8 else "b" for household, _ in baskets]
    database.create_table("source", COLUMNS, build_rows(baskets, sides))
    totals = Counter(sides)
    result = database.db.compare(
        "source", **BASKET_COLUMNS, **SIDES, min_count=15, max_q_value=1, partitions=partitions
    )

    def compute_p_value(row, design_effect):
        counts = [round(row.count_a / design_effect), round(row.count_b / design_effect)]
        table = [[count, round(totals[side] / design_effect) - count] for count, side in zip(counts, "ab", strict=True)]
        return min(1, *(2 * stats.fisher_exact(table, alternative=tail).pvalue for tail in ("less", "greater")))

    assert len(result.differences) > 10
    for row in result.differences:
        pooled_support, cluster_sums, independent_variance = (row.count_a + row.count_b) / len(baskets), Counter(), 0
        for index, ((household, items), side) in enumerate(zip(baskets, sides, strict=True)):
            residual = ((set(row.items) <= items) - pooled_support) / totals[side] * (1 if side == "a" else -1)
            cluster_sums[household or f"basket {index}"] += residual
            independent_variance += residual**2
        design_effect = max(1, sum(total**2 for total in cluster_sums.values()) / independent_variance)
        assert row.p_value == pytest.approx(max(compute_p_value(row, 1), compute_p_value(row, design_effect)))


def test_array_items_and_an_unknown_customer_column(database):
    rows = [(sorted(items), "ab"[household % 2], household) for household, items in generate_household_baskets(4)]
    database.create_table("source", "items text[], side text, person integer", rows)
    options = {"item": "items", **SIDES, "min_count": 10}
    assert len(database.db.compare("source", **options).differences) > 0
    assert "no customer column was found" in database.warnings
    assert len(database.db.compare("source", **options, customer="person").differences) == 0
    with pytest.raises(sqlmine.UnknownColumnError, match="persn"):
        database.db.compare("source", **options, customer="persn")


def test_cli_uses_the_customer_column_of_a_file(single_node_database, tmp_path):
    baskets, path = generate_household_baskets(4), tmp_path / "orders.csv"
    rows = build_rows(baskets, ["ab"[household % 2] for household, _ in baskets])
    path.write_text("Order ID,Product,side,CustomerID\n" + "".join(",".join(map(str, row)) + "\n" for row in rows))
    process = run_cli(
        "compare", path, "--group-by", "side", "--groups", "a", "--groups", "b", "--dsn", single_node_database.dsn
    )
    assert "No rows" in process.stdout
    assert "CustomerID" in process.stderr
