"""Items that are equal in their own type stay one item when a taxonomy makes them text."""

import pytest

import sqlmine
from tests.support.results import get_itemset_counts


@pytest.mark.parametrize("period", [None, "day"])
@pytest.mark.parametrize(
    ("item_type", "spellings", "child_type", "expected_item"),
    [
        ("numeric", ["1.0", "1.00"], "numeric", "1"),
        ("numeric", ["2.50", "2.5"], "text", "2.5"),
        ("float8", ["-0", "0"], "text", "0"),
        ("numeric[]", ["{1.0}", "{1.00}"], "numeric", "1"),
    ],
)
def test_equal_numbers_are_one_item(database, item_type, spellings, child_type, expected_item, period):
    database.create_table(
        "source", f"basket int, day int, item {item_type}", [(n, 1, spellings[n % 2]) for n in range(10)]
    )
    child = spellings[0].strip("{}")
    database.create_table("tree", f"child {child_type}, parent text", [(child, "1.10")])
    options = {"min_count": 1, "taxonomy": "tree", "period": period}
    assert get_itemset_counts(database.mine_itemsets(**options)) == {(expected_item,): 10, ("1.10",): 10}
    assert get_itemset_counts(database.mine_itemsets(**options, exclude="1.10")) == {(expected_item,): 10}
    assert get_itemset_counts(database.mine_itemsets(**options, exclude=child)) == {}


def test_equal_values_of_another_type_with_two_spellings_are_named(database):
    database.create_table("source", "basket int, item interval", [(1, "1 day"), (2, "24 hours")])
    database.create_table("tree", "child text, parent text", [("1 day", "short")])
    with pytest.raises(sqlmine.InvalidSourceError, match='"1 day", "24:00:00" are equal as interval'):
        database.mine_itemsets(min_count=1, taxonomy="tree")
    database.execute("DELETE FROM source WHERE basket = 2")
    assert get_itemset_counts(database.mine_itemsets(min_count=1, taxonomy="tree")) == {("1 day",): 1, ("short",): 1}
