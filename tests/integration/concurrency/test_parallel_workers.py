"""On a single node, tasks run in parallel workers. These tests detect a fallback to serial execution."""

import pytest

from tests.support.config import ALGORITHMS
from tests.support.database import create_configured_database
from tests.support.results import get_sorted_tables
from tests.support.samples import generate_sparse_baskets


@pytest.mark.parametrize("worker_count", [1, 5])
def test_each_task_runs_in_separate_process(single_node_server, worker_count):
    database = create_configured_database(single_node_server, trace_delay=0.2)
    with database.db:
        database.execute(f"SET max_parallel_workers_per_gather = {worker_count}")
        database.create_baskets(generate_sparse_baskets(1, basket_count=25_000), "integer")
        database.execute("ANALYZE source")
        for algorithm in ALGORITHMS:
            database.notices.clear()
            assert (
                database.mine_itemsets(min_count=30, max_size=2, algorithm=algorithm).run["plan"]["lanes"]
                == worker_count + 1
            )
            executions = {
                tuple(notice.message.split()[1::2])
                for notice in database.notices
                if notice.message.startswith("trace task:")
            }
            query_hashes = {query_hash for query_hash, _ in executions}
            assert len(query_hashes) >= 3
            assert all(
                sum(query_hash == other_hash for other_hash, _ in executions) > max(1, worker_count - 2)
                for query_hash in query_hashes
            ), executions


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"group_by": "parity"},
        {"correction": "bonferroni", "max_p_value": 1},
        {"non_redundant": True},
        {"top_k": 60_000},
        {"label": "parity", "taxonomy": "tree", "across": True},
        {"period": "parity"},
    ],
    ids=str,
)
def test_rules_are_independent_of_worker_count(single_node_database, options):
    single_node_database.create_table("tree", "child integer, parent integer", [(1, 100)])
    single_node_database.execute(
        "CREATE TABLE source AS SELECT basket, basket % 2 AS parity, item "
        "FROM generate_series(1, 40) basket, generate_series(1, 11) item WHERE (basket * 7 + item) % 23 > 0"
    )
    checksums = set()
    for worker_count, drops_output in ((0, True), (2, True), (2, False)):
        single_node_database.execute(f"SET max_parallel_workers_per_gather = {worker_count}")
        if drops_output:
            single_node_database.execute("DROP TABLE IF EXISTS o_rules")
        single_node_database.mine_rules(min_count=5, min_confidence=0.9, max_consequent=2, **options)
        checksums.add(
            tuple(single_node_database.execute("SELECT count(*) AS n, sum(hashtext(rule::text)) FROM o_rules rule")[0])
        )
    assert len(checksums) == 1


def test_split_scan_gives_the_rows_of_a_full_scan(single_node_database):
    database = single_node_database
    database.execute(
        "CREATE TABLE source AS SELECT nullif(n % 9000, 0) AS basket, hashint4(n) % 7 AS item, n % 2 AS store, "
        "'name' || n % 3 AS name FROM generate_series(1, 70000) n; ANALYZE source; "
        "SET max_parallel_workers_per_gather = 2"
    )
    options = {"min_count": 50, "group_by": "store", "label": "name"}
    expected_tables = get_sorted_tables(database.mine_rules(**options))
    database.execute("SET sqlmine.min_split_scan_cost = '-Infinity'")
    result = database.mine_rules(**options)
    assert result.run["plan"]["split_scan"]
    assert get_sorted_tables(result) == expected_tables
    assert len(expected_tables["itemsets"]) > 100
