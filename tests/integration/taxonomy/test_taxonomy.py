import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sqlmine
from tests.support import oracles
from tests.support.cli import run_cli
from tests.support.config import ALGORITHMS
from tests.support.results import get_itemset_counts, get_rule_counts
from tests.support.strategies import counting_methods

# Each parent sorts after its child, so the graph is acyclic. d and e are both basket items and categories.
taxonomies = st.sets(
    st.tuples(st.sampled_from("abcdewx"), st.sampled_from("dewxy")).filter(lambda edge: edge[0] < edge[1]), max_size=6
)
taxonomy_baskets = st.lists(st.lists(st.sampled_from("abcde"), max_size=4), min_size=1, max_size=14)
PRODUCT_TAXONOMY = [("milk", "dairy"), ("yogurt", "dairy"), ("ale", "beer"), ("dairy", "fresh"), ("beer", "drinks")]


def create_taxonomy(database, edges, node_type="text"):
    database.create_table("tree", f"child {node_type}, parent {node_type}", edges)
    return "tree"


@settings(max_examples=14)
@given(
    baskets=taxonomy_baskets,
    taxonomy=taxonomies,
    constraints=st.fixed_dictionaries(
        {"min_count": st.integers(1, 3)},
        optional={"keep": st.sampled_from(["closed", "maximal"]), "must_contain": st.just(["a", "w"])},
    ),
    execution_settings=st.fixed_dictionaries(
        {"algorithm": st.sampled_from(ALGORITHMS), "partitions": st.integers(1, 3), "counting": counting_methods}
    ),
)
def test_taxonomies_match_brute_force(database, baskets, taxonomy, constraints, execution_settings):
    result = database.mine_rules(
        baskets, taxonomy=create_taxonomy(database, taxonomy), **constraints, **execution_settings
    )
    extended_baskets = [oracles.extend_with_ancestors(basket, taxonomy) for basket in baskets]
    frequent_itemsets = {
        items: count
        for items, count in oracles.compute_frequent_itemsets(
            extended_baskets, min_count=constraints["min_count"]
        ).items()
        if not oracles.contains_ancestor_pair(items, taxonomy)
    }

    def is_selected(items):
        superset_counts = [count for other, count in frequent_itemsets.items() if set(items) < set(other)]
        is_dominated = {"closed": frequent_itemsets[items] in superset_counts, "maximal": bool(superset_counts)}.get(
            constraints.get("keep")
        )
        return not is_dominated and set(items) & set(constraints.get("must_contain", items))

    expected_itemsets = {items: count for items, count in frequent_itemsets.items() if is_selected(items)}
    assert get_itemset_counts(result) == expected_itemsets
    assert get_rule_counts(result) == oracles.compute_rules(extended_baskets, expected_itemsets)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_itemsets_with_ancestor_pairs_are_pruned(single_node_database, algorithm):
    chain = [(f"n{index:02}", f"n{index + 1:02}") for index in range(40)]
    result = single_node_database.mine_itemsets(
        [["n00"]] * 2, taxonomy=create_taxonomy(single_node_database, chain), min_count=2, algorithm=algorithm
    )
    assert len(result.itemsets) == 41


def test_taxonomy_level_selects_one_level(database):
    baskets = [["milk", "ale"], ["yogurt", "milk", "ale", "bag"]]
    options = {"taxonomy": create_taxonomy(database, PRODUCT_TAXONOMY), "min_count": 2}
    assert get_itemset_counts(database.mine_itemsets(baskets, taxonomy_level=1, **options)).keys() == {
        ("beer",),
        ("dairy",),
        ("beer", "dairy"),
    }
    assert 'does not contain "bag"' in database.warnings
    assert ("drinks", "fresh") in get_itemset_counts(database.mine_itemsets(taxonomy_level=5, **options))
    assert get_itemset_counts(database.mine_itemsets(taxonomy_level=0, **options)).keys() == {
        ("ale",),
        ("milk",),
        ("ale", "milk"),
    }
    assert get_itemset_counts(database.mine_itemsets(taxonomy_level=1, exclude="milk", **options)) == {("beer",): 2}


def test_across_selects_cross_category_rules(database):
    options = {"taxonomy": create_taxonomy(database, PRODUCT_TAXONOMY), "min_count": 1, "taxonomy_level": 0}
    cross_category_rules = get_rule_counts(database.mine_rules([["milk", "yogurt", "ale"]], across=True, **options))
    rule_keys = [(("ale",), consequent) for consequent in (("milk",), ("yogurt",), ("milk", "yogurt"))]
    assert cross_category_rules.keys() == {*rule_keys, *(pair[::-1] for pair in rule_keys)}
    database.mine_itemsets(**options)
    assert get_rule_counts(database.db.derive_rules("o", across=True, replace=True)) == cross_category_rules


def test_cycle_error_lists_cycle_nodes(database):
    tree = create_taxonomy(database, [("a", "x"), ("x", "y"), ("y", "z"), ("z", "x"), ("z", "top")])
    with pytest.raises(sqlmine.InvalidSourceError, match="cycle: x → y → z → x"):
        database.mine_itemsets([["a"]], taxonomy=tree, min_count=1)


def test_make_taxonomy_disambiguates_duplicate_names(database):
    rows = [(1, "1", "men"), (2, "hats", "men"), (3, "hats", "women"), (4, None, "women"), (None, "x", "y")]
    database.create_table("products", "sku integer, category text, department text", rows)
    tree = database.db.make_taxonomy("products", "catalog", levels=["sku", "category", "department"]).taxonomy
    assert set(tree) == {
        ("1", "category=1"),
        ("2", "category=hats (men)"),
        ("3", "category=hats (women)"),
        ("4", "department=women"),
        ("category=1", "department=men"),
        ("category=hats (men)", "department=men"),
        ("category=hats (women)", "department=women"),
    }
    actual = get_itemset_counts(database.mine_itemsets([[1, 3], [2, 4]], taxonomy=tree.name, min_count=2))
    assert actual == {("department=men",): 2, ("department=women",): 2, ("department=men", "department=women"): 2}
    with pytest.raises(sqlmine.InvalidSourceError, match="make_taxonomy"):
        database.mine_itemsets(taxonomy="products", min_count=2)


def test_numeric_nodes_preserve_item_type(database):
    tree = create_taxonomy(database, [(1, 100), (2, 100)], "bigint")
    assert get_itemset_counts(database.mine_itemsets([[1], [2]], taxonomy=tree, min_count=2)) == {(100,): 2}


def test_taxonomy_applies_to_groups_and_array_items(database):
    database.create_table("carts", "store text, items text[]", [("n", ["milk", "yogurt"]), ("s", ["ale"])])
    result = database.db.mine_itemsets(
        "carts", item="items", group_by="store", taxonomy=create_taxonomy(database, PRODUCT_TAXONOMY), min_count=1
    )
    assert sorted((row.store, *row.items) for row in result.itemsets if row.size > 1) == [("n", "milk", "yogurt")]
    assert len(result.itemsets) == 8


def test_cli_accepts_taxonomy_file(single_node_database, tmp_path):
    (tmp_path / "tree.csv").write_text(
        "Child,Parent\n" + "".join(f"{child},{parent}\n" for child, parent in PRODUCT_TAXONOMY)
    )
    single_node_database.create_baskets([["milk", "ale"], ["yogurt", "ale"]])
    flags = ["--basket=basket", "--item=item", "--min-count=2", "--format=json", "--dsn", single_node_database.dsn]
    rules = json.loads(run_cli("rules", "source", "--taxonomy", tmp_path / "tree.csv", "--across", *flags).stdout)
    assert len(rules) == 12


def test_numeric_nodes_are_not_rounded_to_item_type(single_node_database):
    single_node_database.create_table("tree", "child int, parent numeric", [(0, 3.1), (1, 3.2)])
    actual = get_itemset_counts(single_node_database.mine_itemsets([[0], [1], [3]], min_count=1, taxonomy="tree"))
    assert actual == {(name,): 1 for name in ("0", "1", "3", "3.1", "3.2")}


def test_taxonomy_accepts_items_of_constrained_domain(single_node_database):
    single_node_database.execute(
        "CREATE DOMAIN sku AS text NOT NULL; CREATE DOMAIN digits AS text CHECK (VALUE ~ '^[0-9]+$')"
    )
    single_node_database.create_table("tree", "child text, parent text", [("1", "tools")])
    for domain in ("sku", "digits"):
        single_node_database.create_baskets([["1"], ["1"]], domain)
        assert get_itemset_counts(single_node_database.mine_itemsets(min_count=1, taxonomy="tree")) == {
            ("1",): 2,
            ("tools",): 2,
        }
