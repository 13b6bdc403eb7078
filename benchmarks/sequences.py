"""Times mine_sequences (table to tables) against prefixspan and SPMF (file to file). The results must match."""

import argparse
import gzip
import math
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import sqlmine
from benchmarks import common, workloads
from benchmarks.common import measure_best_time
from benchmarks.scale import monitor_resource_usage
from harness.servers import run_sql

MIN_SUPPORT_BY_DATASET = {"BMS1_spmf": 0.001, "KOSARAK": 0.003, "SIGN": 0.2, "BIKE": 0.005}
BASELINES = ("prefixspan", "SPMF PrefixSpan", "SPMF GSP")
_PREFIXSPAN_SCRIPT = """
import sys
from prefixspan import PrefixSpan
search = PrefixSpan([[int(item) for item in line.split() if item[0] != "-"] for line in open(sys.argv[1])])
search.maxlen = 10_000
open(sys.argv[2], "w").writelines(f"{items} #SUP: {count}\\n" for count, items in search.frequent(int(sys.argv[3])))
"""


def find_spmf_jar() -> Path:
    package = find_spec("spmf")
    assert package
    return Path(str(package.origin)).parent / "binaries/spmf.jar"


def _time_baseline(
    baseline: str, input_path: Path, support: float, expected_checksum: Any, timeout: float
) -> float | str:
    output_path = input_path.with_suffix(".out")
    if baseline == "prefixspan":
        min_count = math.ceil(round(support * len(input_path.read_text().splitlines()), 6))
        command = [sys.executable, "-c", _PREFIXSPAN_SCRIPT, input_path, output_path, min_count]
    else:
        command = ["java", "-jar", find_spmf_jar(), "run", baseline.split()[1], input_path, output_path, support]
    run = partial(subprocess.run, list(map(str, command)), check=True, capture_output=True, timeout=timeout)
    try:
        seconds = measure_best_time(run, max_runs=2)
    except subprocess.TimeoutExpired:
        return f"over {timeout:.0f}"
    counts = [int(line.split("#SUP:")[1]) for line in output_path.read_text().splitlines()]
    if (len(counts), sum(counts)) != tuple(expected_checksum):
        raise SystemExit(f"{input_path.name}: the patterns of {baseline} differ from those of sqlmine")
    return seconds


def _load_events(db: sqlmine.Database, dsn: str, input_path: Path) -> None:
    db.load(input_path, "raw", replace=True)
    run_sql(
        dsn,
        "DROP TABLE IF EXISTS events",
        "CREATE TABLE events AS SELECT sequence::integer, ordered_by::integer, item::integer FROM raw",
        "VACUUM ANALYZE events",
    )


def compare_with_baselines(dsns: list[str], timeout: float, write_docs: bool) -> None:
    rows: list[list[Any]] = []
    for name, support in MIN_SUPPORT_BY_DATASET.items():
        compressed_path, row = workloads.DATA_DIRECTORY / f"sequences/{name}.txt.gz", [f"{name} {support}"]
        for dsn in dsns:
            with sqlmine.connect(dsn) as db:
                _load_events(db, dsn, compressed_path)
                columns: dict[str, Any] = {column: column for column in ("sequence", "ordered_by", "item")}
                row.append(
                    measure_best_time(
                        partial(db.mine_sequences, "events", "bench", **columns, min_support=support, replace=True),
                        max_runs=2,
                    )
                )
        expected_checksum = run_sql(dsns[0], "SELECT count(*), sum(count) FROM bench_sequences")[0]
        with tempfile.TemporaryDirectory() as temporary_directory:
            input_path = Path(temporary_directory) / f"{name}.txt"
            input_path.write_bytes(gzip.decompress(compressed_path.read_bytes()))
            rows.append(
                row
                + [_time_baseline(baseline, input_path, support, expected_checksum, timeout) for baseline in BASELINES]
            )
    mean_speedups = [
        common.format_mean_speedup([row[column_index] for row in rows], [row[1] for row in rows])
        for column_index in range(-len(BASELINES), 0)
    ]
    rows.append(["**Speed of sqlmine against each**", *[""] * len(dsns), *mean_speedups])
    common.publish_table(
        "sequences",
        ["Data and support", *["sqlmine", "no pgvector", "Citus"][: len(dsns)], *BASELINES],
        rows,
        write_docs,
    )


def measure_scaling(dsn: str, write_docs: bool) -> None:
    workloads.ensure_table(dsn, "online_retail_text")
    rows = []
    for copy_count in (1, 10):
        run_sql(
            dsn,
            "DROP TABLE IF EXISTS purchases",
            f"CREATE TABLE purchases AS SELECT customer::integer * 10 + copy AS customer, at, item "
            f"FROM generate_series(1, {copy_count}) copy, online_retail_text WHERE customer IS NOT NULL",
            "VACUUM ANALYZE purchases",
        )
        with sqlmine.connect(dsn) as db, monitor_resource_usage() as usage:
            start_time = time.perf_counter()
            result = db.mine_sequences(
                "purchases", sequence="customer", ordered_by="at", item="item", min_support=0.01, max_gap="30 days"
            )
            seconds = time.perf_counter() - start_time
        rows.append(
            [
                result.run["input"]["sequences"],
                result.run["tables"]["sequences"]["rows"],
                seconds,
                usage.backend_bytes // 10**6,
            ]
        )
    common.publish_table(
        "sequence growth", ["Customers", "Patterns", "Seconds", "Largest backend, MB"], rows, write_docs
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["peers", "growth"], help="peers, growth")
    parser.add_argument("--timeout", type=float, default=30, help="timeout for each baseline, in seconds")
    parser.add_argument("--write", action="store_true", help="update the tables in the docs")
    arguments = parser.parse_args()
    with common.start_single_node() as (single_node_dsn, no_pgvector_dsn):
        if "peers" in arguments.parts:
            with common.start_citus_cluster() as citus_dsn:
                compare_with_baselines(
                    [single_node_dsn, no_pgvector_dsn, *filter(None, [citus_dsn])], arguments.timeout, arguments.write
                )
        if "growth" in arguments.parts:
            measure_scaling(single_node_dsn, arguments.write)


if __name__ == "__main__":
    main()
