import random
from collections import Counter

import pytest

from tests.support.cli import run_cli

COLUMNS = {"basket": "basket", "item": "item", "customer": "customer"}


def generate_lines(seed, has_substitutes=True):
    """Half of the customers buy eggs, and a basket has at most one size. Others buy fuel, and always alone."""
    rng = random.Random(seed)
    lines = []
    for customer in range(60):
        rates = {item: rng.random() * 0.5 for item in ("milk", "tea", "jam", "rice", "soap")}
        for basket in range(customer * 100, customer * 100 + rng.randint(5, 40)):
            items = [item for item, rate in rates.items() if rng.random() < rate] + ["bag"]
            if customer % 2:
                eggs = [size for size in ("large", "jumbo") if rng.random() < 0.4]
                items += rng.sample(eggs, 1) if has_substitutes and eggs else eggs
            elif customer % 4 and rng.random() < 0.3:
                items = ["fuel"]
            lines += [(customer, basket, item, "eggs" if item in ("large", "jumbo") else item) for item in items]
    return lines


def create_lines(database, lines):
    database.create_table("source", "customer int, basket int, item text, category text", lines)


@pytest.mark.parametrize("options", [{}, {"within": "category", "partitions": 5}])
def test_planted_substitutes_are_found_with_exact_counts(database, options):
    lines = generate_lines(1)
    create_lines(database, lines)
    rows = sorted(database.db.find_substitutes("source", **COLUMNS, **options).substitutes)
    basket_counts = Counter(customer for customer, _ in {line[:2] for line in lines})
    large, jumbo = (Counter(line[0] for line in lines if line[2] == item) for item in ("large", "jumbo"))
    measures = (1, len(large & jumbo), 0, pytest.approx(sum(large[c] * jumbo[c] / basket_counts[c] for c in large)))
    assert rows == [("jumbo", "large", *measures), ("large", "jumbo", *measures)]


def test_independent_purchases_give_no_substitutes(single_node_database):
    for seed in range(5):
        create_lines(single_node_database, generate_lines(seed, has_substitutes=False))
        assert not len(single_node_database.db.find_substitutes("source", **COLUMNS).substitutes)
    assert "no two items share significantly fewer baskets" in single_node_database.warnings


def test_cli_infers_the_customer_column(single_node_database, tmp_path):
    path = tmp_path / "lines.csv"
    path.write_text(
        "Customer ID,Order,Product,Aisle\n" + "".join("{},{},{},{}\n".format(*line) for line in generate_lines(2))
    )
    assert "jumbo" in run_cli("substitutes", path, "--within", "Aisle", "--dsn", single_node_database.dsn).stdout
