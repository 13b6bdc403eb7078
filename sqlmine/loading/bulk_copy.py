"""Types an input relation's columns, and streams its rows into a PostgreSQL table with COPY."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from psycopg import sql

from sqlmine.loading import ROW_NUMBER_COLUMN
from sqlmine.loading.input_relation import InputRelation
from sqlmine.loading.type_inference import infer_parser
from sqlmine.session import Session


def stage_rows(relation: InputRelation, names: list[str], is_discretized: bool = False) -> str:
    """Read the columns `names` into DuckDB's table input_rows, and return their definitions for CREATE TABLE."""
    has_row_numbers = bool(relation.options.get("adds_row_numbers"))
    used_names = dict.fromkeys(("xmin", "xmax", "cmin", "cmax", "ctid", "tableoid"), "a system column")
    for name in names + [ROW_NUMBER_COLUMN] * has_row_numbers:
        if (key := name.encode()[:63].decode(errors="ignore")) in used_names:
            relation.raise_error(f'has a column "{name}" that conflicts with {used_names[key]}', "Rename it.")
        used_names[key] = f'"{name}", because PostgreSQL truncates names to 63 bytes'
    column_list = ", ".join(relation.columns[name] for name in names)
    relation.connection.execute(f"CREATE TABLE input_rows AS SELECT {column_list} FROM ({relation.query})")
    parsers = {name: infer_parser(relation, name, is_discretized) for name in names}
    values = ", ".join(parser.build_expression(relation.columns[name]) for name, parser in parsers.items())
    relation.query = f"SELECT {values} {', rowid + 1' * has_row_numbers} FROM input_rows"
    definitions = ", ".join(f"{sql.Identifier(name).as_string()} {parser.type}" for name, parser in parsers.items())
    return definitions + f', "{ROW_NUMBER_COLUMN}" bigint' * has_row_numbers


def _read_growing_file(path: Path, writer: Future[Any]) -> Iterator[bytes]:
    """Yield a file's blocks while `writer` appends them, so that DuckDB and the server run concurrently."""
    is_complete = False
    with path.open("rb") as file:
        while not is_complete:
            is_complete = bool(wait([writer], timeout=0.02).done)
            yield from iter(lambda: file.read(1 << 20), b"")
    writer.result()


def copy_rows(session: Session, relation: InputRelation, table: str) -> int:
    csv_path, cursor = relation.text_path.with_name("rows.csv"), session.cursor()
    csv_path.touch()
    export = f"COPY ({relation.query}) TO ? (FORMAT csv, HEADER false, FORCE_QUOTE *, USE_TMP_FILE false)"
    copy_statement = f"COPY {table} FROM STDIN (FORMAT csv, ENCODING utf8)"
    with ThreadPoolExecutor(1) as pool, cursor.copy(copy_statement.encode()) as copy:
        for block in _read_growing_file(csv_path, pool.submit(relation.connection.execute, export, [str(csv_path)])):
            if b"\0" in block:
                relation.raise_error("contains a NUL character, which PostgreSQL cannot store", "Remove it.")
            copy.write(block)
    return cursor.rowcount
