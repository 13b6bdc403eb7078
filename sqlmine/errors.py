"""sqlmine's exceptions, and their SQLSTATEs."""

import re
from collections.abc import Iterator
from contextlib import contextmanager


def redact_passwords(text: str) -> str:
    """Mask the passwords in `text`. An error message may quote a DSN that was passed as another argument."""
    return re.sub(r"(postgres[\w+]*:/+[^:/@\s]*:)\S+(?=@)|(password ?= ?)('[^']*'|\S+)", r"\1\2***", text)


class Error(Exception):
    """The base exception: `message` states the cause, and `hint` the remedy."""

    sqlstate: str | None = None

    def __init__(self, message: str, hint: str | None = None) -> None:
        message = redact_passwords(message)
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\n{self.hint}" if self.hint else self.message

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines instead of a traceback."""
        return f"{type(self).__name__}: {self}".splitlines()

    def replace_relation_names(self, source_names: dict[str, str]) -> None:
        """Replace each temporary relation name in `message` with the name of its file or query."""
        if source_names:
            self.message = re.sub(
                rf"(?:\w+\.)?({'|'.join(source_names)})", lambda match: source_names[match[1]], self.message
            )


class InvalidOptionError(Error, ValueError):
    """An option is missing, out of range, or contradicts another."""

    sqlstate = "SM001"


class UnknownColumnError(Error):
    """An option names a column that the source does not have."""

    sqlstate = "SM002"


class InvalidSourceError(Error):
    """The source is missing or unreadable, or its data cannot be mined."""

    sqlstate = "SM003"


class OutputConflictError(Error):
    """The result tables cannot be created or replaced."""

    sqlstate = "SM004"


class TooManyResultsError(Error):
    """The result would exceed max_results."""

    sqlstate = "SM005"


class UnusableResultError(Error):
    """A stored result is missing, or lacks data that the call requires."""

    sqlstate = "SM006"


class InstallError(Error):
    """The database has no sqlmine or another version, or it cannot be installed or removed."""

    sqlstate = "SM007"


class CancelledError(Error):
    """The run was cancelled, or exceeded statement_timeout."""

    sqlstate = "57014"


class ServerError(Error):
    """The server could not be started or reached, or raised an error with no specific class."""


_ERROR_CLASS_BY_SQLSTATE: dict[str | None, type[Error]] = {
    error_class.sqlstate: error_class for error_class in Error.__subclasses__()
}
# PostgreSQL raises these while it parses the arguments of a call.
_ERROR_CLASS_BY_SQLSTATE |= dict.fromkeys(("42P01", "42602", "3F000"), InvalidSourceError)
_ERROR_CLASS_BY_SQLSTATE |= dict.fromkeys(("22P02", "22003"), InvalidOptionError)


@contextmanager
def translate_errors() -> Iterator[None]:
    import psycopg

    try:
        yield
    except psycopg.Error as cause:
        error_class = _ERROR_CLASS_BY_SQLSTATE.get(cause.sqlstate, ServerError)
        hint = cause.diag.message_hint or cause.diag.message_detail
        if cause.sqlstate == "42P01" and not hint:
            hint = "Check its name and schema. Result table names have a suffix, as in shop_rules or shop_points."
        if str(cause).startswith("failure on connection marked as essential"):
            hint = "Citus lost its connection to that worker. Nothing was changed; retry when the worker is available."
        if "remote node" in str(cause) and "password authentication failed" in str(cause):
            hint = (
                "A Citus node rejected this role. A superuser must add its password to pg_dist_authinfo on each node."
            )
        error = error_class(cause.diag.message_primary or str(cause), hint)
        error.sqlstate = cause.sqlstate
        raise error from cause
