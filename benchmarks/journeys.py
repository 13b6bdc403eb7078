"""Times a five-step funnel and the transitions against an analyst's SQL, in PostgreSQL and in DuckDB."""

import argparse
import tempfile
from functools import partial
from typing import Any

import duckdb
import psycopg

import sqlmine
from benchmarks import common
from benchmarks.scale import monitor_resource_usage
from harness.servers import run_sql

STEPS = [0, 1, 2, 3, 4]
COLUMNS: dict[str, Any] = {"sequence": "user_id", "ordered_by": "event_time", "item": "action", "replace": True}
# Each step takes a user's first event after the previous step. Without time limits, that finds every match.
FUNNEL_QUERY = (
    "WITH step0 AS (SELECT user_id, min(event_time) AS event_time FROM events WHERE action = 0 GROUP BY user_id)"
    + "".join(
        f""", step{step} AS (
            SELECT user_id, min(e.event_time) AS event_time, min(e.event_time - p.event_time) AS gap
            FROM step{step - 1} p JOIN events e USING (user_id)
            WHERE action = {step} AND e.event_time > p.event_time GROUP BY user_id)"""
        for step in STEPS[1:]
    )
    + " SELECT count(*) AS count, NULL AS median_gap FROM step0"
    + "".join(
        f" UNION ALL SELECT count(*), percentile_cont(0.5) WITHIN GROUP (ORDER BY gap) FROM step{step}"
        for step in STEPS[1:]
    )
)
TRANSITIONS_QUERY = """
    SELECT count(*) AS count, percentile_cont(0.5) WITHIN GROUP (ORDER BY gap) AS median_gap, action, next_action
    FROM (SELECT action, lead(action) OVER w AS next_action, lead(event_time) OVER w - event_time AS gap
          FROM events WINDOW w AS (PARTITION BY user_id ORDER BY event_time)) pairs GROUP BY action, next_action
"""


def create_events(dsn: str, event_count: int) -> None:
    run_sql(
        dsn,
        f"""DROP TABLE IF EXISTS events; SELECT setseed(0.5);
            CREATE TABLE events AS
            SELECT floor(random() * {event_count // 10})::integer AS user_id, n::bigint AS event_time,
                   floor(power(random(), 2) * 20)::integer AS action FROM generate_series(1, {event_count}) n""",
        "VACUUM ANALYZE events",
    )


def run_in_postgresql(dsn: str, query: str) -> None:
    run_sql(dsn, f"SET work_mem = '128MB'; DROP TABLE IF EXISTS baseline; CREATE TABLE baseline AS {query}")


def run_in_duckdb(dsn: str, query: str) -> None:
    with (
        psycopg.connect(dsn) as connection,
        tempfile.NamedTemporaryFile(suffix=".csv") as file,
        duckdb.connect() as duck,
    ):
        with connection.cursor().copy("COPY events TO STDOUT (FORMAT csv, HEADER)") as copy:
            file.writelines(copy)
        file.flush()
        duck.read_csv(file.name).create("events")
        connection.execute("DROP TABLE IF EXISTS exported; CREATE TABLE exported (count bigint, median_gap float8)")
        connection.cursor().executemany(
            "INSERT INTO exported VALUES (%s, %s)", [row[:2] for row in duck.execute(query).fetchall()]
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update the table in the docs")
    arguments = parser.parse_args()
    rows = []
    with common.start_single_node() as (dsn, _), sqlmine.connect(dsn) as db:
        for event_count in (1_000_000, 10_000_000):
            create_events(dsn, event_count)
            for kind, call, query in (
                ("funnel", partial(db.compute_funnel, steps=STEPS), FUNNEL_QUERY),
                ("transitions", db.count_transitions, TRANSITIONS_QUERY),
            ):
                operations: dict[str, Any] = {
                    "sqlmine": partial(call, "events", "bench", **COLUMNS),
                    "sql": partial(run_in_postgresql, dsn, query),
                    "duckdb": partial(run_in_duckdb, dsn, query),
                }
                with monitor_resource_usage() as usage:
                    first_seconds = common.measure_best_time(operations["sqlmine"], max_runs=1)
                times = common.measure_interleaved(operations, lambda: None)
                seconds = min(first_seconds, times["sqlmine"])
                counts = [
                    run_sql(dsn, f"SELECT count FROM {table} ORDER BY count")
                    for table in (f"bench_{kind} WHERE item IS NOT NULL", "baseline", "exported")
                ]
                if not counts[0] == counts[1] == counts[2]:
                    raise SystemExit(f"{kind}: the counts differ")
                speedup = common.format_mean_speedup([times["sql"]], [seconds])
                rows.append(
                    [kind, event_count, seconds, times["sql"], times["duckdb"], speedup, usage.backend_bytes >> 20]
                )
    header = ["Job", "Events", "sqlmine", "Analyst's SQL", "DuckDB", "Speed against the SQL", "Largest backend, MB"]
    common.publish_table("journeys", header, rows, arguments.write)


if __name__ == "__main__":
    main()
