"""Converts a file, a data frame, a query or a filtered table to a relation that a routine can read."""

import os
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping, MappingView
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from psycopg import sql

from sqlmine.errors import Error, InvalidOptionError, InvalidSourceError, translate_errors
from sqlmine.loading import ROW_NUMBER_COLUMN, describe_source
from sqlmine.options import FileOptions
from sqlmine.session import Session
from sqlmine.tables import FrameOrder, Relation, RunDescription

if TYPE_CHECKING:
    import sqlalchemy


class DataFrame(Protocol):
    """A pandas, polars or Arrow table."""

    @property
    def columns(self) -> Any: ...


Data: TypeAlias = "str | os.PathLike[str] | DataFrame | Iterable[Iterable[Any]] | sqlalchemy.Selectable"
Source: TypeAlias = "Data | Relation | RunDescription | None"
_FILE_SUFFIX_PATTERN = re.compile(
    r"\.(csv|tsv|txt|dat|spmf|gz|xls[xmb]?|ods|parquet|jsonl?|ndjson|arff)$", re.IGNORECASE
)


@dataclass(frozen=True)
class SourceRelation:
    arguments: dict[str, Any]
    """The procedure's arguments."""
    source_name: str | None
    """The user's name for a source that a temporary relation replaces."""
    frame_order: FrameOrder | None
    other_source_name: str | None


def _is_table(source: object) -> bool:
    """A schema-qualified table name resembles a file name, so the suffix identifies a file that is missing."""
    if not isinstance(source, str) or os.path.isfile(source):  # noqa: PTH113  (Path.is_file raises on a long name)
        return False
    return source.endswith('"') or not (
        source == "-" or "/" in source or os.sep in source or _FILE_SUFFIX_PATTERN.search(source)
    )


def get_query_text(source: object) -> str | None:
    """Return the SQL text of a SQLAlchemy selectable or a Relation, and None for any other source."""
    if isinstance(source, Relation):
        return f"SELECT * FROM {source.name} AS result"
    if not type(source).__module__.startswith("sqlalchemy"):
        return None
    from sqlmine.sqlalchemy_statements import compile_to_text

    return compile_to_text(source)


@contextmanager
def _open_staging_table(
    session: Session, data: object, role: str, options: dict[str, Any], load_options: Mapping[str, Any]
) -> Iterator[str]:
    from sqlmine.loading.loader import load_for_mining

    # Unlogged, not temporary: parallel workers can read it. It never outlives the transaction.
    table = f"sqlmine_file_{secrets.token_hex(6)}"
    options |= load_for_mining(session, data, table, role, {**options, **load_options})
    yield table
    session.execute(f"DROP TABLE {table}")


@contextmanager
def _open_temporary_view(session: Session, query: str) -> Iterator[str]:
    view = f"sqlmine_rows_{secrets.token_hex(6)}"
    try:
        with translate_errors():
            session.execute("SELECT sqlmine_internal.create_temporary_view(%s, %s)", [view, query])
    except Error as error:
        compares_text = error.sqlstate == "42883" and "text" in error.message.split()
        hint = "Cast the text, or quote the value. A file's column is text unless all its cells are numbers or dates."
        raise InvalidSourceError(
            f"the query or the where condition is invalid: {error.message}", hint if compares_text else error.hint
        ) from error
    yield view
    session.execute("SELECT sqlmine_internal.drop_temporary_view(%s)", [view])


def _build_filter_query(session: Session, relation: str, where: str) -> str:
    """Build a SELECT in which `Quantity > 0` resolves to the column "Quantity" despite SQL's case folding."""
    columns = session.fetch_value(
        "SELECT ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 "
        "AND NOT attisdropped ORDER BY attnum)",
        [relation],
    )
    lowercase_names = [name.lower() for name in columns]
    aliases = [
        sql.SQL(", {} AS {}").format(sql.Identifier(name), sql.Identifier(name.lower()))
        for name in columns
        if name != name.lower() and lowercase_names.count(name.lower()) == 1
    ]
    column_list = sql.SQL(", ").join(map(sql.Identifier, columns)).as_string()
    alias_list = sql.Composed(aliases).as_string()
    return f"SELECT {column_list} FROM (SELECT *{alias_list} FROM {relation}) source WHERE ({where}\n)"


def _select_column_options(options: Mapping[str, Any]) -> dict[str, Any]:
    names = ("basket", "item", "sequence", "ordered_by", "group_by", "features", "customer", "label")
    return {name: options[name] for name in names if options.get(name)}


def _get_model_columns(session: Session, result_table: str) -> dict[str, Any]:
    """Return the column options of the run that wrote `result_table`."""
    options = session.fetch_value(
        "SELECT sqlmine_internal.get_result_metadata(pg_catalog.to_regclass(%s)) -> 'options'", [result_table]
    )
    return _select_column_options(options or {})


def _get_frame_order(session: Session, data_frame: Any, arguments: dict[str, Any]) -> FrameOrder:
    """Without an id, a point's id is its row number in the frame, also under a where condition."""
    arguments["id"] = arguments.get("id") or ROW_NUMBER_COLUMN
    statement = sql.SQL("SELECT pg_catalog.array_agg({} ORDER BY {}) FROM {}").format(
        sql.Identifier(ROW_NUMBER_COLUMN), sql.Identifier(arguments["id"]), sql.SQL(arguments["source"])
    )
    try:
        with session.open_transaction():
            row_numbers = session.fetch_value(statement)
    except Error:
        # The routine reports an id column that is missing or not sortable.
        row_numbers = None
    return FrameOrder(row_numbers or [], data_frame.index if hasattr(data_frame, "iloc") else None)


def _convert_list_like(value: Any) -> Any:
    """Convert a Series, an Index, an array, an iterator or a mapping view to a list."""
    is_list_like = getattr(value, "ndim", None) == 1 or isinstance(value, Iterator | MappingView | range)
    return list(value) if is_list_like else value


@contextmanager
def open_source_relation(
    session: Session, routine: str, source: Source, options: Mapping[str, Any], model: str | None = None
) -> Iterator[SourceRelation]:
    """Yield the routine's arguments. A file inherits the column options of `model`, if it has those columns."""
    arguments = {name: _convert_list_like(value) for name, value in options.items()}
    query, where = arguments.pop("query", None), arguments.pop("where", None)
    file_options = {name: arguments.pop(name, None) for name in FileOptions.__annotations__}
    if (source is not None and query is not None) or (source is None and query is None and where):
        raise InvalidOptionError(
            "exactly one of source and query is required", "Pass a file or a table, or else a query."
        )
    if isinstance(source, Relation) and not source.name.startswith("("):
        source = source.name
    query = query or get_query_text(source)
    if any(file_options.values()) and (query or _is_table(source)):
        raise InvalidOptionError(
            f"{next(name for name, value in file_options.items() if value)} applies only to files and data frames",
            "Omit it for a table or a query.",
        )

    labels_frame_rows = (
        routine in ("dbscan", "assign_clusters")
        and not query
        and (hasattr(source, "columns") or hasattr(source, "ndim"))
    )
    source_names: dict[str, str] = {}
    source_name = "the query" if query else describe_source(source)
    try:
        with translate_errors(), ExitStack() as stack:

            def resolve_table(data: Any, role: str, routine_options: dict[str, Any], **extra_load_options: Any) -> str:
                if _is_table(data) or isinstance(data, Relation):
                    return str(getattr(data, "name", data))
                table = stack.enter_context(
                    _open_staging_table(session, data, role, routine_options, extra_load_options)
                )
                source_names[table] = describe_source(data)
                return table

            def create_view(select: str) -> str:
                view = stack.enter_context(_open_temporary_view(session, select))
                source_names[view] = source_name
                return view

            if query is not None:
                arguments["source"] = create_view(query)
            elif source is not None:
                model_columns = _get_model_columns(session, model) if model and not _is_table(source) else {}
                if routine == "recommend_baskets" and "sequence" in model_columns:
                    raise InvalidOptionError(
                        f"{model} predicts the next event of one history, and takes no source",
                        "Call recommend with the events in order (--items for each).",
                    )
                arguments["source"] = resolve_table(
                    source,
                    routine,
                    arguments,
                    where=where,
                    model_columns=model_columns,
                    adds_row_numbers=labels_frame_rows,
                    **file_options,
                )
            if where:
                relation = session.fetch_value("SELECT %s::regclass::text", [arguments["source"]])
                arguments["source"] = create_view(_build_filter_query(session, relation, where))
            if arguments.get("other_source") is not None:
                arguments["other_source"] = resolve_table(
                    arguments["other_source"],
                    routine,
                    dict(arguments),
                    model_columns=_select_column_options(arguments),
                    **file_options,
                )
            if arguments.get("taxonomy") is not None:
                arguments["taxonomy"] = resolve_table(arguments["taxonomy"], "taxonomy", {})
            if arguments.get("label_source") is not None:
                # As an item column, the key stays text.
                columns = {"item": arguments.get("label_key") or arguments.get("item"), "label": arguments.get("label")}
                arguments["label_source"] = resolve_table(arguments["label_source"], "label_source", columns)
                arguments |= {"label_key": columns["item"], "label": columns["label"]}
            if join_sources := arguments.get("join_with"):
                join_options = {"id": arguments.get("id")}
                join_sources = join_sources if isinstance(join_sources, list | tuple) else [join_sources]
                arguments["join_with"] = [
                    resolve_table(join_source, routine, dict(join_options), model_columns=join_options)
                    for join_source in join_sources
                ]
            if source_names and arguments.get("period"):
                raise InvalidOptionError(
                    "period requires tables that refresh can read again, not a file, a query or a where condition",
                    "Load the file (sqlmine load), or create a view, and pass its name.",
                )
            source_description = f"{source_name} where {where}" if where else source_name
            frame_order = _get_frame_order(session, source, arguments) if labels_frame_rows else None
            yield SourceRelation(
                arguments,
                source_description if arguments.get("source") in source_names else None,
                frame_order,
                source_names.get(arguments.get("other_source", "")),
            )
    except Error as error:
        error.replace_relation_names(source_names)
        raise
