"""Writes an Excel workbook: one table, or a run's summary, findings and tables."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from decimal import Decimal
from itertools import chain, islice
from typing import IO, Any

from sqlmine.errors import TooManyResultsError
from sqlmine.output import layouts
from sqlmine.output.findings import fetch_bundles, list_findings
from sqlmine.output.summary import build_summary, get_title
from sqlmine.tables import Relation, RunDescription

_MAX_SHEET_ROWS = 1_048_575
_COUNT_COLUMN_SUFFIXES = ("count", "count_a", "count_b", "size", "customers", "drop_off", "trials")
_INTERNAL_KINDS = ("prepared", "refresh", "periods", "partitions", "border")


@contextmanager
def _open_workbook(file: IO[bytes]) -> Iterator[Any]:
    import xlsxwriter

    options = {"strings_to_formulas": False, "strings_to_urls": False, "constant_memory": True}
    with xlsxwriter.Workbook(file, options) as workbook:
        yield workbook


def _add_sheet(workbook: Any, name: str) -> Any:
    sheet = workbook.add_worksheet(name)
    # Without this, "{=1+1}" would still be a formula.
    sheet.add_write_handler(str, lambda worksheet, *arguments: worksheet.write_string(*arguments))
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)
    return sheet


def _convert_cell(value: Any) -> Any:
    """Excel numbers have 15 digits and no infinity, so other numbers are written as text."""
    if isinstance(value, int | float | Decimal):
        is_representable = math.isfinite(value) and (isinstance(value, float) or -(10**15) < value < 10**15)
        return value if is_representable else str(value).replace("inf", "Infinity")
    if isinstance(value, list):
        return layouts.format_items(value)
    return value if value is None or isinstance(value, timedelta) else str(value)


def _choose_number_format(name: str, type_name: str) -> str:
    if type_name == "interval":
        return "[h]:mm:ss"
    if type_name in ("double precision", "numeric"):
        if name in layouts.FRACTION_COLUMNS:
            return "0.00%"
        return "0.0E+00" if name in ("p_value", "q_value") else "0.0000" if name == "leverage" else "#,##0.00"
    return "#,##0" if name.endswith(_COUNT_COLUMN_SUFFIXES) else "General"


def _add_table_sheet(workbook: Any, name: str, table: Relation, format_heading: Callable[[str], str] = str) -> None:
    row_count = len(table)
    if row_count > _MAX_SHEET_ROWS:
        raise TooManyResultsError(
            f"the table of {name.lower()} has {row_count:,} rows, and the limit of a sheet is {_MAX_SHEET_ROWS:,}",
            "Export to Parquet or CSV.",
        )
    sheet, headings, rows = _add_sheet(workbook, name), list(map(format_heading, table.columns)), iter(table)
    first_rows = list(islice(rows, 100))
    for index, (column, type_name) in enumerate(table.columns.items()):
        width = max([len(headings[index]) + 2, *(len(layouts.format_cell(column, row[index])) for row in first_rows)])
        number_format = workbook.add_format({"num_format": _choose_number_format(column, type_name)})
        sheet.set_column(index, index, min(width * 1.1 + 2, 80), number_format)
    sheet.write_row(0, 0, headings, workbook.add_format({"bold": True, "bg_color": "#e6eefb"}))
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, row_count, len(headings) - 1)
    for row_index, row in enumerate(chain(first_rows, rows), 1):
        if sheet.write_row(row_index, 0, map(_convert_cell, row)):
            raise TooManyResultsError(f"row {row_index} exceeds Excel's cell length limit", "Export to Parquet or CSV.")


def _add_text_sheet(workbook: Any, name: str, rows: Iterable[tuple[str, str]]) -> None:
    sheet = _add_sheet(workbook, name)
    sheet.set_column(0, 0, 22, workbook.add_format({"bold": True, "valign": "top"}))
    sheet.set_column(1, 1, 120, workbook.add_format({"text_wrap": True, "valign": "top"}))
    for row_index, row in enumerate(rows):
        # Not every program fits a row to its wrapped text.
        sheet.set_row(row_index, 15 * (1 + len(row[1]) // 115) + 3)
        sheet.write_row(row_index, 0, row)


def write_table_workbook(table: Relation, file: IO[bytes]) -> None:
    with _open_workbook(file) as workbook:
        _add_table_sheet(workbook, "Rows", table)


def _select_named_columns(table: Relation, layout: layouts.Layout) -> Relation:
    """Put the labels of the items first, since a reader knows the names and not the codes."""
    label_columns = [
        next(name for name in (f"{item}_labels", f"{item}_label", "") if not name or name in table.columns)
        for item in layout.item_columns
    ]
    hidden_columns = {"label", *(f"{item}_label" for item in layout.item_columns)} if any(label_columns) else set()
    names = [*filter(None, label_columns)]
    names += [name for name in table.columns if name not in {*names, *hidden_columns}]
    return table.derive_relation(
        f"SELECT {', '.join(map(layouts.quote_identifier, names))} FROM {table.name} AS result"
    )


def write_run_workbook(
    result: RunDescription, file: IO[bytes], main_table: Relation | None, bundles: Relation | None
) -> None:
    """`main_table` replaces the table of the main layout, and `bundles` the ten strongest bundles."""
    layout, run = layouts.get_report_layout(result), result.run
    tables = {layout.kind: _select_named_columns(layouts.sort_rows(result, layout, None, main_table), layout)}
    if layout.measures == layouts.RULES.measures:
        bundles = fetch_bundles(result) if bundles is None else bundles
        columns = "groups, " * ("group_by" in run["options"]) + "rank, name, family_names, count, confidence, lift"
        weights = "".join(
            f", {name}" for name in ("revenue", "customers") if any(getattr(row, name) is not None for row in bundles)
        )
        tables = {
            "bundles": bundles.derive_relation(f"SELECT {columns}{weights} FROM {bundles.name} AS result")
        } | tables
    other_layouts = {"itemsets": layouts.ITEMSETS, "rules": layouts.SEQUENTIAL_RULES, "points": layouts.POINTS}
    for kind, table in result.tables.items():
        if kind not in tables and kind not in _INTERNAL_KINDS:
            other_layout = other_layouts.get(kind)
            tables[kind] = (
                _select_named_columns(layouts.sort_rows(result, other_layout), other_layout) if other_layout else table
            )
    options = {
        name: value
        for name, value in run["options"].items()
        if name not in ("source", "output", "replace", "max_results")
    }
    with _open_workbook(file) as workbook:
        _add_text_sheet(
            workbook,
            "Summary",
            [
                (get_title(result), build_summary(result, layout.kind)),
                ("Source", layouts.format_source(run["source"])),
                ("Date", run["started_at"][:10]),
                *(("Note", notice) for notice in run["notices"]),
                *(
                    (name, layouts.format_items(value, ", ") if isinstance(value, list) else str(value))
                    for name, value in options.items()
                    if "sqlmine_file_" not in str(value)
                ),
            ],
        )
        if findings := list_findings(result, bundles):
            rows = (
                (finding.group or str(number), f"{''.join(finding.parts)} {finding.note}".strip())
                for number, finding in enumerate(findings, 1)
            )
            _add_text_sheet(workbook, "Findings", rows)
        for kind, table in tables.items():
            _add_table_sheet(workbook, kind.capitalize(), table, lambda name: layouts.format_heading(result, name))
