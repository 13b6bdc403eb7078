"""Helpers for the tests of dbscan."""

import random

import numpy as np


def create_points(database, points, sites=None):
    feature_columns = [f"c{index}" for index in range(len(points[0]))]
    rows = [(index, sites[index] if sites else 0, *point) for index, point in enumerate(points)]
    random.Random(1).shuffle(rows)
    database.create_table("points", f"id integer, site integer, {' float8, '.join(feature_columns)} float8", rows)
    return feature_columns


def generate_blobs(seed, point_count, dimension_count=2, center_count=5):
    rng = np.random.default_rng(seed)
    centers = np.arange(center_count)[:, None] * 12 * np.ones(dimension_count)
    return (
        centers[rng.integers(center_count, size=point_count)] + rng.normal(size=(point_count, dimension_count))
    ).tolist()
