"""Measures each miner's time and memory to reject a result that exceeds max_results, on one node and on Citus."""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import sqlmine
from benchmarks import common, workloads
from benchmarks.scale import monitor_resource_usage

BASKET_COLUMNS = {"basket": "basket", "item": "item"}
SEQUENCE_COLUMNS = {column: column for column in ("sequence", "ordered_by", "item")}
Case = tuple[str, str, dict[str, Any]]

LOWER_BOUND_CASES: list[Case] = [
    ("mine_itemsets", "mushroom", {"min_count": 2}),
    ("mine_itemsets", "chess", {"min_support": 0.3}),
    ("mine_itemsets", "retail", {"min_count": 3}),
    ("mine_itemsets", "online_retail", {"min_count": 5, "algorithm": "apriori"}),
    ("mine_itemsets", "kosarak70k", {"min_count": 30, "algorithm": "partition"}),
    ("mine_rules", "mushroom", {"min_support": 0.1}),
    ("mine_negative_rules", "retail", {"min_count": 5}),
    ("related_items", "retail", {"per_item": 1000}),
    ("mine_sequences", "BMS1_spmf", {"min_count": 10}),
    ("mine_sequences", "BMS1_spmf", {"min_count": 2, "max_gap": 3}),
    ("mine_sequences", "SIGN", {"min_count": 2}),
    ("mine_sequences", "KOSARAK", {"min_count": 20}),
    ("mine_sequences", "KOSARAK", {"min_count": 2, "max_gap": 3}),
]
# Each case has a higher min_count that succeeds. The row count of that result is used as max_results.
ENUMERATION_CASES: list[tuple[Case, int]] = [
    (("mine_itemsets", "t10i4d100k", {"min_count": 2}), 5),
    (("mine_itemsets", "chess", {"min_count": 300, "keep": "closed"}), 1500),
    (("mine_sequences", "BIKE", {"min_count": 2}), 10),
]


def _prepare_miner(db: sqlmine.Database, dsn: str, case: Case) -> Callable[..., Any]:
    routine, table, options = case
    if routine == "mine_sequences":
        db.load(workloads.DATA_DIRECTORY / f"sequences/{table}.txt.gz", "events", replace=True)
        db.execute("ANALYZE events")
        return partial(db.mine_sequences, "events", "bench", replace=True, **SEQUENCE_COLUMNS, **options)
    workloads.ensure_table(dsn, table)
    return partial(getattr(db, routine), table, "bench", replace=True, **BASKET_COLUMNS, **options)


def _format_case(case: Case) -> str:
    routine, table, options = case
    return f"`{routine}`, {table}, " + ", ".join(f"`{name}` {value}" for name, value in options.items())


def _measure_rejection(run_miner: Callable[[], object]) -> tuple[float, int]:
    """Return the seconds until TooManyResultsError, and the peak memory of the largest backend in MB."""
    with monitor_resource_usage() as usage:
        start_time = time.perf_counter()
        try:
            run_miner()
        except sqlmine.TooManyResultsError:
            seconds = time.perf_counter() - start_time
        else:
            raise SystemExit("expected TooManyResultsError, but the run succeeded")
    return seconds, usage.backend_bytes // 10**6


def _run_cli_case(dsn: str) -> None:
    flags = ["--basket=basket", "--item=item", "--min-count=3", "--dsn", dsn]
    process = subprocess.run(
        [sys.executable, "-m", "sqlmine", "itemsets", "retail", *flags], capture_output=True, text=True
    )
    if "would fit" in " ".join(process.stderr.split()):
        raise sqlmine.TooManyResultsError(process.stderr)


def measure_lower_bound_cases(dsn: str) -> dict[str, tuple[float, int]]:
    measurements = {}
    for case in LOWER_BOUND_CASES:
        with sqlmine.connect(dsn) as db:
            measurements[_format_case(case)] = _measure_rejection(_prepare_miner(db, dsn, case))
    call_statement = "CALL sqlmine.mine_itemsets('retail', 'bench', 'basket', 'item', min_count => 3, replace => true)"
    with sqlmine.connect(dsn) as db:
        measurements["retail at `min_count` 3, by CALL"] = _measure_rejection(partial(db.execute, call_statement))
    measurements["the same, from the command line"] = _measure_rejection(partial(_run_cli_case, dsn))
    return measurements


def measure_enumeration_case(dsn: str, case: Case, feasible_min_count: int) -> list[Any]:
    with sqlmine.connect(dsn) as db:
        run_miner = _prepare_miner(db, dsn, case)
        common.drop_results(dsn)
        start_time = time.perf_counter()
        tables = run_miner(min_count=feasible_min_count).run["tables"]
        success_seconds = time.perf_counter() - start_time
        row_count = tables[case[0].removeprefix("mine_")]["rows"]
        return [row_count, success_seconds, *_measure_rejection(partial(run_miner, max_results=row_count))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update the tables in the docs")
    arguments = parser.parse_args()
    with common.start_single_node() as (single_node_dsn, _), common.start_citus_cluster() as citus_dsn:
        dsn_by_backend = {name: dsn for name, dsn in {"One node": single_node_dsn, "Citus": citus_dsn}.items() if dsn}
        columns = [measure_lower_bound_cases(dsn) for dsn in dsn_by_backend.values()]
        rows = [
            [name, *(column[name][0] for column in columns), max(column[name][1] for column in columns)]
            for name in columns[0]
        ]
        common.publish_table(
            "proved refusals", ["Seconds", *dsn_by_backend, "Largest backend, MB"], rows, arguments.write
        )
        rows = [
            [_format_case(case), f"{backend}, {min_count}", *measure_enumeration_case(dsn, case, min_count)]
            for case, min_count in ENUMERATION_CASES
            for backend, dsn in dsn_by_backend.items()
        ]
        header = ["Case", "Backend, feasible `min_count`", "Rows", "Seconds", "Seconds to reject", "MB"]
        common.publish_table("other refusals", header, rows, arguments.write)


if __name__ == "__main__":
    main()
