"""Runs a command against a database and prints its result. Imports are lazy, so that --help is fast."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from sqlmine.cli.parameters import Destination

if TYPE_CHECKING:
    from sqlmine.database import Database, Result, ResultTable
    from sqlmine.output.layouts import Layout


def show_result(
    run_routine: "Callable[[Database], Result]",
    source: str | None,
    destination: Destination,
    layout: "Layout | None" = None,
) -> None:
    from sqlmine.cli.printing import print_result
    from sqlmine.cli.terminal import open_database

    destination.validate_paths(source)
    with open_database(destination.dsn) as db:
        print_result(db, run_routine(db), destination, layout)


def show_rows(
    run_routine: "Callable[[Database], ResultTable]",
    source: str | None,
    destination: Destination,
    title: str,
    empty_message: str = "No rows.",
) -> None:
    from sqlmine.cli.printing import print_bundles, print_table, write_table_files
    from sqlmine.cli.terminal import open_database

    destination.validate_paths(source)
    with open_database(destination.dsn) as db:
        table = run_routine(db)
        write_table_files(table, destination, title)
        if destination.format == "table" and destination.limit:
            table = table.derive_relation(f"SELECT * FROM {table.name} AS result LIMIT {max(destination.limit, 1)}")
        if destination.format == "table" and "family_names" in table.columns and len(table):
            print_bundles(table)
        else:
            print_table(table, destination.format, empty_message)
