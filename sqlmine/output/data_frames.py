"""Reads a relation as NumPy columns. Creating a Python object per cell would take longer than the mining."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy
import numpy.typing
import psycopg
from psycopg import sql
from psycopg.adapt import Transformer
from psycopg.pq import Format

from sqlmine.errors import UnusableResultError
from sqlmine.session import Session
from sqlmine.tables import Relation

if TYPE_CHECKING:
    import pandas
    import polars

Column = numpy.typing.NDArray[Any]

_BATCH_ROW_COUNT = 250_000
# For each type: its binary send function, the sentinel for NULL, and the NumPy dtype.
_NUMERIC_ENCODINGS = {
    "bigint": ("int8send", -(2**63), ">i8"),
    "integer": ("int4send", -(2**31), ">i4"),
    "double precision": ("float8send", "NaN", ">f8"),
}


def _build_batch_aggregate(name: str, type_name: str) -> str:
    """Build an aggregate expression that serializes a batch of cells as one value."""
    cell = f"{sql.Identifier(name).as_string()}::{type_name}"
    if type_name in _NUMERIC_ENCODINGS:
        send_function, null_sentinel, _ = _NUMERIC_ENCODINGS[type_name]
        return f"string_agg({send_function}(coalesce({cell}, '{null_sentinel}')), '')"
    if type_name.endswith("[]"):
        return f"string_agg(textsend(coalesce({cell}::text, '')), decode('00', 'hex'))"
    return f"array_agg({cell})"


def _decode_batches(batches: list[Any], type_name: str, session: Session) -> Column:
    if type_name in _NUMERIC_ENCODINGS:
        _, null_sentinel, dtype = _NUMERIC_ENCODINGS[type_name]
        numbers = numpy.frombuffer(b"".join(batches), dtype).astype(dtype[1:])
        is_null = numbers == null_sentinel if isinstance(null_sentinel, int) else numpy.False_
        return numpy.where(is_null, numpy.nan, numbers) if is_null.any() else numbers

    if type_name.endswith("[]"):
        cells = [cell for batch in batches for cell in batch.split(b"\0")]
        # Antecedents and consequents repeat, so each distinct array is parsed once.
        loader = Transformer(session.connection).get_loader(
            psycopg.postgres.types[type_name[:-2]].array_oid, Format.TEXT
        )
        parsed = {cell: loader.load(cell) if cell else None for cell in set(cells)}
        cells = list(map(parsed.__getitem__, cells))
    else:
        cells = [cell for batch in batches for cell in batch]
    return numpy.fromiter(cells, bool if type_name == "boolean" and None not in cells else object, len(cells))


def read_columns(session: Session, relation: str, types: Mapping[str, str]) -> dict[str, Column]:
    """Rows with equal arrays share one list."""
    aggregates = ", ".join(_build_batch_aggregate(name, type_name) for name, type_name in types.items())
    numbered_query = (
        f'SELECT *, (row_number() OVER () / {_BATCH_ROW_COUNT}) AS "batch number" FROM {relation} AS result'
    )
    query = f'SELECT {aggregates}, "batch number" FROM ({numbered_query}) numbered GROUP BY "batch number"'
    # The rollback restores the settings. With less work_mem, the batches would spill to disk.
    with session.open_transaction(), session.connection.transaction(force_rollback=True):
        session.execute("SET LOCAL work_mem = '256MB'; SET LOCAL jit = off")
        batches = session.cursor().execute(query.encode(), binary=True, prepare=False).fetchall()
    batches.sort(key=lambda batch: batch[-1])
    return {
        name: _decode_batches([batch[index] for batch in batches], type_name, session)
        for index, (name, type_name) in enumerate(types.items())
    }


def _read_ordered_columns(table: Relation) -> dict[str, Any]:
    with table.open_read_transaction():
        if table.frame_order is None:
            return read_columns(table.session, table.name, table.columns)
        columns = read_columns(table.session, f"(SELECT * FROM {table.name} ORDER BY id)", table.columns)
    row_numbers = table.frame_order.row_numbers
    if len(columns["id"]) != len(row_numbers):
        raise UnusableResultError(
            f"{table.name} has {len(columns['id']):,} rows, but the input data frame had {len(row_numbers):,}",
            "Repeat the run.",
        )
    order = sorted(range(len(row_numbers)), key=row_numbers.__getitem__)
    return {name: values[order] for name, values in columns.items()}


def to_pandas(table: Relation) -> "pandas.DataFrame":
    """If the input was a data frame, the labels have its row order and index."""
    import pandas

    index = None
    if table.frame_order and table.frame_order.index is not None:
        index = table.frame_order.index.take([number - 1 for number in sorted(table.frame_order.row_numbers)])
    return pandas.DataFrame(_read_ordered_columns(table), index=index, copy=False)


def to_polars(table: Relation) -> "polars.DataFrame":
    import polars

    columns = _read_ordered_columns(table)
    return polars.DataFrame({name: list(cells) if cells.dtype == object else cells for name, cells in columns.items()})


def to_mlxtend(table: Relation) -> "pandas.DataFrame":
    """Convert itemsets or rules to mlxtend's columns, after any group_by columns."""
    names = list(table.columns)
    item_column = next((name for name in ("items", "antecedent") if table.columns.get(name, "").endswith("[]")), None)
    if item_column is None or "support" not in names or "kind" in names[names.index(item_column) :]:
        raise UnusableResultError(
            f"{table.name} contains neither itemsets nor rules", "to_mlxtend supports only those."
        )
    group_columns = "".join(f"r.{sql.Identifier(name).as_string()}, " for name in names[: names.index(item_column)])
    itemsets_query = f"SELECT {group_columns} support, items AS itemsets FROM {table.name} r"
    rules_query = f"""
        SELECT {group_columns} antecedent AS antecedents, consequent AS consequents,
               support * antecedent_count / count AS "antecedent support",
               support * consequent_count / count AS "consequent support",
               support, confidence, lift, 1::float8 AS representativity, leverage, conviction,
               zhang AS zhangs_metric, jaccard, certainty, kulczynski
        FROM {table.name} r, sqlmine.measures(count, antecedent_count, consequent_count, count / support)"""
    data_frame = to_pandas(table.derive_relation(itemsets_query if item_column == "items" else rules_query))
    for name in {"itemsets", "antecedents", "consequents"} & set(data_frame):
        data_frame[name] = data_frame[name].map(frozenset)
    return data_frame
