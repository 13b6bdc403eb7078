"""Pattern mining inside PostgreSQL and Citus."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sqlmine.errors import (
    CancelledError,
    Error,
    InstallError,
    InvalidOptionError,
    InvalidSourceError,
    OutputConflictError,
    ServerError,
    TooManyResultsError,
    UnknownColumnError,
    UnusableResultError,
)
from sqlmine.version import __version__ as __version__

if TYPE_CHECKING:
    from sqlmine.database import Database, Notice, Result, ResultTable, connect

__all__ = [
    "CancelledError",
    "Database",
    "Error",
    "InstallError",
    "InvalidOptionError",
    "InvalidSourceError",
    "Notice",
    "OutputConflictError",
    "Result",
    "ResultTable",
    "ServerError",
    "TooManyResultsError",
    "UnknownColumnError",
    "UnusableResultError",
    "connect",
]


def __getattr__(name: str) -> Any:
    # Lazy, because importing psycopg takes longer than the rest of `sqlmine --help`.
    if name in __all__:
        return getattr(import_module("sqlmine.database"), name)
    raise AttributeError(f"module 'sqlmine' has no attribute {name!r}")
