"""refresh equals a fresh run after any edit of the source, for every item type."""

import random

import pytest

from tests.support.results import get_itemset_counts

# Each list has values that PostgreSQL's own hash functions confuse with each other, or with NULL.
ITEM_VALUES = {
    "smallint": ["0", "1", "-1", "2"],
    "bigint": ["0", "1", "-1", "4294967296", "4294967297", "-2"],
    "numeric": ["0", "1", "-1", "1.5", "-1.5", "NaN"],
    "float8": ["0", "1", "-1", "0.3", "0.30000000000000004", "Infinity"],
    "real": ["0", "1", "-1", "0.1"],
    "text": ["", "a", "A", "NULL", "a,b"],
    "boolean": ["true", "false"],
    "date": ["2000-01-01", "2026-01-02", "2026-02-01", "1970-01-01"],
    "timestamptz": ["2000-01-01 00:00+00", "2000-01-01 00:00:00.000001+00", "1999-12-31 23:59:59.999999+00"],
    "interval": ["0", "1 day", "-1 day", "1 second"],
    "uuid": [f"00000000-0000-0000-0000-00000000000{digit}" for digit in "012"],
    "bytea": ["", "a", "b"],
}


def edit_rows(rows, values, rng):
    """Apply one random edit to a list of [basket, items]."""
    first, second = rng.sample(rows, 2)
    first_index, second_index = rng.randrange(len(first[1])), rng.randrange(len(second[1]))
    edit = rng.choice(["swap", "swap", "null", "replace", "duplicate", "move"])
    if edit == "swap":
        first[1][first_index], second[1][second_index] = second[1][second_index], first[1][first_index]
    elif edit == "duplicate":
        first[1].append(first[1][first_index])
    elif edit == "move":
        first[0], second[0] = second[0], first[0]
    else:
        first[1][first_index] = None if edit == "null" else rng.choice(values)


def write_source(database, rows, item_type, is_array):
    database.execute("DELETE FROM source")
    for basket, items in rows:
        item_sql = f"%s::text[]::{item_type}[]"
        database.execute(
            f"INSERT INTO source SELECT %s, %s, {item_sql if is_array else f'unnest({item_sql})'}",
            [basket, basket % 2, items],
        )


@pytest.mark.parametrize("layout", ["rows", "arrays", "arrays without basket"])
@pytest.mark.parametrize("item_type", ITEM_VALUES)
def test_refresh_equals_a_fresh_run_after_random_edits(single_node_database, item_type, layout):
    check_random_edits(single_node_database, item_type, layout, edit_count=5)


@pytest.mark.parametrize(("item_type", "layout"), [("float8", "rows"), ("timestamptz", "rows"), ("text", "arrays")])
def test_refresh_of_a_distributed_source_equals_a_fresh_run(citus_database, item_type, layout):
    check_random_edits(citus_database, item_type, layout, edit_count=3, is_distributed=True)


def check_random_edits(database, item_type, layout, edit_count, is_distributed=False):
    rng, values, is_array = random.Random(f"{item_type} {layout}"), ITEM_VALUES[item_type], layout != "rows"
    database.execute(f"CREATE TABLE source (basket int, day int, item {item_type}{'[]' * is_array})")
    if is_distributed:
        database.execute("SELECT create_distributed_table('source', 'basket', shard_count => 2)")
        database.execute("SET TimeZone = 'Asia/Kolkata'")
    rows = [[basket, rng.choices(values, k=2)] for basket in range(4)]
    options = {"min_count": 1, "basket": None if layout == "arrays without basket" else "basket"}
    write_source(database, rows, item_type, is_array)
    database.mine_itemsets(period="day", **options)
    for _ in range(edit_count):
        edit_rows(rows, values, rng)
        write_source(database, rows, item_type, is_array)
        actual, expected = database.db.refresh("o"), database.mine_itemsets(output="fresh", **options)
        assert sorted(map(str, actual.itemsets)) == sorted(map(str, expected.itemsets))
        assert actual.run["input"] == expected.run["input"]
    assert database.db.refresh("o").run["plan"]["periods_read"] == 0


def test_array_baskets_that_swap_items_are_detected(database):
    database.execute(
        "CREATE TABLE source AS SELECT n AS day, ARRAY[side || n, side || side || n] AS item "
        "FROM generate_series(1, 30) n, unnest('{a,b}'::text[]) side"
    )
    database.mine_itemsets(basket=None, min_count=1, period="day")
    database.execute("UPDATE source SET item[2] = translate(item[2], 'ab', 'ba')")
    result = database.db.refresh("o")
    assert result.run["plan"]["periods_read"] == 30
    assert ("a1", "bb1") in get_itemset_counts(result)


def test_a_float_item_that_changes_from_zero_to_null_is_detected(database):
    database.create_table("source", "basket int, day int, item float8", [(1, 1, 0)])
    database.mine_itemsets(min_count=1, period="day")
    database.execute("UPDATE source SET item = NULL")
    assert get_itemset_counts(database.db.refresh("o")) == {}


@pytest.mark.parametrize(
    ("item_type", "listed_item", "first_setting", "second_setting"),
    [
        ("date", "01/02/2026", "DateStyle = 'ISO, DMY'", "DateStyle = 'ISO, MDY'"),
        ("timestamptz", "2026-02-01 00:00", "TimeZone = 'UTC'", "TimeZone = 'Asia/Kolkata'"),
    ],
)
def test_listed_items_keep_their_values_under_other_settings(
    database, item_type, listed_item, first_setting, second_setting
):
    database.execute(f"SET {first_setting}")
    items = ["2026-01-02", "2026-02-01", "2026-03-03"]
    database.create_table("source", f"basket int, day int, item {item_type}", [(1, 1, item) for item in items])
    expected_itemsets = get_itemset_counts(database.mine_itemsets(min_count=1, period="day", exclude=listed_item))
    database.mine_itemsets(output="derived", min_count=1, period="day")
    expected_rules = sorted(database.db.derive_rules("derived", consequent_in=listed_item).rules)
    assert (len(expected_itemsets), len(expected_rules)) == (3, 3)
    database.execute(f"SET {second_setting}")
    assert get_itemset_counts(database.db.refresh("o")) == expected_itemsets
    assert sorted(database.db.refresh("derived").rules) == expected_rules


def test_refresh_accepts_a_list_that_had_no_readable_item(single_node_database):
    single_node_database.create_table("source", "basket int, day int, item int", [(1, 1, 1)])
    single_node_database.mine_itemsets(min_count=1, period="day", must_contain="milk")
    assert get_itemset_counts(single_node_database.db.refresh("o")) == {}
