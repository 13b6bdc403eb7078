"""Opens a session on the target of `connect`."""

import os
import platform
import re
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, TypeAlias

import psycopg

from sqlmine.errors import InvalidOptionError, ServerError, translate_errors
from sqlmine.session import Notice, Session

if TYPE_CHECKING:
    import sqlalchemy

Target: TypeAlias = "str | psycopg.Connection[Any] | sqlalchemy.Engine | sqlalchemy.Connection | None"


def _open_connection(dsn: str, resources: ExitStack) -> psycopg.Connection[Any]:
    try:
        dsn_fields = psycopg.conninfo.conninfo_to_dict(dsn)
    except psycopg.ProgrammingError:
        dsn_fields = {"port": "invalid"}
    # libpq's messages would quote the password, or a fragment that an unescaped @ or / moved to another field.
    has_unescaped_delimiter = "://" in dsn and "@" in f"{dsn_fields.get('host', '')[1:]}{dsn_fields.get('dbname', '')}"  # type: ignore[index]
    if has_unescaped_delimiter or not re.fullmatch(r"[\d,]*", str(dsn_fields.get("port", ""))):
        raise InvalidOptionError(
            "the DSN cannot be parsed",
            "Write it as postgresql://user:password@host:5432/database, with no +driver, and "
            "with %40 for an @ in the password and %2F for a /; "
            "or as 'host=... dbname=... user=...'.",
        )
    with translate_errors():
        connection = psycopg.connect(
            dsn, autocommit=True, prepare_threshold=None, client_encoding="utf8", fallback_application_name="sqlmine"
        )
    resources.callback(connection.close)
    return connection


def _open_sqlalchemy_session(target: object, notify: Callable[[Notice], None], resources: ExitStack) -> Session:
    import sqlalchemy

    if not isinstance(target, sqlalchemy.Engine | sqlalchemy.Connection):
        raise TypeError("connect() takes a DSN, a psycopg 3 connection, or a SQLAlchemy engine or connection")
    connection = resources.enter_context(target.connect()) if isinstance(target, sqlalchemy.Engine) else target
    driver_connection = connection.connection.driver_connection
    if not isinstance(driver_connection, psycopg.Connection):
        raise InvalidOptionError(
            f"this engine uses {target.dialect.name}+{target.dialect.driver}, and sqlmine requires psycopg 3",
            "Create the engine with a URL that starts postgresql+psycopg://, or pass a DSN.",
        )
    if connection is not target:
        return Session(driver_connection, notify, None)
    return Session(driver_connection, notify, lambda: connection.in_transaction() or connection.begin())


def require_embedded_support() -> None:
    if platform.system() == "Windows":
        raise ServerError(
            "the embedded server is not available on Windows", "Pass a DSN (--dsn), set SQLMINE_DSN, or use WSL."
        )


def open_session(target: Target, notify: Callable[[Notice], None], resources: ExitStack) -> tuple[Session, str | None]:
    """Return the session, and the DSN of the embedded server if the session uses it."""
    if target is None:
        target = os.environ.get("SQLMINE_DSN") or None
    if target is None:
        require_embedded_support()
        from sqlmine.embedded.server import use_server

        dsn = resources.enter_context(use_server(lambda message: notify(Notice(message, is_advice=True))))
        return Session(_open_connection(dsn, resources), notify, None), dsn
    if isinstance(target, str):
        return Session(_open_connection(target, resources), notify, None), None
    if isinstance(target, psycopg.Connection):
        return Session(target, notify, lambda: None), None
    return _open_sqlalchemy_session(target, notify, resources), None
