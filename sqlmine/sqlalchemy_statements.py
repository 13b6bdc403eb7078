"""Compiles SQLAlchemy statements for a psycopg connection."""

from typing import Any

import psycopg
from sqlalchemy import FromClause
from sqlalchemy.dialects.postgresql import psycopg as postgresql
from sqlalchemy.exc import SQLAlchemyError

from sqlmine.errors import InvalidOptionError, InvalidSourceError


def compile_to_text(source: Any) -> str:
    """Compile a select or a table to one query, with its parameters as literals."""
    statement = source.select() if isinstance(source, FromClause) else source
    dialect = postgresql.dialect(paramstyle="named")  # type: ignore[no-untyped-call]
    dialect._backslash_escapes = False  # assumes standard_conforming_strings = on
    try:
        statement.compile(dialect=dialect).construct_params()  # an unbound parameter would compile to NULL
        return str(statement.compile(dialect=dialect, compile_kwargs={"literal_binds": True}))
    except SQLAlchemyError as error:
        raise InvalidSourceError(
            f"the select cannot be compiled to SQL: {error.args[0]}", "Bind each parameter, or pass the name of a view."
        ) from error


def compile_with_parameters(statement: Any, parameters: Any) -> tuple[str, dict[str, Any]]:
    """Return the SQL text, and the parameter values after the bind processors of their column types."""
    dialect = postgresql.dialect(dbapi=psycopg)  # type: ignore[no-untyped-call]
    compiled = statement.compile(dialect=dialect)
    if not hasattr(compiled, "construct_expanded_state"):
        return str(compiled), {}
    if compiled.prefetch:
        raise InvalidOptionError(
            f"the default of {compiled.prefetch[0]} is set in Python", "Pass its value, or use a SQLAlchemy connection."
        )
    expanded = compiled.construct_expanded_state(parameters)
    converters = {
        compiled.escaped_bind_names.get(name, name): bind.type.dialect_impl(dialect).bind_processor(dialect)
        for bind, name in compiled.bind_names.items()
    } | dict(expanded.processors)
    return expanded.statement, {
        name: convert(value) if (convert := converters.get(name)) else value
        for name, value in expanded.parameters.items()
    }
