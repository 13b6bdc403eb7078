"""The structural check of sql/ accepts the repository, and rejects each kind of violation."""

import shutil

import pytest

from tests.support.config import REPOSITORY_ROOT
from tools.check_sql_layers import find_violations


def test_the_repository_has_no_violation():
    assert list(find_violations(REPOSITORY_ROOT / "sql")) == []


@pytest.mark.parametrize(
    ("file_name", "statement", "expected_message"),
    [
        ("kernels/new.sql", "SELECT emit_warning('');", "calls emit_warning in runtime/"),
        ("rules/new.sql", "SELECT open_state(NULL);", "calls open_state in incremental/"),
        ("rules/new.sql", "DELETE FROM pg_temp.sqlmine_groups;", "groups is written by input and rules"),
        ("input/new.sql", "SELECT plan.on_citus;", "only the executor"),
        ("unknown/new.sql", "", "does not list unknown"),
    ],
)
def test_a_violation_is_reported(tmp_path, file_name, statement, expected_message):
    sql_directory = shutil.copytree(REPOSITORY_ROOT / "sql", tmp_path / "sql")
    (sql_directory / file_name).parent.mkdir(exist_ok=True)
    (sql_directory / file_name).write_text(statement)
    [violation] = find_violations(sql_directory)
    assert expected_message in violation
