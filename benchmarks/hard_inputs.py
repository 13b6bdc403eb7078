"""Times the inputs on which a straightforward method is slowest: long sequences, large baskets, an empty result."""

import argparse
from functools import partial
from typing import Any

import sqlmine
from benchmarks import common, workloads
from benchmarks.common import measure_best_time
from harness.journey import ensure_journey_tables
from harness.servers import run_sql

BASKET_COLUMNS: dict[str, Any] = {"basket": "basket", "item": "item"}


def measure_journey_sequences(db: sqlmine.Database, dsn: str) -> dict[str, float]:
    ensure_journey_tables(dsn)
    run_sql(
        dsn,
        "CREATE TABLE purchases AS SELECT household_id, transaction_timestamp, product_type, product_category "
        "FROM journey_lines JOIN journey_products USING (product_id)",
        "VACUUM ANALYZE purchases",
    )
    mine_sequences = partial(
        db.mine_sequences, "purchases", sequence="household_id", ordered_by="transaction_timestamp", max_gap="30 days"
    )
    runs = {
        "Journey sequences by product type, `max_gap` 30 days, no threshold": partial(
            mine_sequences, item="product_type"
        ),
        "the same by category, `max_size` 2": partial(mine_sequences, item="product_category", max_size=2),
        "the same, at `min_support` 0.01": partial(
            mine_sequences, item="product_category", max_size=2, min_support=0.01
        ),
    }
    return {name: measure_best_time(run, max_runs=1) for name, run in runs.items()}


def measure_hint(db: sqlmine.Database, dsn: str) -> dict[str, float]:
    workloads.ensure_table(dsn, "t10i4d100k")
    run = db.mine_rules("t10i4d100k", **BASKET_COLUMNS, min_support=0.02).run
    hint_seconds = float(sum(stage["seconds"] for stage in run["stages"] if stage["stage"] == "hint"))
    return {"t10i4d100k 0.02, which gives no rule": run["seconds"] - hint_seconds, "its hint": hint_seconds}


def measure_recommendations(db: sqlmine.Database, dsn: str) -> dict[str, float]:
    db.load(workloads.DATA_DIRECTORY / "adult.csv.gz", "adult")
    db.itemize("adult", "people", target="income")
    rules = db.mine_rules("people", **BASKET_COLUMNS, min_support=0.08).rules
    run_sql(dsn, "CREATE TABLE holdout AS SELECT * FROM people WHERE basket % 5 = 0 AND item NOT LIKE 'income=%'")
    recommend = partial(db.recommend_baskets, rules, "holdout", **BASKET_COLUMNS)
    times = {f"`recommend_baskets`, 9,768 people, {len(rules):,} rules": measure_best_time(recommend, max_runs=2)}
    workloads.ensure_table(dsn, "retail")
    models = {
        "rules": db.mine_rules("retail", **BASKET_COLUMNS, min_support=0.001).rules,
        "related items": db.related_items("retail", **BASKET_COLUMNS).related,
    }
    for size in (1500, 6000):
        run_sql(dsn, f"CREATE TABLE basket_{size} AS SELECT 1 AS basket, generate_series(1, {size}) * 2 AS item")
        for name, model in models.items():
            for method in (db.recommend_baskets, db.evaluate):
                operation = partial(method, model, f"basket_{size}", **BASKET_COLUMNS)
                times[f"`{method.__name__}`, one basket of {size:,}, {name}"] = measure_best_time(operation, max_runs=1)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update the table in the docs")
    arguments = parser.parse_args()
    columns = common.measure_on_each_backend(
        lambda db, dsn: measure_journey_sequences(db, dsn) | measure_hint(db, dsn) | measure_recommendations(db, dsn)
    )
    common.publish_backend_table("hard inputs", columns, arguments.write)


if __name__ == "__main__":
    main()
