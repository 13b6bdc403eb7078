"""group_by in related_items and in the routines that read a stored result."""

import random

import pytest

import sqlmine
from tests.support.samples import BASKET_COLUMNS


@pytest.fixture
def db(database):
    """Gin is bought with tonic in the north, and with lime in the south. The thin store has no counted pair."""
    rng = random.Random(1)
    baskets = [
        (store, [*pair[: 2 * (rng.random() < 0.3)], *rng.sample("abcdefgh", 2)])
        for store, pair, count in (("N", ["gin", "tonic"], 600), ("S", ["gin", "lime"], 300))
        for _ in range(count)
    ] + [("thin", ["gin", "a"]), ("thin", ["tonic", "b"]), (None, ["gin", "tonic"])]
    rows = [(store, index, item, index % 10, 2) for index, (store, items) in enumerate(baskets) for item in items]
    database.create_table("source", "store text, basket int, item text, day int, price int", rows)
    return database.db


def test_related_items_use_each_group_and_borrow_for_a_thin_one(db):
    db.related_items("source", "o", **BASKET_COLUMNS)
    related = db.related_items("source", "o", **BASKET_COLUMNS, group_by="store", replace=True).related
    assert next(iter(related.columns)) == "store"
    top_rows = {row.store: row for row in related if (row.item, row.rank) == ("gin", 1)}
    assert {store: (row.related, row.confidence, row.is_borrowed) for store, row in top_rows.items()} == {
        "N": ("tonic", 1, False),
        "S": ("lime", 1, False),
        "thin": ("tonic", None, True),
        None: ("tonic", None, True),
    }
    assert "store" not in db.related_items("source", "o", **BASKET_COLUMNS, replace=True).related.columns


@pytest.mark.parametrize("routine", ["related_items", "mine_rules"])
def test_recommend_and_evaluate_use_the_group_of_each_basket(db, routine):
    model = getattr(db, routine)("source", **BASKET_COLUMNS, group_by="store")
    assert [[row.item for row in db.recommend(model, ["gin"], 1, store)] for store in "NS"] == [["tonic"], ["lime"]]
    with pytest.raises(sqlmine.UnusableResultError, match="group_values"):
        list(db.recommend(model, ["gin"]))
    db.execute("CREATE TABLE carts AS SELECT * FROM (VALUES ('N', 1, 'gin'), ('S', 1, 'gin')) v (store, basket, item)")
    rows = db.recommend_baskets(model, "carts", **BASKET_COLUMNS, per_basket=1).recommendations
    assert sorted(row[:3] for row in rows) == [("N", 1, "tonic"), ("S", 1, "lime")]

    db.execute("CREATE TABLE tests AS TABLE carts; INSERT INTO tests VALUES ('N', 1, 'tonic'), ('S', 1, 'unsold')")
    model_row, baseline_row = db.evaluate(model, "tests", per_basket=1)
    assert (model_row.trials, model_row.hit_rate) == (4, 0.5)
    assert baseline_row.novel_hit_rate == 0
    model_row, _ = db.evaluate(model, "tests", per_basket=1, group_values="N")
    assert (model_row.trials, model_row.hit_rate, model_row.basket_hit_rate) == (2, 1, 1)


def test_evaluate_splits_the_source_by_time(database, db):
    model = db.related_items("source", "o", **BASKET_COLUMNS)
    tables = database.list_tables()
    rows = list(db.evaluate(model, ordered_by="day", holdout_fraction=0.25, per_basket=2))
    assert database.list_tables() == tables
    assert "rows up to 7" in database.warnings
    earlier_model = db.related_items("source", **BASKET_COLUMNS, where="day <= 7")
    assert rows == list(db.evaluate(earlier_model, "source", where="day > 7", per_basket=2))


def test_bundles_baskets_and_report_have_each_group(db):
    result = db.mine_rules("source", "o", **BASKET_COLUMNS, group_by="store", min_count=20)
    bundles = [row for row in db.bundles(result, value="price") if "chance" not in row.name]
    assert [(row.groups, row.name, row.revenue / row.count) for row in bundles] == [
        (["N"], "gin → tonic", 4),
        (["S"], "gin → lime", 4),
    ]
    assert {row.groups[0] for row in db.bundles(result, group_values="S")} == {"S"}
    assert len(db.rule_baskets("o", antecedent="gin", consequent="lime", group_values="S").baskets) == bundles[1].count
    assert "<b>S:</b>" in result.report()


def test_follow_ups_read_the_group_column_of_a_file(database, db, tmp_path):
    path = tmp_path / "lines.csv"
    path.write_text(
        "store,basket,item,day,price\n"
        + "".join(",".join(map(str, row)) + "\n" for row in db.execute("TABLE source") if row.store)
    )
    result = db.mine_rules(path, "o", group_by="store", min_count=20)
    (bundle,) = db.bundles(result, path, value="price", group_values="S", top_k=1)
    assert (bundle.name, bundle.revenue) == ("gin → lime", 4 * bundle.count)
    baskets = db.rule_baskets("o", path, antecedent="gin", consequent="lime", group_values="S").baskets
    assert len(baskets) == bundle.count
    db.mine_sequences(path, "s", sequence="basket", ordered_by="day", group_by="store", min_count=20)
    assert len(db.pattern_sequences("s", path, pattern=[["gin", "lime"]]).matches) == bundle.count


def test_misspelled_group_is_named(database, db):
    result = db.mine_rules("source", "o", **BASKET_COLUMNS, group_by="store", min_count=20)
    assert len(db.recommend(result, ["unsold"], group_values="N")) == 0
    assert "no rows for the group" not in database.warnings
    assert len(db.recommend(result, ["gin"], group_values="n")) == len(db.bundles(result, group_values="s")) == 0
    for name in "ns":
        assert f'no rows for the group "{name}"; its groups are "N", "S"' in database.warnings


def test_evaluate_splits_the_source_of_prepared_baskets(db):
    split_options = {"ordered_by": "day", "holdout_fraction": 0.25}
    expected = list(db.evaluate(db.related_items("source", "o", **BASKET_COLUMNS), **split_options))
    model = db.related_items(db.prepare_baskets("source", "p", **BASKET_COLUMNS), "p")
    assert list(db.evaluate(model, **split_options)) == expected
    model = db.related_items(db.prepare_baskets("source", "q", **BASKET_COLUMNS, where="day > 0"), "q")
    with pytest.raises(sqlmine.InvalidOptionError, match="the rows that were prepared"):
        db.evaluate(model, **split_options)
