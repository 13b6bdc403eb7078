"""Shared benchmark utilities: server startup, timing, and writing result tables to the docs."""

import logging
import math
import os
import platform
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlmine
from benchmarks.workloads import Workload
from harness import servers

# Suppress warnings, which would be interleaved with the printed tables.
logging.getLogger("sqlmine").setLevel(logging.ERROR)

DOCS_DIRECTORY = Path(__file__).resolve().parent.parent / "docs"
CPU_COUNT = len(os.sched_getaffinity(0))
# All other settings, including durability, have PostgreSQL's default values.
SERVER_SETTINGS = {"shared_buffers": "256MB", "max_wal_size": "4GB", "max_parallel_workers_per_gather": CPU_COUNT - 1}


def _create_installed_database(server: servers.Server, pgvector: bool, workers: int | None = None) -> str:
    _, dsn = server.create_database(pgvector=pgvector, workers=workers)
    with sqlmine.connect(dsn) as db:
        db.install()
    return str(dsn)


@contextmanager
def start_single_node() -> Iterator[tuple[str, str]]:
    """Yield the DSNs of two databases: one with pgvector and one without."""
    with servers.start_local_server(servers.find_embedded_binaries(), SERVER_SETTINGS) as server:
        yield _create_installed_database(server, pgvector=True), _create_installed_database(server, pgvector=False)


@contextmanager
def start_citus_cluster(workers: int = 2, pin_workers: bool = False) -> Iterator[str | None]:
    """Yield a DSN, or None if Citus is missing. The workers share CPUs, so parallel query is disabled."""
    binaries = servers.find_citus_binaries()
    if not binaries:
        print("skipping Citus: set SQLMINE_CITUS_BIN")
        yield None
        return
    settings = SERVER_SETTINGS | {"max_parallel_workers_per_gather": 0}
    with servers.start_local_server(binaries, settings, citus_workers=workers, pin_workers=pin_workers) as server:
        yield _create_installed_database(server, pgvector=True)


Timings = dict[str, float]


def measure_on_each_backend(measure: Callable[[sqlmine.Database, str], Timings]) -> dict[str, Timings]:
    columns = {}
    with start_single_node() as (single_node_dsn, _), start_citus_cluster() as citus_dsn:
        for backend, dsn in {"One node": single_node_dsn, "Citus": citus_dsn}.items():
            if dsn:
                with sqlmine.connect(dsn) as db:
                    columns[backend] = measure(db, dsn)
    return columns


def publish_backend_table(marker: str, columns: dict[str, Timings], write_docs: bool) -> None:
    rows = [[label, *(column.get(label) for column in columns.values())] for label in columns["One node"]]
    publish_table(marker, ["Seconds", *columns], rows, write_docs)


def drop_results(dsn: str) -> None:
    suffixes = ("items", "itemsets", "rules", "related", "points", "clusters", "sequences", "recommendations")
    servers.run_sql(dsn, "DROP TABLE IF EXISTS " + ", ".join(f"bench_{suffix}" for suffix in suffixes))


def build_mining_options(workload: Workload) -> dict[str, Any]:
    return {
        "basket": "basket",
        "item": "item",
        "label": "label" if workload.has_labels else None,
        "min_support": workload.support,
        "min_confidence": workload.confidence,
        "max_consequent": 1,
    }


def measure_best_time(
    operation: Callable[[], object], set_up: Callable[[], object] = lambda: None, max_runs: int = 3
) -> float:
    """Return the minimum time of up to max_runs runs. No run starts once the total time reaches 10 seconds."""
    times: list[float] = []
    while len(times) < max_runs and sum(times) < 10:
        set_up()
        start_time = time.perf_counter()
        operation()
        times.append(time.perf_counter() - start_time)
    return min(times)


def measure_interleaved(
    operations: dict[str, Callable[[], object]], set_up: Callable[[], object], round_count: int = 3
) -> Timings:
    """Return each operation's minimum time. They alternate, so that load fluctuations affect them all."""
    times: dict[str, list[float]] = {name: [] for name in operations}
    for _ in range(round_count):
        for name, operation in operations.items():
            if sum(times[name]) < 10:
                times[name].append(measure_best_time(operation, set_up, max_runs=1))
    return {name: min(durations) for name, durations in times.items()}


def time_mining(db: sqlmine.Database, dsn: str, workload: Workload, max_runs: int = 3, **options: Any) -> float:
    return measure_best_time(
        lambda: db.mine_rules(workload.table, "bench", **build_mining_options(workload) | options),
        lambda: drop_results(dsn),
        max_runs,
    )


def compute_geometric_mean(numbers: Iterable[float]) -> float:
    logarithms = [math.log(number) for number in numbers]
    return math.exp(sum(logarithms) / len(logarithms))


def format_mean_speedup(baseline_times: Sequence[float | str], sqlmine_times: Sequence[float]) -> str:
    """A baseline that timed out is counted at its timeout, which makes the mean a lower bound."""
    ratios = [
        float(str(baseline_time).removeprefix("over ")) / sqlmine_time
        for baseline_time, sqlmine_time in zip(baseline_times, sqlmine_times, strict=True)
        if isinstance(baseline_time, float) or baseline_time.startswith("over ")
    ]
    bound_prefix = "over " * any(str(baseline_time).startswith("over ") for baseline_time in baseline_times)
    return f"**{bound_prefix}{format_cell(compute_geometric_mean(ratios))}x**" if ratios else ""


def format_cell(value: float | str | None) -> str:
    if not isinstance(value, float):
        return "" if value is None else f"{value:,}" if isinstance(value, int) else value
    return (
        f"{value:.0f}"
        if value >= 100
        else f"{value:.1f}"
        if value >= 10
        else f"{value:.2f}"
        if value >= 0.1
        else f"{value:.3f}"
    )


def describe_machine() -> str:
    model_match = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{CPU_COUNT} cores of {model_match[1] if model_match else platform.machine()}"


def publish_table(marker: str, header: Sequence[str], rows: Iterable[Sequence[Any]], write_docs: bool) -> None:
    """Print a Markdown table. If write_docs is set, also replace the table after the marker comment in the docs."""
    lines = [header, ["---"] * len(header), *([format_cell(cell) for cell in row] for row in rows)]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    print(f"\n{marker}, on {describe_machine()}\n{table}", flush=True)
    for page_path in DOCS_DIRECTORY.glob("*.md") if write_docs else []:
        marker_pattern = re.compile(rf"(<!-- {marker} -->\n).*?(<!-- end -->)", re.DOTALL)
        page_path.write_text(marker_pattern.sub(lambda match: f"{match[1]}{table}\n{match[2]}", page_path.read_text()))
