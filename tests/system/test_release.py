"""Programs written for the released version still run, and its stored results are readable after an upgrade."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from psycopg.conninfo import make_conninfo

import sqlmine
from harness import servers
from tests.support.cli import run_cli
from tests.support.config import REPOSITORY_ROOT
from tests.support.database import DatabaseFixture
from tests.support.samples import create_sample_table

RELEASED_COMMIT = "9eba453"
BASKET_ARGUMENTS = "basket => 'basket', item => 'item'"
POINT_OPTIONS = "id => 'id', features => '{basket,line_number}', eps => 1, min_points => 2"
# Together they store every type of result table. Later calls read the results of earlier ones.
STORING_CALLS = [
    f"mine_rules('source', 'sales', {BASKET_ARGUMENTS}, label => 'name', min_count => 1, max_basket_size => 3",
    f"mine_itemsets('source', 'sets', {BASKET_ARGUMENTS}, min_count => 1, max_basket_size => 3",
    "derive_rules('sets', min_confidence => 0.1",
    f"mine_rules('source', 'grouped', {BASKET_ARGUMENTS}, group_by => 'day', min_count => 1",
    f"mine_rules('source', 'daily', {BASKET_ARGUMENTS}, period => 'day', min_count => 2, exclude => '{{tea}}'",
    f"mine_negative_rules('source', 'absent', {BASKET_ARGUMENTS}, min_count => 1",
    f"related_items('source', 'site', {BASKET_ARGUMENTS}, min_count => 1",
    "rule_baskets('sales', '{coffee}', '{milk}'",
    f"recommend_baskets('source', 'offers', 'sales_rules', {BASKET_ARGUMENTS}",
    f"compare('source', 'days', {BASKET_ARGUMENTS}, group_by => 'day', groups => '{{0,1}}', min_count => 1, "
    "max_q_value => 1",
    "compare(output => 'runs', runs => '{sales,sets}', min_count => 1, max_q_value => 1",
    "make_taxonomy('source', 'tree', levels => '{item,day}'",
    "itemize('source', 'wide', id => 'id', attributes => '{item,line_number}', target => 'day'",
    f"mine_rules('wide', 'predicted', {BASKET_ARGUMENTS}, min_count => 2",
    "mine_sequences('source', 'paths', 'basket', 'line_number', 'item', min_count => 2, max_gap => '2'",
    """pattern_sequences('paths', '[["cheese"], ["milk"]]'""",
    f"dbscan('source', 'exact', {POINT_OPTIONS}",
    f"dbscan('source', 'sites', {POINT_OPTIONS}, algorithm => 'dbdc'",
    "assign_clusters('source', 'assigned', 'exact_points', id => 'id'",
    "assign_clusters('source', 'represented', 'sites_points', id => 'id'",
]
DEPENDENT_CALL_PREFIXES = (
    "derive_rules",
    "rule_baskets",
    "recommend_baskets",
    "compare(output",
    "pattern_sequences",
    "assign_",
)
SKETCH = "sqlmine.sketch('source', 'id', 'line_number', k => 8)"
FUNCTION_VIEWS = {
    "bundles": "sqlmine.bundles('sales_rules', value => 'line_number')",
    "correlate": f"sqlmine.correlate({SKETCH}, {SKETCH})",
    "evaluate": f"sqlmine.evaluate('sales_rules', 'source', {BASKET_ARGUMENTS})",
    "explain": f"sqlmine.explain('source', {BASKET_ARGUMENTS}, min_count => 2) WHERE property = 'itemsets'",
    "measures": "sqlmine.measures(2, 3, 4, 10)",
    "recommend": "sqlmine.recommend('sales_rules', ARRAY['coffee'])",
    "sketch": SKETCH,
    "suggest_eps": "sqlmine.suggest_eps('source', '{basket,line_number}', id => 'id')",
    "version": "(SELECT sqlmine.version() IS NOT NULL AS is_installed) installed",
}
NEW_COLUMNS = {
    "paths_matches": ["times"],
    "paths_rules": ["median_gap", "lift"],  # the changelog redefines lift under max_gap
    "sales_itemsets": ["label"],
    "sales_rules": ["antecedent_label", "consequent_label"],
    "offers_recommendations": ["item_label", "because_label"],
}
STATE_TABLES = {"daily_refresh", "daily_periods", "daily_partitions", "daily_border"}
PUBLIC_ROUTINES = """
    SELECT proname, prokind, proacl::text, coalesce(proargnames[:pronargs], '{}') AS parameter_names
    FROM pg_proc WHERE pronamespace = 'sqlmine'::regnamespace
"""


@pytest.fixture(scope="module")
def released_checkout(tmp_path_factory):
    archive = subprocess.run(["git", "archive", RELEASED_COMMIT], cwd=REPOSITORY_ROOT, capture_output=True)
    if archive.returncode:
        assert not os.environ.get("CI"), archive.stderr
        pytest.skip(f"the git history lacks the released commit {RELEASED_COMMIT}")
    directory = tmp_path_factory.mktemp("released")
    subprocess.run(["tar", "-x", "-C", directory], input=archive.stdout, check=True)
    return directory


def run_released_cli(released_checkout, *arguments):
    """With the checkout as the working directory, `python -m` imports the released package."""
    subprocess.run([sys.executable, "-m", "sqlmine", *map(str, arguments)], cwd=released_checkout, check=True)


def list_relations(database):
    """The result tables and the views, without the refresh state and the views that Citus creates."""
    return database.list_tables() - STATE_TABLES - {"citus_schemas", "citus_tables"}


def read_relations(database):
    """Read every row, without the label columns and the mark that a new run adds to those of the release."""
    query = "SELECT replace((to_jsonb(r) - %s::text[])::text, ' (could be chance)', '') FROM {} r"
    return {
        name: sorted(row[0] for row in database.execute(query.format(name), [NEW_COLUMNS.get(name, [])]))
        for name in list_relations(database)
    }


def get_table_oids(database):
    return {name: database.fetch_value("SELECT %s::regclass::oid", [name]) for name in list_relations(database)}


@pytest.mark.parametrize(
    ("server_name", "role"),
    [("single_node_server", "installer"), ("single_node_server", "analyst"), ("citus_server", "installer")],
)
def test_stored_results_open_refresh_and_are_replaced_after_an_upgrade(
    request, released_checkout, tmp_path, server_name, role
):
    server = request.getfixturevalue(server_name)
    installer_dsn, admin_dsn = server.create_database()
    run_released_cli(released_checkout, "install", "--dsn", installer_dsn)
    installer = DatabaseFixture(installer_dsn)
    analyst_name = f"{installer.fetch_value('SELECT current_user')}_analyst"
    servers.run_sql(
        admin_dsn,
        f"CREATE ROLE {analyst_name} LOGIN PASSWORD '{server.password}'",
        f"GRANT CREATE ON SCHEMA public TO {analyst_name}",
    )
    database = DatabaseFixture(
        installer_dsn if role == "installer" else make_conninfo(installer_dsn, user=analyst_name)
    )
    with installer.db, database.db:
        assert installer.fetch_value("SELECT max(name) FROM sqlmine.migrations") == "0002_own_ids"
        create_sample_table(database)
        for call in STORING_CALLS:
            database.execute(f"CALL sqlmine.{call})")
        assert database.fetch_value("SELECT signature FROM daily_refresh").startswith("3 ")
        (tmp_path / "lines.csv").write_text("basket,item\n1,tea\n")
        run_released_cli(released_checkout, "load", tmp_path / "lines.csv", "lines", "--dsn", database.dsn)
        database.execute("COMMENT ON TABLE sales_itemsets IS 'for the dashboard'")
        for routine in installer.execute(PUBLIC_ROUTINES):
            if routine.prokind == "f":
                database.execute(
                    f"CREATE VIEW {routine.proname}_view AS SELECT * FROM {FUNCTION_VIEWS[routine.proname]}"
                )
            else:
                installer.execute(f"REVOKE ALL ON PROCEDURE sqlmine.{routine.proname} FROM PUBLIC")
                installer.execute(f"GRANT EXECUTE ON PROCEDURE sqlmine.{routine.proname} TO {analyst_name}")
        released_routines = installer.execute(PUBLIC_ROUTINES)
        expected_rows, expected_oids = read_relations(database), get_table_oids(database)
        assert [name for name, rows in expected_rows.items() if not rows] == []
        run_count = database.fetch_value("SELECT count(*) FROM sqlmine.runs")

        if role != "installer":
            released_version = installer.fetch_value("SELECT sqlmine.version()")
            with pytest.raises(sqlmine.InstallError, match=r"(bundles|evaluate|explain|recommend)_view"):
                installer.db.install()
            assert installer.fetch_value("SELECT sqlmine.version()") == released_version
            servers.run_sql(admin_dsn, f"GRANT {analyst_name} TO {installer.fetch_value('SELECT current_user')}")
        installer.db.install()

        assert database.fetch_value("SELECT count(*) FROM sqlmine.runs") == run_count
        routines = {routine.proname: routine for routine in installer.execute(PUBLIC_ROUTINES)}
        for released in released_routines:
            current = routines[released.proname]
            assert current.proacl == released.proacl
            assert current.parameter_names[: len(released.parameter_names)] == released.parameter_names
        assert read_relations(database) == expected_rows

        for call in STORING_CALLS:
            if call.startswith(DEPENDENT_CALL_PREFIXES):
                database.execute(f"CALL sqlmine.{call}, replace => true)")
        database.db.refresh("daily")
        assert read_relations(database) == expected_rows

        for call in STORING_CALLS:
            database.execute(f"CALL sqlmine.{call}, replace => true)")
        assert read_relations(database) == expected_rows
        # A table that gains columns is created again, unless something depends on it, as views do on sales_rules.
        new_tables = {name for name, oid in get_table_oids(database).items() if oid != expected_oids[name]}
        assert new_tables == {"sales_itemsets", "offers_recommendations", "paths_matches", "paths_rules"}
        assert database.fetch_value("SELECT obj_description('sales_itemsets'::regclass)") == "for the dashboard"
        assert database.db.load(tmp_path / "lines.csv", "lines", replace=True) == 1


@pytest.mark.parametrize("backend", ["pgvector", "citus"])
def test_the_released_examples_run_against_the_current_code(
    released_checkout, get_backend_dsn, open_database, tmp_path, monkeypatch, backend
):
    database = open_database(get_backend_dsn(backend))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SQLMINE_DSN", database.dsn)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    examples = [
        (language, code)
        for page in ("docs/cookbook.md", "README.md", "docs/python-and-cli.md")
        for language, code in re.findall(r"```(sh|sql|python)\n(.*?)```", (released_checkout / page).read_text(), re.S)
        if language != "sh" or "cookbook" in page
    ]
    assert len(examples) > 20
    for language, code in examples:
        if language == "sql":
            assert [database.execute(statement) for statement in code.rstrip().rstrip(";").split(";")][-1], code
        elif language == "python":
            exec(code.replace('"shop"', '"python_output"'))
        else:
            process = subprocess.run(["sh", "-ec", code], capture_output=True, text=True)
            assert process.returncode == 0, process.stderr
            assert "No rows" not in process.stdout, code


@pytest.mark.parametrize("server_fixture", ["single_node_server", "citus_server"])
def test_released_extension_can_be_updated(request, released_checkout, server_fixture):
    server = request.getfixturevalue(server_fixture)
    database = DatabaseFixture(server.create_database()[0])
    with database.db, servers.open_extension_directory(server.nodes[0].binaries) as directory:
        run_released_cli(released_checkout, "extension", directory)
        create_sample_table(database)
        database.execute("CREATE EXTENSION sqlmine")
        database.execute(f"CALL sqlmine.{STORING_CALLS[0]})")
        run_cli("extension", directory)
        database.execute("ALTER EXTENSION sqlmine UPDATE")
        assert len(database.db.bundles("sales_rules", value="line_number")) > 0
        assert len(database.mine_itemsets(min_count=2).itemsets) == 11
        database.execute("DROP EXTENSION sqlmine")
        assert database.fetch_value("SELECT count(*) FROM pg_namespace WHERE nspname LIKE 'sqlmine%'") == 0
