"""Reads a delimited table with a header. It skips title rows, repeats of the header and a total row."""

import csv
import os
import re
from collections import Counter
from functools import partial

from sqlmine.errors import InvalidSourceError
from sqlmine.loading import delimited_text
from sqlmine.loading.delimited_text import build_read_csv_call, build_trim_expression, trim_row
from sqlmine.loading.header_names import has_item_name
from sqlmine.loading.input_relation import (
    COLUMN_OPTIONS,
    MEASURE_OPTIONS,
    InputRelation,
    normalize_name,
    parse_column_names,
    quote_literal,
)

HEADER_SEARCH_ROWS = 30
# The digits of the cell {0} as a number, which is enough to compare a column with its total in most number formats.
_AMOUNT_SQL = r"""try_cast(regexp_replace(replace(regexp_replace({0}, '[.,](\d\d\d)\b', '\1', 'g'), ',', '.'),
                                          '[^-\d.]', '', 'g') AS double)"""


def list_requested_names(relation: InputRelation, skipped_options: tuple[str, ...] = ()) -> set[str]:
    values = (relation.options.get(option) for option in COLUMN_OPTIONS if option not in skipped_options)
    return {normalize_name(name) for value in values for name in parse_column_names(value)}


def is_numbered_header(row: list[str]) -> bool:
    return row == [str(index) for index in range(len(row))]


def _find_header(rows: list[list[str]], requested_names: set[str]) -> int:
    """Return the index of the first row with all requested names, or else the first of at least the modal width."""
    for index, row in enumerate(rows[:HEADER_SEARCH_ROWS]):
        if requested_names and requested_names <= set(map(normalize_name, row)):
            return index
    _, width = max((count, width) for width, count in Counter(map(len, rows)).items() if width)
    return next(index for index, row in enumerate(rows) if len(row) >= width and sum(map(bool, row)) >= min(2, width))


def _drop_total_row(relation: InputRelation, separator: str, header: list[str], rows_sql: str) -> None:
    """Truncate the file before a last row that is labelled as a total, if it lacks a key or it sums a column."""
    with relation.text_path.open("rb") as text:
        start = text.seek(max(0, relation.text_path.stat().st_size - (1 << 16)))
        tail = text.read()
    offset = tail.rstrip(b',;|\t "\n').rfind(b"\n")
    line = tail[offset + 1 :].partition(b"\n")[0].decode(errors="ignore")
    if offset <= 0 or not re.match(r'(?i)[,;|\t" ]*(grand )?(total|sum)s?:?"?([,;|\t]|$)', line):
        return
    cells, key_names = next(csv.reader([line], delimiter=separator)), list_requested_names(relation, MEASURE_OPTIONS)
    key_indexes = [
        index for index, name in enumerate(header) if normalize_name(name) in key_names or has_item_name(name)
    ]
    sum_conditions = (
        f"abs(sum({_AMOUNT_SQL.format(f'c{index}')}) / {_AMOUNT_SQL.format(quote_literal(cell))} - 2) < 2e-4 OR "
        for index, cell in enumerate(cells[: len(header)])
        if index not in key_indexes
    )
    sum_query = f"SELECT count(*) FROM {rows_sql} HAVING count(*) > 2 AND ({''.join(sum_conditions)} false)"
    if all(trim_row(cells[index : index + 1]) for index in key_indexes) and not relation.fetch_row(sum_query):
        return relation.emit_warning(f"read the last row of {relation.name} as data: {line[:80]}")
    relation.emit_warning(f"skipped the last row of {relation.name}, which is a total: {line[:80]}")
    os.truncate(relation.text_path, start + offset)


def _raise_line_error(relation: InputRelation, separator: str, header_line: int, min_width: int, width: int) -> None:
    """Raise an error for the first malformed record, if there is one. DuckDB does not report its line."""
    first_line = 1
    try:
        for line, row in delimited_text.read_records(relation, separator, strict=True):
            if line > header_line and trim_row(row) and (len(row) < min_width or len(trim_row(row)) > width):
                cause = f"has {len(row)} cells, and the header {width}: {' | '.join(row)[:200]}"
                break
            first_line = line + 1
        else:
            return
    except csv.Error:
        cause = "has a quote that is not closed where its cell ends"
    raise InvalidSourceError(
        f"line {first_line} of {relation.name} {cause}",
        "Correct that line; a cell that contains the separator or a quote must be double-quoted. "
        "If the file has no header and every cell is an item, pass shape => 'lines'.",
    )


def read_table(relation: InputRelation, separator: str, sample_records: list[tuple[int, list[str]]]) -> None:
    requested_names, rows = list_requested_names(relation), [trim_row(row) for _, row in sample_records]
    header_index = _find_header(rows, requested_names)
    header_line, header = sample_records[header_index][0], [cell.strip() for cell in sample_records[header_index][1]]
    if count := sum(map(bool, rows[:header_index])):
        relation.emit_warning(
            f"read line {header_line} of {relation.name} as its header, and skipped {count} rows above it"
        )
    if header[0] in requested_names and re.fullmatch(r"-?\d+([.,]\d+)?", header[0]) and not is_numbered_header(header):
        cause = f"starts with a line that looks like data, not a header: {' | '.join(header)[:200]}"
        relation.raise_error(cause, "Add a header line with the column names.")
    for index, name in enumerate(header):
        if name in relation.columns:
            relation.raise_error(
                f'has two columns named "{name}"', "Rename one of them, or add a header if it has none."
            )
        if any(any(row[index : index + 1]) for row in rows[header_index:]):
            relation.columns[name or f"column{index + 1}"] = f"c{index}"

    # Concatenated files repeat their header. The first cell is compared last, because it may follow a byte order mark.
    cells = {f"c{index}": header[index] for index in range(1, len(header))} | {"trim(c0, '\ufeff\"')": header[0]}
    is_header = " AND ".join(f"{cell} = {quote_literal(name)}" for cell, name in cells.items() if name)
    if sum(map(bool, header)) < 2 or is_numbered_header(header):
        is_header = "false"
    elif any(row[1:] == rows[header_index][1:] for row in rows[header_index + 1 :]):
        relation.emit_warning(f"skipped the rows of {relation.name} that repeat its header")

    # An unquoted separator in a value shifts the following cells, and a truncated row has too few.
    width = max(len(header) + 1, *(len(row) for _, row in sample_records[header_index:]))
    is_required = (normalize_name(name) in requested_names or has_item_name(name) for name in header)
    min_width = max((number for number, flag in enumerate(is_required, 1) if flag), default=1)
    fields = [f"c{index}" for index in range(width)]
    rows_sql = build_read_csv_call(relation, separator, width, header_index + 1)
    relation.query = f"""
        FROM (SELECT {", ".join(f"{build_trim_expression(field)} AS {field}" for field in fields)},
                     c{min_width - 1} IS NULL AS is_short FROM {rows_sql})
        WHERE CASE WHEN coalesce({", ".join(fields)}) IS NULL OR {is_header} THEN false
                   WHEN is_short OR coalesce({", ".join(fields[len(header) :])}) IS NOT NULL THEN error('malformed row')
                   ELSE true END"""
    relation.diagnose_error = partial(_raise_line_error, relation, separator, header_line, min_width, len(header))
    _drop_total_row(relation, separator, header, f"{rows_sql} WHERE concat({', '.join(fields)}) <> ''")
    delimited_text.append_blank_row(relation)
