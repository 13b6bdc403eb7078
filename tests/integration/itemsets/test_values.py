"""The options value, min_value, rank_by, customer and across_level, against brute force."""

from collections import Counter, defaultdict
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sqlmine
from tests.support import oracles
from tests.support.cli import run_cli
from tests.support.strategies import small_baskets

TAXONOMY = [("a", "x"), ("b", "x"), ("c", "y"), ("d", "y"), ("e", "z"), ("x", "top"), ("y", "top")]
amounts = st.none() | st.integers(-300, 900).map(lambda cents: Decimal(cents) / 100)
valued_baskets = st.lists(
    st.lists(st.tuples(st.sampled_from("abcdef"), amounts), min_size=1, max_size=6), min_size=3, max_size=14
)
selections = st.one_of(
    st.fixed_dictionaries({"min_count": st.integers(1, 2)}),
    st.fixed_dictionaries({"min_value": st.integers(-2, 25)}, optional={"min_count": st.just(2)}),
    st.fixed_dictionaries(
        {"top_k": st.integers(1, 30), "rank_by": st.just("value")}, optional={"min_value": st.integers(0, 9)}
    ),
)
constraints = st.fixed_dictionaries(
    {"partitions": st.integers(1, 3)},
    optional={
        "min_size": st.just(2),
        "max_size": st.just(3),
        "must_contain": st.just(["b", "c"]),
        "min_customer_count": st.just(2),
        "taxonomy": st.just("tree"),
    },
)


def create_lines(database, baskets):
    rows = [
        (index, index % 4 or None, item, amount, 2) for index, lines in enumerate(baskets) for item, amount in lines
    ]
    database.create_table("source", "basket int, customer int, item text, amount numeric, quantity int", rows)
    database.create_table("tree", "child text, parent text", TAXONOMY)


def compute_measured_itemsets(baskets, options):
    """Return the baskets with their ancestors, and the (count, value, customer_count) of each allowed itemset."""
    taxonomy = TAXONOMY if "taxonomy" in options else []
    counts, values, customers, extended_baskets = Counter(), Counter(), defaultdict(set), []
    for index, lines in enumerate(baskets):
        node_values = Counter()
        for item, amount in lines:
            node_values.update(dict.fromkeys(oracles.extend_with_ancestors([item], taxonomy), (amount or 0) * 2))
        extended_baskets.append(list(node_values))
        for items in oracles.generate_subsets(node_values, options.get("max_size")):
            counts[items] += 1
            values[items] += sum(node_values[item] for item in items)
            customers[items] |= {index % 4} - {0}
    return extended_baskets, {
        items: (count, values[items], len(customers[items]))
        for items, count in counts.items()
        if count >= options.get("min_count", 1)
        and values[items] >= options.get("min_value", -1e9)
        and len(customers[items]) >= options.get("min_customer_count", 0)
        and len(items) >= options.get("min_size", 1)
        and set(items) & set(options.get("must_contain", items))
        and not oracles.contains_ancestor_pair(items, taxonomy)
    }


@given(baskets=valued_baskets, selection=selections, options=constraints)
def test_values_and_customer_counts_match_brute_force(database, baskets, selection, options):
    create_lines(database, baskets)
    options |= selection | {"value": ["amount", "quantity"], "customer": "customer"}
    extended_baskets, itemsets = compute_measured_itemsets(baskets, options)
    rows = database.mine_itemsets(**options).itemsets
    assert {tuple(row.items): (row.count, row.value, row.customer_count) for row in rows} == oracles.select_top_k(
        itemsets, options.get("top_k"), lambda measures: measures[1]
    )

    rule_keys = oracles.compute_rules(extended_baskets, {items: row[0] for items, row in itemsets.items()}, 0.5)
    expected_rules = {key: itemsets[tuple(sorted(key[0] + key[1]))] for key in rule_keys}
    assert {
        (tuple(row.antecedent), tuple(row.consequent)): (row.count, row.value, row.customer_count)
        for row in database.mine_rules(min_confidence=0.5, **options).rules
    } == oracles.select_top_k(expected_rules, options.get("top_k"), lambda measures: measures[1])


@given(baskets=small_baskets, top_k=st.integers(1, 9), rank_by=st.sampled_from(["leverage", "lift", "confidence"]))
def test_top_rules_by_measure_match_brute_force(single_node_database, baskets, top_k, rank_by):
    min_count = None if rank_by == "leverage" else 2
    rules = oracles.compute_rules(baskets, oracles.compute_frequent_itemsets(baskets, min_count=min_count))
    get_measure = {
        "leverage": lambda counts: counts[0] * len(baskets) - counts[1] * counts[2],
        "lift": lambda counts: Fraction(counts[0], counts[1] * counts[2]),
        "confidence": lambda counts: Fraction(counts[0], counts[1]),
    }[rank_by]
    rows = single_node_database.mine_rules(baskets, top_k=top_k, rank_by=rank_by, min_count=min_count).rules
    assert {(tuple(row.antecedent), tuple(row.consequent)) for row in rows} == set(
        oracles.select_top_k(rules, top_k, get_measure)
    )


def test_across_level_and_groups(database):
    create_lines(database, [[(item, 1) for item in "abce"], [("a", 5), ("e", 5)]])
    options = {"taxonomy": "tree", "value": "amount", "min_value": 2, "max_size": 2}

    def list_itemsets(**level_options):
        return {"+".join(row.items) for row in database.mine_itemsets(**options, **level_options).itemsets}

    assert list_itemsets(taxonomy_level=0, across_level=1) == {"a+c", "a+e", "b+c", "b+e", "c+e"}
    assert list_itemsets(taxonomy_level=1, across_level=2) == {"x+z", "y+z"}
    rules = database.mine_rules(**options, taxonomy_level=1, across_level=2, antecedent_in="x").rules
    assert [(row.consequent, row.value) for row in rules] == [(["z"], 13)]
    top_rows = database.mine_itemsets(value="amount", rank_by="value", top_k=1, group_by="customer").itemsets
    assert not len(top_rows)  # min_count defaults to 5 in a group
    top_rows = database.mine_itemsets(value="amount", rank_by="value", top_k=1, group_by="customer", min_count=1)
    assert {(row.customer, row.value) for row in top_rows.itemsets} == {(None, 4), (1, 10)}


def test_one_valuable_basket_is_searched_exactly_or_refused(database):
    create_lines(database, [[(f"i{index:02}", 10) for index in range(40)]] + [[("a", 1)]] * 9)
    rows = database.mine_itemsets(value="amount", min_value=390, partitions=4).itemsets
    assert Counter(row.value for row in rows) == {400: 1, 390: 40}
    with pytest.raises(sqlmine.TooManyResultsError, match="max_size"):
        database.mine_itemsets(value="amount", min_value=10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"value": "item"}, '"item", which has type text'),
        ({"min_value": 1}, "require value"),
        ({"rank_by": "lift", "top_k": 3}, "requires a support threshold"),
        ({"rank_by": "value", "value": "amount"}, "requires top_k"),
        ({"min_customer_count": 2}, "requires customer"),
        ({"value": "amount", "period": "basket"}, "cannot be used with period"),
        ({"value": "amount", "min_count": 1}, "NaN or infinite"),
    ],
)
def test_invalid_measures_are_named(single_node_database, options, message):
    create_lines(single_node_database, [[("a", 1), ("b", Decimal("NaN"))]])
    with pytest.raises(sqlmine.Error, match=message):
        single_node_database.mine_rules(**options)


def test_bundles_are_ranked_by_stored_value(single_node_database):
    create_lines(single_node_database, [[("a", 1), ("b", 1)]] * 30 + [[("c", 9), ("d", 9)]] * 20 + [[("e", 1)]] * 90)
    result = single_node_database.mine_rules(value="amount", customer="customer", min_count=5)
    bundles = single_node_database.db.bundles(result, rank_by="value")
    assert [(row.name, row.revenue, row.customers) for row in bundles] == [("c → d", 360, 3), ("a → b", 60, 3)]
    arguments = "itemsets source --basket basket --item item --value amount --rank-by value --top-k 1"
    assert "360.00" in run_cli(*arguments.split(), "--dsn", single_node_database.dsn).stdout
