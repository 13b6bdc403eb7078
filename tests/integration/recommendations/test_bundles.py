import random

import pytest

from tests.support.cli import run_cli


@pytest.fixture
def bundle_database(database):
    """Rules from six co-occurring herbs, gin and tonic, a single-customer pair, a rare pair and a frequent item."""
    rng = random.Random(1)
    baskets = [(customer, rng.sample([f"herb{n}" for n in range(6)], 5)) for customer in range(60)]
    baskets += [(customer, ["gin", "tonic"][: 1 + (customer < 30)]) for customer in range(40)]
    baskets += (
        [(7, ["kale", "sardines"])] * 20 + [(1, ["rare", "pair"])] * 2 + [(customer, []) for customer in range(300)]
    )
    rows = [
        (basket_id, item, item.title(), customer, 2, 1.5)
        for basket_id, (customer, items) in enumerate(baskets)
        for item in items + ["bread"] * (rng.random() < 0.8)
    ]
    database.create_table("source", "basket int, item text, name text, customer int, quantity int, price numeric", rows)
    database.mine_rules(label="name", min_count=2)
    return database


def test_bundles_return_one_row_per_family(bundle_database):
    herb_bundle, gin_bundle, single_customer_bundle, rare_bundle = bundle_database.db.bundles("o_rules")
    assert {f"herb{n}" for n in range(6)} <= set(herb_bundle.family)
    assert (gin_bundle.name, gin_bundle.count, gin_bundle.confidence) == ("Tonic → Gin", 30, 1)
    assert (set(single_customer_bundle.family) - {"bread"}, set(rare_bundle.family) - {"bread"}) == (
        {"kale", "sardines"},
        {"rare", "pair"},
    )


def test_bundles_compute_revenue_and_customer_count(bundle_database):
    _, gin_bundle = bundle_database.db.bundles(
        "o_rules", value=["quantity", "price"], customer="customer", min_customers=2
    )
    assert (gin_bundle.revenue, gin_bundle.customers) == (30 * 2 * 3, 30)


def test_rule_baskets_join_to_source(bundle_database):
    bundle_database.db.rule_baskets("o", antecedent="gin", consequent="tonic")
    join_query = (
        "SELECT kind, count(*) FROM source JOIN o_baskets USING (basket) WHERE item = 'gin' GROUP BY 1 ORDER BY 1"
    )
    assert bundle_database.execute(join_query) == [("breaks", 10), ("supports", 30)]


def test_cli_prints_bundles_by_default(bundle_database, tmp_path):
    arguments = [
        "rules",
        "source",
        "--basket=basket",
        "--item=item",
        "--label=name",
        "--min-count=2",
        "--dsn",
        bundle_database.dsn,
    ]
    value_flags = ["--value=price", "--customer=customer", "--min-customers=2"]
    stdout = run_cli(*arguments, *value_flags, "--report", tmp_path / "a.html").stdout
    bundles_html = (tmp_path / "a.html").read_text().split("<h2>The strongest bundles")[1].split("</ol>")[0]
    assert ("Revenue: 90.00. Customers: 30." in bundles_html, "Kale" in bundles_html) == (True, False)
    assert all(text in stdout for text in ("Tonic → Gin", "revenue", "customers", "--all"))
    assert "antecedent" in run_cli(*arguments, "--all").stdout


def test_bundles_warn_when_source_differs_from_mined_source(bundle_database):
    bundle_database.db.bundles("o_rules", value="price")
    assert "differs from the mined data" not in bundle_database.warnings
    bundle_database.db.bundles("o_rules", "source", where="basket % 2 = 0", value="price")
    assert bundle_database.warnings.count("differs from the mined data") == 1
