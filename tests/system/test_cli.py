import csv
import json
import signal
import subprocess
import sys

import pytest

from harness import servers
from tests.support.cli import run_cli
from tests.support.samples import TEXTBOOK_CSV, create_sample_table

OPTIONS = ["--basket", "Order", "--item", "Code", "--min-support", "0.4"]


@pytest.fixture
def orders_csv(tmp_path):
    (tmp_path / "orders.csv").write_text(TEXTBOOK_CSV)
    return tmp_path / "orders.csv"


def test_json_format_prints_only_json_to_stdout(database, orders_csv):
    process = run_cli("rules", orders_csv, *OPTIONS, "--min-confidence=0.6", "--format=json", "--dsn", database.dsn)
    rules = json.loads(process.stdout, parse_constant=pytest.fail)
    assert len(rules) == 14
    assert {"antecedent": ["cheese"], "consequent": ["coffee"], "count": 3}.items() <= rules[0].items()
    assert "5 baskets" in process.stderr
    assert database.list_tables() == {"last_run_items", "last_run_itemsets", "last_run_rules"}


def test_csv_and_table_formats_include_labels(single_node_database, orders_csv):
    arguments = ["itemsets", orders_csv, *OPTIONS, "--label=Name", "--dsn", single_node_database.dsn]
    rows = list(csv.DictReader(run_cli(*arguments, "--format=csv").stdout.splitlines()))
    assert (len(rows), rows[0]["items"], rows[0]["items_labels"]) == (11, "{cheese,coffee}", "{Cheese,Coffee}")
    stdout = run_cli(*arguments).stdout
    assert "Cheese + Coffee + Milk" in stdout
    assert "last_run_itemsets" in stdout


def test_empty_result_is_valid_json(single_node_database, orders_csv):
    assert (
        json.loads(
            run_cli(
                "rules", orders_csv, *OPTIONS, "--min-count=9", "--format=json", "--dsn", single_node_database.dsn
            ).stdout
        )
        == []
    )


def test_terminal_output_escapes_markup_and_control_characters(single_node_database):
    single_node_database.create_baskets([["[bold]x", "\x1b[2Jy"]])
    stdout = run_cli(
        "itemsets", "source", "--basket=basket", "--item=item", "--min-count=1", "--dsn", single_node_database.dsn
    ).stdout
    assert "\\x1b[2Jy + [bold]x" in stdout


@pytest.mark.parametrize(
    ("arguments", "expected_texts"),
    [
        (["--basket=Ordr", "--item=Code"], ['"Ordr" is not in', "orders.csv", 'Did you mean "Order"']),
        ([], ["--item", "Order, Code, Name, Price"]),
        ([*OPTIONS, "--max-results=10"], ["--min-count 4"]),
    ],
)
def test_errors_include_hint_and_no_traceback(single_node_database, orders_csv, arguments, expected_texts):
    process = run_cli("rules", orders_csv, *arguments, "--dsn", single_node_database.dsn, check=False)
    assert (process.returncode, process.stdout) == (1, "")
    assert all(text in process.stderr for text in expected_texts), process.stderr
    assert "Traceback" not in process.stderr


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["itemize", "--cuts=Price=3"], "such as '{\"age\": [30, 40]}'"),
        (["itemize", '--cuts={"Name": [3]}'], "cannot be set for Name"),
        (["sequences", "--sequence=Order", "--item=Code", "--ordered-by=Price,Name"], "takes one column"),
        (["rules", *OPTIONS, "--export=absent/rules.csv"], 'output directory "absent" does not exist'),
    ],
)
def test_malformed_option_is_reported(single_node_database, orders_csv, arguments, expected_message):
    process = run_cli(*arguments, orders_csv, "--dsn", single_node_database.dsn, check=False)
    assert process.returncode == 1
    assert expected_message in process.stderr


def test_sigint_cancels_server_query(single_node_database):
    query = "SELECT 1 AS basket, pg_sleep(60)::text AS item"
    command = [
        sys.executable,
        "-m",
        "sqlmine",
        "rules",
        "--query",
        query,
        "--basket=basket",
        "--item=item",
        "--dsn",
        single_node_database.dsn,
    ]
    sleeping_backends_query = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        while not servers.run_sql(single_node_database.dsn, sleeping_backends_query):
            assert process.poll() is None
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    assert not servers.run_sql(single_node_database.dsn, sleeping_backends_query)


def test_cluster_assign_sketch_and_correlate_commands(single_node_database, tmp_path):
    (tmp_path / "p.csv").write_text("Name;X;Y\na;0,5;1\nb;0,7;1\nc;9,25;4\n")
    flags = [tmp_path / "p.csv", "--id=name", "--dsn", single_node_database.dsn]
    cluster_arguments = ["cluster", *flags, "--features=x,y", "--eps=1", "--min-points=2"]
    assert "0.6, 1" in run_cli(*cluster_arguments).stdout
    assert [row["cluster"] for row in json.loads(run_cli(*cluster_arguments, "--format=json").stdout)] == [1, 1, None]
    assert json.loads(run_cli("assign", "last_run_points", *flags, "--features=x,y", "--format=json").stdout)[1] == {
        "id": "b",
        "cluster": 1,
    }
    for column in "xy":
        (tmp_path / column).write_text(run_cli("sketch", *flags, "--value", column).stdout)
    process = run_cli("correlate", tmp_path / "x", tmp_path / "y", "--format=json", "--dsn", single_node_database.dsn)
    assert json.loads(process.stdout)[0]["correlation"] == pytest.approx(0.9998, abs=1e-3)


@pytest.mark.parametrize(
    "arguments",
    [
        ["t", "--dsn", "postgresql://ann:sesame@127.0.0.1:{port}/nowhere"],
        ["t", "--dsn", "postgresql://ann:x@sesame@127.0.0.1:{port}/postgres"],
        ["t", "--dsn", "postgresql://ann:sesame/x@127.0.0.1:{port}/postgres"],
        ["t", "--dsn", "host=127.0.0.1 port={port} password=sesame nonsense"],
        ["t", "postgresql://ann:sesame@127.0.0.1/postgres"],
        ["t", "--dns=postgresql://ann:sesame@127.0.0.1/postgres"],
    ],
    ids=range(6),
)
def test_connection_and_usage_errors_omit_password(single_node_server, arguments):
    process = run_cli(
        "rules", *(argument.format(port=single_node_server.nodes[0].port) for argument in arguments), check=False
    )
    assert "error" in process.stderr
    assert "sesame" not in process.stdout + process.stderr


def test_follow_up_commands_name_the_cause_of_an_unexpected_result(single_node_database):
    create_sample_table(single_node_database)

    def run_command(*arguments):
        process = run_cli(*arguments, "--dsn", single_node_database.dsn, check=False)
        assert "Traceback" not in process.stderr
        return process.stdout + process.stderr

    columns = ["source", "--basket=basket", "--item=item"]
    run_command("prepare", *columns, "--output=ready")
    assert "ready_prepared" in run_command("refresh", "ready")
    run_command("rules", *columns, "--min-count=2", "--where=basket > 1", "--output=some")
    rule = ["--antecedent=cheese", "--consequent=coffee", "--replace"]
    assert "--where" in run_command("baskets", "some", *rule)
    assert "repeat any where condition" in run_command("baskets", "some", "source", *rule)
    assert "not labels" in run_command("baskets", "some", "source", "--antecedent=Cheese", *rule[1:])
    run_command("rules", *columns, "--min-count=2")
    assert "hit rate is too high" in run_command("evaluate", "last_run_rules", "source")
    assert "none of the model's" in run_command("evaluate", "last_run_rules", "source", "--item=name")
    events = ["source", "--sequence=basket", "--ordered-by=line_number", "--item=item"]
    assert "2 of 2 rows" in run_command("funnel", *events, "--steps=cheese,milk")
    assert "is the row number" in run_command("cluster", "source", "--features=basket,day", "--eps=1")
