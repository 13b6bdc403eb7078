"""The examples in the documentation run, and print the output that follows them."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from harness import servers
from sqlmine.example import write_example
from tests.support.config import REPOSITORY_ROOT

EXAMPLE_PATTERN = re.compile(r"```(sh|sql|python)\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)
PAGES_WITH_OWN_DATA = ("docs/tutorial.md", "docs/cookbook.md")
# The example of citus.md needs Docker.
PAGES = [
    str(path.relative_to(REPOSITORY_ROOT))
    for path in sorted([REPOSITORY_ROOT / "README.md", *REPOSITORY_ROOT.glob("docs/*.md")])
    if EXAMPLE_PATTERN.search(path.read_text()) and path.name != "citus.md"
]


def run_example(database, language, code):
    """Return its standard output, without the last line that a command prints about the result's location."""
    psql_command = [servers.find_embedded_binaries() / "psql", "-Xq", "-vON_ERROR_STOP=1", database.dsn]
    command = {"sh": ["sh", "-e"], "sql": psql_command, "python": [sys.executable]}[language]
    process = subprocess.run(command, input=code, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert not re.search(r"No rows|\(0 rows\)", process.stdout), code
    return re.sub(r"(?m)^(.*All rows: .*|\(\d+ rows?\))$", "", process.stdout)


def set_up_page(database, page, directory, monkeypatch):
    monkeypatch.chdir(directory)
    monkeypatch.setenv("SQLMINE_DSN", database.dsn)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if page not in PAGES_WITH_OWN_DATA:
        write_example(directory / "orders.csv")
        database.db.load("orders.csv", "orders")


@pytest.mark.parametrize(("page", "backend"), [*((page, "pgvector") for page in PAGES), ("docs/cookbook.md", "citus")])
def test_examples_print_their_output(page, backend, get_backend_dsn, open_database, tmp_path, monkeypatch):
    database = open_database(get_backend_dsn(backend))
    set_up_page(database, page, tmp_path, monkeypatch)
    for language, code, expected_output in EXAMPLE_PATTERN.findall((REPOSITORY_ROOT / page).read_text()):
        output = run_example(database, language, code)
        assert not expected_output or output.split() == expected_output.split(), code


def test_quickstart_runs(single_node_database, tmp_path, monkeypatch, capsys):
    set_up_page(single_node_database, "docs/tutorial.md", tmp_path, monkeypatch)
    runpy.run_path(str(REPOSITORY_ROOT / "examples/quickstart.py"))
    assert "gin: " in capsys.readouterr().out
