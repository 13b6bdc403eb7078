import pytest

import sqlmine
from tests.support.cli import run_cli
from tests.support.results import get_sorted_tables
from tests.support.samples import BASKET_COLUMNS, TEXTBOOK_ITEMS, create_sample_table

LOOKUP = {"label": "title", "label_source": "products", "label_key": "code"}


@pytest.fixture
def db(database):
    create_sample_table(database)
    database.create_table("products", "code text, title text", [(item, item.title()) for item in TEXTBOOK_ITEMS])
    return database.db


def test_looked_up_labels_equal_those_of_a_label_column(db):
    for routine, options in [
        ("mine_rules", BASKET_COLUMNS),
        ("mine_rules", {**BASKET_COLUMNS, "period": "day"}),
        ("mine_itemsets", {**BASKET_COLUMNS, "group_by": "day"}),
        ("mine_negative_rules", BASKET_COLUMNS),
        ("related_items", BASKET_COLUMNS),
        ("compare", {**BASKET_COLUMNS, "group_by": "day", "groups": [0, 1], "max_q_value": 1}),
        ("mine_sequences", {"sequence": "basket", "ordered_by": "line_number", "item": "item"}),
    ]:
        tables = get_sorted_tables(getattr(db, routine)("source", **options, **LOOKUP, min_count=1))
        assert "Milk" in str(tables), routine
        assert tables == get_sorted_tables(getattr(db, routine)("source", **options, label="name", min_count=1))


def test_labels_are_in_rules_derived_rules_and_recommendations(db):
    prepared = db.prepare_baskets("source", **BASKET_COLUMNS).prepared
    result = db.mine_rules(prepared, "shop", **LOOKUP, min_count=3)
    assert "Cheese + Coffee + Milk" in [row.label for row in result.itemsets]
    rules = db.derive_rules("shop", replace=True).rules
    assert ("Cheese + Coffee", "Milk") in [(row.antecedent_label, row.consequent_label) for row in rules]
    related = db.related_items("source", **BASKET_COLUMNS, **LOOKUP).related
    for model in (rules, related):
        assert [row.item_label for row in db.recommend(model, ["cheese", "milk"], 1)] == ["Coffee"]
        rows = list(db.recommend_baskets(model, "source", **BASKET_COLUMNS).recommendations)
        assert {(row.item_label, row.because_label) for row in rows if row.basket == 0} >= {("Cheese", "Milk")}


def test_invalid_label_sources_are_named(db):
    with pytest.raises(sqlmine.UnknownColumnError, match=r'"item" is not in .*products'):
        db.mine_rules("source", **BASKET_COLUMNS, label="title", label_source="products")
    with pytest.raises(sqlmine.InvalidOptionError, match="requires label"):
        db.mine_rules("source", **BASKET_COLUMNS, label_source="products")
    db.execute("INSERT INTO products VALUES ('tea', 'Green tea')")
    with pytest.raises(sqlmine.InvalidSourceError, match=r'label_key "code" repeats .* "tea"'):
        db.mine_rules("source", **BASKET_COLUMNS, **LOOKUP)


def test_cli_reads_labels_from_a_file(single_node_database, tmp_path):
    (tmp_path / "orders.csv").write_text("order,sku\n1,007\n1,8\n2,007\n2,8\n3,9\n")
    (tmp_path / "products.csv").write_text("SKU,Title\n007,Gin\n8,Tonic\n")
    label_options = ["--label", "title", "--label-source", tmp_path / "products.csv"]
    process = run_cli(
        "rules", tmp_path / "orders.csv", "--min-count", 2, *label_options, "--dsn", single_node_database.dsn
    )
    assert "Gin → Tonic" in process.stdout
