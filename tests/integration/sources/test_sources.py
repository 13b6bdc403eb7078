import datetime
import uuid
from decimal import Decimal

import pytest

import sqlmine
from tests.support.results import get_itemset_counts
from tests.support.samples import TEXTBOOK_BASKETS, TEXTBOOK_ITEMSET_COUNTS


@pytest.mark.parametrize(
    "statements",
    [
        ["CREATE VIEW other AS TABLE source"],
        ["CREATE MATERIALIZED VIEW other AS TABLE source"],
        ["CREATE TEMPORARY TABLE other AS TABLE source"],
        [
            "CREATE TABLE other (LIKE source) PARTITION BY LIST (item)",
            "CREATE TABLE other_milk PARTITION OF other FOR VALUES IN ('milk')",
            "CREATE TABLE other_rest PARTITION OF other DEFAULT",
            "INSERT INTO other TABLE source",
        ],
        ["CREATE TABLE other AS SELECT basket, array_agg(item) AS item FROM source GROUP BY basket, item < 'd'"],
        ["CREATE TABLE other AS SELECT md5(basket::text)::uuid AS basket, item::varchar(9) FROM source"],
        [
            "CREATE FUNCTION get_all_rows() RETURNS SETOF source LANGUAGE plpgsql "
            "AS 'BEGIN RETURN QUERY TABLE source; END'",
            "CREATE VIEW other AS SELECT * FROM get_all_rows()",
        ],
    ],
    ids=["view", "matview", "temporary", "partitioned", "arrays", "uuid", "caller's search_path"],
)
def test_all_relation_types_are_accepted(database, statements):
    database.create_baskets(TEXTBOOK_BASKETS)
    for statement in statements:
        database.execute(statement)
    assert get_itemset_counts(database.mine_itemsets(source="other", min_count=2)) == TEXTBOOK_ITEMSET_COUNTS


def test_each_array_is_one_basket(database):
    database.create_table(
        "source", "item text[]", [[basket] for basket in [*TEXTBOOK_BASKETS, [], None, ["x", "x", None]]]
    )
    result = database.mine_itemsets(basket=None, min_count=2)
    assert get_itemset_counts(result) == TEXTBOOK_ITEMSET_COUNTS
    assert result.run["input"].items() >= {"baskets": 8, "empty_baskets": 2, "repeated_items": 1}.items()


@pytest.mark.parametrize("basket", [["Member", "day"], "{Member,day}"])
def test_composite_basket_key(database, basket):
    rows = [
        (index % 2, f"2026-01-0{1 + index // 2}", item)
        for index, items in enumerate(TEXTBOOK_BASKETS)
        for item in items
    ]
    database.create_table("source", '"Member" int, day date, item text', [*rows, (1, None, "milk")])
    assert get_itemset_counts(database.mine_itemsets(basket=basket, min_count=2)) == TEXTBOOK_ITEMSET_COUNTS


@pytest.mark.parametrize(
    ("item_type", "low", "high"),
    [
        ("bigint", 9, 10**12),
        ("numeric(4,1)", Decimal("9.5"), Decimal("10.0")),
        ("date", datetime.date(2026, 1, 1), datetime.date(2026, 1, 2)),
        ("uuid", uuid.UUID(int=1), uuid.UUID(int=2)),
        ("character(3)", "abc", "abd"),
        ("size", "small", "large"),
        ("sku", 2, 11),
    ],
)
def test_item_arrays_preserve_type_and_order(database, item_type, low, high):
    database.execute("CREATE TYPE size AS ENUM ('small', 'large')")
    database.execute("CREATE DOMAIN sku AS integer CHECK (VALUE > 0)")
    database.create_baskets([[high, low], [low]], item_type)
    assert get_itemset_counts(database.mine_itemsets(min_count=1)) == {(low,): 2, (high,): 1, (low, high): 1}
    column_type_query = (
        "SELECT format_type(atttypid, NULL) FROM pg_attribute WHERE attrelid = 'o_itemsets'::regclass AND attnum = 1"
    )
    assert database.fetch_value(column_type_query) == item_type.split("(")[0] + "[]"


def test_items_are_sorted_by_column_collation(single_node_database):
    if not single_node_database.execute("SELECT 1 FROM pg_collation WHERE collname = 'und-x-icu'"):
        pytest.skip("this PostgreSQL was built without ICU")
    single_node_database.create_baskets(["aB"], 'text COLLATE "und-x-icu"')
    assert ("a", "B") in get_itemset_counts(single_node_database.mine_itemsets(min_count=1))


def test_item_gets_most_frequent_label(database):
    rows = [(1, "a", "typo"), (2, "a", "Apple"), (3, "a", "Apple"), (4, "a", None), (5, "a", None), (6, "a", None)]
    database.create_table("source", "basket int, item text, name text", [*rows, (1, "b", None)])
    result = database.mine_itemsets(label="name", min_count=1, partitions=3)
    assert {row.item: row.label for row in result.items} == {"a": "Apple", "b": None}


def test_identifiers_are_quoted(database):
    database.create_table('"a b%s"";--"', '"Bas ket%" int, "it""em $1 %I" text', [(1, "a"), (1, "b")])
    result = database.mine_rules(
        source='"a b%s"";--"', output='"O\'ut %s"', basket="Bas ket%", item='it"em $1 %I', min_count=1
    )
    assert len(list(result.rules)) == 2


@pytest.mark.parametrize(
    ("options", "error_type", "message"),
    [
        *(
            ({"min_support": invalid_value}, sqlmine.InvalidOptionError, "above 0 and at most 1")
            for invalid_value in (0, 5, -1, float("nan"))
        ),
        ({"min_confidence": 50}, sqlmine.InvalidOptionError, "from 0 to 1"),
        ({"min_lift": float("nan")}, sqlmine.InvalidOptionError, "min_lift"),
        ({"min_count": 0}, sqlmine.InvalidOptionError, "1 or more"),
        ({"min_count": 0.5}, sqlmine.InvalidOptionError, "0.5"),
        ({"algorithm": "eclat"}, sqlmine.InvalidOptionError, "one of auto, apriori"),
        ({"minsupport": 0.5}, sqlmine.InvalidOptionError, "min_support"),
        ({"basket": None}, sqlmine.InvalidOptionError, "unless item is an array"),
        ({"basket": "item"}, sqlmine.InvalidOptionError, "not in basket or group_by"),
        ({"basket": "{basket"}, sqlmine.InvalidOptionError, "member,day"),
        ({"output": "my output"}, sqlmine.InvalidOptionError, "double quotes"),
        ({"output": "x" * 60}, sqlmine.InvalidOptionError, "54 bytes"),
        ({"output": "undefined_schema.o"}, sqlmine.OutputConflictError, "undefined_schema"),
        ({"basket": "baskt"}, sqlmine.UnknownColumnError, 'Did you mean "basket"'),
        ({"item": "ITEM"}, sqlmine.UnknownColumnError, 'Did you mean "item"'),
        ({"item": "notes"}, sqlmine.InvalidSourceError, "json"),
        ({"source": "missing"}, sqlmine.InvalidSourceError, "missing"),
        ({"where": "undefined_column > 1"}, sqlmine.InvalidSourceError, "undefined_column"),
    ],
)
def test_invalid_input_is_rejected_without_side_effects(single_node_database, options, error_type, message):
    single_node_database.create_table("source", "basket int, item text, notes json", [(1, "a", "{}")])
    with pytest.raises(error_type, match=message):
        single_node_database.mine_rules(**options)
    assert single_node_database.list_tables() == {"source"}
