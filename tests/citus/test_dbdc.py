from tests.support.points import create_points, generate_blobs


def test_dbdc_uses_shards_as_sites_and_does_not_transfer_features(citus_database):
    points = generate_blobs(2, 1500)
    features = create_points(citus_database, points)
    citus_database.execute("SELECT create_distributed_table('points', 'id', shard_count => 6)")
    result = citus_database.db.dbscan("points", id="id", features=features, eps=0.7, min_points=10, algorithm="dbdc")
    assert result.run["plan"]["sites"] == 6
    assert sum(row.size > 200 for row in result.clusters) == 5
    assert all(row.features is None for row in result.points)
