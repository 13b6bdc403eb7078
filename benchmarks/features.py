"""Times each feature on one node and on Citus, and one run through each interface."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
from playwright.sync_api import sync_playwright

import sqlmine
from benchmarks import common, journeys, segments, workloads
from benchmarks.common import measure_best_time
from benchmarks.workloads import Workload
from harness.servers import run_sql
from sqlmine.session import build_routine_call

BASKET_COLUMNS: dict[str, Any] = {"basket": "basket", "item": "item"}
ONLINE_RETAIL, RETAIL = Workload("online_retail_text", 0.005), Workload("retail", 0.0002)


def _build_cli_runner(*arguments: object) -> Callable[[], object]:
    return lambda: subprocess.run(
        [sys.executable, "-m", "sqlmine", *map(str, arguments)], capture_output=True, check=True
    )


def _prepare_tables(dsn: str) -> str:
    """Create the tables. Return the rule consequent whose count is closest to 300."""
    for table in ("retail", "online_retail_text", "mushroom", "chess", "t10i4d100k"):
        workloads.ensure_table(dsn, table)
    run_sql(
        dsn,
        "CREATE TABLE grouped AS SELECT basket % 1000 AS store, * FROM retail",
        "CREATE TABLE textbook AS SELECT basket, unnest(items::int[]) AS item FROM (VALUES (1, '{1,2,3}'), "
        "(2, '{1,4,5,3}'), (3, '{2,4,5,3}'), (4, '{4,5,3}'), (5, '{1,6,7}')) baskets (basket, items)",
        "ANALYZE grouped, textbook",
        "CALL sqlmine.mine_rules('retail', 'candidate', 'basket', 'item', min_support => 0.001, max_consequent => 1)",
    )
    return str(
        run_sql(dsn, "SELECT consequent[1] FROM candidate_rules ORDER BY abs(consequent_count - 300), 1 LIMIT 1")[0][0]
    )


def _measure_mining(db: sqlmine.Database, dsn: str, constraint_item: str) -> dict[str, float]:
    runs: dict[str, tuple[Workload, dict[str, Any]]] = {
        "The textbook's five baskets": (Workload("textbook", 0.4, 0.6), {"max_consequent": None}),
        "chess 0.7, all 2,848,101 rules": (Workload("chess", 0.7, 0.9), {"max_consequent": None}),
        "retail 0.0002": (RETAIL, {}),
        "the same, `consequent_in` one item": (RETAIL, {"consequent_in": constraint_item}),
        "the same, `antecedent_in` one item": (RETAIL, {"antecedent_in": constraint_item}),
        "the same, `must_contain` one item": (RETAIL, {"must_contain": constraint_item}),
        "retail 0.0005 (19,000 itemsets)": (Workload("retail", 0.0005), {}),
        "retail in 1,000 groups (20,000 itemsets)": (Workload("grouped", 0.0005), {"group_by": "store"}),
        "retail, no threshold": (RETAIL, {"min_support": None}),
        "retail, `top_k` 1000": (RETAIL, {"min_support": None, "top_k": 1000}),
        "online retail 0.005, with labels": (ONLINE_RETAIL, {}),
        "the same, `max_basket_size` 86": (ONLINE_RETAIL, {"max_basket_size": 86}),
        "the same, `exclude` and `min_size` 3": (ONLINE_RETAIL, {"exclude": ["DOT", "POST"], "min_size": 3}),
        "the same, `non_redundant`": (ONLINE_RETAIL, {"non_redundant": True}),
        "the same, corrected `max_p_value`": (ONLINE_RETAIL, {"max_p_value": 0.01, "correction": "bonferroni"}),
        "the same, all of those and `keep`": (
            ONLINE_RETAIL,
            {"max_basket_size": 86, "exclude": "DOT", "non_redundant": True, "max_p_value": 0.01, "keep": "closed"},
        ),
    }
    times = {
        name: common.time_mining(db, dsn, workload, 1 if workload.table == "chess" else 2, **options)
        for name, (workload, options) in runs.items()
    }
    for keep in ("closed", "maximal"):
        mine_itemsets = partial(db.mine_itemsets, "mushroom", **BASKET_COLUMNS, min_support=0.05, keep=keep)  # type: ignore[arg-type]
        times[f"mushroom 0.05, {keep} itemsets"] = measure_best_time(mine_itemsets, max_runs=2)
    return times


def _measure_recommendations(db: sqlmine.Database, dsn: str) -> dict[str, float]:
    drop_results, table = partial(common.drop_results, dsn), ONLINE_RETAIL.table
    times = {}
    times["`related_items`, online retail"] = measure_best_time(
        lambda: db.related_items(table, "bench", **BASKET_COLUMNS), drop_results, 2
    )
    times["`evaluate` the related items"] = measure_best_time(
        lambda: db.evaluate("bench_related", table, **BASKET_COLUMNS), max_runs=1
    )

    rules = db.mine_rules(table, **BASKET_COLUMNS, min_support=0.005).rules
    times["`bundles`, with revenue and customers"] = measure_best_time(
        lambda: db.bundles(rules, value=["quantity", "price"], customer="customer"), max_runs=1
    )
    comparison_options: dict[str, Any] = {"group_by": "country", "groups": ["France", "Germany"], "min_support": 0.02}
    times["`compare` France and Germany"] = measure_best_time(
        lambda: db.compare(table, **BASKET_COLUMNS, **comparison_options), max_runs=2
    )

    rules = db.mine_rules("t10i4d100k", "served", **BASKET_COLUMNS, min_support=0.001).rules
    db.index_rules(rules)
    baskets = [
        row[0] for row in db.execute("SELECT array_agg(item) FROM t10i4d100k WHERE basket < 1000 GROUP BY basket")
    ]
    recommend_query = "SELECT * FROM sqlmine.recommend('served_rules', %s::int[])"
    times["`recommend`, 1,000 calls, 333,757 rules"] = measure_best_time(
        lambda: [db.session.execute(recommend_query, [basket]).fetchall() for basket in baskets], max_runs=1
    )
    run_sql(dsn, f"CREATE TABLE million AS SELECT r.* FROM {rules.name} r, generate_series(1, 3)", "VACUUM million")
    million_rules = rules.derive_relation("TABLE million")
    times["`to_pandas()` of 1,001,271 rules"] = measure_best_time(million_rules.to_pandas, max_runs=2)
    return times


def _measure_interfaces(db: sqlmine.Database, dsn: str) -> list[list[Any]]:
    """Time one call of each main routine by CALL, from Python and from the command line."""
    journeys.create_events(dsn, 500_000)
    cases = segments.create_generated_table(dsn, 50_000)
    if db.execute("SELECT FROM pg_extension WHERE extname = 'citus'"):
        run_sql(dsn, "SELECT create_distributed_table('events', 'user_id', shard_count => 8)")
        run_sql(dsn, f"SELECT create_distributed_table('{cases}', 'number0', shard_count => 8)")
    events = {"sequence": "user_id", "ordered_by": "event_time", "item": "action"}
    change = {"target": "number0", "group_by": "flag4", "groups": "{false,true}", "max_size": 2}
    calls: list[tuple[str, str, str, dict[str, Any]]] = [
        ("mine_rules", "rules", "t10i4d100k", BASKET_COLUMNS | {"min_support": 0.001, "max_consequent": 1}),
        ("related_items", "related", ONLINE_RETAIL.table, BASKET_COLUMNS),
        ("mine_sequences", "sequences", "events", events | {"min_support": 0.01}),
        ("mine_sequences", "sequences", "events", events | {"min_support": 0.01, "ends_with": "{19}"}),
        ("count_transitions", "transitions", "events", events),
        ("compute_funnel", "funnel", "events", events | {"steps": "{0,1,2,3,4}"}),
        ("find_segments", "segments", cases, {"target": "target", "max_size": 2}),
        ("compare_segments", "compare-segments", cases, change),
        ("dbscan", "cluster", cases, {"features": "number0,number1", "eps": 0.5}),
    ]
    rows = []
    for routine, command, source, options in calls:
        options = {**options, "output": f"by_{command.replace('-', '_')}"}
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        statement = build_routine_call(routine, {"source": source, "replace": True, **options}).as_string()
        operations: dict[str, Any] = {
            "sql": partial(db.session.execute, f"CALL {statement}"),
            "python": partial(getattr(db, routine), source, replace=True, **options),
            "cli": _build_cli_runner(command, source, *flags, "--replace", "--dsn", dsn),
        }
        times = common.measure_interleaved(operations, lambda: None, round_count=2)
        rows.append([f"`{routine}`" + ", `ends_with` one item" * ("ends_with" in options), *times.values()])
    return rows


def _measure_file_operations() -> dict[str, float]:
    """Time loading and report generation on the embedded server."""
    with tempfile.TemporaryDirectory() as temporary_directory, sqlmine.connect() as db:
        orders_path, report_path = Path(temporary_directory, "orders.csv"), Path(temporary_directory, "report.html")
        duckdb.execute(
            "COPY (SELECT n // 10 AS basket, 'P' || hash(n) % 5000 AS item, "
            "date '2026-01-01' + (n // 30000)::int AS day, "
            f"1 + n % 4 AS quantity, (n % 2000) / 100 AS price FROM range(10000000) numbers (n)) TO '{orders_path}'"
        )
        times = {
            "`sqlmine load`, 10 million rows of five columns": measure_best_time(
                _build_cli_runner("load", orders_path, "bench_loaded", "--replace"),
                lambda: db.execute("DROP TABLE IF EXISTS bench_loaded"),
                2,
            )
        }
        db.execute("DROP TABLE bench_loaded")
        chess_path = workloads.DATA_DIRECTORY / "baskets" / "chess.dat.gz"
        result = db.mine_rules(chess_path, "bench", min_support=0.73, min_confidence=0.9, replace=True)
        rule_count_label = f"{len(result.rules):,} rules"
        times[f"Writing the report of {rule_count_label}"] = measure_best_time(
            lambda: result.report(report_path), max_runs=1
        )
        db.drop_run("bench")
        with sync_playwright() as playwright:
            browser_page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            times["Opening the report in Chromium"] = measure_best_time(
                lambda: (browser_page.goto(report_path.as_uri()), browser_page.wait_for_selector("tbody tr")),
                max_runs=1,
            )
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update the table in the docs")
    arguments = parser.parse_args()

    interface_tables = []

    def measure_backend(db: sqlmine.Database, dsn: str) -> dict[str, float]:
        times = _measure_mining(db, dsn, _prepare_tables(dsn)) | _measure_recommendations(db, dsn)
        interface_tables.append(_measure_interfaces(db, dsn))
        return times

    columns = common.measure_on_each_backend(measure_backend)
    header = ["Seconds", *(f"{backend}, {name}" for backend in columns for name in ("SQL", "Python", "CLI"))]
    interface_rows = [
        [rows[0][0], *(cell for row in rows for cell in row[1:])] for rows in zip(*interface_tables, strict=True)
    ]
    common.publish_table("interfaces", header, interface_rows, arguments.write)
    file_flags = ["--basket=InvoiceNo", "--item=StockCode", "--min-support=0.005", "--output=bench", "--replace"]
    columns["One node"] |= {
        "online_retail.csv.gz to printed bundles, embedded": measure_best_time(
            _build_cli_runner("rules", workloads.DATA_DIRECTORY / "online_retail.csv.gz", *file_flags)
        ),
        "`sqlmine --help`": measure_best_time(_build_cli_runner("--help"), max_runs=5),
    } | _measure_file_operations()
    common.publish_backend_table("features", columns, arguments.write)


if __name__ == "__main__":
    main()
