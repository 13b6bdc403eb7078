"""A pooler, JDBC, psql, and clients with other encodings or platforms."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

import sqlmine
from harness import servers
from harness.servers import run_sql
from tests.deployments.conftest import wait_until
from tests.support.cli import run_cli
from tests.support.config import require_tool
from tests.support.samples import BASKET_COLUMNS, TEXTBOOK_CSV

JDBC_DRIVER = Path("/usr/share/java/postgresql.jar")
JDBC_PROGRAM = """
import java.sql.*;
public class Mine {
    public static void main(String[] arguments) throws Exception {
        Connection connection = DriverManager.getConnection(arguments[0]);
        connection.createStatement().execute(new String(System.in.readAllBytes()));
        PreparedStatement call = connection.prepareStatement(
            "CALL sqlmine.mine_itemsets(source => ?, output => 'o', basket => 'basket', item => 'item', "
            + "min_support => ?)");
        call.setString(1, "hundred");
        call.setDouble(2, 0.07);
        call.execute();
    }
}
"""
# In floating point, 0.07 * 100 is above 7.
HUNDRED_BASKETS = """CREATE TABLE hundred AS SELECT n AS basket, CASE WHEN n <= 7 THEN 'rare' ELSE 'common' END AS item
                     FROM generate_series(1, 100) n"""


def can_connect(dsn):
    try:
        return run_sql(dsn, "SELECT 1")
    except psycopg.OperationalError:
        return False


@pytest.fixture
def pooled_dsn(new_database, tmp_path):
    executable = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    require_tool(executable, "PgBouncer")
    port, fields = servers.find_free_port(), conninfo_to_dict(new_database.dsn)
    target = " ".join(f"{name}={fields[name]}" for name in ("host", "port", "user", "password", "dbname"))
    (tmp_path / "pool.ini").write_text(
        f"[databases]\npool = {target}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = any\npool_mode = transaction\nserver_round_robin = 1\ndefault_pool_size = 3\n"
    )
    dsn = make_conninfo(host="127.0.0.1", port=port, dbname="pool", user=fields["user"])
    with subprocess.Popen(
        [executable, "--quiet", *["--user=nobody"] * (os.getuid() == 0), tmp_path / "pool.ini"]
    ) as process:
        try:
            wait_until(lambda: can_connect(dsn))
            with ThreadPoolExecutor(3) as pool:
                list(pool.map(run_sql, [dsn] * 3, ["SELECT pg_sleep(0.2)"] * 3))
            yield dsn
        finally:
            process.kill()


def test_transaction_pooler(pooled_dsn):
    for _ in range(4):
        with sqlmine.connect(pooled_dsn) as db:
            db.install()
    with sqlmine.connect(pooled_dsn) as db:
        result = db.mine_itemsets("source", **BASKET_COLUMNS, min_count=2)
        assert [len(list(result.itemsets)) for _ in range(10)] == [11] * 10
        assert len(result.itemsets.to_pandas()) == 11
    assert (
        "cheese"
        in run_cli("rules", "source", "--basket=basket", "--item=item", "--min-count=2", "--dsn", pooled_dsn).stdout
    )


def test_jdbc_installs_and_binds_a_double(new_database, tmp_path):
    require_tool(JDBC_DRIVER.exists() and shutil.which("javac"), "a JDK with pgjdbc")
    new_database.execute(HUNDRED_BASKETS)
    (tmp_path / "Mine.java").write_text(JDBC_PROGRAM)
    url = "jdbc:postgresql://{host}:{port}/{dbname}?user={user}&password={password}"
    command = ["java", "-cp", JDBC_DRIVER, tmp_path / "Mine.java", url.format(**conninfo_to_dict(new_database.dsn))]
    subprocess.run(command, input=run_cli("sql", "--client=jdbc").stdout, text=True, check=True)
    assert new_database.fetch_value("SELECT count FROM o_itemsets WHERE items = '{rare}'") == 7


def test_bound_float_is_exact(single_node_database):
    single_node_database.execute(HUNDRED_BASKETS)
    single_node_database.execute(
        "CALL sqlmine.mine_itemsets('hundred', 'o', 'basket', 'item', min_support => %s)", [0.07]
    )
    assert single_node_database.fetch_value("SELECT count FROM o_itemsets WHERE items = '{rare}'") == 7


def test_failed_script_stops_psql(new_database):
    new_database.execute(
        f"REVOKE CREATE ON DATABASE {new_database.fetch_value('SELECT current_database()')} FROM CURRENT_USER"
    )
    command = [servers.find_embedded_binaries() / "psql", new_database.dsn]
    process = subprocess.run(command, input=run_cli("sql").stdout, text=True, capture_output=True)
    assert (process.returncode, process.stderr.count("ERROR")) == (3, 1)


@pytest.mark.parametrize("encoding", ["LATIN1", "WIN1252", "SQL_ASCII"])
def test_database_and_borrowed_connection_in_another_encoding(single_node_server, encoding):
    run_sql(
        single_node_server.dsn, f"CREATE DATABASE \"{encoding}\" ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0"
    )
    with psycopg.connect(make_conninfo(single_node_server.dsn, dbname=encoding)) as connection:
        db = sqlmine.connect(connection)
        db.install()
        result = db.mine_sequences([["thé", "café", "eau"]], min_count=1, exclude=["café"])
        assert "thé -> eau" in [row.text for row in result.sequences]
        assert connection.info.parameter_status("client_encoding") == encoding


def test_cp1252_terminal(single_node_database):
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    arguments = ["rules", "-", "--item=Name", "--min-count=2", "--dsn", single_node_database.dsn]
    command = [sys.executable, "-m", "sqlmine", *arguments]
    rows = TEXTBOOK_CSV.replace("Cheese", "茶").encode()
    process = subprocess.run(command, input=rows, env=environment, capture_output=True, check=True)
    assert b" -> " in process.stdout


def test_simulated_windows_needs_a_dsn(single_node_database, tmp_path):
    (tmp_path / "a.csv").write_text(TEXTBOOK_CSV)
    program = (
        "import platform, sys; platform.system = lambda: 'Windows'; "
        "sys.modules.update(dict.fromkeys(['fcntl', 'pwd', 'grp', 'resource'])); "
        "from sqlmine.cli import main; sys.exit(main())"
    )
    command = [sys.executable, "-c", program, "itemsets", tmp_path / "a.csv", "--item=Code"]
    assert "not available on Windows" in subprocess.run(command, capture_output=True, text=True).stderr
    assert b"cheese" in subprocess.check_output([*command, "--min-count=2", "--dsn", single_node_database.dsn])
