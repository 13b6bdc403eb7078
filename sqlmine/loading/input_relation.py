"""An input that is open in DuckDB, and the options that name its columns."""

import csv
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import duckdb

from sqlmine.errors import InvalidOptionError, InvalidSourceError

# The options that name columns, grouped by type inference rule. Items and labels stay text.
TEXT_OPTIONS = ("item", "label", "levels")
ID_OPTIONS = ("basket", "group_by", "customer", "id", "sequence", "site")
MEASURE_OPTIONS = ("value", "period", "ordered_by", "features", "attributes", "target", "weight")
COLUMN_OPTIONS = (*TEXT_OPTIONS, *ID_OPTIONS, *MEASURE_OPTIONS)
_SINGLE_COLUMN_OPTIONS = ("label", "period", "ordered_by", "target", "weight")


def quote_literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def normalize_name(name: str) -> str:
    return " ".join(name.split()).casefold()


def parse_column_names(value: str | list[str] | None, columns: Collection[str] = ()) -> list[str]:
    """Parse the column names in an option value. On the command line, a list is '{member,day}' or member,day."""
    names = [value] if isinstance(value, str) else list(map(str, value or []))
    if len(names) == 1 and names[0] not in columns:
        list_text = names[0][1:-1] if names[0].startswith("{") and names[0].endswith("}") else names[0]
        return next(csv.reader([list_text], skipinitialspace=True, escapechar="\\"), [])
    return names


@dataclass
class InputRelation:
    name: str
    connection: duckdb.DuckDBPyConnection
    text_path: Path
    """A temporary file for the input as UTF-8 text, with Unix line endings."""
    options: Mapping[str, Any]
    required_options: tuple[str, ...]
    emit_warning: Callable[[str], None]
    query: str = ""
    """A DuckDB query that returns the rows. `columns` maps each name to a generated one, such as c0."""
    columns: dict[str, str] = field(default_factory=dict)
    types: dict[str, str] = field(default_factory=dict)
    """The DuckDB type of each typed column. The other columns are text to be parsed."""
    columns_by_option: dict[str, list[str]] = field(default_factory=dict)
    """Both the explicit and the inferred columns."""
    diagnose_error: Callable[[], None] = lambda: None
    """Raises a more specific error than DuckDB's, if it can determine the cause."""

    def raise_error(self, cause: str, hint: str) -> NoReturn:
        raise InvalidSourceError(f"{self.name} {cause}", hint) from None

    def fetch_row(self, query: str) -> Any:
        return self.connection.execute(f"{query} LIMIT 1").fetchone()

    def fetch_sample(self) -> dict[str, list[Any]]:
        query = f"SELECT {', '.join(self.columns.values())} FROM ({self.query}) LIMIT 2000"
        rows = self.connection.execute(query).fetchall()
        return {name: [row[index] for row in rows] for index, name in enumerate(self.columns)}

    def select_from(self, from_clause: str, is_typed: bool = True) -> None:
        descriptions = self.connection.execute(f"DESCRIBE FROM {from_clause}").fetchall()
        self.columns = {name: f"c{index}" for index, (name, *_) in enumerate(descriptions)}
        self.types = {name: type_name for name, type_name, *_ in descriptions if is_typed or type_name.endswith("[]")}
        self.query = f"FROM {from_clause} AS input_rows ({', '.join(self.columns.values())})"

    def rename_columns(self, new_names: Mapping[str, str]) -> None:
        self.columns = {new_names.get(name, name): column for name, column in self.columns.items()}
        self.types = {new_names.get(name, name): type_name for name, type_name in self.types.items()}

    def is_list_column(self, name: str) -> bool:
        return self.types.get(name, "").endswith("[]")

    def get_columns(self, *option_names: str) -> list[str]:
        return [name for option in option_names for name in self.columns_by_option.get(option, [])]

    def resolve_option(self, option: str, value: Any) -> list[str]:
        """Return the header names that match an option's value, ignoring case and whitespace."""
        names = parse_column_names(value, self.columns)
        if option in _SINGLE_COLUMN_OPTIONS and len(names) > 1:
            raise InvalidOptionError(
                f"{option} takes one column, but received {' and '.join(names)}",
                "Pass one column. To combine several, load the file and mine a query.",
            )
        matches = ([key for key in self.columns if normalize_name(key) == normalize_name(name)] for name in names)
        return [keys[0] if len(keys) == 1 else name for name, keys in zip(names, matches, strict=True)]

    def format_columns(self) -> str:
        return f"The columns are {', '.join(self.columns)}."

    def require_columns(self, names: Iterable[str]) -> None:
        if name := next((name for name in names if name not in self.columns), None):
            raise InvalidOptionError(f'column "{name}" is not in {self.name}', self.format_columns())
