"""The labels of a frame's points come back in its order, with its index."""

import random

import pandas
import polars
import pytest

import sqlmine


@pytest.fixture
def frame():
    rng = random.Random(3)
    centers = [rng.choice([0, 100, 200]) for _ in range(300)]
    columns = {
        "x": [center + rng.random() for center in centers],
        "name": [f"p{n}" for n in rng.sample(range(300), 300)],
    }
    return pandas.DataFrame(columns, index=rng.sample(range(1000), 300))


@pytest.mark.parametrize(
    "options", [{}, {"id": "name"}, {"where": "x > 50"}, {"id": "name", "where": "x > 50"}], ids=str
)
def test_points_align_with_the_frame(database, frame, options):
    points = database.db.dbscan(frame, features="x", eps=1, partitions=3, **options).points.to_pandas()
    expected = frame[frame.x > 50] if "where" in options else frame
    assert points.index.equals(expected.index)
    assert [features[0] for features in points.features] == list(expected.x)


def test_assigned_labels_align_with_the_frame(single_node_database, frame):
    model = single_node_database.db.dbscan(frame, features="x", eps=1)
    frame["cluster"] = model.points.to_pandas().cluster
    shuffled = frame.sample(frac=1, random_state=1)
    labels = single_node_database.db.assign_clusters(model, shuffled[["x"]]).labels
    assert labels.to_pandas().cluster.equals(shuffled.cluster)
    assert [row.cluster for row in labels] == list(shuffled.cluster)
    labels = single_node_database.db.assign_clusters(model, polars.from_pandas(shuffled), id="name").labels
    assert list(labels.to_polars()["cluster"]) == list(shuffled.cluster)


def test_labels_of_a_later_run_are_not_given_the_earlier_frames_index(single_node_database, frame):
    result = single_node_database.db.dbscan(frame, "o", features="x", eps=1)
    single_node_database.db.dbscan(frame[::-1], "o", features="x", eps=1, replace=True)
    with pytest.raises(sqlmine.UnusableResultError, match="has replaced this result"):
        result.points.to_pandas()
