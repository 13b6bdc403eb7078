"""Measures how time, memory and network traffic scale with input size and worker count, for each algorithm."""

import argparse
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import psycopg

import sqlmine
from benchmarks import baselines, common, workloads
from benchmarks.workloads import Workload
from harness.servers import run_sql

ALGORITHMS = ("apriori", "partition", "data_distribution")
SCALING_WORKLOADS = [Workload(f"quest_{size}", 0.001) for size in ("1m", "10m", "100m")]


@dataclass
class ResourceUsage:
    backend_bytes: int = 0
    driver_bytes: int = 0
    sent_bytes: int = 0


def _read_private_bytes(process: psutil.Process) -> int:
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{process.pid}/status").read_text().split("RssAnon:")[1].split()[0]) * 1024
    return 0


@contextmanager
def monitor_resource_usage() -> Iterator[ResourceUsage]:
    """Sample the private memory of the driver and the largest backend, and count bytes sent over loopback."""
    usage, stop_event = ResourceUsage(), threading.Event()

    def sample_memory() -> None:
        while not stop_event.wait(0.2):
            usage.driver_bytes = max(usage.driver_bytes, _read_private_bytes(psutil.Process()))
            usage.backend_bytes = max(
                usage.backend_bytes, *map(_read_private_bytes, psutil.Process().children(recursive=True))
            )

    initial_sent_bytes = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
    sampler = threading.Thread(target=sample_memory)
    sampler.start()
    try:
        yield usage
    finally:
        stop_event.set()
        sampler.join()
        usage.sent_bytes = psutil.net_io_counters(pernic=True)["lo"].bytes_sent - initial_sent_bytes


def measure_run(dsn: str, workload: Workload, **options: Any) -> tuple[float, ResourceUsage, dict[str, Any]]:
    workloads.ensure_table(dsn, workload.table)
    common.drop_results(dsn)
    with sqlmine.connect(dsn) as db, monitor_resource_usage() as usage:
        start_time = time.perf_counter()
        run = db.mine_rules(workload.table, "bench", **common.build_mining_options(workload) | options).run
        return time.perf_counter() - start_time, usage, run


def _split_stage_seconds(run: dict[str, Any]) -> tuple[float, float]:
    """Return the seconds spent in parallel tasks, and the seconds spent on the coordinator only."""
    task_seconds = sum(stage["seconds"] for stage in run["stages"] if stage["stage"] in ("read", "encode", "itemsets"))
    return task_seconds, run["seconds"] - task_seconds


def measure_input_scaling(scaling_workloads: list[Workload], write_docs: bool) -> None:
    rows = []
    with common.start_single_node() as (single_node_dsn, _), common.start_citus_cluster() as citus_dsn:
        for backend, dsn in (("one node", single_node_dsn), ("Citus, 2 workers", citus_dsn)):
            previous_seconds = None
            for workload in scaling_workloads if dsn else []:
                seconds, usage, run = measure_run(str(dsn), workload)
                rows.append(
                    [
                        backend,
                        run["input"]["rows"],
                        run["algorithm"],
                        run["partitions"],
                        seconds,
                        previous_seconds and seconds / previous_seconds,
                        usage.backend_bytes >> 20,
                        usage.driver_bytes >> 20,
                    ]
                )
                previous_seconds = seconds
                print(rows[-1], flush=True)
    header = [
        "Deployment",
        "Rows",
        "`auto` chose",
        "Partitions",
        "Seconds",
        "Growth",
        "Largest backend, MB",
        "Driver, MB",
    ]
    common.publish_table("growth", header, rows, write_docs)


def measure_worker_scaling(write_docs: bool) -> None:
    rows: list[list[Any]] = []
    for worker_count in (1, 2):
        with common.start_citus_cluster(worker_count, pin_workers=True) as dsn:
            if dsn:
                seconds, _, run = min(
                    (measure_run(dsn, SCALING_WORKLOADS[1]) for _ in range(2)), key=lambda outcome: outcome[0]
                )
                rows.append([worker_count, seconds, *_split_stage_seconds(run), rows[0][1] / seconds if rows else 1.0])
    common.publish_table(
        "workers", ["Workers", "Seconds", "In tasks", "On the coordinator", "Speed-up"], rows, write_docs
    )


def measure_network_traffic(write_docs: bool) -> None:
    rows: list[list[Any]] = []
    with common.start_citus_cluster() as dsn:
        for workload in SCALING_WORKLOADS[:2] if dsn else []:
            for algorithm in ALGORITHMS:
                seconds, usage, run = measure_run(str(dsn), workload, algorithm=algorithm)
                pass_count = {"apriori": len(run["levels"]) - 1, "partition": 2, "data_distribution": 1}[
                    run["algorithm"]
                ]
                rows.append(
                    [
                        run["input"]["rows"],
                        run["algorithm"],
                        seconds,
                        pass_count,
                        usage.sent_bytes >> 20,
                        usage.backend_bytes >> 20,
                    ]
                )
    common.publish_table(
        "traffic", ["Rows", "Algorithm", "Seconds", "Passes", "MB sent", "Largest backend, MB"], rows, write_docs
    )


def measure_algorithm_selection(write_docs: bool) -> None:
    rows = []
    with common.start_single_node() as (dsn, _), sqlmine.connect(dsn) as db:
        for workload in workloads.MAIN_WORKLOADS:
            workloads.ensure_table(dsn, workload.table)
            # Interleave the runs, so that load fluctuations affect all algorithms.
            repetitions = [
                [common.time_mining(db, dsn, workload, 1, algorithm=name) for name in ("auto", *ALGORITHMS)]
                for _ in range(1 if workload.table == "quest_10m" else 2)
            ]
            times = [min(algorithm_times) for algorithm_times in zip(*repetitions, strict=True)]
            rows.append([workload.name, *times, times[0] / min(times[1:])])
        common.publish_table("choice", ["Data and support", "auto", *ALGORITHMS, "auto / best"], rows, write_docs)

        workload, rows = Workload("t10i4d100k", 0.005), []
        sqlmine_seconds = common.measure_best_time(
            lambda: db.mine_itemsets(
                workload.table,
                "bench",
                basket="basket",
                item="item",
                min_support=workload.support,
                algorithm="partition",
            ),
            lambda: common.drop_results(dsn),
        )
        checksum_query = "SELECT count(*), sum(count) FROM bench_itemsets"
        expected_checksum = run_sql(dsn, checksum_query)
        with psycopg.connect(dsn, autocommit=True) as connection:
            baseline_seconds = common.measure_best_time(
                lambda: baselines.run_join_apriori(connection, workload), lambda: common.drop_results(dsn), 1
            )
        if run_sql(dsn, checksum_query) != expected_checksum:
            raise SystemExit(f"{workload.name}: the itemsets of the join-based Apriori differ from those of sqlmine")
        header = ["Data and support", "`partition`", "Apriori by joins", "Ratio"]
        common.publish_table(
            "textbook",
            header,
            [[workload.name, sqlmine_seconds, baseline_seconds, baseline_seconds / sqlmine_seconds]],
            write_docs,
        )


def main() -> None:
    parts = ["growth", "workers", "traffic", "choice"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=parts, default=parts)
    parser.add_argument("--largest", type=int, choices=(1, 10, 100), default=100, help="millions of rows")
    parser.add_argument("--write", action="store_true", help="update the tables in the docs")
    arguments = parser.parse_args()
    for part in arguments.parts:
        if part == "growth":
            measure_input_scaling(SCALING_WORKLOADS[: len(str(arguments.largest))], arguments.write)
        else:
            {
                "workers": measure_worker_scaling,
                "traffic": measure_network_traffic,
                "choice": measure_algorithm_selection,
            }[part](arguments.write)


if __name__ == "__main__":
    main()
