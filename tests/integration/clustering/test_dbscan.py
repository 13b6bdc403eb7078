import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score, pairwise_distances

import sqlmine
from tests.support.points import create_points, generate_blobs

EARTH_RADIUS_METERS = 6_371_008.8


def run_dbscan(database, points, sites=None, **options):
    result = database.db.dbscan(
        "points", "o", id="id", features=create_points(database, points, sites), replace=True, **options
    )
    rows = sorted(result.points)
    assert [row.id for row in rows] == list(range(len(points)))
    return result, [row.cluster for row in rows], [row.is_core for row in rows]


def compute_expected_clusters(points, eps, min_points, metric="euclidean"):
    """Return (labels, is_core) from scikit-learn, with each border point reassigned to its nearest core point."""
    points = np.array(points, float)
    if metric == "haversine":
        distances = pairwise_distances(np.radians(points), metric=metric) * EARTH_RADIUS_METERS
    else:
        distances = np.sqrt(((points[:, None] - points[None]) ** 2).sum(axis=2))
    model = DBSCAN(eps, min_samples=min_points, metric="precomputed").fit(distances)
    core_indices = model.core_sample_indices_
    labels = [
        None
        if label < 0
        else model.labels_[index if index in core_indices else core_indices[distances[index, core_indices].argmin()]]
        + 1
        for index, label in enumerate(model.labels_)
    ]
    return labels, [index in core_indices for index in range(len(points))]


# Integer coordinates, so that many distances are tied or equal to eps.
lattice_points = st.integers(1, 8).flatmap(
    lambda dimension_count: st.lists(
        st.tuples(*[st.integers(-12 // dimension_count, 14 // dimension_count)] * dimension_count),
        min_size=1,
        max_size=50,
    )
)


@given(
    points=lattice_points,
    eps=st.sampled_from([1, 1.5, 2, 3, 5]),
    min_points=st.integers(1, 6),
    partitions=st.integers(1, 5),
)
def test_clusters_match_scikit_learn(database, points, eps, min_points, partitions):
    result, *actual = run_dbscan(database, points, eps=eps, min_points=min_points, partitions=partitions)
    assert tuple(actual) == compute_expected_clusters(points, eps, min_points)
    for row in result.clusters:
        members = np.array([point for point, label in zip(points, actual[0], strict=True) if label == row.cluster])
        assert (row.size, row.lower_bounds, row.upper_bounds) == (
            len(members),
            *(list(aggregate(members, 0)) for aggregate in (np.min, np.max)),
        )
        assert row.centroid == pytest.approx(members.mean(0))


@given(points=lattice_points, eps=st.sampled_from([1, 1.5, 2, 3, 5]), min_points=st.integers(1, 6))
def test_projections_match_scikit_learn(single_node_database, points, eps, min_points):
    single_node_database.execute("SET sqlmine.neighbor_search = projections")
    _, *actual = run_dbscan(single_node_database, points, eps=eps, min_points=min_points, partitions=2)
    assert tuple(actual) == compute_expected_clusters(points, eps, min_points)


@pytest.mark.parametrize("dimension_count", [5, 8])
def test_projections_of_many_axes_match_scikit_learn(database, dimension_count):
    database.execute("SET sqlmine.neighbor_search = projections")
    points, eps = generate_blobs(3, 1500, dimension_count, center_count=3), dimension_count / 4
    assert run_dbscan(database, points, eps=eps, min_points=9)[1:] == compute_expected_clusters(points, eps, 9)


@pytest.mark.parametrize(("dimension_count", "eps"), [(1, 0.02), (2, 0.3), (3, 0.6), (5, 1.3), (8, 2.2)])
def test_larger_inputs_match_scikit_learn(single_node_database, dimension_count, eps):
    points = generate_blobs(dimension_count, 1500, dimension_count, center_count=2)
    assert run_dbscan(single_node_database, points, eps=eps, min_points=9, partitions=7)[
        1:
    ] == compute_expected_clusters(points, eps, 9)


@settings(max_examples=10)
@given(seed=st.integers(0, 99), eps=st.sampled_from([3e4, 1e5, 9e6, 3e7]), partitions=st.integers(1, 4))
def test_haversine_matches_scikit_learn_at_poles_and_antimeridian(database, seed, eps, partitions):
    rng = random.Random(seed)
    points = [(rng.choice([-1, 1]) * rng.uniform(88.5, 90), rng.uniform(-180, 180)) for _ in range(50)]
    points += [(rng.uniform(-1, 1), (rng.uniform(179, 181) + 180) % 360 - 180) for _ in range(50)]
    actual = run_dbscan(database, points, eps=eps, min_points=4, metric="haversine", partitions=partitions)
    assert actual[1:] == compute_expected_clusters(points, eps, 4, "haversine")


def test_boundary_cases(database):
    collinear_points = [(x,) for x in (0, 1, 2, 10, 20, 30, 38, 39, 40)]
    assert run_dbscan(database, collinear_points, eps=10, min_points=4)[1] == [1, 1, 1, 1, 1, 2, 2, 2, 2]
    assert run_dbscan(database, [(0, 0)] * 3 + [(9, 9)], eps=1, min_points=3)[1:] == (
        [1, 1, 1, None],
        [True] * 3 + [False],
    )
    haversine_options = {"eps": 100, "min_points": 2, "metric": "haversine"}
    assert run_dbscan(database, [(60, 0), (60, 0.001), (60.001, 0)], **haversine_options)[1] == [1, 1, None]
    assert run_dbscan(database, [(89.9999, 0), (89.9999, 180)], **haversine_options)[1] == [1, 1]
    (row,) = run_dbscan(database, [(0, 179.9999), (0, -179.9999)], **haversine_options)[0].clusters
    assert (row.size, abs(row.centroid[1])) == (2, pytest.approx(180))
    assert (row.lower_bounds[1], row.upper_bounds[1]) == pytest.approx((179.9999, -179.9999))
    database.execute("DELETE FROM points")
    assert len(database.db.dbscan("points", features="c0,c1").clusters) == 0


def test_dense_cells_avoid_pairwise_comparison(single_node_database):
    single_node_database.execute(
        "CREATE TABLE square AS SELECT random() AS x, random() AS y FROM generate_series(1, 200000)"
    )
    assert [row.size for row in single_node_database.db.dbscan("square", features=["x", "y"], eps=2).clusters] == [
        200_000
    ]
    # Two parallel diagonals, whose bounding boxes are closer than their points.
    single_node_database.execute(
        "CREATE TABLE lines AS SELECT t / 5e4 + line_id * 0.72 AS x, "
        "t / 5e4 - line_id * 0.72 AS y FROM generate_series(1, 30000) t, generate_series(0, 1) line_id"
    )
    for eps, expected_sizes in ((1, [30_000, 30_000]), (1.0183, [60_000])):
        assert [
            row.size for row in single_node_database.db.dbscan("lines", features=["x", "y"], eps=eps).clusters
        ] == expected_sizes


@pytest.mark.parametrize(
    ("set_clause", "options", "message"),
    [
        ("SET c0 = NULL", {}, r"whose id is 1 has the coordinates \(NULL, 3\)"),
        ("SET c1 = 'NaN'", {}, "whose id is 1 has"),
        ("SET c1 = '-Infinity'", {"metric": "haversine"}, "whose id is 1 has"),
        ("SET c0 = 91", {"metric": "haversine"}, "latitude from -90 to 90"),
        ("SET c0 = 1e300", {"eps": None}, "whose id is 1 has"),
        ("SET id = 0", {}, "2 rows whose id is 0"),
        ("SET id = 0", {"algorithm": "dbdc"}, "2 rows whose id is 0"),
        ("SET id = NULL", {}, "a row whose id is NULL"),
        ("SET c0 = 0", {"eps": 0}, "above 0"),
        ("SET c0 = 0", {"site": "site"}, "require algorithm dbdc"),
    ],
)
def test_invalid_rows_and_options_are_rejected(single_node_database, set_clause, options, message):
    features = create_points(single_node_database, [(0, 1), (2, 3)])
    single_node_database.execute(f"UPDATE points {set_clause} WHERE id = 1")
    with pytest.raises(sqlmine.Error, match=message):
        single_node_database.db.dbscan("points", **{"id": "id", "features": features, "eps": 1} | options)


def test_nine_dimensions_are_rejected(single_node_database):
    with pytest.raises(sqlmine.InvalidOptionError, match="at most 8"):
        run_dbscan(single_node_database, [(0,) * 9], eps=1)


def test_text_ids_determine_cluster_numbers_and_break_ties(database):
    rows = [("z", 0), ("y", 0), ("y2", -1), ("m", 1), ("b", 2), ("c", 2), ("c2", 3)]
    database.create_table("points", "name text, x numeric", rows)
    points = database.db.dbscan("points", id="name", features="x", eps=1, min_points=4).points
    assert {row.id for row in points if row.cluster == 1} == {name for name, _ in rows}


@pytest.mark.parametrize("layout", ["even", "uneven", "regions"])
def test_dbdc_approximates_exact_dbscan(database, layout):
    points, rng = generate_blobs(1, 2500), random.Random(1)
    sites = {
        "even": [rng.randrange(16) for _ in points],
        "uneven": rng.choices(range(4), [70, 20, 7, 3], k=len(points)),
        "regions": [int(x // 12) for x, _ in points],
    }[layout]
    result, labels, _ = run_dbscan(database, points, sites, eps=0.6, min_points=10, algorithm="dbdc", site="site")
    exact_labels = compute_expected_clusters(points, 0.6, 10)[0]
    assert adjusted_rand_score([label or 0 for label in exact_labels], [label or 0 for label in labels]) > 0.9
    models = list(result.models)
    assert result.run["plan"]["share_sent"] == pytest.approx(len(models) / len(points))
    assert len(models) < 0.3 * len(points)
    assert "approximate" in result.run["reason"]
    for point, label in zip(points, labels, strict=True):
        covering_clusters = {row.cluster for row in models if math.dist(point, row.representative) <= row.radius + 1e-9}
        assert label in covering_clusters or (label is None and not covering_clusters)


def test_dbdc_selects_specific_core_points_in_id_order(single_node_database):
    result, labels, _ = run_dbscan(
        single_node_database, [(x,) for x in (0, 1, 2, 3, 4, 9)], eps=1, min_points=2, algorithm="dbdc"
    )
    assert [(*row.representative, row.radius) for row in result.models] == [(0.5, 0.5), (2.5, 0.5), (4, 0)]
    assert labels == [1, 1, 1, 1, 1, None]


@pytest.mark.parametrize("algorithm", ["exact", "dbdc"])
def test_assign_clusters_labels_new_points(database, algorithm):
    coordinates = [(50, 8 + index / 1000) for index in range(5)] + [(-30, 20 + index / 1000) for index in range(5)]
    result = run_dbscan(database, coordinates, eps=150, min_points=3, metric="haversine", algorithm=algorithm)[0]
    database.create_table(
        "new", "name text, c0 real, c1 real", [("a", -30, 20.0012), ("b", 50, 8.0012), ("c", 50.01, 8)]
    )
    labels = database.db.assign_clusters(result.points, "new", id="name").labels
    assert sorted(labels) == [("a", 2), ("b", 1), ("c", None)]


def test_suggested_eps_separates_blobs(single_node_database):
    features = create_points(single_node_database, generate_blobs(3, 12_000))
    eps = single_node_database.db.suggest_eps("points", features=features, min_points=10)
    result = single_node_database.db.dbscan("points", features=features, min_points=10)
    assert f"chose eps => {eps}" in single_node_database.warnings
    assert sum(row.size > 1900 for row in result.clusters) == 5


@pytest.mark.parametrize("scale", [0.001, 1000])
def test_suggested_eps_separates_groups_of_duplicate_points(single_node_database, scale):
    features = create_points(single_node_database, [(coordinate * scale,) for coordinate in (1, 4, 7)] * 10)
    assert [row.size for row in single_node_database.db.dbscan("points", features=features).clusters] == [10, 10, 10]


def test_dbdc_handles_cluster_of_duplicate_points(database):
    database.create_table(
        "source", "id int, x float8, y float8", [(1, 0.1, 0.1), (2, 0.1, 0.1), (3, 0.1, 0.1), (4, 1e3, 1e3)]
    )
    result = database.db.dbscan(
        "source", id="id", features=["x", "y"], eps=1, min_points=3, algorithm="dbdc", partitions=1
    )
    assert {row.id: row.cluster for row in result.points} == {1: 1, 2: 1, 3: 1, 4: None}


def test_assign_clusters_matches_features_by_name(single_node_database):
    single_node_database.create_table(
        "source", "id int, x float8, y float8", [(1, 0, 9), (2, 0, 9), (3, 9, 0), (4, 9, 0)]
    )
    single_node_database.db.dbscan("source", "o", id="id", features=["x", "y"], eps=1, min_points=2)
    single_node_database.db.assign_clusters("o_points", "source", "new", id="id", features=["y", "x"])
    assert dict(single_node_database.execute("TABLE new_labels")) == {1: 1, 2: 1, 3: 2, 4: 2}


@pytest.mark.parametrize("partitions", [1, 3])
def test_each_group_is_clustered_by_itself(database, partitions):
    rng = random.Random(5)
    points = {city: [(rng.random() * 9, rng.random() * 9) for _ in range(70)] for city in ("a", "b", None)}
    rows = [(city, *point) for city in points for point in points[city]]
    database.create_table("points", "id int, city text, x float8, y float8", [(i, *row) for i, row in enumerate(rows)])
    columns = {"id": "id", "features": "x,y"}
    result = database.db.dbscan("points", "o", **columns, eps=1, min_points=4, group_by="city", partitions=partitions)
    labeled_points = sorted(result.points, key=lambda row: row.id)
    for city, city_points in points.items():
        labels, _ = compute_expected_clusters(city_points, 1, 4)
        assert [row.cluster for row in labeled_points if row.city == city] == labels
        assert sum(row.size for row in result.clusters if row.city == city) == len(labels) - labels.count(None)
    assigned_points = database.db.assign_clusters(result, "points", **columns).labels
    assert sorted(assigned_points, key=lambda row: row.id) == [row[:3] for row in labeled_points]
