"""Times related_items against an export, a sparse matrix product with sparse_dot_topn, and a write-back."""

import argparse
from functools import partial
from typing import Any

import psycopg

import sqlmine
from benchmarks import baselines, common, workloads
from harness.servers import run_sql

# Ties may be broken differently, so the related items themselves are not compared.
CHECKSUM_QUERY = "SELECT count(*), sum(count * rank), sum(item * count) FROM bench_related WHERE count > 0"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update the table in the docs")
    arguments = parser.parse_args()
    rows: list[list[Any]] = []
    with (
        common.start_single_node() as (dsn, _),
        sqlmine.connect(dsn) as db,
        psycopg.connect(dsn, autocommit=True) as connection,
    ):
        for table in ("online_retail", "retail", "journey_product"):
            workloads.ensure_table(dsn, table)
            operations: dict[str, Any] = {
                "sqlmine": partial(db.related_items, table, "bench", basket="basket", item="item"),
                "baseline": partial(baselines.run_sparse_dot_topn, connection, table, common.CPU_COUNT),
            }
            checksums = []
            for operation in operations.values():
                common.drop_results(dsn)
                operation()
                checksums.append(run_sql(dsn, CHECKSUM_QUERY))
            if checksums[0] != checksums[1]:
                raise SystemExit(f"{table}: the counts of sparse_dot_topn differ from those of sqlmine")
            times = common.measure_interleaved(operations, partial(common.drop_results, dsn), round_count=2)
            rows.append([table, times["sqlmine"], times["baseline"], times["baseline"] / times["sqlmine"]])
    mean_speedup = common.format_mean_speedup([row[2] for row in rows], [row[1] for row in rows])
    rows.append(["**Geometric mean**", "", "", mean_speedup])
    common.publish_table("related", ["Data", "sqlmine", "sparse_dot_topn", "Speed of sqlmine"], rows, arguments.write)


if __name__ == "__main__":
    main()
