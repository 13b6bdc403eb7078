import random
import statistics

import numpy as np
import pytest

import sqlmine


def test_estimates_are_within_error_bounds(database):
    rng = random.Random(5)
    x_values = [rng.gauss(1000, 3) for _ in range(5000)]
    y_values = [rng.gauss(-x, 4) for x in x_values]
    database.create_table("x_values", "id integer, x float8", enumerate(x_values))
    database.create_table("y_values", "key bigint, y float8", list(enumerate(y_values))[::-1])
    if database.fetch_value("SELECT count(*) FROM pg_extension WHERE extname = 'citus'"):
        database.execute("SELECT create_distributed_table('y_values', 'key', shard_count => 2)")
    for seed in range(3):
        x_sketch, y_sketch = (
            database.db.sketch("x_values", id="id", value="x", seed=seed),
            database.db.sketch("y_values", id="key", value="y", seed=seed),
        )
        (estimate,) = database.db.correlate(x_sketch, y_sketch)
        assert len(x_sketch["numbers"]) == 4096
        assert (
            abs(estimate.correlation - statistics.correlation(x_values, y_values)) <= estimate.correlation_error < 0.1
        )
        assert abs(estimate.inner_product - np.dot(x_values, y_values)) <= estimate.inner_product_error
    for incompatible_options in ({"seed": 9}, {"seed": seed, "where": "id > 0"}):
        with pytest.raises(sqlmine.InvalidOptionError):
            database.db.correlate(database.db.sketch("x_values", id="id", value="x", **incompatible_options), y_sketch)


def test_duplicate_ids_are_rejected(single_node_database):
    single_node_database.create_table("source", "id int, v real", [(1, 1), (1, 2), (2, 3)])
    with pytest.raises(sqlmine.Error, match="duplicate id"):
        single_node_database.db.sketch("source", id="id", value="v")
