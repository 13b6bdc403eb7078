"""Times taxonomies, itemize, rare and negative rules and refresh, on one node and on Citus."""

import argparse
from functools import partial
from typing import Any

import sqlmine
from benchmarks import common, workloads
from benchmarks.common import measure_best_time
from benchmarks.workloads import DATA_DIRECTORY
from harness.servers import run_sql

BASKET_COLUMNS: dict[str, Any] = {"basket": "basket", "item": "item"}
DAY_COUNT = 365


def measure_rule_variants(db: sqlmine.Database, dsn: str) -> dict[str, float]:
    workloads.ensure_table(dsn, "retail")
    db.load(DATA_DIRECTORY / "groceries.csv", "groceries", item="item")
    db.load(DATA_DIRECTORY / "adult.csv.gz", "adult")
    taxonomy_table = db.make_taxonomy(
        DATA_DIRECTORY / "groceries_taxonomy.csv", "groceries", levels="item,level2,level1"
    ).taxonomy.name
    itemize = partial(db.itemize, "adult", "people", target="income", replace=True)
    runs = {
        "groceries 0.005, with both taxonomy levels": partial(
            db.mine_rules, "groceries", **BASKET_COLUMNS, min_support=0.005, taxonomy=taxonomy_table
        ),
        "groceries 0.005, negative rules": partial(
            db.mine_negative_rules, "groceries", **BASKET_COLUMNS, min_support=0.005
        ),
        "retail 0.0002, `max_item_support` 0.002": partial(
            db.mine_rules, "retail", **BASKET_COLUMNS, min_support=0.0002, max_item_support=0.002
        ),
        "`itemize` adult, by k-means": partial(itemize, method="kmeans"),
        "the same, by equal frequency": itemize,
        "rules with consequent income=large, 0.02": partial(
            db.mine_rules, "people", **BASKET_COLUMNS, min_support=0.02, consequent_in="income=large"
        ),
    }
    return {name: measure_best_time(operation, max_runs=2) for name, operation in runs.items()}


def measure_refresh(db: sqlmine.Database, dsn: str) -> dict[str, float]:
    """Each change overwrites half of the baskets of 2% of the days with copies of others, so some supports increase."""
    workloads.ensure_table(dsn, "quest_10m")
    max_basket_id = run_sql(dsn, "SELECT max(basket) FROM quest_10m")[0][0]
    run_sql(dsn, "DROP TABLE IF EXISTS daily", "CREATE TABLE daily (basket integer, item integer, day date)")
    if run_sql(dsn, "SELECT FROM pg_extension WHERE extname = 'citus'"):
        run_sql(dsn, "SELECT create_distributed_table('daily', 'basket', colocate_with => 'quest_10m')")
    day_expression = f"date '2026-01-01' + (basket * {DAY_COUNT}::bigint / {max_basket_id + 1})::integer"
    run_sql(dsn, f"INSERT INTO daily SELECT *, {day_expression} FROM quest_10m", "VACUUM ANALYZE daily")

    mine_rules = partial(db.mine_rules, "daily", **BASKET_COLUMNS, min_support=0.001, max_consequent=1, replace=True)
    times = {
        "10 million rows in 365 periods: the first run": measure_best_time(
            partial(mine_rules, "incremental", period="day"), max_runs=1
        )
    }
    change_indexes = iter(range(DAY_COUNT))

    def apply_change() -> None:
        day_filter = f"(day - date '2026-01-01') % 52 = {next(change_indexes) + 1}"
        same_day_filter = f"day = {day_expression.replace('basket', '(basket + 1)')}"
        replacement_query = (
            f"SELECT basket + 1, item, day FROM daily WHERE {day_filter} AND basket % 2 = 0 AND {same_day_filter}"
        )
        run_sql(
            dsn, f"DELETE FROM daily WHERE {day_filter} AND basket % 2 = 1", f"INSERT INTO daily {replacement_query}"
        )

    def run_refresh() -> None:
        if not db.refresh("incremental").run["plan"]["counted_in_every_period"]:
            raise SystemExit("counted_in_every_period is not set: the change promoted no border itemset")

    # Interleave the runs, so that load fluctuations affect both.
    time_pairs = [
        (
            measure_best_time(run_refresh, apply_change, 1),
            measure_best_time(partial(mine_rules, "full_run"), max_runs=1),
        )
        for _ in range(2)
    ]
    refresh_seconds, full_run_seconds = map(min, zip(*time_pairs, strict=True))
    times["`refresh`, with 1% changed and border itemsets promoted"] = refresh_seconds
    times["a full run, with no `period`"] = full_run_seconds
    if run_sql(
        dsn,
        "(TABLE incremental_rules EXCEPT TABLE full_run_rules) "
        "UNION ALL (TABLE full_run_rules EXCEPT TABLE incremental_rules)",
    ):
        raise SystemExit("the refreshed rules differ from those of a full run")
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["kinds", "refresh"], help="kinds, refresh")
    parser.add_argument("--write", action="store_true", help="update the table in the docs")
    arguments = parser.parse_args()
    for part, measure in {"kinds": measure_rule_variants, "refresh": measure_refresh}.items():
        if part in arguments.parts:
            common.publish_backend_table(part, common.measure_on_each_backend(measure), arguments.write)


if __name__ == "__main__":
    main()
