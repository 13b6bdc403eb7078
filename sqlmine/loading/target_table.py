"""The table that a load creates or replaces."""

import json
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from psycopg import sql

from sqlmine.errors import InvalidOptionError, OutputConflictError
from sqlmine.install import require_same_build
from sqlmine.session import Session

_COMMENT_PREFIX = "Loaded by sqlmine"
_CONSTRAINT_NAME = "sqlmine_result_loaded"
# A load requires sqlmine's routines only if this is true, so it cannot call has_unready_subscribers.
_HAS_SUBSCRIBERS_QUERY = """SELECT EXISTS (SELECT FROM pg_catalog.pg_replication_slots
                                          WHERE plugin = 'pgoutput' AND database = pg_catalog.current_database())"""


def _require_replaceable(session: Session, name: str, table: str, replace: bool) -> None:
    comment = session.fetch_value("SELECT pg_catalog.obj_description(%s::regclass, 'pg_class')", [name])
    if not (comment or "").startswith(_COMMENT_PREFIX):
        raise OutputConflictError(f"{table} already exists, and sqlmine did not load it", "Choose another table name.")
    if not replace:
        raise OutputConflictError(f"{table} already exists", "Pass replace=True (--replace), or choose another name.")
    require_same_build(session)
    if not session.fetch_value("SELECT sqlmine_internal.can_replace_loaded_table(%s)", [name]):
        raise OutputConflictError(
            f"{table} already exists, and belongs to another role", "Choose another name, or SET ROLE to the owner."
        )


def _mark_loaded_table(session: Session, name: str, origin: str, columns: list[str]) -> None:
    """Mark the table as replaceable, and record its loaded columns as result tables do (sql/results/metadata.sql)."""
    table = sql.SQL(name)
    session.execute(sql.SQL("COMMENT ON TABLE {} IS {}").format(table, f"{_COMMENT_PREFIX} from {origin}"))
    if not session.fetch_value(
        "SELECT EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE conrelid = %s::regclass AND conname = %s)",
        [name, _CONSTRAINT_NAME],
    ):
        session.execute(f"ALTER TABLE {name} ADD CONSTRAINT {_CONSTRAINT_NAME} CHECK (true) NO INHERIT NOT VALID")
    metadata = json.dumps({"version": 1, "columns": columns})
    session.execute(sql.SQL("COMMENT ON CONSTRAINT {} ON {} IS {}").format(sql.SQL(_CONSTRAINT_NAME), table, metadata))


def _copy_distribution(session: Session, staging_name: str, name: str) -> None:
    """Distribute the table as the staging table is, unless it is distributed already."""
    session.execute(
        """SELECT create_distributed_table(%(table)s::regclass, column_to_column_name(logicalrelid, partkey))
           FROM pg_dist_partition WHERE logicalrelid = %(staging)s::regclass
             AND NOT EXISTS (SELECT FROM pg_dist_partition WHERE logicalrelid = %(table)s::regclass)""",
        {"table": name, "staging": staging_name},
    )


@contextmanager
def open_load_target(
    session: Session, table: str, origin: str, replace: bool, distribute: bool = False
) -> Iterator[Callable[[str], str]]:
    """Yield a function that creates a table from its definition, and returns its name. On exit, `table` has its rows.

    A table with user-defined indexes, grants or other objects is preserved, and filled from a staging table.
    """
    *qualifiers, relation = session.fetch_value("SELECT pg_catalog.parse_ident(%s)", [table])
    # CREATE TABLE uses the first schema of the search_path, so a table of that name in a later one is not the target.
    schema = qualifiers[-1] if qualifiers else session.fetch_value("SELECT pg_catalog.current_schema()")
    if schema is None:
        raise InvalidOptionError(f"the search_path has no schema for {table}", "Qualify the name, as in sales.orders.")
    name = new_name = sql.Identifier(*qualifiers[:-1], schema, relation).as_string()
    if session.fetch_value("SELECT pg_catalog.to_regclass(%s) IS NOT NULL", [name]):
        _require_replaceable(session, name, table, replace)
        if session.fetch_value("SELECT sqlmine_internal.is_customized_loaded_table(%s, %s)", [name, distribute]):
            new_name = sql.Identifier(schema, f"sqlmine_file_{secrets.token_hex(6)}").as_string()
        else:
            session.execute(f"DROP TABLE {name}")

    def create_table(definition: str) -> str:
        # An unlogged table is not published.
        session.execute(f"CREATE {'UNLOGGED' * (new_name != name)} TABLE {new_name} {definition}")
        if session.fetch_value(_HAS_SUBSCRIBERS_QUERY):
            require_same_build(session)
            session.execute("SELECT sqlmine_internal.require_replicable_load(%s, %s)", [name, new_name])
        return new_name

    yield create_table

    columns = [column.name for column in session.execute(f"SELECT * FROM {new_name} LIMIT 0").description or []]
    if new_name != name:
        session.execute("SELECT sqlmine_internal.replace_loaded_rows(%s, %s)", [name, new_name])
        if distribute:
            _copy_distribution(session, new_name, name)
        session.execute(f"DROP TABLE {new_name}")
    _mark_loaded_table(session, name, origin, columns)
    session.execute(f"ANALYZE {name}")
