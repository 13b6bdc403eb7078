"""The driver in a real Jupyter kernel that has no ipywidgets."""

import json
import os
import sys

import pytest
from jupyter_client.manager import KernelManager

from tests.support.config import REPOSITORY_ROOT


@pytest.fixture
def kernel(single_node_database, tmp_path):
    manager = KernelManager(transport="ipc", ip=str(tmp_path / "kernel"))
    manager.kernel_spec.argv[0] = sys.executable
    manager.start_kernel(cwd=str(tmp_path), env=os.environ | {"SQLMINE_DSN": single_node_database.dsn})
    client = manager.blocking_client()
    try:
        client.start_channels()
        client.wait_for_ready(timeout=120)
        run_cell(client, "import sys; sys.modules['ipywidgets'] = None; import sqlmine; db = sqlmine.connect()")
        yield client
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def run_cell(kernel, code, expected_status="ok"):
    """Return the reply, and the cell's output as JSON text."""
    messages = []
    reply = kernel.execute_interactive(code, timeout=120, output_hook=messages.append)["content"]
    assert reply["status"] == expected_status, reply.get("evalue")
    return reply, json.dumps([message["content"] for message in messages if message["msg_type"] != "execute_input"])


def test_example_notebook_runs(kernel, tmp_path):
    cells = json.loads((REPOSITORY_ROOT / "examples/tour.ipynb").read_text())["cells"]
    outputs = [run_cell(kernel, "".join(cell["source"]))[1] for cell in cells if cell["cell_type"] == "code"]
    assert "<svg" in outputs[2]
    assert "<td>tonic water</td>" in outputs[3]
    assert "<td>name = " in outputs[4]
    assert (tmp_path / "market.xlsx").stat().st_size


def test_help_completion_errors_and_progress(kernel, tmp_path):
    help_text = run_cell(kernel, "db.mine_rules?")[0]["payload"][0]["data"]["text/plain"]
    assert "min_lift: The minimum lift." in help_text
    assert "min_support=" in kernel.complete("db.mine_rules(min_sup", reply=True, timeout=60)["content"]["matches"]
    traceback = run_cell(kernel, "db.mine_rules([['a']], min_suport=0.1)", "error")[0]["traceback"]
    assert (len(traceback), traceback[0]) == (2, "InvalidOptionError: unknown option min_suport")

    assert "wrote" not in run_cell(kernel, "db.mine_rules([['a', 'b']], min_count=1).rules.export('a.parquet')")[1]
    assert (tmp_path / "a.parquet").stat().st_size
    slow_query = "SELECT 1 AS basket, 'a' AS item FROM pg_sleep(1.6)"
    assert (
        "wrote 1 rows" in run_cell(kernel, f'db.mine_itemsets(query="{slow_query}", basket="basket", item="item");')[1]
    )
