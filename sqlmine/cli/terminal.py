"""Prints progress, warnings and errors to standard error. Markup and control characters in data are escaped."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from sqlmine.database import Database, Notice
from sqlmine.errors import Error, redact_passwords
from sqlmine.private_outputs import DEFAULT_OUTPUT
from sqlmine.session import Session

_BLOATED_TABLES_QUERY = """
    SELECT oid::regclass::text FROM pg_class
    WHERE relkind = 'r' AND pg_stat_get_dead_tuples(oid) > 10000
      AND obj_description(oid, 'pg_class') LIKE 'Made by sqlmine%'
"""
_CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_text(text: object, style: str = "") -> Text:
    if not (sys.stdout.encoding or "").lower().startswith("utf"):
        text = str(text).replace("→", "->")
    return Text(_CONTROL_CHARACTER_PATTERN.sub(lambda match: repr(match[0])[1:-1], str(text)), style=style)


def print_message(text: str, style: str = "") -> None:
    Console(stderr=True).print(escape_text(redact_passwords(text), style), soft_wrap=True)


def _convert_options_to_flags(text: str) -> str:
    return re.sub(r"\b(\w+) => (?=[\w'])(?!true \()", lambda match: f"--{match[1].replace('_', '-')} ", text)


def print_error(error: Error) -> None:
    print_message(f"error: {error.message}", "bold red")
    if error.hint:
        print_message(_convert_options_to_flags(error.hint))


class _CommandDatabase(Database):
    """A command's default output is `last_run`, which persists for the next command."""

    @staticmethod
    def _choose_output(session: Session, output: str | None) -> str | None:
        if output in (None, DEFAULT_OUTPUT) and not session.is_pooled:
            # The lock lasts until the command exits, so that no other command replaces the rows before they are
            # printed.
            session.execute("SELECT pg_advisory_lock(hashtextextended('sqlmine last_run ' || current_schema(), 0))")
        return DEFAULT_OUTPUT if output is None else output


@contextmanager
def open_database(dsn: str | None) -> Iterator[Database]:
    def print_notice(notice: Notice) -> None:
        print_message(_convert_options_to_flags(notice.message), "yellow" if notice.is_advice else "dim")

    with _CommandDatabase(dsn, print_notice) as db:
        yield db
        if db.embedded_dsn:
            # The embedded server stops too soon for autovacuum to reclaim the rows that a run replaced.
            for (table,) in db.execute(_BLOATED_TABLES_QUERY):
                db.session.execute(f"VACUUM (SKIP_LOCKED) {table}")
