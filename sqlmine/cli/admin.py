"""The commands for installation, loading and administration."""

import signal
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Literal, Unpack

from cyclopts import Parameter

from sqlmine.cli.app import app
from sqlmine.cli.parameters import DsnOption
from sqlmine.errors import OutputConflictError
from sqlmine.options import LoadOptions, describe_option


@app.command(name="install")
def install_schema(*, dsn: DsnOption = None) -> None:
    """Install sqlmine in a database, or upgrade it."""
    from sqlmine.cli.terminal import open_database, print_message
    from sqlmine.install import get_build_id

    with open_database(dsn) as db:
        db.install()
    print_message(f"installed sqlmine {get_build_id()}")


@app.command(name="uninstall")
def uninstall_schema(*, dsn: DsnOption = None) -> None:
    """Remove sqlmine from a database. Result tables stay."""
    from sqlmine.cli.terminal import open_database, print_message

    with open_database(dsn) as db:
        db.uninstall()
    print_message("removed sqlmine; its result tables are untouched")


@app.command(name="sql")
def print_install_script(
    *,
    client: Annotated[
        Literal["psql", "jdbc", "pg_tle"],
        describe_option("psql (the default) stops at an error; jdbc is plain SQL; pg_tle registers the extension."),
    ] = "psql",
) -> None:
    """Print the install as one script."""
    from sqlmine.install import build_install_script, build_tle_script

    sys.stdout.write(build_tle_script() if client == "pg_tle" else build_install_script(client == "psql"))


@app.command(name="extension")
def write_extension_files(
    directory: Annotated[Path, describe_option("Usually `pg_config --sharedir`/extension, on every node.")], /
) -> None:
    """Write the files that CREATE EXTENSION sqlmine requires to a directory."""
    from sqlmine.install import build_extension_files

    try:
        directory.mkdir(parents=True, exist_ok=True)
        for name, text in build_extension_files().items():
            (directory / name).write_text(text, encoding="utf-8")
            print(f"wrote {directory / name}", file=sys.stderr)
    except OSError as error:
        raise OutputConflictError(
            f"{directory} cannot be written: {error.strerror}", "Pass a writable directory."
        ) from error


@app.command(name="load")
def load_file(
    file: Annotated[
        Path,
        describe_option("CSV, TSV, Excel, Parquet, JSON Lines, or FIMI or SPMF text. - is standard input."),
    ],
    table: Annotated[str, describe_option("The new table's name.")],
    /,
    *,
    dsn: DsnOption = None,
    **options: Unpack[LoadOptions],
) -> None:
    """Load a file into a new table."""
    from sqlmine.cli.terminal import open_database, print_message

    with open_database(dsn) as db:
        print_message(f"loaded {db.load(file, table, **options):,} rows into {table}")


@app.command(name="drop")
def drop_run(
    output: Annotated[str, describe_option("The run's output, such as shop.")], /, *, dsn: DsnOption = None
) -> None:
    """Drop a run's tables, its refresh state, and its run log entries."""
    from sqlmine.cli.terminal import open_database

    with open_database(dsn) as db:
        db.drop_run(output)


@app.command(name="example")
def write_example_file(file: Annotated[Path, describe_option("The output path.")] = Path("orders.csv"), /) -> None:
    """Write a synthetic shop's orders to a CSV file, as sample data."""
    from sqlmine.example import write_example

    try:
        write_example(file)
    except OSError as error:
        raise OutputConflictError(
            f"{file} cannot be written: {error.strerror}", "Pass the path of a new file."
        ) from error
    print(f"wrote synthetic orders to {file}", file=sys.stderr)


@app.command(name="psql")
def run_psql(*arguments: Annotated[str, Parameter(allow_leading_hyphen=True, help="Passed to psql.")]) -> None:
    """Open the embedded database in psql."""
    from sqlmine.cli.terminal import open_database, print_message
    from sqlmine.connections import require_embedded_support
    from sqlmine.install import set_up_embedded

    require_embedded_support()
    from sqlmine.embedded.server import find_psql, use_server

    with use_server(print_message) as dsn:
        with open_database(dsn) as db:
            set_up_embedded(db.session)
        # psql handles SIGINT itself, to cancel a query.
        signal.signal(signal.SIGINT, lambda *_: None)
        exit_code = subprocess.run([find_psql(), "--dbname", dsn, *arguments], check=False).returncode
    sys.exit(exit_code)
