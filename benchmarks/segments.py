"""Times find_segments against an export to pysubgroup's exhaustive search, at the same depth and conditions.

pysubgroup declares numpy<2 but runs on numpy 2: install it with `pip install --no-deps pysubgroup`.
"""

import argparse
import io
import math
import multiprocessing
import time
from functools import partial
from typing import Any

import pandas
import psycopg

import sqlmine
from benchmarks import common, workloads
from benchmarks.scale import monitor_resource_usage
from harness.servers import run_sql

TIMEOUT_SECONDS = 240
GENERATED_COLUMNS = [
    *(f"'v' || floor(power(random(), 2) * {3 + index}) AS category{index}" for index in range(10)),
    *(f"random() < 0.{index + 1} AS flag{index}" for index in range(5)),
    *(f"round((100 * power(random(), {index + 1}))::numeric, 1)::float8 AS number{index}" for index in range(5)),
]
CONDITIONS_QUERY = """
    SELECT (definition).name, sqlmine_internal.is_ordered_category(type_category), literals, has_nulls
    FROM pg_temp.sqlmine_segment_attributes
"""


def create_generated_table(dsn: str, row_count: int) -> str:
    """Create twenty independent columns, and a target whose rate is higher in two segments."""
    run_sql(
        dsn,
        f"""SELECT setseed(0.5);
            CREATE TABLE cases_{row_count} AS
            SELECT *, random() < 0.1 + 0.2 * (category3 = 'v1' AND number0 >= 70)::int
                                     + 0.1 * (flag3 AND category7 = 'v0' AND number1 < 25)::int AS target
            FROM (SELECT {", ".join(GENERATED_COLUMNS)} FROM generate_series(1, {row_count})) attributes;
            ANALYZE cases_{row_count}""",
    )
    return f"cases_{row_count}"


def fetch_conditions(db: sqlmine.Database, table: str) -> list[Any]:
    with db.session.connection.transaction(force_rollback=True):
        db.execute("SET LOCAL sqlmine.keep_work_tables = on")
        db.find_segments(table, "conditions", target="target", max_size=1, top_k=1)
        return [tuple(row) for row in db.execute(CONDITIONS_QUERY)]


def run_pysubgroup(dsn: str, table: str, conditions: list[Any], algorithm: str) -> None:
    import pysubgroup

    with psycopg.connect(dsn) as connection:
        with connection.cursor().copy(f"COPY {table} TO STDOUT (FORMAT csv, HEADER)".encode()) as copy:
            frame = pandas.read_csv(io.BytesIO(b"".join(copy)), true_values=["t"], false_values=["f"], engine="pyarrow")
        selectors = []
        for name, is_ordered, literals, has_nulls in conditions:
            if is_ordered:
                for cut in map(float, literals):
                    selectors += [
                        pysubgroup.IntervalSelector(name, *pair) for pair in ((-math.inf, cut), (cut, math.inf))
                    ]
                continue
            values, frame[name] = list(range(len(literals))) + [-1] * has_nulls, frame[name].factorize()[0]
            selectors += [pysubgroup.EqualitySelector(name, value) for value in values]
        task = pysubgroup.SubgroupDiscoveryTask(
            frame,
            pysubgroup.BinaryTarget("target", True),
            selectors,
            pysubgroup.StandardQF(0.5),
            result_set_size=1,
            depth=3,
        )
        quality, description = getattr(pysubgroup, algorithm)().execute(task).to_descriptions()[0]
        connection.execute(
            "CREATE TABLE bench_baseline AS SELECT %s AS predicate, %s AS quality",
            [str(description), float(quality) * math.sqrt(len(frame))],
        )


def time_pysubgroup(dsn: str, table: str, conditions: list[Any], algorithm: str) -> float | str:
    run_sql(dsn, "DROP TABLE IF EXISTS bench_baseline")
    process = multiprocessing.get_context("fork").Process(
        target=run_pysubgroup, args=(dsn, table, conditions, algorithm)
    )
    start_time = time.perf_counter()
    process.start()
    process.join(TIMEOUT_SECONDS)
    if process.is_alive():
        process.kill()
        return f"over {TIMEOUT_SECONDS}"
    if process.exitcode:
        return "died"
    seconds = time.perf_counter() - start_time
    quality = run_sql(dsn, "SELECT sqrt(count) * (mean - baseline) FROM bench_segments")[0][0]
    if run_sql(dsn, "SELECT quality FROM bench_baseline")[0][0] > quality * (1 + 1e-6):
        raise SystemExit(f"{table}: pysubgroup found a better segment")
    return seconds


def measure_defaults(db: sqlmine.Database, table: str, target: str) -> tuple[Any, int]:
    """Return the seconds and the largest backend's megabytes, with default options."""
    with monitor_resource_usage() as usage:
        seconds = common.measure_best_time(
            partial(db.find_segments, table, "bench", target=target, replace=True), max_runs=1
        )
    return seconds, usage.backend_bytes >> 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update the table in the docs")
    arguments = parser.parse_args()
    import pysubgroup  # noqa: F401  (its import is not timed)

    rows = []
    with common.start_single_node() as (dsn, plain_dsn), sqlmine.connect(dsn) as db:
        db.load(workloads.DATA_DIRECTORY / "adult.csv.gz", "adult_file")
        db.execute(
            "CREATE TABLE adult AS SELECT *, income = 'large' AS target FROM adult_file WHERE income IS NOT NULL"
        )
        db.execute("ALTER TABLE adult DROP income; ANALYZE adult")
        for table in ("adult", create_generated_table(dsn, 100_000), create_generated_table(dsn, 1_000_000)):
            default_figures = measure_defaults(db, table, "target")
            seconds = common.measure_best_time(
                partial(db.find_segments, table, "bench", target="target", top_k=1, holdout_fraction=0, replace=True)
            )
            conditions = fetch_conditions(db, table)
            # The smaller generated table only shows the growth. On the larger, Apriori runs out of memory.
            baselines = [
                time_pysubgroup(dsn, table, conditions, algorithm)
                if table == "adult" or (table, algorithm) == ("cases_1000000", "DFS")
                else ""
                for algorithm in ("DFS", "Apriori")
            ]
            fastest = min(baselines, key=lambda value: value if isinstance(value, float) else math.inf)
            speedup = common.format_mean_speedup([fastest], [seconds])
            rows.append([table, seconds, *baselines, speedup, *default_figures])
            print(rows[-1], flush=True)
        db.execute("CREATE TABLE numeric_1000000 AS SELECT *, target::int + random() AS amount FROM cases_1000000")
        db.execute("ALTER TABLE numeric_1000000 DROP target; ANALYZE numeric_1000000")
        rows.append(["numeric_1000000", *[""] * 4, *measure_defaults(db, "numeric_1000000", "amount")])
        with sqlmine.connect(plain_dsn) as plain_db:
            table = create_generated_table(plain_dsn, 1_000_000)
            rows.append([f"{table}, no pgvector", *[""] * 4, *measure_defaults(plain_db, table, "target")])
    header = ["Data", "sqlmine", "DFS", "Apriori", "Speed of sqlmine", "Default options", "Largest backend, MB"]
    common.publish_table("segments", header, rows, arguments.write)


if __name__ == "__main__":
    main()
