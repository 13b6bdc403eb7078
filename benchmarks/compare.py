"""Times each baseline against sqlmine, from a table to new itemset and rule tables, and compares the results."""

import argparse
import gc
import multiprocessing
import os
import resource
import signal
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import psycopg

import sqlmine
from benchmarks import baselines, common, workloads
from benchmarks.workloads import Workload
from harness.servers import run_sql

Outcome = float | str
BASELINES = ("pyfim", "pyfim_rules", "mlxtend", "spark", "madlib")
CONFIGURATIONS = ("sqlmine", "prepared", "no pgvector")
_MEMORY_LIMIT_BYTES = 12 << 30


def _run_baseline_worker(baseline: str, dsn: str, pipe: Connection) -> None:
    os.setsid()
    if baseline == "spark":
        baselines.get_spark_session()
    else:
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_LIMIT_BYTES, _MEMORY_LIMIT_BYTES))
    # pyfim allocates a tuple per rule, so garbage collection would only slow it. Imports are excluded from the timing.
    if baseline.startswith("pyfim"):
        gc.disable()
    __import__({"pyfim": "fim", "pyfim_rules": "fim", "mlxtend": "mlxtend.frequent_patterns"}.get(baseline, "sys"))
    with psycopg.connect(dsn, autocommit=True, application_name=f"baseline {baseline}") as connection:
        connection.execute("SET work_mem = '128MB'")
        pipe.send("ready")
        while workload := pipe.recv():
            try:
                pipe.send(
                    common.measure_best_time(
                        lambda: getattr(baselines, f"run_{baseline}")(connection, workload), max_runs=1
                    )
                )
            except Exception as error:
                pipe.send("out of memory" if isinstance(error, MemoryError) else f"crashed: {type(error).__name__}")


class BaselineProcess:
    """Runs a baseline in a warmed-up child process, which isolates timeouts and crashes."""

    def __init__(self, name: str, dsn: str, timeouts: list[float]) -> None:
        self.name, self.dsn, self.timeouts = name, dsn, timeouts
        self.process: Any = None

    def time_run(self, workload: Workload, sqlmine_seconds: float) -> Outcome:
        """Time one run. The timeout is 12 * sqlmine_seconds, clamped to the range in self.timeouts."""
        timeout = round(min(max(self.timeouts[0], 12 * sqlmine_seconds), self.timeouts[1]))
        if self.process is None:
            self.pipe, child_pipe = multiprocessing.Pipe()
            self.process = multiprocessing.get_context("spawn").Process(
                target=_run_baseline_worker, args=(self.name, self.dsn, child_pipe)
            )
            self.process.start()
            child_pipe.close()
            self.pipe.recv()
        common.drop_results(self.dsn)
        self.pipe.send(workload)
        try:
            outcome: Outcome = self.pipe.recv() if self.pipe.poll(timeout) else f"over {timeout:.0f}"
        except EOFError:
            outcome = "crashed"
        if isinstance(outcome, str):
            self.stop()
        return outcome

    def stop(self) -> None:
        if self.process:
            os.killpg(self.process.pid, signal.SIGKILL) if self.process.is_alive() else None
            self.process.join()
            self.process = None
            session_filter = f"application_name = 'baseline {self.name}'"
            run_sql(self.dsn, f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {session_filter}")


def _compute_checksums(dsn: str, rules_only: bool) -> list[Any]:
    """Checksum the result tables. 1-itemsets are excluded, because pyfim omits items that are in every basket."""
    if rules_only:
        return list(run_sql(dsn, "SELECT count(*), sum(count) FROM bench_rules"))
    return [
        run_sql(dsn, "SELECT count(*), sum(count), sum(hashtext(items::text)) FROM bench_itemsets WHERE size > 1"),
        run_sql(
            dsn,
            "SELECT count(*), sum(antecedent_count), sum(hashtext(antecedent::text || consequent::text)) "
            "FROM bench_rules",
        ),
    ]


def _measure_interleaved(
    runners: dict[str, Callable[[], Outcome]], first_outcomes: dict[str, Outcome]
) -> dict[str, Outcome]:
    """Return each runner's minimum time. Runs are interleaved, so that load fluctuations affect all runners."""
    times = {name: [outcome] for name, outcome in first_outcomes.items() if isinstance(outcome, float)}
    while pending_names := [
        name for name, durations in times.items() if sum(durations) < (20 if len(durations) < 3 else 3)
    ]:
        for name in pending_names:
            outcome = runners[name]()
            times[name].append(outcome if isinstance(outcome, float) else float("inf"))
    return first_outcomes | {name: min(durations) for name, durations in times.items()}


def measure_workloads(
    selected_workloads: list[Workload], baseline_names: list[str], madlib_dsn: str | None, timeouts: list[float]
) -> dict[str, dict[str, Outcome]]:
    times: dict[str, dict[str, Outcome]] = {}
    with (
        common.start_single_node() as (dsn, no_pgvector_dsn),
        sqlmine.connect(dsn) as db,
        sqlmine.connect(no_pgvector_dsn) as no_pgvector_db,
    ):
        baseline_processes = [
            BaselineProcess(name, madlib_dsn if name == "madlib" and madlib_dsn else dsn, timeouts)
            for name in baseline_names
        ]
        try:
            for workload in selected_workloads:
                for target_dsn in {dsn, no_pgvector_dsn, *(baseline.dsn for baseline in baseline_processes)}:
                    workloads.ensure_table(target_dsn, workload.table)
                options = common.build_mining_options(workload)
                column_options = {name: options.pop(name) for name in ("basket", "item", "label")}
                prepared = db.prepare_baskets(workload.table, "stored", **column_options, replace=True).prepared
                mine_prepared = partial(db.mine_rules, prepared, "bench", **options)
                runners: dict[str, Callable[[], Outcome]] = {
                    "prepared": partial(common.measure_best_time, mine_prepared, partial(common.drop_results, dsn), 1),
                    "sqlmine": partial(common.time_mining, db, dsn, workload, max_runs=1),
                    "no pgvector": partial(common.time_mining, no_pgvector_db, no_pgvector_dsn, workload, max_runs=1),
                }
                row = {name: run() for name, run in runners.items()}
                sqlmine_checksums = {rules_only: _compute_checksums(dsn, rules_only) for rules_only in (False, True)}
                if _compute_checksums(no_pgvector_dsn, False) != sqlmine_checksums[False]:
                    raise SystemExit(f"{workload.name}: the results with and without pgvector differ")
                for baseline in baseline_processes:
                    runners[baseline.name] = partial(baseline.time_run, workload, float(row["sqlmine"]))
                    row[baseline.name] = runners[baseline.name]()
                    rules_only = baseline.name in ("madlib", "pyfim_rules")
                    if (
                        isinstance(row[baseline.name], float)
                        and _compute_checksums(baseline.dsn, rules_only) != sqlmine_checksums[rules_only]
                    ):
                        row[f"{baseline.name} differs"] = "*"
                row = times[workload.name] = _measure_interleaved(runners, row)
                print(workload.name, {name: common.format_cell(outcome) for name, outcome in row.items()}, flush=True)
        finally:
            for baseline in baseline_processes:
                baseline.stop()
    return times


def _compute_speedups(times: dict[str, dict[str, Outcome]], baseline: str) -> dict[str, float]:
    return {
        name: float(str(row[baseline]).removeprefix("over ")) / float(row["sqlmine"])
        for name, row in times.items()
        if isinstance(row[baseline], float) or str(row[baseline]).startswith("over ")
    }


def draw_speedup_chart(times: dict[str, dict[str, Outcome]], baseline_names: list[str]) -> None:
    from matplotlib import pyplot, ticker

    figure, axes = pyplot.subplots(figsize=(8, 1.2 + 0.55 * len(times)), layout="constrained")
    rows = list(times)
    for index, (baseline, marker) in enumerate(zip(baseline_names, "ovs^D", strict=False)):
        # Offset the markers, which would overlap for baselines with the same timeout.
        y_offset = (index - (len(baseline_names) - 1) / 2) * 0.18
        ratios = _compute_speedups(times, baseline)
        axes.scatter(
            list(ratios.values()),
            [rows.index(name) + y_offset for name in ratios],
            label=baseline,
            marker=marker,
            zorder=3,
        )
        for name, ratio in ratios.items():
            if isinstance(times[name][baseline], str):
                axes.annotate(
                    "→", (ratio, rows.index(name) + y_offset), (4, 0), textcoords="offset points", va="center"
                )
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlabel="baseline time / sqlmine time (arrow: timed out, so a lower bound)")
    axes.set_yticks(range(len(rows)), rows)
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=len(baseline_names), frameon=False)
    figure.savefig(common.DOCS_DIRECTORY / "peers.svg", metadata={"Date": None})


def publish_results(
    workload_set: str, times: dict[str, dict[str, Outcome]], baseline_names: list[str], write_docs: bool
) -> None:
    """An asterisk marks a baseline whose result differs from sqlmine's."""
    columns = [*CONFIGURATIONS, *baseline_names]
    rows = [
        [name, *(common.format_cell(row[column]) + str(row.get(f"{column} differs", "")) for column in columns)]
        for name, row in times.items()
    ]
    for configuration in CONFIGURATIONS:
        sqlmine_times = [float(row[configuration]) for row in times.values()]
        mean_speedups = [
            common.format_mean_speedup([row[baseline] for row in times.values()], sqlmine_times)
            for baseline in baseline_names
        ]
        rows.append([f"**Speed of {configuration} against each**", *[""] * len(CONFIGURATIONS), *mean_speedups])
    common.publish_table(f"peers {workload_set}", ["Data and support", *columns], rows, write_docs)
    if write_docs and workload_set == "main":
        draw_speedup_chart(times, baseline_names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", choices=BASELINES[:4], default=list(BASELINES[:4]))
    parser.add_argument("--madlib", metavar="DSN", help="a scratch database with MADlib; tables are created in it")
    parser.add_argument(
        "--set", choices=("main", "more"), default="main", help="more: a support sweep and synthetic data"
    )
    parser.add_argument("--seed", type=int, default=1, help="random seed for the synthetic data")
    parser.add_argument("--only", nargs="*", help="table names")
    parser.add_argument(
        "--timeout", type=float, nargs=2, default=[120, 600], help="minimum and maximum baseline timeout, in seconds"
    )
    parser.add_argument("--write", action="store_true", help="update the table and the chart in the docs")
    arguments = parser.parse_args()

    baseline_names = arguments.peers + ["madlib"] * bool(arguments.madlib)
    selected_workloads = (
        workloads.MAIN_WORKLOADS
        if arguments.set == "main"
        else workloads.SUPPORT_SWEEP_WORKLOADS + workloads.register_synthetic_workloads(arguments.seed)
    )
    selected_workloads = [
        workload for workload in selected_workloads if not arguments.only or workload.table in arguments.only
    ]
    publish_results(
        arguments.set,
        measure_workloads(selected_workloads, baseline_names, arguments.madlib, arguments.timeout),
        baseline_names,
        arguments.write,
    )


if __name__ == "__main__":
    main()
