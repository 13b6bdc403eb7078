"""Calls a SQL routine: resolves its source, table arguments and output, and wraps its result."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from psycopg import sql

from sqlmine import install
from sqlmine.errors import InvalidOptionError, UnusableResultError
from sqlmine.private_outputs import DEFAULT_OUTPUT, PRIVATE_OUTPUT_PREFIX, PrivateOutput, PrivateOutputs
from sqlmine.results import Result, ResultTable
from sqlmine.session import Session, build_routine_call
from sqlmine.sources import Source, open_source_relation
from sqlmine.tables import build_table_name

OutputChooser = Callable[[Session, str | None], str | None]
# The arguments that name a table, and the table that each takes from a result.
_KINDS_BY_ARGUMENT = {
    "source": ("prepared", "itemized"),
    "other_source": ("prepared", "itemized"),
    "model": ("related", "points", "transitions", "rules"),
    "rules": ("rules",),
    "taxonomy": ("taxonomy",),
    "bins_from": ("bins",),
    "label_source": ("items",),
}


def _require_lasting_tables(options: Mapping[str, Any]) -> None:
    for name in ("source", "taxonomy", "label_source"):
        if isinstance(table := options.get(name), str) and PRIVATE_OUTPUT_PREFIX in table:
            raise InvalidOptionError(
                f"period requires a {name} that refresh can read again, and {table} ends with this connection",
                "Pass an output to the run that creates it.",
            )


def _select_table(result: Result, argument_name: str) -> ResultTable:
    kinds = _KINDS_BY_ARGUMENT[argument_name]
    if kind := next((kind for kind in kinds if kind in result.tables), None):
        return result.tables[kind]
    raise UnusableResultError(
        f"{argument_name} is a result of {result.run['routine']}, which has no {' or '.join(kinds)} table",
        f"Pass one of its tables, or another result. Its tables are {', '.join(result.tables)}.",
    )


class RoutineCaller:
    def __init__(self, session: Session, private_outputs: PrivateOutputs, choose_output: OutputChooser) -> None:
        """`choose_output` maps the requested output to the one to write; None selects a private output."""
        self.session = session
        self.is_installation_checked = False
        self._private_outputs = private_outputs
        self._choose_output = choose_output

    def resolve_table(self, table: str | ResultTable | Result) -> ResultTable:
        if isinstance(table, Result):
            return _select_table(table, "model")
        return (
            ResultTable(self.session, self._private_outputs.resolve_table(table)) if isinstance(table, str) else table
        )

    def _resolve_output(self, output: str, kind: str) -> PrivateOutput | None:
        return self._private_outputs.find_latest_output(kind) if output == DEFAULT_OUTPUT else None

    def resolve_arguments(self, arguments: Mapping[str, Any], stack: ExitStack) -> dict[str, Any]:
        """Replace result tables with their names. On exit, `stack` verifies that none was replaced during the call."""
        resolved = dict(arguments)
        for name in _KINDS_BY_ARGUMENT:
            if isinstance(resolved.get(name), Result):
                resolved[name] = _select_table(resolved[name], name)
            if isinstance(table := resolved.get(name), ResultTable):
                stack.enter_context(table.open_read_transaction())
                resolved[name] = table if table.name.startswith("(") and name == "source" else table.name
            elif isinstance(table, str):
                resolved[name] = self._private_outputs.resolve_table(table)
        if isinstance(runs := resolved.get("runs"), list | tuple):
            resolved["runs"] = [
                run.output if isinstance(run, Result) else getattr(self._resolve_output(run, "itemsets"), "name", run)
                for run in runs
            ]
        return resolved

    def call_function(self, routine: str, source: Source, options: Mapping[str, Any]) -> ResultTable:
        with self.session.open_transaction(), ExitStack() as stack:
            self.check_installation()
            options = self.resolve_arguments({**options, "source": source}, stack)
            model = options.get("model") or options.get("rules")
            with (
                open_source_relation(self.session, routine, options.pop("source"), options, model) as relation,
                self.session.forward_notices(),
            ):
                call = build_routine_call(routine, relation.arguments).as_string()
                return ResultTable(self.session, f"(SELECT * FROM {call})").materialize_rows()

    def check_installation(self) -> None:
        if not self.is_installation_checked:
            install.require_same_build(self.session)
            self.is_installation_checked = True

    def call_procedure(self, routine: str, arguments: Mapping[str, object]) -> None:
        self.check_installation()
        with self.session.forward_notices():
            self.session.execute(sql.SQL("CALL {}").format(build_routine_call(routine, arguments)))

    def run_procedure(
        self,
        routine: str,
        source: Source,
        output: str | Result | None,
        options: Mapping[str, Any],
        stored_kind: str | None = None,
    ) -> Result:
        """Call a procedure that writes result tables. It reads the table of `stored_kind` in `output`, if set."""
        with self.session.open_transaction(), ExitStack() as stack:
            self.check_installation()
            options = self.resolve_arguments({**options, "source": source}, stack)
            if output is None:
                options["replace"] = True
            if isinstance(output, Result):
                private_output, output = output.private_output, output.output
            elif (output := self._choose_output(self.session, output)) is None:
                private_output = self._private_outputs.create_output()
            else:
                private_output = self._resolve_output(output, stored_kind) if stored_kind else None
            if options.get("period") and not private_output:
                _require_lasting_tables(options)
            output_name = private_output.name if private_output else str(output)
            model = build_table_name(output_name, stored_kind) if stored_kind else options.get("model")
            with open_source_relation(self.session, routine, options.pop("source"), options, model) as relation:
                self.call_procedure(routine, {**relation.arguments, "output": output_name})
                result = Result.fetch_last_run(self.session, relation.source_name, private_output, relation.frame_order)
                if relation.other_source_name:
                    result.run["options"]["other_source"] = relation.other_source_name

            if private_output:
                tables = {kind: table.name for kind, table in result.tables.items()}
                self._private_outputs.set_latest_tables(private_output, tables)
                self._private_outputs.drop_unused_outputs()
            elif output == DEFAULT_OUTPUT:
                self._private_outputs.forget_latest_tables(result.tables)
        if routine == "refresh" or output not in (None, DEFAULT_OUTPUT):
            self.session.own_run_uuids.add(result.run_uuid)
        return result
