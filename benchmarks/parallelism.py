"""Measures what a second process gains, and the CPU time and serial share of 8 and 16 processes."""

import argparse
import time
from functools import partial
from typing import Any

import psutil

import sqlmine
from benchmarks import common, workloads
from benchmarks.workloads import Workload

LARGE_WORKLOADS = [
    workload for workload in workloads.MAIN_WORKLOADS if workload.table not in ("groceries", "mushroom", "chess")
]


def run_with_processes(db: sqlmine.Database, workload: Workload, process_count: int) -> None:
    db.execute(f"SET max_parallel_workers_per_gather = {process_count - 1}")
    db.mine_rules(workload.table, "bench", **common.build_mining_options(workload))


def measure_cpu_seconds(db: sqlmine.Database, dsn: str, workload: Workload, process_count: int) -> tuple[float, float]:
    """Return the CPU time of the leader and of all its workers. The postmaster accumulates that of ended workers."""
    leader = psutil.Process(db.session.connection.info.backend_pid)
    common.drop_results(dsn)
    time.sleep(0.1)
    leader_before, workers_before = sum(leader.cpu_times()[:2]), sum(leader.parent().cpu_times()[2:4])
    run_with_processes(db, workload, process_count)
    time.sleep(0.1)
    return sum(leader.cpu_times()[:2]) - leader_before, sum(leader.parent().cpu_times()[2:4]) - workers_before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update the tables in the docs")
    arguments = parser.parse_args()
    common.SERVER_SETTINGS |= {"max_worker_processes": 20, "max_parallel_workers": 16}
    speedup_rows: list[list[Any]] = []
    cpu_rows: list[list[Any]] = []
    with common.start_single_node() as (dsn, _), sqlmine.connect(dsn) as db:
        for workload in LARGE_WORKLOADS:
            workloads.ensure_table(dsn, workload.table)
            operations: Any = {str(count): partial(run_with_processes, db, workload, count) for count in (1, 2)}
            times = common.measure_interleaved(operations, partial(common.drop_results, dsn))
            speedup_rows.append([workload.name, times["1"], times["2"], times["1"] / times["2"]])
            if workload.name not in ("retail 0.001", "journey_product 0.0002", "quest_10m 0.001"):
                continue
            for count in (8, 16):
                leader_seconds, worker_seconds = measure_cpu_seconds(db, dsn, workload, count)
                total_seconds = leader_seconds + worker_seconds
                # The leader works as one of the processes, so what it does beyond a worker's average is serial.
                serial_seconds = max(0.0, leader_seconds - worker_seconds / (count - 1))
                predicted_speedup = times["1"] / (serial_seconds + (total_seconds - serial_seconds) / count)
                serial_share = f"{serial_seconds / total_seconds:.0%}"
                cpu_rows.append(
                    [workload.name, count, total_seconds, total_seconds / times["1"], serial_share, predicted_speedup]
                )
    mean_speedup = common.format_mean_speedup([row[1] for row in speedup_rows], [row[2] for row in speedup_rows])
    speedup_rows.append(["**Geometric mean**", "", "", mean_speedup])
    common.publish_table("two processes", ["Data and support", "One", "Two", "Speed-up"], speedup_rows, arguments.write)
    header = [
        "Data and support",
        "Processes",
        "CPU seconds",
        "Times one process's",
        "Serial share",
        "Predicted speed-up",
    ]
    common.publish_table("many processes", header, cpu_rows, arguments.write)


if __name__ == "__main__":
    main()
