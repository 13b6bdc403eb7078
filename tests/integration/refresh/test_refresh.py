import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sqlmine
from tests.support.cli import run_cli
from tests.support.results import get_itemset_counts, get_rule_counts
from tests.support.samples import BASKET_COLUMNS
from tests.support.strategies import counting_methods

STATE_TABLES = {"o_refresh", "o_periods", "o_partitions", "o_border"}
period_baskets = st.lists(st.lists(st.sampled_from("abcdefg"), max_size=5), max_size=6)


def replace_period(database, day, baskets):
    database.execute("DELETE FROM source WHERE day = %s", [day])
    rows = [(day * 1000 + index, item, day) for index, basket in enumerate(baskets) for item in basket or [None]]
    if rows:
        database.execute(
            "INSERT INTO source SELECT * FROM unnest(%s::int[], %s::text[], %s::int[])",
            list(map(list, zip(*rows, strict=True))),
        )


def mine_initial_periods(database, history, **options):
    database.create_table("source", "basket integer, item text, day integer", [])
    for day, baskets in enumerate(history):
        replace_period(database, day, baskets)
    return database.mine_rules(period="day", **options)


def assert_equals_full_run(database, result, source="source", **options):
    expected = database.db.mine_rules(source, **BASKET_COLUMNS | options)
    assert sorted(result.items, key=str) == sorted(expected.items, key=str)
    assert get_itemset_counts(result) == get_itemset_counts(expected)
    assert get_rule_counts(result) == get_rule_counts(expected)
    assert result.run["input"] == expected.run["input"]


@settings(max_examples=6)
@given(
    history=st.lists(period_baskets, min_size=1, max_size=4),
    changes=st.lists(
        st.dictionaries(st.integers(0, 4), period_baskets, min_size=1, max_size=2), min_size=2, max_size=3
    ),
    options=st.fixed_dictionaries(
        {"min_support": st.sampled_from([0.1, 0.2, 0.35])},
        optional={"max_size": st.integers(1, 3), "max_item_support": st.just(0.5), "taxonomy": st.just("tree")},
    ),
    counting=counting_methods,
)
def test_refresh_equals_full_run(database, history, changes, options, counting):
    database.create_table("tree", "child text, parent text", [("a", "x"), ("b", "x"), ("x", "y"), ("c", "y")])
    mine_initial_periods(database, history, counting=counting, **options)
    for change in changes:
        for day, baskets in change.items():
            replace_period(database, day, baskets)
        assert_equals_full_run(database, database.db.refresh("o"), **options)


@pytest.mark.parametrize("counting", ["bitmaps", "projection"])
def test_sliding_window_with_distribution_drift(database, counting):
    rng = random.Random(4)

    def generate_period_baskets(day):
        return [[str(day + int(rng.expovariate(0.15))) for _ in range(rng.randint(1, 7))] for _ in range(300)]

    mine_initial_periods(
        database, [generate_period_baskets(day) for day in range(5)], min_support=0.004, counting=counting, partitions=3
    )
    for day in range(5, 8):
        replace_period(database, day - 5, [])
        replace_period(database, day, generate_period_baskets(day))
        result = database.db.refresh("o")
        assert (result.run["algorithm"], result.run["plan"]["periods_read"]) == ("negative_border", 1)
        assert_equals_full_run(database, result, min_support=0.004)


def test_run_log_reports_border_promotion(database):
    mine_initial_periods(database, [[["a", "b"], ["b", "c"]] * 2, [["a", "c"]], [["a", "b", "c"]]], min_count=3)
    replace_period(database, 3, [["a", "b"]])
    run = database.db.refresh("o").run
    assert (run["routine"], run["reason"]) == ("refresh", "only the changed periods were counted")
    assert (run["plan"]["periods"], run["plan"]["periods_read"]) == (4, 1)
    replace_period(database, 4, [["a", "b", "c"]] * 2)
    result = database.db.refresh("o")
    assert "grew past the border" in result.run["reason"]
    assert get_itemset_counts(result)["a", "b", "c"] == 3


def test_refresh_detects_items_swapped_between_baskets(single_node_database):
    mine_initial_periods(single_node_database, [[["a", "b"], ["c", "d"]]], min_count=1)
    replace_period(single_node_database, 0, [["a", "d"], ["c", "b"]])
    assert_equals_full_run(single_node_database, single_node_database.db.refresh("o"), min_count=1)


@pytest.mark.parametrize(
    "options",
    [{}, {"top_k": 3}, {"min_count": 2, "keep": "closed"}, {"min_count": 2, "consequent_in": "a"}],
    ids=str,
)
def test_non_incremental_options_mine_stored_partitions(database, options):
    mine_initial_periods(database, [[["a", "b"], ["a", "b", "c"]], [["b", "c"]]], **options)
    replace_period(database, 1, [["a", "c", "d"]] * 2)
    assert_equals_full_run(database, database.db.refresh("o"), **options)


def test_refresh_handles_labels_dates_nulls_arrays_and_taxonomy_changes(database):
    rows = [(1, "a", "Ale", "2026-01-01"), (1, "b", "Bun", "2026-01-01"), (2, "a", "Ale", None), (None, "a", "", None)]
    database.create_table("source", "basket integer, item text, name text, day date", rows)
    if database.fetch_value("SELECT count(*) FROM pg_extension WHERE extname = 'citus'"):
        database.execute("DELETE FROM source WHERE basket IS NULL")
        database.execute("SELECT create_distributed_table('source', 'basket', shard_count => 3)")
    database.create_table("tree", "child text, parent text", [("a", "x")])
    options = {"label": "name", "taxonomy": "tree", "min_count": 1}
    database.mine_rules(period="day", **options)
    for statement in (
        "UPDATE source SET name = 'Beer' WHERE item = 'a'",
        "INSERT INTO tree VALUES ('b', 'x')",
        "DELETE FROM source",
    ):
        database.execute(statement)
        assert_equals_full_run(database, database.db.refresh("o"), **options)

    database.create_table("carts", "items text[], day integer", [(["a", "b"], 1), ([], 1), (["a"], 2)])
    database.db.mine_rules("carts", "o", item="items", period="day", min_count=1, replace=True)
    database.execute("UPDATE carts SET items = '{b,c}' WHERE day = 2")
    assert_equals_full_run(database, database.db.refresh("o"), "carts", basket=None, item="items", min_count=1)


def test_basket_in_two_periods_is_rejected(database):
    expected_itemsets = get_itemset_counts(mine_initial_periods(database, [[["a"], ["b"]], [["a"]]], min_count=1))
    database.execute("INSERT INTO source VALUES (1, 'extra', 7)")
    for operation in (lambda: database.db.refresh("o"), lambda: database.mine_rules(period="day", min_count=1)):
        with pytest.raises(sqlmine.InvalidSourceError, match='basket 1 spans the periods "0", "7"'):
            operation()
    database.execute("DELETE FROM source WHERE day = 7")
    assert get_itemset_counts(database.db.refresh("o")) == expected_itemsets


def test_basket_in_two_periods_is_detected_in_large_source(single_node_database):
    single_node_database.execute(
        "CREATE TABLE source AS SELECT n AS basket, 'a' AS item, n / 1000 AS day FROM generate_series(1, 250000) n"
    )
    single_node_database.execute("INSERT INTO source VALUES (250000, 'extra', 249)")
    with pytest.raises(sqlmine.InvalidSourceError, match='basket 250000 spans the periods "249", "250"'):
        single_node_database.mine_rules(period="day", min_count=1)


def test_state_tables_are_logged_and_dropped_with_run(database):
    mine_initial_periods(database, [[["a", "b"]]], min_count=1)
    assert database.list_tables() == STATE_TABLES | {"source", "o_items", "o_itemsets", "o_rules"}
    assert database.fetch_value(
        "SELECT bool_and(relpersistence = 'p') FROM pg_class WHERE relname = ANY (%s)", [list(STATE_TABLES)]
    )
    database.db.drop_run("o")
    assert database.list_tables() == {"source"}
    for operation in (database.db.refresh, database.db.drop_run):
        with pytest.raises(sqlmine.UnusableResultError):
            operation("o")
    database.mine_rules(period="day", min_count=1)
    database.mine_rules(min_count=1)
    assert not database.list_tables() & STATE_TABLES


def test_refresh_preserves_derive_options(single_node_database):
    mine_initial_periods(single_node_database, [[["a", "b"], ["a"]]], min_count=1)
    single_node_database.db.derive_rules("o", min_confidence=1, replace=True)
    assert [
        rule["antecedent"]
        for rule in json.loads(run_cli("refresh", "o", "--format=json", "--dsn", single_node_database.dsn).stdout)
    ] == [["b"]]


def test_period_rejects_where_option(single_node_database):
    mine_initial_periods(single_node_database, [[["a"]]], min_count=1)
    with pytest.raises(sqlmine.InvalidOptionError, match="create a view"):
        single_node_database.mine_rules(period="day", where="day > 0")


@pytest.mark.parametrize("column", ["basket", "item"])
@pytest.mark.parametrize(("column_type", "expression"), [("numeric", "-{}"), ("bigint", "{} << 32")])
def test_refresh_detects_updates_with_colliding_builtin_hash(single_node_database, column, column_type, expression):
    single_node_database.create_table(
        "source", f"basket {column_type}, item {column_type}, day int", [(1, 1, 0), (1, 2, 0), (2, 2, 0)]
    )
    single_node_database.mine_itemsets(min_count=1, period="day")
    single_node_database.execute(f"UPDATE source SET {column} = {expression.format(column)} WHERE item = 1")
    assert get_itemset_counts(single_node_database.db.refresh("o")) == get_itemset_counts(
        single_node_database.mine_itemsets(min_count=1, output="fresh")
    )


@pytest.mark.parametrize(("mine_options", "derive_options"), [({}, {"top_k": 2}), ({"top_k": 8}, {})])
def test_refresh_repeats_mining_and_rule_derivation(single_node_database, mine_options, derive_options):
    single_node_database.execute(
        "CREATE TABLE source AS SELECT n / 3 AS basket, n * n / 7 % 6 AS item, n / 12 AS day "
        "FROM generate_series(0, 119) n"
    )
    expected_itemsets = get_itemset_counts(
        single_node_database.mine_itemsets(min_count=2, period="day", **mine_options)
    )
    expected_rules = get_rule_counts(single_node_database.db.derive_rules("o", min_confidence=0.1, **derive_options))
    for _ in range(2):
        result = single_node_database.db.refresh("o")
        assert (result.run["routine"], get_itemset_counts(result), get_rule_counts(result)) == (
            "refresh",
            expected_itemsets,
            expected_rules,
        )


def test_replacing_output_with_negative_rules_drops_state(single_node_database):
    single_node_database.create_table("source", "basket int, item text, day int", [(1, "a", 0), (2, "b", 0)])
    single_node_database.mine_rules(min_count=1, period="day")
    single_node_database.db.mine_negative_rules("source", "o", basket="basket", item="item", min_count=1, replace=True)
    with pytest.raises(sqlmine.Error, match="no stored refresh state"):
        single_node_database.db.refresh("o")


@pytest.mark.parametrize("counting", ["bitmaps", "projection"])
def test_candidates_of_small_change_are_distributed_across_tasks(single_node_database, counting):
    single_node_database.execute("SET max_parallel_workers_per_gather = 3")
    single_node_database.execute(
        "CREATE TABLE source AS SELECT n / 4 AS basket, abs(hashint4(n)) % (20 + n % 4 * 60) AS item, n / 4000 AS day "
        "FROM generate_series(0, 69999) n"
    )
    single_node_database.mine_rules(period="day", min_count=3, counting=counting)
    single_node_database.execute("UPDATE source SET item = (item + 1) % 9 WHERE day = 2 AND basket % 3 = 0")
    result = single_node_database.db.refresh("o")
    assert (result.run["algorithm"], result.run["plan"]["lanes"]) == ("negative_border", 4)
    assert_equals_full_run(single_node_database, result, min_count=3)


@pytest.mark.parametrize("column_type", ["bigint", "text"])
def test_basket_overlap_with_unchanged_period_is_detected(single_node_database, column_type):
    single_node_database.create_table(
        "source", f"basket {column_type}, item text, day int", [(n, "a", n // 10) for n in range(40)]
    )
    single_node_database.mine_rules(period="day", min_count=1)
    single_node_database.execute("INSERT INTO source VALUES ('19', 'extra', 3)")
    with pytest.raises(sqlmine.InvalidSourceError, match='basket 19 spans the periods "1", "3"'):
        single_node_database.db.refresh("o")


def test_state_with_other_format_version_is_rebuilt(single_node_database):
    mine_initial_periods(single_node_database, [[["a", "b"]], [["a"]]], min_count=1)
    single_node_database.execute("UPDATE o_refresh SET signature = '0'; ALTER TABLE o_border DROP frequent_item_ids")
    replace_period(single_node_database, 2, [["a", "b"]])
    result = single_node_database.db.refresh("o")
    assert result.run["plan"]["periods_read"] == 3
    assert_equals_full_run(single_node_database, result, min_count=1)


@pytest.mark.parametrize("collation", ["default", "POSIX"])
def test_period_preserves_item_collation(database, collation):
    columns = f'basket integer, item text COLLATE "{collation}", day integer'
    database.create_table("source", columns, [(1, "a", 1), (1, "B", 1)])
    expected_rules = get_rule_counts(database.mine_rules(min_count=1))
    database.execute("CREATE VIEW user_view AS TABLE o_rules")
    assert get_rule_counts(database.mine_rules(min_count=1, period="day")) == expected_rules
    assert get_rule_counts(database.db.refresh("o")) == expected_rules
    assert database.fetch_value("SELECT count(*) FROM source JOIN o_items USING (item)") == 2


@pytest.mark.parametrize("table", sorted(STATE_TABLES - {"o_refresh"}))
@pytest.mark.parametrize("remaining_row_count", [0, 1])
def test_state_table_with_missing_rows_is_rebuilt(single_node_database, table, remaining_row_count):
    mine_initial_periods(single_node_database, [["ab", "abc"], ["ab", "c"]], min_count=1)
    assert single_node_database.execute(
        f"DELETE FROM {table} WHERE ctid IN (SELECT ctid FROM {table} OFFSET {remaining_row_count}) RETURNING 1"
    )
    replace_period(single_node_database, 2, ["a"])
    assert_equals_full_run(single_node_database, single_node_database.db.refresh("o"), min_count=1)


def test_refresh_reports_exceeded_limit_and_missing_source(single_node_database):
    mine_initial_periods(single_node_database, [["ab"]], min_count=1, max_results=3)
    replace_period(single_node_database, 1, ["abc"])
    with pytest.raises(sqlmine.TooManyResultsError, match="call mine_rules again"):
        single_node_database.db.refresh("o")
    single_node_database.execute("ALTER TABLE source RENAME TO other")
    with pytest.raises(sqlmine.InvalidSourceError, match="source, which no longer exists"):
        single_node_database.db.refresh("o")
