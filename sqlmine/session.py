"""A connection wrapper that manages transactions, runs statements and forwards notices."""

import json
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import Any

import psycopg
from psycopg import sql
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from sqlmine.errors import translate_errors
from sqlmine.options import LIST_OPTION_NAMES, split_single_value

Statement = str | sql.Composable
Parameters = Sequence[Any] | Mapping[str, Any] | None

_WARNING_SQLSTATE = "SM100"
_PROGRESS_DELAY_SECONDS = 1.5
_logger = logging.getLogger("sqlmine")


@dataclass(frozen=True)
class Notice:
    """A message from a run: a warning if `is_advice`, and otherwise progress."""

    message: str
    is_advice: bool
    elapsed_seconds: float = field(default=0, compare=False)
    """The time since the server began the call."""


def log_notice(notice: Notice) -> None:
    """Log the notice. In a terminal or a notebook, also print a long call's progress unless logging is configured."""
    _logger.log(logging.WARNING if notice.is_advice else logging.INFO, notice.message)
    is_configured = _logger.level != logging.NOTSET or _logger.isEnabledFor(logging.INFO)
    is_interactive = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if (
        not notice.is_advice
        and notice.elapsed_seconds >= _PROGRESS_DELAY_SECONDS
        and is_interactive
        and not is_configured
    ):
        print(f"[{notice.elapsed_seconds:.0f} s] {notice.message}", file=sys.stderr)


def build_literal(value: object) -> sql.Composable:
    """Return an untyped literal, so that the routine's parameter determines the type: 0.07 stays exactly 0.07."""
    if isinstance(value, sql.Composable):
        return value
    if isinstance(value, list | tuple | set | frozenset):
        quoted_elements = ('"' + str(element).replace("\\", "\\\\").replace('"', '\\"') + '"' for element in value)
        return sql.Literal("{" + ",".join(quoted_elements) + "}")
    if isinstance(value, dict):
        return sql.Literal(json.dumps(value, default=float))
    if isinstance(value, timedelta):
        return sql.Literal(f"{value.total_seconds():f} seconds")
    return sql.Literal(str(value))


def _to_list(name: str, value: object) -> object:
    """Wrap a single item in a list, unless it is an array literal. An option that needs two is split at commas."""
    if name in ("groups", "runs"):
        value = split_single_value(value)
    is_literal = isinstance(value, str) and value.startswith("{") and value.endswith("}")
    return value if is_literal or isinstance(value, list | tuple | set | frozenset) else [value]


def build_routine_call(routine: str, arguments: Mapping[str, object]) -> sql.Composed:
    named_arguments = [
        sql.SQL("{} => {}").format(
            sql.Identifier(name), build_literal(_to_list(name, value) if name in LIST_OPTION_NAMES else value)
        )
        for name, value in arguments.items()
        if value is not None
    ]
    return sql.SQL("sqlmine.{}({})").format(sql.Identifier(routine), sql.SQL(", ").join(named_arguments))


class Session:
    def __init__(
        self,
        connection: psycopg.Connection[Any],
        notify: Callable[[Notice], None],
        join_transaction: Callable[[], object] | None,
    ) -> None:
        """If `join_transaction` is set, the caller owns the connection and commits."""
        self.connection = connection
        self.notify = notify
        self._join_transaction = join_transaction
        self._lock = threading.RLock()
        self.own_run_uuids: set[str] = set()
        """The UUIDs of this session's runs that rewrote a named output. Its earlier results read the new rows."""

    @property
    def is_borrowed(self) -> bool:
        return self._join_transaction is not None

    @cached_property
    def is_pooled(self) -> bool:
        """A pooler reports its own process id, and may assign each transaction to a different backend."""
        return bool(self.fetch_value("SELECT pg_catalog.pg_backend_pid()") != self.connection.info.backend_pid)

    def cursor(self) -> psycopg.Cursor[tuple[Any, ...]]:
        return psycopg.Cursor(self.connection, row_factory=tuple_row)

    @contextmanager
    def open_transaction(self) -> Iterator[None]:
        """Open a transaction, or a savepoint in the caller's transaction so that a failure preserves their work.

        A lock serializes the threads that share the session, because a connection has only one transaction.
        """
        with self._lock, translate_errors():
            if self._join_transaction and not self.connection.autocommit:
                self._join_transaction()
                if self.connection.info.transaction_status == TransactionStatus.IDLE:
                    self.execute("SELECT")
            with self.connection.transaction():
                # Statements are sent in UTF-8, which a borrowed connection may not use.
                encoding = self.connection.info.parameter_status("client_encoding")
                if encoding != "UTF8":
                    self.execute("SET LOCAL client_encoding = UTF8")
                yield
                if encoding != "UTF8":
                    self.execute("SELECT pg_catalog.set_config('client_encoding', %s, true)", [encoding])

    def execute(self, statement: Statement, parameters: Parameters = None) -> psycopg.Cursor[tuple[Any, ...]]:
        query = statement.encode() if isinstance(statement, str) else statement.as_bytes(self.connection)
        return self.cursor().execute(query, parameters, prepare=False)

    def fetch_value(self, statement: Statement, parameters: Parameters = None) -> Any:
        return self.execute(statement, parameters).fetchall()[0][0]

    @contextmanager
    def forward_notices(self) -> Iterator[None]:
        start_time = time.monotonic()

        def forward_notice(diagnostic: psycopg.errors.Diagnostic) -> None:
            is_advice = diagnostic.sqlstate == _WARNING_SQLSTATE
            self.notify(Notice(diagnostic.message_primary or "", is_advice, time.monotonic() - start_time))

        self.connection.add_notice_handler(forward_notice)
        try:
            yield
        finally:
            self.connection.remove_notice_handler(forward_notice)
