"""Lazy readers for the relations of a run. No row is fetched until it is requested."""

import re
import secrets
from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import psycopg
from psycopg import sql

from sqlmine.errors import UnusableResultError
from sqlmine.session import Session

if TYPE_CHECKING:
    import pandas


def create_row_factory(cursor: Any) -> Callable[[Sequence[Any]], Any]:
    """A row factory. psycopg's namedtuple_row rejects a column named `class`, and duplicate names."""
    names = [re.sub(r"\W", "_", column.name) for column in cursor.description or []]
    row_class: Any = namedtuple("Row", names, rename=True)  # type: ignore[misc]
    make_row: Callable[[Sequence[Any]], Any] = row_class._make
    return make_row


def build_table_name(output: str, kind: str) -> str:
    return f'{output[:-1]}_{kind}"' if output.endswith('"') else f"{output}_{kind}"


@dataclass(frozen=True)
class FrameOrder:
    """The row positions of labelled points in their input data frame."""

    row_numbers: list[int]
    """One-based, ordered by point id."""
    index: "pandas.Index[Any] | None"


@dataclass(frozen=True)
class Origin:
    """The stored table from which a relation reads, and the run that must have written it."""

    table_name: str
    run_uuid: str
    private_output: object
    """A reference that prevents the tables of a private output from being dropped."""


class Relation:
    """A table or a subquery that is read through a session."""

    def __init__(
        self, session: Session, name: str, origin: Origin | None = None, frame_order: FrameOrder | None = None
    ) -> None:
        self.session = session
        self.name = name
        """A qualified and quoted table name, or a parenthesized subquery: valid after FROM."""
        self.origin = origin
        self.frame_order = frame_order

    @property
    def metadata(self) -> dict[str, Any]:
        """The stored table's metadata about the run that wrote it. Empty if the relation has no origin."""
        if self.origin is None:
            return {}
        with self.session.open_transaction():
            statement = "SELECT sqlmine_internal.get_result_metadata(pg_catalog.to_regclass(%s))"
            return dict(self.session.fetch_value(statement, [self.origin.table_name]) or {})

    def _require_origin_run(self, follows_own_runs: bool) -> None:
        if self.origin is None:
            return
        run_uuid = self.metadata.get("run")
        # Another run's rows do not belong to this frame.
        follows_own_runs &= self.frame_order is None
        if run_uuid != self.origin.run_uuid and not (follows_own_runs and run_uuid in self.session.own_run_uuids):
            cause = "a later run has replaced this result" if run_uuid else "this result no longer exists"
            raise UnusableResultError(
                f"{cause} in {self.origin.table_name}",
                "Pass a distinct output to each run, or read its rows before the next run.",
            )

    @contextmanager
    def open_read_transaction(self, follows_own_runs: bool = True) -> Iterator[None]:
        """Open a transaction that fails unless the table belongs to this run at its start and at its end.

        Rows and metadata commit together, so all rows read in between belong to this run.
        """
        with self.session.open_transaction():
            self._require_origin_run(follows_own_runs)
            yield
            self._require_origin_run(follows_own_runs)

    def derive_relation(self, query: str) -> Self:
        """Return a relation for `query`, with the same session and origin."""
        return type(self)(self.session, f"({query})", self.origin)

    def materialize_rows(self) -> Self:
        """Fetch a small relation into a literal, so that it stays readable after its source relations are dropped."""
        column_definitions = ", ".join(
            f"{sql.Identifier(name).as_string()} {column_type}" for name, column_type in self.columns.items()
        )
        rows = self.session.fetch_value(f"SELECT coalesce(json_agg(result.*), '[]')::text FROM {self.name} AS result")
        query = f"SELECT * FROM json_to_recordset({sql.Literal(rows).as_string()}) AS rows ({column_definitions})"
        return type(self)(self.session, f"({query})")

    def __len__(self) -> int:
        with self.open_read_transaction():
            return int(self.session.fetch_value(f"SELECT count(*) FROM {self.name} AS result"))

    def __iter__(self) -> Iterator[Any]:
        """The rows as named tuples, fetched in batches. A cursor cannot outlive its transaction behind a pooler."""
        with self.session.open_transaction():
            is_pooled = self.session.is_pooled
        if is_pooled:
            with self.open_read_transaction():
                all_rows = self.session.execute(self._select_statement.decode())
                rows = list(map(create_row_factory(all_rows), all_rows))
            yield from rows
            return
        cursor = psycopg.ServerCursor(
            self.session.connection, f"sqlmine_{secrets.token_hex(6)}", row_factory=create_row_factory, withhold=True
        )
        cursor.itersize = 10_000
        with self.open_read_transaction():
            cursor.execute(self._select_statement)
        try:
            while rows := self._fetch_batch(cursor):
                yield from rows
        finally:
            if not self.session.connection.closed:
                with self.session.open_transaction():
                    cursor.close()

    def _fetch_batch(self, cursor: psycopg.ServerCursor[Any]) -> list[Any]:
        with self.session.open_transaction():
            return cursor.fetchmany(cursor.itersize)

    @cached_property
    def columns(self) -> dict[str, str]:
        """Each column's base type, or text if psycopg has no loader for that type."""
        with self.open_read_transaction():
            # A table that was altered in place has its new columns last.
            documented_order = [] if self.name.startswith("(") else self.metadata.get("columns", [])
            descriptions = self.session.execute(f"SELECT * FROM {self.name} AS result LIMIT 0").description or []
            types = self.session.execute(
                """SELECT coalesce(nullif(element_type.typbasetype, 0), element_type.oid),
                          column_type.typcategory = 'A'
                   FROM pg_catalog.unnest(%s::oid[]) WITH ORDINALITY type_oids (oid)
                   JOIN pg_type column_type USING (oid)
                   JOIN pg_type element_type ON element_type.oid = CASE column_type.typcategory
                       WHEN 'A' THEN column_type.typelem ELSE column_type.oid END
                   ORDER BY ordinality""",
                [[column.type_code for column in descriptions]],
            )
        known_types = psycopg.postgres.types
        columns = {
            # A cast to "character" with no length would truncate each value to one character.
            column.name: re.sub("^character.*", "text", (known_types.get(oid) or known_types["text"]).regtype)
            + "[]" * is_array
            for column, (oid, is_array) in zip(descriptions, types, strict=True)
        }
        return {name: columns[name] for name in documented_order if name in columns} | columns

    @property
    def column_list(self) -> str:
        """The quoted columns in their documented order, for a SELECT."""
        return sql.SQL(", ").join(map(sql.Identifier, self.columns)).as_string()

    @property
    def _select_statement(self) -> bytes:
        casts = (f"{sql.Identifier(name).as_string()}::{column_type}" for name, column_type in self.columns.items())
        order_clause = " ORDER BY result.id" if self.frame_order else ""
        return f"SELECT {', '.join(casts)} FROM {self.name} AS result{order_clause}".encode()


class RunDescription:
    """A run's row of sqlmine.runs, and its result tables by kind."""

    def __init__(self, run: dict[str, Any], tables: Mapping[str, Relation]) -> None:
        self.run = run
        self.tables = tables

    @contextmanager
    def open_read_transaction(self) -> Iterator[None]:
        """Open a transaction in which every table must belong to this run, not to a later one of the session."""
        with ExitStack() as stack:
            for table in self.tables.values():
                stack.enter_context(table.open_read_transaction(follows_own_runs=False))
            yield
