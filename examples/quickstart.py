"""Mines synthetic orders on the embedded server, and prints the rules whose consequent is tonic water."""

import tempfile
from pathlib import Path

import sqlmine
from sqlmine.example import write_example

with tempfile.TemporaryDirectory() as temporary_directory, sqlmine.connect() as db:
    orders_path = Path(temporary_directory) / "orders.csv"
    write_example(orders_path)
    result = db.mine_rules(orders_path, basket="order_id", item="name", min_support=0.02, consequent_in="tonic water")
    for rule in result.rules:
        print(f"{' + '.join(rule.antecedent)}: {rule.confidence:.0%} of {rule.antecedent_count} baskets")
