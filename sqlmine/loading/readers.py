"""Opens a file, standard input or a Python object in DuckDB. A file's first bytes determine its format."""

import atexit
import csv
import glob
import gzip
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import duckdb

from sqlmine.duckdb_connection import open_duckdb
from sqlmine.loading import conversions, describe_source, python_objects, text_formats
from sqlmine.loading.input_relation import InputRelation, quote_literal
from sqlmine.session import Notice, Session

_MEMORY_LIMIT_MB = 250


@cache
def _buffer_standard_input() -> Path:
    """Copy standard input to a temporary file, which can be read more than once."""
    with tempfile.NamedTemporaryFile(prefix="sqlmine-", delete=False) as buffer_file:
        atexit.register(os.unlink, buffer_file.name)
        shutil.copyfileobj(sys.stdin.buffer, buffer_file)
    return Path(buffer_file.name)


def _read_json(relation: InputRelation) -> None:
    """Read values as text, because DuckDB would guess the format of ambiguous dates."""
    build_call = partial("read_json({}, {})".format, quote_literal(relation.text_path))
    relation.select_from(build_call("sample_size = -1, map_inference_threshold = -1"))
    nested_names = [name for name, type_name in relation.types.items() if type_name.startswith("STRUCT")]
    types = {
        name: "VARCHAR" + "[]" * relation.is_list_column(name) for name in relation.columns if name not in nested_names
    }
    if not types:
        relation.raise_error(f"has only nested objects: {', '.join(nested_names)}", "Write one flat object per line.")
    if nested_names:
        relation.emit_warning(f"skipped the nested objects of {relation.name}: {', '.join(nested_names)}")
    if types == {"json": "VARCHAR[]"}:
        return relation.select_from(build_call("records = false, columns = {'item': 'VARCHAR[]'}"))
    columns = ", ".join(f"{quote_literal(name)}: '{type_name}'" for name, type_name in types.items())
    return relation.select_from(build_call(f"columns = {{{columns}}}"), is_typed=False)


def _read_file(relation: InputRelation, path: Path) -> None:
    with path.open("rb") as binary_file:
        magic_bytes = binary_file.peek(4)[:4]
        if magic_bytes == b"PAR1":
            path_sql = quote_literal(glob.escape(str(path.resolve())))
            return relation.select_from(f"read_parquet({path_sql}, hive_partitioning = false)")
        if magic_bytes in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            conversions.convert_workbook_to_csv(relation, binary_file)
        else:
            stream: Any = gzip.GzipFile(fileobj=binary_file) if magic_bytes.startswith(b"\x1f\x8b") else binary_file
            conversions.convert_to_utf8(relation, stream)
    with relation.text_path.open(encoding="utf-8") as lines:
        head = lines.read(1 << 16)
    if re.match(r"(?i)(\s*%.*\n)*\s*@relation\s", head):
        conversions.convert_arff_to_csv(relation)
    has_json_suffix = re.search(r"(?i)\.(json|jsonl|ndjson)(\.gz)?$", relation.name)
    is_json = has_json_suffix or "".join(head[:99].split()).startswith(('{"', '["', '[{"', "[["))
    return _read_json(relation) if is_json else text_formats.read_text(relation)


@contextmanager
def open_input_relation(
    session: Session, source: Any, options: Mapping[str, Any], required_options: tuple[str, ...]
) -> Iterator[InputRelation]:
    def emit_warning(message: str) -> None:
        session.notify(Notice(message, is_advice=True))

    name, is_path = describe_source(source), isinstance(source, str | os.PathLike)
    session.notify(Notice(f"reading {name}", is_advice=False))
    settings = {"memory_limit": f"{_MEMORY_LIMIT_MB}MB", "autoinstall_known_extensions": False}
    with (
        tempfile.TemporaryDirectory(prefix="sqlmine-") as directory,
        open_duckdb(settings | {"temp_directory": directory}) as connection,
    ):
        relation = InputRelation(name, connection, Path(directory, "text"), options, required_options, emit_warning)
        try:
            if is_path:
                _read_file(relation, _buffer_standard_input() if os.fspath(source) == "-" else Path(source))
            else:
                python_objects.read_object(relation, source)
            # DuckDB processes 2,048 rows at a time, so its memory use grows with the column count.
            connection.execute(f"SET memory_limit = '{_MEMORY_LIMIT_MB + len(relation.columns) // 2}MB'")
            yield relation
        except (OSError, EOFError, UnicodeError, csv.Error, duckdb.Error) as error:
            if isinstance(error, duckdb.Error):
                relation.diagnose_error()
            cause = getattr(error, "strerror", None) or re.split("\nPossible|\nLINE", str(error))[0]
            relation.raise_error(
                f"cannot be read: {cause.replace(str(relation.text_path), name).strip()}",
                "Check the path and the encoding, and that it is CSV, TSV, Excel, Parquet, ARFF or JSON Lines."
                if is_path
                else "Drop the unsupported column, or cast it to text or numbers.",
            )
