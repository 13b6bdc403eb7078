"""Outputs of runs with output=None. Each run has its own tables, which exist while a result refers to them."""

import re
import secrets
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from weakref import ReferenceType, WeakKeyDictionary, ref

import psycopg
from psycopg import sql

from sqlmine.session import Session

DEFAULT_OUTPUT = "last_run"
PRIVATE_OUTPUT_PREFIX = "sqlmine_tmp_"


@dataclass
class PrivateOutput:
    """A handle: the tables of this output may be dropped once nothing refers to it."""

    name: str


@dataclass
class _Registry:
    """Entries outlive their tables, because the caller's rollback may undo a DROP or a later run."""

    handles: dict[str, ReferenceType[PrivateOutput]] = field(default_factory=dict)
    history: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each kind of result: the table of each output, oldest first."""
    latest: dict[str, PrivateOutput] = field(default_factory=dict)
    """Strong references to the outputs that `last_run` resolves to."""


# By connection, because several Database objects may borrow the same one.
_REGISTRIES: WeakKeyDictionary[psycopg.Connection[object], _Registry] = WeakKeyDictionary()
# More runs than the lock table allows in one transaction.
_MAX_RELEASED_OUTPUTS = 500


def _get_alias(kind: str) -> str:
    return DEFAULT_OUTPUT if kind == "itemized" else f"{DEFAULT_OUTPUT}_{kind}"


class PrivateOutputs:
    """The private outputs of one connection."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._registry = _REGISTRIES.setdefault(session.connection, _Registry())

    def create_output(self) -> PrivateOutput:
        pid = 0 if self._session.is_pooled else self._session.connection.info.backend_pid
        return self._get_handle(f"{PRIVATE_OUTPUT_PREFIX}{pid}_{int(time.time())}_{secrets.token_hex(4)}")

    def _get_handle(self, name: str) -> PrivateOutput:
        reference = self._registry.handles.get(name)
        output = (reference and reference()) or PrivateOutput(name)
        self._registry.handles[name] = ref(output)
        return output

    def find_latest_output(self, kind: str) -> PrivateOutput | None:
        """Return the output that `last_run` resolves to, in a call that reads a table of this kind."""
        for name, table in reversed(self._registry.history.get(kind, {}).items()):
            with self._session.open_transaction():
                if self._session.fetch_value("SELECT pg_catalog.to_regclass(%s) IS NOT NULL", [table]):
                    return self._get_handle(name)
        return None

    def resolve_table(self, name: str) -> str:
        """Resolve an alias such as last_run_rules to its table. Any other name is returned unchanged."""
        if match := re.fullmatch(rf"{DEFAULT_OUTPUT}(?:_(\w+))?", name):
            kind = match[1] or "itemized"
            if output := self.find_latest_output(kind):
                return self._registry.history[kind][output.name]
        return name

    def set_latest_tables(self, output: PrivateOutput, tables: dict[str, str]) -> None:
        """Point `last_run_<kind>` at these tables. In SQL it is a temporary view, which a pooler would share."""
        for kind, table in tables.items():
            self._registry.latest[kind] = output
            self._registry.history.setdefault(kind, {})[output.name] = table
            if not self._session.is_pooled:
                self._session.execute(
                    "SELECT sqlmine_internal.drop_temporary_view(%s), sqlmine_internal.create_temporary_view(%s, %s)",
                    [_get_alias(kind), _get_alias(kind), f"TABLE {table}"],
                )

    def forget_latest_tables(self, kinds: Iterable[str]) -> None:
        for kind in kinds:
            self._registry.latest.pop(kind, None)
            if self._registry.history.pop(kind, None):
                self._session.execute("SELECT sqlmine_internal.drop_temporary_view(%s)", [_get_alias(kind)])

    def drop_unused_outputs(self) -> None:
        """Drop this connection's unreferenced outputs, and those of closed connections."""
        names = [name for name, handle in self._registry.handles.items() if handle() is None]
        self._drop_outputs(names)
        for name in names[:-_MAX_RELEASED_OUTPUTS]:
            del self._registry.handles[name]
            for tables in self._registry.history.values():
                tables.pop(name, None)

    def drop_latest_outputs(self) -> bool:
        """Drop the outputs that `last_run` resolves to, and return whether there were any."""
        kinds = list(self._registry.history)
        names = [output.name for output in map(self.find_latest_output, kinds) if output]
        self.forget_latest_tables(kinds)
        if names:
            self._drop_outputs(names)
        return bool(names)

    def drop_all_outputs(self) -> None:
        self.forget_latest_tables(list(self._registry.history))
        self._drop_outputs(list(self._registry.handles))
        self._registry.handles.clear()

    def has_outputs(self) -> bool:
        return bool(self._registry.handles)

    def _drop_outputs(self, names: list[str]) -> None:
        self._session.execute(sql.SQL("SELECT sqlmine_internal.drop_private_outputs({}::text[])").format(names))
