"""Parsers that convert a text column to its inferred type, so that conditions compare numbers and dates."""

import re
from typing import NamedTuple


class ColumnParser(NamedTuple):
    """A PostgreSQL type, and a DuckDB expression that parses the cell `{0}` to it, or is NULL on failure."""

    type: str
    expression: str
    unchecked_expression: str | None = None
    """A faster expression, for a column in which every cell is known to parse."""

    def build_expression(self, cell: str) -> str:
        return (self.unchecked_expression or self.expression).format(cell)


def _build_regex_parser(type_name: str, pattern: str, expression: str = "{0}") -> ColumnParser:
    return ColumnParser(type_name, f"CASE WHEN regexp_full_match({{0}}, '{pattern}') THEN {expression} END", expression)


def _build_number_parser(pattern: str, normalized_cell: str = "{0}") -> ColumnParser:
    return _build_regex_parser("numeric", f"[-+\u2212]?({pattern})", f"replace({normalized_cell}, '\u2212', '-')")


def _build_datetime_parsers(*date_formats: str) -> list[ColumnParser]:
    def build_parser(type_name: str, time_formats: tuple[str, ...]) -> ColumnParser:
        formats = [date_format + time_format for date_format in date_formats for time_format in time_formats]
        parsed = f"try_strptime({{0}}, {formats})"
        # %Y also accepts a two-digit year, and parses it as the first century.
        return ColumnParser(type_name, f"CASE WHEN year({parsed}) > 999 THEN {parsed}::{type_name} END")

    return [
        build_parser("date", ("",)),
        build_parser("timestamp", (" %H:%M:%S", " %H:%M:%S.%f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", "")),
    ]


TEXT_PARSER = ColumnParser("text", "{0}")
# Accepts only values that round-trip: 007 is not 7.
INTEGER_PARSER = ColumnParser("bigint", "CASE WHEN try_cast({0} AS bigint)::varchar = {0} THEN {0} END", "{0}")
# pandas writes the ids of a column that has a missing value as 12.0.
FLOAT_ID_PARSER = _build_regex_parser("bigint", r"(0|[1-9]\d{{0,17}})\.0", "{0}[:-3]")

_ISO_DATE_PATTERN = r"\d\d\d\d-\d\d-\d\d"
_ISO_TIME_PATTERN = r"[ T]\d\d:\d\d(:\d\d(\.\d+)?)?"
# Within a format, the first parser that accepts the column is used. Two formats must not disagree on a value.
PARSERS_BY_FORMAT = {
    "1,234.5": [
        INTEGER_PARSER,
        _build_number_parser(r"(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?|\.\d+|(?i:inf|infinity)"),
        _build_number_parser(r"(0|[1-9]\d*|[1-9]\d?\d?(\pZ\d\d\d)+)(\.\d+)?", r"regexp_replace({0}, '\pZ', '', 'g')"),
        _build_number_parser(r"(0|[1-9]\d*|[1-9]\d?\d?(,\d\d\d)+)(\.\d+)?", "replace({0}, ',', '')"),
    ],
    "1.234,5": [
        _build_number_parser(r"(0|[1-9]\d*|[1-9]\d?\d?([.\pZ]\d\d\d)+)(,\d+)?",
                r"replace(regexp_replace({0}, '[.\pZ]', '', 'g'), ',', '.')")
    ],
    "year first": [
        _build_regex_parser("date", _ISO_DATE_PATTERN, "try_cast({0} AS date)"),
        _build_regex_parser("timestamp", f"{_ISO_DATE_PATTERN}({_ISO_TIME_PATTERN})?", "try_cast({0} AS timestamp)"),
        _build_regex_parser("timestamptz", rf"{_ISO_DATE_PATTERN}{_ISO_TIME_PATTERN} ?(Z|UTC|GMT|[-+]\d\d(:?\d\d)?)"),
        *_build_datetime_parsers("%Y/%m/%d", "%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
        *_build_datetime_parsers("%d-%b-%y", "%d %b %y"),
    ],
    "true or false": [_build_regex_parser("boolean", "(?i)true|false")],
    "day first": _build_datetime_parsers("%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y"),
    "month first": _build_datetime_parsers("%m/%d/%Y", "%m-%d-%Y"),
}  # fmt: skip
_POSTGRES_TYPE_BY_DUCKDB_PATTERN = {
    "U?(TINY|SMALL)INT|U?INTEGER|BIGINT": "bigint",
    r"U?HUGEINT|UBIGINT|DECIMAL\(.*\)": "numeric",
    "FLOAT|DOUBLE": "double precision",
    "TIMESTAMP WITH TIME ZONE": "timestamptz",
    "TIMESTAMP(_.*)?": "timestamp",
    **{name.upper(): name for name in ("boolean", "date", "time", "interval", "uuid")},
}


def get_native_parser(type_name: str) -> ColumnParser:
    """Return the parser for a column that already has `type_name` in DuckDB."""
    if type_name.endswith("[]") and "[" not in type_name[:-2]:
        element = r"""coalesce('"' || replace(replace(element::varchar, '\', '\\'), '"', '\"') || '"', 'NULL')"""
        elements_text = f"coalesce(array_to_string(list_transform({{0}}, lambda element: {element}), ','), '')"
        return ColumnParser(
            f"{get_native_parser(type_name[:-2]).type}[]",
            f"CASE WHEN {{0}} IS NOT NULL THEN chr(123) || {elements_text} || chr(125) END",
        )
    name = next(
        (name for pattern, name in _POSTGRES_TYPE_BY_DUCKDB_PATTERN.items() if re.fullmatch(pattern, type_name)), "text"
    )
    # NaN is a missing value, as in pandas and in text files.
    return ColumnParser(name, "nullif({0}, 'NaN')::varchar" if name == "double precision" else "{0}::varchar")
