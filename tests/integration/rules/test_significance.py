"""With no threshold, mine_rules returns the rules that chance does not explain."""

import random

import pytest

from tests.support.cli import run_cli
from tests.support.samples import BASKET_COLUMNS, TEXTBOOK_BASKETS


def generate_shuffled_baskets(seed, basket_count=2000, item_count=60, sizes=(1, 2, 2, 3, 5, 8, 30)):
    """Draw Zipf items independently. Large baskets make all items co-occur more than independence predicts."""
    rng = random.Random(seed)
    items, weights = [f"i{index}" for index in range(item_count)], [1 / (index + 1) for index in range(item_count)]
    return [rng.choices(items, weights, k=rng.choice(sizes)) for _ in range(basket_count)]


def plant_pair(baskets, antecedent, consequent, antecedent_count, confidence, seed):
    for index, basket in enumerate(random.Random(seed).sample(baskets, antecedent_count)):
        basket += [antecedent, consequent] if index < antecedent_count * confidence else [antecedent]


def get_rule_items(result):
    return {(*row.antecedent, *row.consequent) for row in result.rules}


def test_shuffled_items_give_no_rule(single_node_database):
    results = [
        single_node_database.mine_rules(generate_shuffled_baskets(seed, 1000, 25), max_size=3) for seed in range(20)
    ]
    assert sum(len(result.rules) > 0 for result in results) <= 1
    assert "is distinguishable from chance" in single_node_database.warnings
    # The same baskets are far from independent, so the test depends on the basket sizes.
    assert len(single_node_database.mine_rules(min_count=20, max_size=2, min_confidence=0, max_p_value=1e-9).rules) > 0


def test_planted_pairs_are_found_at_any_confidence_without_their_supersets(database):
    baskets = generate_shuffled_baskets(1, item_count=25)
    plant_pair(baskets, "gin", "tonic", 60, 0.8, seed=1)
    plant_pair(baskets, "towels", "tissue", 200, 0.2, seed=2)
    plant_pair(baskets, "tissue", "tissue", 40, 0, seed=3)
    result = database.mine_rules(baskets)
    assert get_rule_items(result) == {("gin", "tonic"), ("tonic", "gin"), ("towels", "tissue"), ("tissue", "towels")}
    assert not any("chance" in bundle.name for bundle in database.db.bundles(result))
    assert get_rule_items(database.mine_rules(min_confidence=0.6)) == {("gin", "tonic"), ("tonic", "gin")}


def test_an_interaction_of_three_items_is_found(single_node_database):
    rng = random.Random(3)
    rows = [(rng.random() < 0.5, rng.random() < 0.5) for _ in range(800)]
    result = single_node_database.mine_rules([[f"a={a}", f"b={b}", f"xor={a != b}"] for a, b in rows])
    assert {len(row.antecedent) for row in result.rules} == {2}
    assert len(result.rules) == 12


def test_each_group_is_tested_against_its_own_baskets(database):
    stores = {"N": generate_shuffled_baskets(1, 800, 20), "S": generate_shuffled_baskets(2, 800, 20, sizes=(2, 3))}
    plant_pair(stores["S"], "gin", "tonic", 50, 0.8, seed=1)
    rows = [(index, item, store) for store in stores for index, basket in enumerate(stores[store]) for item in basket]
    database.create_table("source", "basket integer, item text, store text", rows)
    rules = database.db.mine_rules("source", **BASKET_COLUMNS, group_by="store").rules
    assert {(row.store, *row.antecedent, *row.consequent) for row in rules} == {
        ("S", "gin", "tonic"),
        ("S", "tonic", "gin"),
    }


@pytest.mark.parametrize("level", [None, 1])
def test_categories_of_shuffled_items_give_no_rule(database, level):
    tree = [(f"i{index}", f"c{index % 5}") for index in range(25)]
    database.create_table("tree", "child text, parent text", tree)
    baskets = generate_shuffled_baskets(4, item_count=25)
    assert len(database.mine_rules(baskets, taxonomy="tree", taxonomy_level=level, max_size=3).rules) == 0


def test_bundles_put_significant_rules_first_and_mark_the_others(database):
    baskets = generate_shuffled_baskets(2, item_count=25)
    plant_pair(baskets, "gin", "tonic", 12, 1, seed=1)
    result = database.mine_rules(baskets, min_count=10, max_size=3, min_confidence=0.1)
    first, *others = database.db.bundles(result)
    assert first.name == "gin → tonic"
    assert others[0].strength > first.strength
    assert all(bundle.name.endswith(" (could be chance)") for bundle in others)
    assert "This could be chance." in result.report()


def test_a_copy_gets_untested_bundles_and_a_notice(single_node_database):
    rules = single_node_database.mine_rules(TEXTBOOK_BASKETS, min_count=2).rules
    single_node_database.execute(f"CREATE TABLE copied AS TABLE {rules.name}")
    assert [bundle.name for bundle in single_node_database.db.bundles("copied", top_k=1)] == ["cheese → coffee"]
    assert "not tested against chance" in single_node_database.warnings


@pytest.mark.parametrize("min_confidence", [None, 0.5])
def test_rules_removed_by_the_default_confidence_are_counted(single_node_database, min_confidence):
    baskets = [["a", "b"]] * 2 + [["a"]] * 4 + [["b"]] * 4 + [["c"]] * 30
    single_node_database.mine_rules(baskets, min_count=2, min_lift=2, min_confidence=min_confidence)
    assert ("default min_confidence of 0.5 removed 2 rules" in single_node_database.warnings) == (not min_confidence)


def test_cli_reports_independent_items_as_chance(single_node_database, tmp_path):
    path = tmp_path / "orders.csv"
    baskets = generate_shuffled_baskets(5, 500, 20)
    path.write_text("order_id,item\n" + "".join(f"{i},{item}\n" for i, basket in enumerate(baskets) for item in basket))
    process = run_cli("rules", path, "--dsn", single_node_database.dsn)
    assert "No rows" in process.stdout
    assert "distinguishable from chance" in " ".join(process.stderr.split())
