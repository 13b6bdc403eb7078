from datetime import date, datetime
from decimal import Decimal

import pandas
import polars
import pyarrow
import pytest

import sqlmine
from tests.support.results import get_itemset_counts
from tests.support.samples import (
    TEXTBOOK_BASKETS,
    TEXTBOOK_ITEMSET_COUNTS,
    TEXTBOOK_LONG_COLUMNS,
    TEXTBOOK_ONE_HOT_COLUMNS,
)


@pytest.mark.parametrize(
    "create_source",
    [
        lambda: TEXTBOOK_BASKETS,
        lambda: (set(basket) for basket in TEXTBOOK_BASKETS),
        lambda: pandas.Series(TEXTBOOK_BASKETS),
        lambda: pandas.DataFrame(TEXTBOOK_LONG_COLUMNS).set_index("Order ID").astype("category"),
        lambda: pandas.DataFrame(TEXTBOOK_ONE_HOT_COLUMNS).astype(pandas.SparseDtype(bool, False)),
        lambda: pandas.DataFrame({"items": TEXTBOOK_BASKETS}),
        lambda: polars.DataFrame(TEXTBOOK_LONG_COLUMNS),
        lambda: polars.LazyFrame({"items": TEXTBOOK_BASKETS}),
        lambda: pyarrow.table(TEXTBOOK_ONE_HOT_COLUMNS),
        lambda: (
            pandas.DataFrame(TEXTBOOK_LONG_COLUMNS).astype("string").groupby("Order ID").Product.unique().reset_index()
        ),
        lambda: pandas.DataFrame(TEXTBOOK_LONG_COLUMNS).assign(
            month=pandas.Period("2026-01"), band=pandas.cut(TEXTBOOK_LONG_COLUMNS["Order ID"], 2)
        ),
        lambda: [[*basket, None, pandas.NA, float("nan")] for basket in TEXTBOOK_BASKETS],
    ],
    ids=range(12),
)
def test_python_objects_are_accepted_as_sources(single_node_database, create_source):
    assert (
        get_itemset_counts(single_node_database.db.mine_itemsets(create_source(), min_count=2))
        == TEXTBOOK_ITEMSET_COUNTS
    )


def test_one_hot_shape_accepts_quantity_pivot(single_node_database):
    pivot = pandas.DataFrame({"a": [2, None, 3], "b": [None, None, 7], "member_id": [None, 4711, None]})
    result = single_node_database.db.mine_itemsets(pivot, shape="one_hot", min_count=1)
    assert get_itemset_counts(result) == {("a",): 2, ("b",): 1, ("a", "b"): 1}


@pytest.mark.parametrize(
    "cells",
    [(Decimal(10), Decimal("13541.49")), (1, 1.4), (7, "85123A"), (date(2026, 1, 1), datetime(2026, 1, 1, 9))],
    ids=str,
)
def test_object_column_is_loaded_without_loss(single_node_database, cells):
    common_value, rare_value = cells
    single_node_database.db.load(
        pandas.DataFrame({"x": pandas.Series([common_value, rare_value, *[common_value] * 5000], dtype=object)}),
        "loaded",
    )
    assert single_node_database.fetch_value("SELECT count(*) FROM loaded WHERE x::text = %s", [str(rare_value)]) == 1


def test_data_frame_edge_cases(single_node_database):
    sequence_options = {"sequence": "customer_id", "ordered_by": "event_time", "item": "item", "min_count": 1}
    data_frame = polars.DataFrame(
        {"customer_id": [1, 1], "event_time": [float("nan"), 1], "item": ["a", "b"], "unused": [None, None]}
    )
    for source in (data_frame, data_frame.to_pandas().set_index("customer_id", drop=False)):
        assert [row.text for row in single_node_database.db.mine_sequences(source, **sequence_options).sequences] == [
            "b"
        ]
    mixed_data_frame = pandas.DataFrame({"items": [["a"], pandas.array(["a", "b"], "string")]})
    assert get_itemset_counts(single_node_database.db.mine_itemsets(mixed_data_frame, min_count=1)) == {
        ("a",): 2,
        ("b",): 1,
        ("a", "b"): 1,
    }
    sparse_array = pandas.arrays.SparseArray([5, float("nan")], dtype=pandas.SparseDtype("int64", float("nan")))
    single_node_database.db.load(pandas.DataFrame({"x": sparse_array}), "loaded")
    assert single_node_database.execute("TABLE loaded") == [(5,), (None,)]
    points = pandas.DataFrame([[0, 0], [0, 1], [9, 9]])
    assert [
        row.size for row in single_node_database.db.dbscan(points, features=[0, 1], eps=1, min_points=2).clusters
    ] == [2]
    with pytest.raises(sqlmine.InvalidSourceError, match="no named columns"):
        single_node_database.db.itemize(points.to_numpy())


def test_pandas_collections_are_valid_options_and_groupby_is_invalid_source(single_node_database):
    data_frame = pandas.DataFrame(TEXTBOOK_LONG_COLUMNS)
    for excluded_items in (data_frame.Product.value_counts().index[:1], data_frame.Product.mode(), {"milk": 1}.keys()):
        actual = get_itemset_counts(
            single_node_database.db.mine_itemsets(
                data_frame, basket=data_frame.columns[:1], exclude=excluded_items, min_count=2
            )
        )
        assert actual == {items: count for items, count in TEXTBOOK_ITEMSET_COUNTS.items() if "milk" not in items}
    with pytest.raises(sqlmine.InvalidSourceError, match="contains a DataFrame"):
        single_node_database.db.mine_itemsets(data_frame.groupby("Order ID"), min_count=1)


def test_lists_preserve_special_items_and_empty_baskets(single_node_database):
    special_items = ["007", "NA", "", 'a,"b"\n', "\\"]
    result = single_node_database.db.mine_itemsets([special_items, [], [None]], min_count=1, max_size=1)
    assert ({row.item for row in result.items}, result.run["input"]["baskets"]) == (set(special_items), 3)
    assert get_itemset_counts(single_node_database.db.mine_itemsets([[10, 9]], min_count=1, min_size=2)) == {(9, 10): 1}
    assert {
        row.item
        for row in single_node_database.db.mine_itemsets(
            polars.DataFrame({"items": [special_items]}), min_count=1
        ).items
    } == set(special_items)
    with pytest.raises(sqlmine.InvalidSourceError, match="basket 1 is 'milk'"):
        single_node_database.db.mine_itemsets(["milk", "tea"])
