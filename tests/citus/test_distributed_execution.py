"""Citus-specific behavior: task placement, and cleanup after failures."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

import sqlmine
from harness import servers
from tests.support import oracles
from tests.support.cli import run_cli
from tests.support.config import ALGORITHMS, REPOSITORY_ROOT
from tests.support.database import DatabaseFixture, create_configured_database
from tests.support.results import get_itemset_counts
from tests.support.samples import TEXTBOOK_BASKETS, TEXTBOOK_ITEMSET_COUNTS, generate_sparse_baskets

LAYOUTS = {
    "by basket": "SELECT create_distributed_table('source', 'basket', shard_count => 6)",
    "by item": "SELECT create_distributed_table('source', 'item', shard_count => 6)",
    "reference": "SELECT create_reference_table('source')",
    "200 shards": "SET LOCAL citus.multi_shard_modify_mode = sequential; "
    "SELECT create_distributed_table('source', 'basket', shard_count => 200)",
}


def create_installed_database(server, **options):
    dsn, admin_dsn = server.create_database(**options)
    database = DatabaseFixture(dsn)
    database.db.install()
    database.admin_dsn = admin_dsn
    return database


def get_node_dsn(node, database):
    return make_conninfo(node.dsn, dbname=conninfo_to_dict(database.dsn)["dbname"])


def list_leaked_objects(server, database):
    show_shards_statement = r"""SET citus.show_shards_for_app_name_prefixes = '*';"""
    leaked_objects_query = (
        r"SELECT relname::text FROM pg_class WHERE relname ~ '^sqlmine_\d' UNION ALL SELECT gid FROM pg_prepared_xacts"
    )
    return [
        row
        for node in server.nodes
        for row in servers.run_sql(get_node_dsn(node, database), show_shards_statement, leaked_objects_query)
    ]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_result_is_independent_of_table_distribution(citus_database, layout):
    citus_database.create_baskets(TEXTBOOK_BASKETS)
    citus_database.execute(LAYOUTS[layout])
    for algorithm in ALGORITHMS:
        assert (
            get_itemset_counts(citus_database.mine_itemsets(min_count=2, algorithm=algorithm))
            == TEXTBOOK_ITEMSET_COUNTS
        )
    assert (
        get_itemset_counts(citus_database.mine_itemsets(min_count=2, where="item <> 'tea'", label="item"))
        == TEXTBOOK_ITEMSET_COUNTS
    )


@pytest.fixture(scope="module")
def instrumented_database(citus_server):
    """Each kernel emits a notice with its port, backend PID and start time, and then sleeps for 0.4 seconds."""
    database = create_configured_database(citus_server, trace_delay=0.4)
    with database.db:
        yield database


@pytest.mark.parametrize(
    ("algorithm", "kernels"),
    [
        ("apriori", {"count_candidates"}),
        ("partition", {"mine_eclat", "count_candidates"}),
        ("data_distribution", {"mine_eclat"}),
    ],
)
def test_kernels_run_on_all_shards_concurrently(citus_server, instrumented_database, algorithm, kernels):
    instrumented_database.notices.clear()
    instrumented_database.mine_itemsets(generate_sparse_baskets(1), min_count=8, max_size=2, algorithm=algorithm)
    start_times = defaultdict(dict)
    for notice in instrumented_database.notices:
        if notice.message.startswith("trace "):
            _, kernel, port, pid, start_time = notice.message.split()
            start_times[kernel].setdefault((int(port), pid), float(start_time))
    assert start_times.keys() == kernels
    for backends in start_times.values():
        assert sorted(port for port, _ in backends) == sorted([node.port for node in citus_server.nodes[1:]] * 2)
        # With serial execution, the 4 start times would span at least 3 sleeps.
        assert max(backends.values()) - min(backends.values()) < 0.4 * 3


def capture_citus_plans(database, **options):
    """Run mine_itemsets, and return the plan of each statement that Citus executes."""
    plans = []
    with psycopg.connect(database.admin_dsn, autocommit=True) as connection:
        connection.execute("LOAD 'auto_explain'")
        for setting in (
            "log_min_duration = 0",
            "log_nested_statements = on",
            "log_level = notice",
            "log_format = json",
        ):
            connection.execute(f"SET auto_explain.{setting}")
        connection.add_notice_handler(lambda notice: plans.append(notice.message_primary))
        named_arguments = "".join(f", {name} => '{value}'" for name, value in options.items())
        with connection.transaction(force_rollback=True):
            connection.execute(
                f"CALL sqlmine.mine_itemsets('source', 'planned', 'basket', 'item', min_count => 2{named_arguments})"
            )
    return [json.loads(plan.partition("plan:")[2]) for plan in plans if "plan:" in plan and "Citus" in plan]


@pytest.mark.parametrize("layout", ["by basket", "by item"])
def test_baskets_are_not_routed_through_coordinator(citus_server, layout):
    database = create_installed_database(citus_server)
    with database.db:
        database.create_baskets(TEXTBOOK_BASKETS)
        database.execute(LAYOUTS[layout])
        insert_plans = [
            plan
            for plan in capture_citus_plans(database, algorithm="data_distribution")
            if plan["Query Text"].startswith("INSERT INTO public")
        ]
    methods = {
        plan["Query Text"].split()[2].split("_", 2)[2]: plan["Plan"].get("INSERT/SELECT method")
        for plan in insert_plans
    }
    assert methods == {"staged_rows": "repartition", "tid_lists": None, "partitions": None, "fragments": "repartition"}


def test_apriori_aggregates_counts_on_workers(citus_server):
    database = create_installed_database(citus_server)
    with database.db:
        database.create_baskets(TEXTBOOK_BASKETS)
        level_plans = [
            json.dumps(plan["Plan"])
            for plan in capture_citus_plans(database, algorithm="apriori")
            if "count_candidates" in plan["Query Text"]
        ]
    assert len(level_plans) == 2
    for plan in level_plans:
        coordinator_plan, _, worker_plan = plan.partition('"Remote Plan"')
        assert '"Task Count": 4' in coordinator_plan
        assert '"Node Type": "Aggregate"' in worker_plan
        assert "count_candidates" in worker_plan
        assert "count_candidates" not in coordinator_plan


@contextmanager
def start_run_and_wait_for_kernel(citus_server, database):
    """Start a run, and yield its future when a worker is executing a kernel."""
    sleeping_backends_query = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(database.mine_itemsets, min_count=1, algorithm="apriori")
        while not servers.run_sql(citus_server.nodes[1].dsn, sleeping_backends_query):
            assert not future.done()
        yield future


@pytest.mark.parametrize("fault", ["cancel", "timeout", "worker"])
def test_failed_run_leaks_nothing_and_preserves_previous_result(citus_server, instrumented_database, fault):
    previous_result = instrumented_database.mine_itemsets(TEXTBOOK_BASKETS, min_count=2)
    if fault == "timeout":
        instrumented_database.execute("SET statement_timeout = '700ms'")
    with start_run_and_wait_for_kernel(citus_server, instrumented_database) as future:
        if fault == "cancel":
            instrumented_database.db.session.connection.cancel_safe()
        elif fault == "worker":
            citus_server.nodes[1].crash()
        with pytest.raises(sqlmine.ServerError if fault == "worker" else sqlmine.CancelledError):
            future.result()
    if fault == "worker":
        citus_server.nodes[1].start()
    instrumented_database.execute("RESET statement_timeout")

    assert list_leaked_objects(citus_server, instrumented_database) == []
    assert get_itemset_counts(previous_result) == TEXTBOOK_ITEMSET_COUNTS
    assert get_itemset_counts(instrumented_database.mine_itemsets(min_count=3)) == oracles.compute_frequent_itemsets(
        TEXTBOOK_BASKETS, min_count=3
    )


def test_lost_worker_connection_fails_at_most_one_run(citus_server, citus_database):
    gpid = citus_database.fetch_value("SELECT citus_backend_gpid()")

    def terminate_connections():
        terminate_query = (
            f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name ~ '{gpid}$'"
        )
        servers.run_sql(citus_server.nodes[1].dsn, terminate_query)

    with pytest.raises(sqlmine.TooManyResultsError):
        citus_database.mine_itemsets(TEXTBOOK_BASKETS, min_count=2, max_results=1)
    terminate_connections()
    previous_result = citus_database.mine_itemsets(min_count=2)
    terminate_connections()
    with pytest.raises(sqlmine.ServerError, match="retry when the worker is available"):
        citus_database.mine_itemsets(min_count=3)
    assert get_itemset_counts(previous_result) == TEXTBOOK_ITEMSET_COUNTS
    assert get_itemset_counts(citus_database.mine_itemsets(min_count=3)) == oracles.compute_frequent_itemsets(
        TEXTBOOK_BASKETS, min_count=3
    )


def test_workers_added_to_single_node_citus_are_used(citus_server):
    database = create_installed_database(citus_server, workers=0)
    with database.db:
        servers.run_sql(
            database.admin_dsn,
            f"SELECT citus_set_node_property('127.0.0.1', {citus_server.nodes[0].port}, 'shouldhaveshards', true)",
        )
        for worker_count in (1, 3):
            for algorithm in ALGORITHMS:
                result = database.mine_itemsets(TEXTBOOK_BASKETS, min_count=2, algorithm=algorithm)
                assert (get_itemset_counts(result), result.run["plan"]["citus_workers"]) == (
                    TEXTBOOK_ITEMSET_COUNTS,
                    worker_count,
                )
            servers.join_nodes(database.admin_dsn, citus_server.addresses)


def test_load_distributes_rows_by_basket(citus_database, tmp_path):
    (tmp_path / "a.csv").write_text("Order,item\n" + "".join(f"{index},x\n" for index in range(9)))
    run_cli("load", tmp_path / "a.csv", "loaded", "--distribute", "--basket", "order", "--dsn", citus_database.dsn)
    assert (
        citus_database.fetch_value(
            "SELECT distribution_column FROM public.citus_tables WHERE table_name = 'loaded'::regclass"
        )
        == "Order"
    )
    assert citus_database.fetch_value("SELECT count(*) FROM loaded") == 9


def test_docker_setup_script_is_idempotent(citus_server):
    _, admin_dsn = citus_server.create_database(workers=0)
    for _ in range(2):
        subprocess.run(
            [sys.executable, servers.DOCKER_DIRECTORY / "set_up.py", admin_dsn, *citus_server.addresses], check=True
        )
    with sqlmine.connect(admin_dsn) as db:
        result = db.mine_rules("orders", basket="order_id", item="name", min_support=0.02)
        assert result.run["plan"]["citus_workers"] == 2
        assert any((rule.antecedent, rule.consequent) == (["gin"], ["tonic water"]) for rule in result.rules)


def test_role_with_its_own_password_follows_the_documented_steps(citus_server):
    _, admin_dsn = citus_server.create_database(workers=0)
    subprocess.run(
        [sys.executable, servers.DOCKER_DIRECTORY / "set_up.py", admin_dsn, *citus_server.addresses], check=True
    )
    recipe = re.search(
        r"```postgresql\n(CREATE ROLE analyst.*?)```", (REPOSITORY_ROOT / "docs/citus.md").read_text(), re.S
    )
    *role_statements, password_statement = recipe[1].splitlines()
    servers.run_sql(admin_dsn, *role_statements)
    options = {"basket": "order_id", "item": "name", "min_support": 0.02}
    with sqlmine.connect(make_conninfo(admin_dsn, user="analyst", password="its-own")) as db:
        with pytest.raises(sqlmine.ServerError, match="pg_dist_authinfo"):
            db.mine_rules("orders", "own", **options)
        assert [row[0] for row in servers.run_sql(admin_dsn, password_statement)] == [True] * 3
        result = db.mine_rules("orders", "own", **options)
        assert (result.run["plan"]["citus_workers"], len(result.rules) > 0) == (2, True)


@pytest.mark.skipif(not servers.has_docker(), reason="Docker is not available")
def test_compose_cluster_has_two_workers(get_backend_dsn, open_database):
    assert (
        open_database(get_backend_dsn("docker"))
        .mine_itemsets(TEXTBOOK_BASKETS, min_count=2)
        .run["plan"]["citus_workers"]
        == 2
    )
