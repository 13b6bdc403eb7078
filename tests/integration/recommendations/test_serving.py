"""What is served and scored is what was stored."""

import datetime
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sqlmine
from tests.support.samples import BASKET_COLUMNS, TEXTBOOK_BASKETS
from tests.support.strategies import small_baskets


@pytest.mark.parametrize("rank_by", ["confidence", "cosine", "lift", "strength"])
def test_recommend_and_evaluate_follow_the_stored_ranking(database, rank_by):
    rng = random.Random(5)
    baskets = [{int(rng.expovariate(0.2)) for _ in range(4)} for _ in range(150)]
    database.create_baskets(baskets, "integer")
    model = database.db.related_items("source", "o", **BASKET_COLUMNS, rank_by=rank_by, per_item=6, min_count=2)
    stored = {}
    for row in sorted(model.related, key=lambda row: row.rank):
        stored.setdefault(row.item, []).append(row.related)
    assert {item: [row.item for row in database.db.recommend(model, [item], 6)] for item in stored} == stored

    hits = [bool(basket & set(stored[item][:2])) for basket in baskets if len(basket) > 1 for item in basket]
    scores = next(iter(database.db.evaluate(model, "source", **BASKET_COLUMNS, per_basket=2)))
    assert (scores.trials, scores.hit_rate) == (len(hits), pytest.approx(sum(hits) / len(hits)))


@pytest.mark.parametrize(
    ("item_type", "items"),
    [("integer", [1, 2]), ("text", ["1", "2"]), ("date", [datetime.date(2026, 1, 1), datetime.date(2026, 1, 2)])],
)
def test_suggestions_keep_the_items_type(single_node_database, item_type, items):
    database = single_node_database
    database.create_baskets([items] * 3, item_type)
    for model in (database.mine_rules(min_count=1), database.db.related_items("source", **BASKET_COLUMNS)):
        assert [(row.item, row.because) for row in database.db.recommend(model, items[:1])] == [(items[1], items[:1])]


@pytest.mark.parametrize(("target_type", "classes"), [("text", ["high", "low"]), ("boolean", [True, False])])
def test_evaluate_scores_accuracy_on_a_target(database, target_type, classes):
    rows = [("a", classes[0])] * 3 + [("a", classes[1])] + [("b", classes[1])] * 6
    database.create_table("people", f"job text, income {target_type}", rows)
    itemized = database.db.itemize("people", "wide", target="income").itemized
    model = database.mine_rules(source="wide", min_count=1)
    scores = database.db.evaluate(model, itemized, **BASKET_COLUMNS)
    assert [(row.method, row.trials, row.hit_rate) for row in scores] == [
        ("model", 10, pytest.approx(0.9)),
        ("most frequent class", 10, pytest.approx(0.7)),
    ]


def test_a_target_is_found_after_its_tables_are_renamed_or_dropped(single_node_database):
    database = single_node_database
    database.create_table("people", "job text, income text", [("a", "high"), ("b", "low")])
    database.db.itemize("people", "wide", target="income")
    for statement in ("ALTER TABLE wide RENAME TO cases", "DROP TABLE wide_bins"):
        database.execute(statement)
        model = database.mine_rules(source="cases", min_count=1)
        assert sorted(rule.consequent for rule in model.rules) == [["income=high"], ["income=low"]]
    with pytest.raises(sqlmine.InvalidSourceError, match='the target "income"'):
        database.db.evaluate(model, [["job=a"]])


@pytest.mark.parametrize("mining_options", [{}, {"min_confidence": 0.9, "min_lift": 0.5}])
def test_a_report_states_the_options_of_derived_rules(database, mining_options):
    database.create_table("source", "basket int, item text, day int", [(1, "a", 1), (1, "b", 1), (2, "a", 1)])
    (database.mine_rules if mining_options else database.mine_itemsets)(min_count=1, period="day", **mining_options)
    database.db.derive_rules("o", min_confidence=0.125, replace=True)
    page = database.db.refresh("o").report()
    assert "at least 12.5% of the time" in page
    assert "min_lift" not in page


@settings(max_examples=10)
@given(baskets=small_baskets, per_basket=st.integers(1, 4), block_size=st.sampled_from([8, 2048]))
def test_batch_recommendations_equal_those_for_one_basket(database, baskets, per_basket, block_size):
    database.execute(f"SET sqlmine.candidate_block_size = {block_size}")
    rules = database.mine_rules(baskets, min_count=1, min_confidence=0.3, max_size=4).rules
    result = database.db.recommend_baskets(rules, "source", **BASKET_COLUMNS, per_basket=per_basket)
    expected = [
        (basket_id, *row)
        for basket_id, basket in enumerate(baskets)
        if basket
        for row in database.db.recommend(rules, basket, per_basket)
    ]
    assert sorted(map(tuple, result.recommendations)) == sorted(expected)


def test_a_large_basket_gets_the_recommendations_of_its_known_items(single_node_database):
    rules = single_node_database.mine_rules(TEXTBOOK_BASKETS, min_count=1).rules
    recommend = single_node_database.db.recommend
    unknown_items = [f"unknown {index}" for index in range(200)]
    assert list(recommend(rules, ["bread", "milk", *unknown_items])) == list(recommend(rules, ["bread", "milk"])) != []
