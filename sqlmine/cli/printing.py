"""Prints a result table: its top rows as a text table, or all rows as CSV or JSON."""

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from sqlmine.cli.parameters import Destination, Format
from sqlmine.cli.terminal import escape_text, print_message
from sqlmine.database import Database, Result, ResultTable
from sqlmine.output import export, layouts
from sqlmine.tables import Relation


def print_rows(
    header: Sequence[str], rows: Iterable[Sequence[Any]], footer: str = "", format_heading: Callable[[str], str] = str
) -> None:
    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(header):
        is_text = any(isinstance(row[index], str | list) for row in rows)
        table.add_column(
            escape_text(format_heading(name)),
            justify="left" if is_text else "right",
            overflow="fold",
            no_wrap=not is_text,
        )
    for row in rows:
        table.add_row(*(escape_text(layouts.format_cell(name, value)) for name, value in zip(header, row, strict=True)))
    console = Console(width=None if sys.stdout.isatty() else 160)
    if rows:
        console.print(table)
    if footer:
        console.print(escape_text("\n" * bool(rows) + footer), soft_wrap=True)


def print_table(table: Relation, output_format: Format, empty_message: str = "No rows.") -> None:
    if output_format == "table":
        print_rows(list(table.columns), table, "" if len(table) else empty_message)
    else:
        with table.open_read_transaction():
            (export.write_json if output_format == "json" else export.write_csv)(table, sys.stdout.buffer)


def format_result_location(db: Database, result: Result) -> str:
    tables = ", ".join(sorted(table.name.removeprefix("public.") for table in result.tables.values()))
    psql_hint = " (`sqlmine psql` opens the database)" if db.embedded_dsn else ""
    return f"All rows: --format csv or json, --export FILE, or query {tables}{psql_hint}."


def write_files(
    result: Result,
    full_table: Relation,
    destination: Destination,
    bundles: ResultTable | None = None,
    table: ResultTable | None = None,
) -> None:
    if destination.export:
        if destination.export.suffix.lower() == ".xlsx":
            result.export(destination.export, bundles, table)
        else:
            export.export_relation(full_table, destination.export)
        print_message(f"wrote {destination.export}")
    if destination.report:
        result.report(destination.report, bundles)
        print_message(f"wrote {destination.report}")


def write_table_files(table: Relation, destination: Destination, title: str) -> None:
    """Export rows that belong to no run."""
    if destination.export:
        export.export_relation(table, destination.export)
        print_message(f"wrote {destination.export}")
    if destination.report:
        from sqlmine.output.report import render_table_report

        with export.open_atomic_writer(destination.report) as file:
            file.write(render_table_report(table, title).encode())
        print_message(f"wrote {destination.report}")


def print_result(
    db: Database,
    result: Result,
    destination: Destination,
    layout: layouts.Layout | None = None,
    table: ResultTable | None = None,
    bundles: ResultTable | None = None,
) -> None:
    layout = layout or layouts.get_main_layout(result)
    full_table = layouts.sort_all_rows(result, layout, table)
    write_files(result, full_table, destination, bundles, table)
    if destination.format != "table":
        print_table(full_table, destination.format)
        return
    display_table = layouts.select_display_columns(
        layouts.sort_rows(result, layout, max(destination.limit or 20, 1), table), layout
    )
    rows, total_row_count = list(display_table), result.run["tables"][layout.kind]["rows"]
    row_count_text = f"{len(rows):,} of {total_row_count:,} rows, {layout.order_description}." if rows else "No rows."
    footer = f"{row_count_text} {format_result_location(db, result)}"
    print_rows(list(display_table.columns), rows, footer, partial(layouts.format_heading, result))


def print_bundles(bundles: ResultTable, footer: str = "") -> None:
    rows = list(bundles)
    weight_columns = [name for name in ("revenue", "customers") if any(getattr(row, name) is not None for row in rows)]

    group_columns = ["group"] * any(row.groups for row in rows)

    def build_row(bundle: Any) -> list[Any]:
        other_names = bundle.family_names[len(bundle.antecedent) + len(bundle.consequent) :]
        other_names_text = ", ".join(other_names[:2]) + f" and {len(other_names) - 2} more" * (len(other_names) > 2)
        return [
            *(", ".join(map(str, bundle.groups)) for _ in group_columns),
            bundle.name,
            other_names_text,
            *(getattr(bundle, name) for name in ("count", "confidence", "lift", *weight_columns)),
        ]

    print_rows(
        [*group_columns, "bundle", "also in the family", "baskets", "confidence", "lift", *weight_columns],
        map(build_row, rows),
        footer,
    )
