"""Times dbscan against two libraries, table to table. Also measures the agreement of dbdc, and memory use."""

import argparse
import gzip
import time
from contextlib import ExitStack
from functools import partial
from typing import Any

import dbscan
import numpy as np
import psycopg
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score

import sqlmine
from benchmarks import common
from benchmarks.baselines import export_columns
from benchmarks.scale import monitor_resource_usage
from benchmarks.workloads import DATA_DIRECTORY
from harness.servers import run_sql

EARTH_RADIUS_METERS = 6_371_008.8
BASELINES = ("scikit-learn", "dbscan")
DATASETS = {"mopsi-finland": (2, 1000.5, 10), "worms_2": (2, 20.001, 30), "skin_segmentation": (3, 3.5, 20)}


def read_points(name: str, dimension_count: int) -> Any:
    with gzip.open(DATA_DIRECTORY / f"points/{name}.csv.gz", "rt") as lines:
        return np.loadtxt(lines, delimiter=",", skiprows=1, usecols=range(dimension_count))


def generate_geographic_points(point_count: int, seed: int = 1) -> Any:
    """Return (latitude, longitude) rows: 3,000 Gaussian clusters of skewed sizes, plus 10% uniform noise."""
    rng = np.random.default_rng(seed)

    def generate_uniform_points(sample_count: int) -> Any:
        return np.column_stack(
            [np.degrees(np.arcsin(rng.uniform(-0.8, 0.95, sample_count))), rng.uniform(-180, 180, sample_count)]
        )

    cluster_weights = 1 / np.arange(5, 3005)
    cluster_ids = rng.choice(3000, point_count - point_count // 10, p=cluster_weights / cluster_weights.sum())
    points = (
        generate_uniform_points(3000)[cluster_ids]
        + rng.normal(size=(len(cluster_ids), 2)) * rng.uniform(0.03, 0.4, (3000, 1))[cluster_ids]
    )
    points[:, 1] = (points[:, 1] + 180) % 360 - 180
    return rng.permutation(np.vstack([points, generate_uniform_points(point_count // 10)]))


def load_points(dsn: str, points: Any, sites: Any = None) -> list[str]:
    features = [f"x{axis}" for axis in range(points.shape[1])]
    columns = np.column_stack([np.arange(len(points)), np.zeros(len(points)) if sites is None else sites, points])
    run_sql(
        dsn,
        "DROP TABLE IF EXISTS points",
        f"CREATE TABLE points (id int, site int, {' float8, '.join(features)} float8)",
    )
    if run_sql(dsn, "SELECT FROM pg_extension WHERE extname = 'citus'"):
        run_sql(dsn, "SELECT create_distributed_table('points', 'id', shard_count => 8)")
    with psycopg.connect(dsn) as connection, connection.cursor().copy("COPY points FROM STDIN") as copy:
        np.savetxt(_CopyWriter(copy), columns, fmt=["%d", "%d", *["%.17g"] * len(features)], delimiter="\t")
    run_sql(dsn, "VACUUM ANALYZE points")
    return features


class _CopyWriter:
    def __init__(self, copy: psycopg.Copy) -> None:
        self.write = copy.write


def run_baseline(
    connection: psycopg.Connection[Any], library: str, features: list[str], eps: float, min_points: int, metric: str
) -> None:
    ids, *coordinates = export_columns(connection, "points", ["id", *features], "float8send", "f8")
    points = np.column_stack(coordinates)
    if library == "dbscan":
        if metric == "haversine":
            latitudes, longitudes = np.radians(points).T
            points = np.column_stack(
                [np.cos(latitudes) * np.cos(longitudes), np.cos(latitudes) * np.sin(longitudes), np.sin(latitudes)]
            )
            eps = 2 * np.sin(eps / EARTH_RADIUS_METERS / 2)
        labels, is_core = dbscan.DBSCAN(points, eps, min_points)
    else:
        if metric == "haversine":
            points, eps = np.radians(points), eps / EARTH_RADIUS_METERS
        model = DBSCAN(eps, min_samples=min_points, metric=metric, n_jobs=common.CPU_COUNT).fit(points)
        labels, is_core = model.labels_, np.zeros(len(points), int)
        is_core[model.core_sample_indices_] = 1
    with connection.transaction():
        connection.execute("CREATE TABLE bench_points (id integer, cluster integer, is_core boolean)")
        with connection.cursor().copy("COPY bench_points FROM STDIN (NULL '-1')") as copy:
            rows = zip(ids.astype(int).tolist(), labels.tolist(), is_core.astype(int).tolist(), strict=True)
            copy.write("".join([f"{point_id}\t{cluster_id}\t{core}\n" for point_id, cluster_id, core in rows]))


def generate_blobs(point_count: int, dimension_count: int, seed: int = 1) -> Any:
    """Return 20 unit Gaussian clusters, plus 10% uniform noise."""
    rng, noise_count = np.random.default_rng(seed), point_count // 10
    centers = rng.uniform(-10, 10, (20, dimension_count))[rng.choice(20, point_count - noise_count)]
    noise = rng.uniform(-12, 12, (noise_count, dimension_count))
    return rng.permutation(np.vstack([centers + rng.normal(size=centers.shape), noise]))


def compare_with_baselines(dsns: list[str], write_docs: bool) -> None:
    inputs = {
        name: (read_points(name, dimension_count), eps, min_points, "euclidean")
        for name, (dimension_count, eps, min_points) in DATASETS.items()
    }
    inputs["250,000 geographic points, 10 km"] = (generate_geographic_points(250_000), 10_000, 10, "haversine")
    inputs["20,000 points, 8 features"] = (generate_blobs(20_000, 8), 1.8, 10, "euclidean")
    checksum_query = "SELECT count(DISTINCT cluster), count(cluster), sum(id) FILTER (WHERE is_core) FROM bench_points"
    columns, rows = ["sqlmine", "Citus"][: len(dsns)], []

    def drop_results() -> None:
        for dsn in dsns:
            common.drop_results(dsn)

    with ExitStack() as stack:
        databases = [stack.enter_context(sqlmine.connect(dsn)) for dsn in dsns]
        connection = stack.enter_context(psycopg.connect(dsns[0], autocommit=True))
        for name, (points, eps, min_points, metric) in inputs.items():
            for dsn in dsns:
                features = load_points(dsn, points)
            options: dict[str, Any] = {"features": features, "eps": eps, "min_points": min_points, "metric": metric}
            operations: dict[str, Any] = {
                column: partial(db.dbscan, "points", "bench", id="id", **options)
                for column, db in zip(columns, databases, strict=True)
            } | {library: partial(run_baseline, connection, library, **options) for library in BASELINES}
            times, checksums = {}, {}
            for (contestant, operation), dsn in zip(operations.items(), [*dsns, dsns[0], dsns[0]], strict=True):
                times[contestant] = common.measure_best_time(operation, drop_results, max_runs=1)
                checksums[contestant] = run_sql(dsn, checksum_query)
            if any(checksums[column] != checksums["scikit-learn"] for column in columns):
                raise SystemExit(f"{name}: the clusters of sqlmine and scikit-learn differ: {checksums}")
            for contestant, seconds in common.measure_interleaved(operations, drop_results, round_count=1).items():
                times[contestant] = min(times[contestant], seconds)
            cells = [
                common.format_cell(seconds) + "*" * (checksums[contestant] != checksums["sqlmine"])
                for contestant, seconds in times.items()
            ]
            rows.append([name, *cells, *(times[library] / times["sqlmine"] for library in BASELINES)])
    header = ["Data", *columns, *BASELINES, *(f"Speed against {library}" for library in BASELINES)]
    common.publish_table("dbscan", header, rows, write_docs)


def measure_dbdc_agreement(dsn: str, write_docs: bool) -> None:
    rng, rows = np.random.default_rng(1), []
    for name, eps, min_points in (("aggregation", 1.501, 8), ("cluto-t4-8k", 8.5, 15), ("mopsi-finland", 1000.5, 10)):
        points = read_points(name, 2)
        layouts = {
            "4 regions": np.argsort(np.argsort(points[:, 0])) * 4 // len(points),
            "4 even, at random": rng.choice(4, len(points)),
            "4 uneven, 70% at one site": rng.choice(4, len(points), p=[0.7, 0.2, 0.07, 0.03]),
            "32 even, at random": rng.choice(32, len(points)),
        }
        row = [name]
        for sites in layouts.values():
            options: dict[str, Any] = {
                "id": "id",
                "features": load_points(dsn, points, sites),
                "eps": eps,
                "min_points": min_points,
            }
            with sqlmine.connect(dsn) as db:
                results = (
                    db.dbscan("points", "exact", replace=True, **options),
                    db.dbscan("points", algorithm="dbdc", site="site", **options),
                )
                labels = [[point.cluster or 0 for point in sorted(result.points)] for result in results]
            row.append(f"{adjusted_rand_score(*labels):.2f} ({results[1].run['plan']['share_sent']:.0%})")
        rows.append(row)
    common.publish_table("dbdc", ["Data", *layouts], rows, write_docs)


def measure_scaling(dsn: str, write_docs: bool) -> None:
    rows = []
    for point_count in (500_000, 5_000_000):
        features = load_points(dsn, generate_geographic_points(point_count))
        with sqlmine.connect(dsn) as db, monitor_resource_usage() as usage:
            start_time = time.perf_counter()
            db.dbscan("points", f"large_{point_count}", id="id", features=features, eps=0.05, min_points=10)
            rows.append([point_count, time.perf_counter() - start_time, usage.backend_bytes // 10**6])
    common.publish_table("dbscan growth", ["Points", "Seconds", "Largest backend, MB"], rows, write_docs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["peer", "dbdc", "scale"], help="peer, dbdc, scale")
    parser.add_argument("--write", action="store_true", help="update the tables in the docs")
    arguments = parser.parse_args()
    with common.start_single_node() as (single_node_dsn, _):
        if "peer" in arguments.parts:
            with common.start_citus_cluster() as citus_dsn:
                compare_with_baselines([single_node_dsn, *filter(None, [citus_dsn])], arguments.write)
        if "dbdc" in arguments.parts:
            measure_dbdc_agreement(single_node_dsn, arguments.write)
        if "scale" in arguments.parts:
            measure_scaling(single_node_dsn, arguments.write)


if __name__ == "__main__":
    main()
