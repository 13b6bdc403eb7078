"""DuckDB, which reads files and frames and writes Parquet."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb


@contextmanager
def open_duckdb(settings: dict[str, Any]) -> Iterator[duckdb.DuckDBPyConnection]:
    """Open an in-memory database without a progress bar.

    In an interactive session the first connection has a progress bar, which a notebook cannot disable without
    ipywidgets. A cursor is a second connection, which has none.
    """
    with duckdb.connect(config=settings) as connection, connection.cursor() as cursor:
        yield cursor
