"""Selects a parser for each column of the table input_rows, from its values and from the options that name it."""

import re
from typing import Any

from sqlmine.errors import InvalidSourceError
from sqlmine.loading import column_parsers
from sqlmine.loading.column_parsers import PARSERS_BY_FORMAT, TEXT_PARSER, ColumnParser
from sqlmine.loading.input_relation import ID_OPTIONS, MEASURE_OPTIONS, TEXT_OPTIONS, InputRelation

_FORMAT_HINT = "Write dates as 2027-01-31, and numbers as 1234.5."
_MISSING_VALUES = ["NA", "N/A", "#N/A", "NULL", "null", "NaN", "nan", "n/a", "None", "-", "?"]


class _TextColumn:
    """Creates the table sample_rows. `cell` is SQL for a cell without missing-value markers or a currency symbol."""

    def __init__(self, relation: InputRelation, name: str, is_id: bool) -> None:
        self.relation, self.column = relation, relation.columns[name]
        is_present, value = f"NOT list_contains({_MISSING_VALUES}, {self.column})", self.column
        sample_query = f"SELECT {self.column} FROM input_rows WHERE {is_present} LIMIT 20"
        relation.connection.execute(f"CREATE OR REPLACE TABLE sample_rows AS {sample_query}")
        self.sample_size, symbol = self._fetch_sample_row(rf"count(*), max(regexp_extract({value}, '\p{{Sc}}'))")
        if symbol and not is_id:
            value = rf"regexp_replace({value}, '^(-?)[{symbol}]\pZ?|\pZ?[{symbol}]$', '\1')"
        self.formats = ({"id": [column_parsers.FLOAT_ID_PARSER]} if is_id else {}) | PARSERS_BY_FORMAT
        # A cell that starts with a digit skips the slower test.
        self.cell = f"CASE WHEN {self.column} BETWEEN '0' AND ':' OR {is_present} THEN {value} END"

    def _fetch_sample_row(self, aggregates: str) -> Any:
        return self.relation.fetch_row(f"SELECT {aggregates} FROM sample_rows")

    def _find_cell(self, condition: str, rows: str = "input_rows") -> Any:
        return (self.relation.fetch_row(f"SELECT {self.column} FROM {rows} WHERE {condition}") or [None])[0]

    def _find_unparsed_cell(self, parser: ColumnParser) -> Any:
        # Most parsers fail on the sample. Dates repeat and are slow to parse, so they are deduplicated.
        condition = f"{self.cell} IS NOT NULL AND ({parser.expression.format(self.cell)}) IS NULL"
        rows = f"(SELECT DISTINCT {self.column} FROM input_rows)" if "strptime" in parser.expression else "input_rows"
        cell = self._find_cell(condition, "sample_rows")
        return self._find_cell(condition, rows) if cell is None else cell

    def list_parsers(self) -> dict[str, ColumnParser]:
        """Return the first parser of each format that accepts every cell."""
        matches = {}
        for format_name, parsers in self.formats.items() if self.sample_size else []:
            if parser := next((parser for parser in parsers if self._find_unparsed_cell(parser) is None), None):
                expression = parser.build_expression(self.cell).replace(self.column, "{0}")
                matches[format_name] = ColumnParser(parser.type, expression)
            if parser and parser.type == "bigint":
                break
        return matches

    def find_ambiguous_cell(self, *parsers: ColumnParser) -> Any:
        # In a column with no comma, a period is the decimal separator.
        if parsers[1:] and self._find_cell(f"regexp_matches({self.column}, '[,/]|.-')"):
            return self._find_cell(" <> ".join(parser.build_expression(self.column) for parser in parsers[:2]))

    def is_injective(self, parser: ColumnParser) -> bool:
        condition = f"count(DISTINCT {self.column}) = count(DISTINCT {parser.build_expression(self.column)})"
        return bool(self.relation.fetch_row(f"SELECT {condition} FROM input_rows")[0])

    def find_invalid_cell(self) -> tuple[str | None, str | None]:
        """Return a cell that the best parser rejects, and that parser's type if it accepts half of the sample."""
        parsers = [parser for parsers in PARSERS_BY_FORMAT.values() for parser in parsers]
        counts = self._fetch_sample_row(
            ", ".join(f"count({parser.expression.format(self.cell)})" for parser in parsers)
        )
        parser = parsers[counts.index(max(counts))]
        return self._find_unparsed_cell(parser), parser.type if max(counts) >= self.sample_size / 2 else None


def _warn_of_case_variants(relation: InputRelation, column: str) -> None:
    query = f"""SELECT min({column}), max({column}) FROM (SELECT DISTINCT {column} FROM input_rows)
                GROUP BY lower(nfc_normalize({column})) HAVING count(*) > 1 ORDER BY 1"""
    if variants := relation.fetch_row(query):
        message = '"{}" and "{}" count as two items, though they differ only in letter case or Unicode form'
        relation.emit_warning(message.format(*variants))


def infer_parser(relation: InputRelation, name: str, is_discretized: bool) -> ColumnParser:
    """If a column must have a type and stays text, name the cell that prevents it. The server cannot identify it."""
    is_measure = name in relation.get_columns(*MEASURE_OPTIONS)
    if name in relation.types and not (relation.types[name] == "VARCHAR" and is_measure):
        return column_parsers.get_native_parser(relation.types[name])
    if name in relation.get_columns("item", "levels"):
        _warn_of_case_variants(relation, relation.columns[name])
    if name in relation.get_columns(*TEXT_OPTIONS):
        return TEXT_PARSER
    is_id = name in relation.get_columns(*ID_OPTIONS)
    column = _TextColumn(relation, name, is_id and not is_measure)
    parsers = column.list_parsers()
    parser, ambiguous_cell = next(iter(parsers.values()), TEXT_PARSER), column.find_ambiguous_cell(*parsers.values())
    if is_id and not is_measure:
        # Distinct ids must stay distinct. Among text ids, NA is an id.
        is_date = parser.type in ("date", "timestamp") and not ambiguous_cell and column.is_injective(parser)
        return parser if is_date or parser.type == "bigint" else TEXT_PARSER

    location = f'in column "{name}" of {relation.name}'
    is_filtered = bool(re.search(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", relation.options.get("where") or ""))
    requires_type = name in relation.get_columns("value", "features", "ordered_by", "weight")
    if ambiguous_cell:
        cause, is_error = (
            f'"{ambiguous_cell}" {location} is ambiguous: {" or ".join(parsers)}',
            is_measure or is_filtered,
        )
    elif parsers or not (requires_type or ((is_filtered or is_discretized) and not is_id)):
        return parser
    else:
        cell, type_name = column.find_invalid_cell()
        if cell is None or not (type_name or requires_type):
            return ColumnParser("numeric", "NULL") if requires_type else TEXT_PARSER
        # Comparing dates as text would silently select incorrect rows.
        is_date = type_name in ("date", "timestamp")
        is_time = not type_name and name in relation.get_columns("ordered_by")
        expected_type = "a date" if is_date else "a number, or a time in a known form" if is_time else "a number"
        cause, is_error = f'"{cell}" {location} is not {expected_type}', requires_type or is_date
    if is_error:
        raise InvalidSourceError(cause, _FORMAT_HINT)
    relation.emit_warning(f"{cause}, so the column stays text. {_FORMAT_HINT}")
    return TEXT_PARSER
