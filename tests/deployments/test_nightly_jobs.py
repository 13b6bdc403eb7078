"""dbt and pg_cron, with the examples of docs/production.md."""

import json
import os
import re
import shutil
import subprocess

from psycopg.conninfo import conninfo_to_dict

import sqlmine
from harness import servers
from harness.servers import run_sql
from tests.deployments.conftest import wait_until
from tests.support.config import REPOSITORY_ROOT, require_tool
from tests.support.samples import TEXTBOOK_BASKETS

ORDERS = """CREATE TABLE orders AS SELECT n AS order_id, unnest(CASE n % 2 WHEN 0 THEN '{gin,tonic}'::text[]
                                                                ELSE '{milk,bag}' END) AS name, 1 AS quantity
            FROM generate_series(1, 20) n"""


def extract_example(language):
    return re.search(rf"```{language}\n(.*?)```", (REPOSITORY_ROOT / "docs/production.md").read_text(), re.DOTALL)[1]


def test_dbt_model_yields_tables_that_other_models_can_ref(new_database, tmp_path):
    require_tool(shutil.which("dbt"), "dbt-postgres")
    new_database.db.install()
    new_database.execute(ORDERS)
    target = conninfo_to_dict(new_database.dsn)
    target = {name: target[name] for name in ("host", "user", "password", "dbname")} | {"port": int(target["port"])}
    files = {
        "dbt_project.yml": {"name": "shop", "profile": "shop"},
        "packages.yml": {"packages": [{"local": str(REPOSITORY_ROOT / "dbt")}]},
        "profiles.yml": {"shop": {"target": "t", "outputs": {"t": {"type": "postgres", "schema": "marts", **target}}}},
    }
    for name, content in files.items():
        (tmp_path / name).write_text(json.dumps(content))
    (tmp_path / "models").mkdir()
    (tmp_path / "models/market.sql").write_text(extract_example("jinja"))
    (tmp_path / "models/sizes.sql").write_text(
        "SELECT (SELECT count(*) FROM {{ ref('market') }}) AS rule_count, count(*) AS itemset_count "
        "FROM {{ sqlmine.get_result_table(ref('market'), 'itemsets') }}"
    )
    for command in ("deps", "run", "run"):
        process = subprocess.run(
            ["dbt", command, "--no-version-check" if command == "run" else "--quiet"],
            cwd=tmp_path,
            env=os.environ | {"DO_NOT_TRACK": "1"},
            capture_output=True,
            text=True,
        )
        assert process.returncode == 0, process.stdout
    assert new_database.execute("TABLE marts.sizes") == [(2, 4)]


def test_pg_cron_recipe():
    binaries = servers.find_binaries_with_extension("pg_cron")
    require_tool(binaries, "pg_cron")
    settings = servers.TEST_SETTINGS | {"shared_preload_libraries": "pg_cron", "cron.use_background_workers": "on"}
    with servers.start_local_server(binaries, settings) as server:
        with sqlmine.connect(server.dsn) as db:
            db.install()
        # This schedule runs the job as soon as the server starts.
        run_sql(
            server.dsn,
            ORDERS,
            "CREATE EXTENSION pg_cron",
            extract_example("postgresql").replace("0 3 * * *", "@reboot"),
        )
        server.nodes[0].crash()
        server.nodes[0].start()
        wait_until(lambda: run_sql(server.dsn, "SELECT FROM cron.job_run_details WHERE end_time IS NOT NULL"))
        assert run_sql(server.dsn, "SELECT count(*) FROM nightly_rules") == [(4,)]


def test_repeated_replaces_keep_tables_and_log_bounded(single_node_database):
    database, sizes = single_node_database, []
    database.create_baskets(TEXTBOOK_BASKETS)
    for run_index in range(100):
        database.mine_rules(min_count=1)
        if run_index % 10 == 9:  # as autovacuum would
            run_sql(database.dsn, "VACUUM o_rules")
            sizes.append(database.fetch_value("SELECT pg_relation_size('o_rules')"))
    assert max(sizes[5:]) <= 2 * max(sizes[:5])
    log_query = "SELECT count(*) FROM sqlmine.runs WHERE output = current_schema() || '.o'"
    assert database.fetch_value(log_query) == 50
