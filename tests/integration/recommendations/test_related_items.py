import random
from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sqlmine
from tests.support import oracles
from tests.support.samples import BASKET_COLUMNS, TEXTBOOK_BASKETS, generate_sparse_baskets
from tests.support.strategies import small_baskets


def mine_related_items(database, baskets, item_type="text", **options):
    database.create_baskets(baskets, item_type)
    database.set_counting_method(options.pop("counting", None))
    result = database.db.related_items("source", "o", **BASKET_COLUMNS, replace=True, **options)
    related_by_item = defaultdict(list)
    for row in sorted(result.related, key=lambda row: row.rank):
        assert (row.rank, row.is_fallback) == (len(related_by_item[row.item]) + 1, row.count is None)
        related_by_item[row.item].append((row.related, row.count))
    return related_by_item, result


@given(
    baskets=small_baskets,
    per_item=st.integers(1, 7),
    min_count=st.integers(1, 3),
    rank_by=st.sampled_from(["confidence", "cosine", "lift", "strength"]),
    execution_settings=st.fixed_dictionaries({"partitions": st.integers(1, 4)}),
)
def test_related_items_match_brute_force(database, baskets, per_item, min_count, rank_by, execution_settings):
    related_by_item, _ = mine_related_items(
        database, baskets, per_item=per_item, min_count=min_count, rank_by=rank_by, **execution_settings
    )
    assert related_by_item == oracles.compute_related_items(baskets, per_item, min_count, rank_by)


@pytest.mark.parametrize(
    ("shape", "rank_by", "min_count"),
    [
        ("wide", "cosine", 1),
        ("long", "confidence", 1),
        ("long", "confidence", 7),
        ("long", "lift", 3),
        ("long", "strength", 3),
    ],
)
def test_related_items_match_brute_force_with_many_items(database, shape, rank_by, min_count):
    """Co-occurrences are counted with bitmaps for long baskets, and per item for short baskets."""
    rng = random.Random(3)
    long_baskets = [{int(rng.expovariate(0.02)) for _ in range(40)} for _ in range(200)]
    baskets = long_baskets if shape == "long" else generate_sparse_baskets(5, basket_count=700, item_count=1500)
    related_by_item, _ = mine_related_items(
        database, baskets, "integer", per_item=3, min_count=min_count, rank_by=rank_by
    )
    assert related_by_item == oracles.compute_related_items(baskets, 3, min_count, rank_by)


def test_min_baskets_error_preserves_previous_result(database):
    _, previous_result = mine_related_items(database, TEXTBOOK_BASKETS)
    assert [row[3:] for row in previous_result.related if (row.item, row.related) == ("milk", "cheese")] == [
        (3, 0.75, 1.25, False, 4)
    ]
    for baskets, options in ((TEXTBOOK_BASKETS[:2], {"min_baskets": 3}), ([], {})):
        with pytest.raises(sqlmine.InvalidSourceError, match="min_baskets"):
            mine_related_items(database, baskets, **options)
    assert len(previous_result.related) == 7 * 6
    assert database.fetch_value("SELECT indisprimary FROM pg_index WHERE indrelid = 'o_related'::regclass")


def test_fallback_rows_are_reported_and_can_be_omitted(database):
    padded_lists, result = mine_related_items(database, TEXTBOOK_BASKETS)
    assert result.run["plan"]["fallback_share"] == pytest.approx(36 / 42)
    assert "86% of the rows are bestsellers" in database.warnings
    lists, result = mine_related_items(database, TEXTBOOK_BASKETS, fallback=False)
    assert lists == {item: [pair for pair in padded_lists[item] if pair[1]] for item in ("cheese", "coffee", "milk")}
    assert result.run["plan"]["fallback_share"] == 0
