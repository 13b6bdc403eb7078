"""Writes a result table as CSV, JSON, Parquet or Excel."""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import psycopg

from sqlmine.errors import InvalidOptionError, OutputConflictError
from sqlmine.output.layouts import quote_identifier
from sqlmine.output.workbook import write_table_workbook
from sqlmine.tables import Relation

_FORMULA_PATTERN = r"^[=+@\t\r-]"
_PARQUET_TYPES = ("smallint", "integer", "bigint", "real", "double precision", "boolean", "date", "uuid")


def write_csv(table: Relation, file: IO[bytes]) -> None:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    columns = ", ".join(
        (
            rf"regexp_replace({quote_identifier(name)}::text, '{_FORMULA_PATTERN}', '''\&')"
            if type_name == "text"
            else quote_identifier(name)
        )
        + " AS "
        + quote_identifier(re.sub(_FORMULA_PATTERN, r"'\g<0>", name))
        for name, type_name in table.columns.items()
    )
    statement = f"COPY (SELECT {columns} FROM {table.name} AS result) TO STDOUT (FORMAT csv, HEADER, ENCODING utf8)"
    with table.session.open_transaction(), table.session.cursor().copy(statement.encode()) as copy:
        file.writelines(copy)


def write_json(table: Relation, file: IO[bytes]) -> None:
    """Write one array of objects. JSON has no infinity, so it is written as the string "Infinity"."""
    separator, query = b"[", f"SELECT to_json(result.*)::text FROM {table.name} AS result"
    with table.session.open_transaction():
        # libpq fetches rows in chunks from version 17.
        chunk_size = 5000 if psycopg.capabilities.has_stream_chunked() else 1
        for (row,) in table.session.cursor().stream(query.encode(), size=chunk_size):
            file.write(separator + row.encode())
            separator = b",\n"
    file.write(b"[]\n" if separator == b"[" else b"]\n")


def _get_parquet_type(type_name: str) -> str:
    element_type = type_name.removesuffix("[]")
    return (
        element_type if element_type.startswith(("timestamp", *_PARQUET_TYPES)) else "varchar"
    ) + type_name.removeprefix(element_type)


def _write_parquet(table: Relation, file: IO[bytes]) -> None:
    from sqlmine.duckdb_connection import open_duckdb

    with tempfile.TemporaryDirectory() as directory, open_duckdb({}) as duck:
        with Path(directory, "rows.json").open("wb") as json_file:
            write_json(table, json_file)
        columns = {name: _get_parquet_type(type_name) for name, type_name in table.columns.items()}
        duck.read_json(json_file.name, columns=columns, format="array").write_parquet(file.name, use_tmp_file=False)


_WRITERS: dict[str, Callable[[Relation, IO[bytes]], None]] = {
    ".csv": write_csv,
    ".json": write_json,
    ".parquet": _write_parquet,
    ".xlsx": write_table_workbook,
}


def get_writer(path: Path) -> Callable[[Relation, IO[bytes]], None]:
    if path.suffix.lower() not in _WRITERS:
        raise InvalidOptionError(f"path {path} has an unsupported suffix", f"Use one of {', '.join(_WRITERS)}.")
    return _WRITERS[path.suffix.lower()]


@contextmanager
def open_atomic_writer(path: Path) -> Iterator[IO[bytes]]:
    """Write to a temporary file, and rename it to `path` on success."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".sqlmine-") as directory:
            temporary_path = Path(directory) / "partial"
            with temporary_path.open("wb") as file:
                yield file
            temporary_path.replace(path)
    except OSError as error:
        raise OutputConflictError(
            f"{path} cannot be written: {error.strerror}", "Pass a path in a writable directory."
        ) from error


def export_relation(table: Relation, path: Path) -> None:
    write = get_writer(path)
    with open_atomic_writer(path) as file, table.open_read_transaction():
        write(table, file)
