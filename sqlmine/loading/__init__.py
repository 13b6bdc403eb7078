"""Loads a file or a data frame: DuckDB parses it, its format and types are inferred, and COPY writes the table."""

import os

ROW_NUMBER_COLUMN = "row number"


def describe_source(source: object) -> str:
    if isinstance(source, str | os.PathLike):
        return "standard input" if os.fspath(source) == "-" else str(os.fspath(source))
    return f"the {type(source).__name__}"
