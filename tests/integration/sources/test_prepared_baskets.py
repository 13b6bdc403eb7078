import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sqlmine
from tests.support.cli import run_cli
from tests.support.results import get_sorted_tables
from tests.support.samples import BASKET_COLUMNS, SMALL_TAXONOMY, create_sample_table, generate_sparse_baskets
from tests.support.strategies import counting_methods, search_options, small_baskets


@settings(max_examples=8)
@given(
    baskets=small_baskets,
    options=search_options,
    other_options=st.sampled_from([{}, {"algorithm": "apriori"}, {"algorithm": "partition"}, {"taxonomy": "tree"}]),
    counting=counting_methods,
)
def test_rules_equal_those_of_the_source(database, baskets, options, other_options, counting):
    database.create_table("tree", "child text, parent text", SMALL_TAXONOMY)
    expected = get_sorted_tables(database.mine_rules(baskets, counting=counting, **options, **other_options))
    prepared = database.db.prepare_baskets("source", "stored", replace=True, **BASKET_COLUMNS).prepared
    database.execute("DELETE FROM source")
    assert get_sorted_tables(database.db.mine_rules(prepared, **options, **other_options)) == expected


@pytest.mark.parametrize("counting", ["bitmaps", "projection"])
def test_parallel_tasks_read_stored_bitmaps_and_tid_lists(database, counting):
    database.execute("SET sqlmine.min_task_rows = 0")
    expected = database.mine_rules(generate_sparse_baskets(1, basket_count=30000), min_count=35, counting=counting)
    prepared = database.db.prepare_baskets("source", **BASKET_COLUMNS).prepared
    result = database.db.mine_rules(prepared, min_count=35)
    assert len(result.rules) > 0
    assert get_sorted_tables(result) == get_sorted_tables(expected)
    assert result.run["input"] == expected.run["input"]


def test_every_basket_routine_accepts_prepared_baskets(database):
    db = database.db
    create_sample_table(database)
    columns = {"basket": ["basket", "day"], "item": "item", "label": "name", "group_by": "day"}
    db.prepare_baskets("source", "stored", **columns)
    model = db.mine_rules("source", "model", **BASKET_COLUMNS, min_count=2).rules
    for routine, column_names, options in [
        ("mine_rules", "basket item label group_by", {"min_count": 1}),
        ("mine_itemsets", "basket item label group_by", {"top_k": 3, "min_count": 1, "partitions": 3}),
        ("mine_negative_rules", "basket item label", {"min_count": 1}),
        ("related_items", "basket item label group_by", {"min_count": 1}),
        ("compare", "basket item label group_by", {"groups": [0, 1], "min_count": 1, "max_q_value": 1}),
        ("recommend_baskets", "basket item", {"model": model}),
    ]:
        column_options = {name: columns[name] for name in column_names.split()}
        expected = get_sorted_tables(getattr(db, routine)(source="source", **column_options, **options))
        assert any(expected.values())
        assert get_sorted_tables(getattr(db, routine)(source="stored_prepared", **options)) == expected, routine
    assert list(db.evaluate(model, "stored_prepared")) == list(db.evaluate(model, "source", **BASKET_COLUMNS))
    assert db.explain("stored_prepared", min_count=1)["baskets"] == "about 5"
    assert database.list_tables() >= {"stored_prepared"}
    assert not [name for name in database.list_tables() if name.startswith("sqlmine_prepared")]


def test_follow_ups_of_rules_from_prepared_baskets(database):
    db = database.db
    create_sample_table(database)
    db.prepare_baskets("source", "stored", **BASKET_COLUMNS)
    db.mine_rules("stored_prepared", "a", min_count=2)
    db.mine_rules("source", "b", min_count=2, **BASKET_COLUMNS)
    assert list(db.bundles("a_rules", value="line_number")) == list(db.bundles("b_rules", value="line_number")) != []
    baskets = [get_sorted_tables(db.rule_baskets(name, antecedent="milk", consequent="cheese")) for name in "ab"]
    assert baskets[0] == baskets[1]
    assert len(db.compare(runs=["a", "b"], max_q_value=1).differences) > 0


def test_array_items_without_basket_ids(database):
    database.create_table("source", "items integer[]", [([1, 2, 2],), ([],), (None,), ([1, 2, 3],), ([3],)])
    prepared = database.db.prepare_baskets("source", item="items").prepared
    for options in ({}, {"max_basket_size": 2}):
        expected = get_sorted_tables(database.db.mine_rules("source", item="items", min_count=1, **options))
        assert get_sorted_tables(database.db.mine_rules(prepared, min_count=1, **options)) == expected


def test_refresh_reads_the_source_again(database):
    database.create_baskets([["a", "b"], ["a"]])
    database.db.prepare_baskets("source", "stored", **BASKET_COLUMNS)
    database.execute("INSERT INTO source VALUES (1, 'b')")
    assert len(database.db.mine_rules("stored_prepared", min_count=2).rules) == 0
    database.db.refresh("stored")
    assert len(database.db.mine_rules("stored_prepared", min_count=2).rules) == 2
    database.execute("DROP TABLE source")
    with pytest.raises(sqlmine.InvalidSourceError, match="no longer exists"):
        database.db.refresh("stored")
    database.db.drop_run("stored")
    assert "stored_prepared" not in database.list_tables()


@pytest.mark.parametrize("option", ["item", "label", "group_by", "period"])
def test_other_column_options_are_rejected(single_node_database, option):
    create_sample_table(single_node_database)
    prepared = single_node_database.db.prepare_baskets("source", **BASKET_COLUMNS).prepared
    with pytest.raises(sqlmine.InvalidOptionError, match=f"{option}.*omitted"):
        single_node_database.db.mine_rules(prepared, **{option: "day"})


def test_prepared_baskets_are_distributed(citus_database):
    create_sample_table(citus_database)
    citus_database.db.prepare_baskets("source", "stored", **BASKET_COLUMNS)
    assert (
        citus_database.fetch_value(
            "SELECT count(*) FROM pg_dist_shard WHERE logicalrelid = 'stored_prepared'::regclass"
        )
        > 1
    )


def test_cli_prepares_a_file(single_node_database, tmp_path):
    path = tmp_path / "orders.csv"
    path.write_text("order,product\n1,gin\n1,tonic\n2,gin\n2,tonic\n3,tea\n")
    dsn = ["--dsn", single_node_database.dsn]
    assert "Prepared 3 baskets" in run_cli("prepare", path, "--output", "shop", *dsn).stdout
    assert "gin → tonic" in run_cli("rules", "shop_prepared", "--min-count", 2, *dsn).stdout
