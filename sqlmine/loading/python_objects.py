"""Opens a data frame, a NumPy array or a list of lists in DuckDB."""

from collections.abc import Iterable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from sqlmine.errors import InvalidSourceError
from sqlmine.loading.delimited_text import MISSING_CELL, build_read_csv_call, write_rows
from sqlmine.loading.input_relation import InputRelation
from sqlmine.loading.text_formats import is_basket_per_line


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _read_lists(relation: InputRelation, lists: Iterable[Any]) -> None:
    """Each list is a basket or a sequence. An element of a sequence is an item, or a list of simultaneous items."""
    noun, are_integers = relation.required_options[0], True

    def generate_rows() -> Iterator[list[object]]:
        nonlocal are_integers
        hint = "Pass a list of lists of items, or a data frame, which may be one-hot."
        for number, elements in enumerate(lists, 1):
            if not _is_list(elements):
                raise InvalidSourceError(f"{noun} {number} is {elements!r:.80}, which is not a list of items", hint)
            for position, element in enumerate(list(elements) or [None], 1):
                for item in element if noun == "sequence" and _is_list(element) else [element]:
                    if type(item).__name__ in ("bool", "bool_") or getattr(item, "ndim", None):
                        raise InvalidSourceError(f"{noun} {number} contains a {type(item).__name__}, not an item", hint)
                    is_missing = item is None or type(item).__name__ == "NAType" or item != item
                    are_integers &= is_missing or hasattr(item, "__index__")
                    yield [number, position, MISSING_CELL if is_missing else item]

    write_rows(relation, generate_rows())
    columns = (
        f"c0::bigint AS {noun}, {'c1::bigint AS ordered_by,' * (noun == 'sequence')} c2{'::bigint' * are_integers}"
    )
    relation.select_from(f"(SELECT {columns} AS item FROM {build_read_csv_call(relation, ',', 3)})")


def _read_points(relation: InputRelation, points: Any) -> None:
    write_rows(relation, points.tolist())
    columns = ", ".join(f"c{index}::double AS x{index + 1}" for index in range(points.shape[1]))
    relation.select_from(f"(SELECT {columns} FROM {build_read_csv_call(relation, ',', points.shape[1])})")
    relation.columns_by_option["features"] = list(relation.columns)


def _convert_pandas_column(column: Any) -> Any:
    """DuckDB rejects pandas' sparse, period and interval columns, and converts an array cell to its repr."""
    if hasattr(column.dtype, "fill_value"):
        import numpy

        return numpy.asarray(column)
    if getattr(column.dtype, "categories", column).dtype.name.startswith(("period", "interval")):
        return column.astype(object).map(str, na_action="ignore")
    if column.dtype.name == "object" and any(hasattr(cell_type, "isna") for cell_type in set(map(type, column))):
        return column.map(lambda cell: cell.dropna().tolist() if hasattr(cell, "isna") else cell)
    return column


def _read_pandas_frame(relation: InputRelation, source: Any) -> None:
    # The rows of a frame without a header may be baskets that are padded with missing values.
    shape, sample_rows = relation.options.get("shape"), (row.dropna() for _, row in source.head(500).iterrows())
    if not (shape or relation.options.get("item")) and list(source.columns) == list(range(source.shape[1])):
        shape = "lines" if is_basket_per_line([list(map(str, row)) for row in sample_rows]) else None
    if shape == "lines" and "basket" in relation.required_options:
        return _read_lists(relation, source.itertuples(index=False))
    # A named index contains data.
    index_names = [name for name in source.index.names if name is not None and name not in source.columns]
    data_frame = (source.reset_index(index_names) if index_names else source).rename(columns=str)
    for index, (_, column) in enumerate(list(data_frame.items())):
        if (converted_column := _convert_pandas_column(column)) is not column:
            data_frame.isetitem(index, converted_column)
    # From a sample of an object column, DuckDB could infer a type that rounds the other cells.
    relation.connection.execute(f"SET pandas_analyze_sample = {len(data_frame) + 1}").register("frame", data_frame)
    return relation.select_from("frame")


def read_object(relation: InputRelation, source: Any) -> None:
    source = source.collect() if hasattr(source, "collect") else source
    if hasattr(source, "iloc") and source.ndim == 2:
        _read_pandas_frame(relation, source)
    elif hasattr(source, "__arrow_c_stream__") and hasattr(source, "schema"):
        if hasattr(source, "lazy"):
            # DuckDB rejects polars' Null type.
            source = source.cast({name: str for name, type_name in source.schema.items() if str(type_name) == "Null"})
        # Without the frame's type, DuckDB does not require pyarrow.
        relation.connection.register("stream", SimpleNamespace(__arrow_c_stream__=source.__arrow_c_stream__))
        relation.connection.execute("CREATE TABLE frame AS FROM stream")
        relation.select_from("frame")
    elif (
        "features" in relation.required_options and getattr(source, "ndim", 0) in (1, 2) and source.dtype.kind in "iuf"
    ):
        _read_points(relation, source.reshape(len(source), -1))
    elif "item" in relation.required_options and isinstance(source, Iterable):
        _read_lists(relation, source)
    else:
        relation.raise_error("has no named columns", "Pass a table's name, a file or a data frame.")
