import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.support import oracles
from tests.support.database import DatabaseFixture
from tests.support.results import get_itemset_counts
from tests.support.samples import TEXTBOOK_BASKETS


@pytest.mark.parametrize("outputs", ["oooooooo", "abcdefgh"])
def test_eight_concurrent_runs(database, outputs):
    database.create_baskets(TEXTBOOK_BASKETS)

    def mine_in_new_session(index):
        session_database = DatabaseFixture(database.dsn, database.schema)
        with session_database.db, session_database.db.session.open_transaction():
            return get_itemset_counts(session_database.mine_itemsets(output=outputs[index], min_count=1 + index % 3))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(mine_in_new_session, range(8))) == [
            oracles.compute_frequent_itemsets(TEXTBOOK_BASKETS, min_count=1 + index % 3) for index in range(8)
        ]


@pytest.mark.parametrize("mode", ["table", "view", "refresh"])
def test_run_reads_one_snapshot_during_concurrent_updates(single_node_database, mode):
    """Every snapshot has 40 baskets with item 0, although each update changes their tasks and periods."""
    single_node_database.execute(
        "CREATE TABLE source AS SELECT n AS basket, (n > 40)::int AS item, n % 7 AS day "
        "FROM generate_series(1, 70000) n"
    )
    single_node_database.execute(
        "CREATE INDEX ON source (basket); CREATE VIEW source_view AS TABLE source; ANALYZE source"
    )
    options = {
        "source": "source_view" if mode == "view" else "source",
        "min_count": 1,
        "period": "day" if mode == "refresh" else None,
    }
    stop_event, updated_baskets = threading.Event(), []

    def update_source():
        with psycopg.connect(single_node_database.dsn, autocommit=True) as connection:
            connection.execute("SET lock_timeout = '100ms'")
            while not stop_event.wait(0.002):
                updated_baskets.append(basket_id := len(updated_baskets) + 1)
                connection.execute(
                    "UPDATE source SET item = 1 - item WHERE basket IN (%s, %s)", [basket_id, basket_id + 40]
                )

    single_node_database.mine_itemsets(**options)
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(update_source)
        try:
            actual = [
                get_itemset_counts(
                    single_node_database.db.refresh("o")
                    if mode == "refresh"
                    else single_node_database.mine_itemsets(**options)
                )
                for _ in range(3)
            ]
        finally:
            stop_event.set()
        future.result()
    assert len(updated_baskets) > 5
    assert actual == [{(0,): 40, (1,): 69_960}] * 3
