"""Sets up .venv on first use, then runs the example, the tests or the linters. Needs only Python 3.11.

Usage: python3 run.py example | test [PYTEST ARGUMENTS] | lint
"""

import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT_DIRECTORY = Path(__file__).resolve().parent
VENV_DIRECTORY = ROOT_DIRECTORY / ".venv"


def run_executable(name: str, *arguments: object) -> None:
    exit_code = subprocess.run(
        [VENV_DIRECTORY / "bin" / name, *map(str, arguments)], cwd=ROOT_DIRECTORY, check=False
    ).returncode
    if exit_code:
        sys.exit(exit_code)


def run_module(*command: object) -> None:
    run_executable("python", "-m", *command)


def set_up_venv(extras: str) -> None:
    pyproject_content = (ROOT_DIRECTORY / "pyproject.toml").read_bytes()
    stamp_file = VENV_DIRECTORY / f"installed-{extras}"
    if stamp_file.exists() and stamp_file.read_bytes() == pyproject_content:
        return
    print(f"installing sqlmine into {VENV_DIRECTORY}", file=sys.stderr)
    if not (VENV_DIRECTORY / "bin/pip").exists():
        venv.create(VENV_DIRECTORY, with_pip=True)
    run_module(
        "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", f".[{extras}]" if extras else "."
    )
    stamp_file.write_bytes(pyproject_content)


def run_example() -> None:
    set_up_venv("")
    with tempfile.TemporaryDirectory() as temporary_directory:
        orders_path = Path(temporary_directory) / "orders.csv"
        run_module("sqlmine", "example", orders_path)
        run_module("sqlmine", "rules", orders_path, "--basket", "order_id", "--item", "product", "--label", "name")


def run_tests() -> None:
    set_up_venv("test")
    run_module("pytest", "--numprocesses=2", "--dist=worksteal", *sys.argv[2:])


def run_linters() -> None:
    set_up_venv("test,lint")
    run_module("ruff", "check")
    run_module("ruff", "format", "--check")
    run_module("mypy")
    run_executable("lint-imports", "--no-cache")
    run_module("tools.check_sql_layers")


if __name__ == "__main__":
    commands = {"example": run_example, "test": run_tests, "lint": run_linters}
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]]()
