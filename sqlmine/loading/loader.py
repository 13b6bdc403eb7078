"""Copies the rows of a file or a frame into a table."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sqlmine.errors import InvalidOptionError
from sqlmine.loading import describe_source
from sqlmine.loading.bulk_copy import copy_rows, stage_rows
from sqlmine.loading.column_inference import infer_columns
from sqlmine.loading.input_relation import InputRelation
from sqlmine.loading.readers import open_input_relation
from sqlmine.loading.target_table import open_load_target
from sqlmine.session import Session

_BASKET_OPTIONS, _EVENT_OPTIONS = ("basket", "item"), ("sequence", "ordered_by", "item")
# The required column options by routine, or by the argument that takes the file. The default is _BASKET_OPTIONS.
_REQUIRED_OPTIONS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("mine_sequences", "pattern_sequences", "count_transitions", "compute_funnel"), _EVENT_OPTIONS),
    **dict.fromkeys(
        ("itemize", "find_segments", "compare_segments", "assign_clusters", "taxonomy", "label_source"), ()
    ),
    **dict.fromkeys(("dbscan", "suggest_eps"), ("features",)),
    "find_substitutes": (*_BASKET_OPTIONS, "customer"),
    "sketch": ("id", "value"),
    "make_taxonomy": ("levels",),
}
_ROLES_WITHOUT_LABEL = ("pattern_sequences", "rule_baskets", "bundles", "evaluate", "recommend_baskets", "explain")


def _require_inferred_options(relation: InputRelation, role: str) -> None:
    has_lists = any(map(relation.is_list_column, relation.get_columns("item")))
    missing = [name for name in relation.required_options if not relation.get_columns(name)]
    if missing := [name for name in missing if not (name == "basket" and has_lists)]:
        names, flags = " and ".join(missing), ", ".join(f"--{name.replace('_', '-')}" for name in missing)
        hint = f"Pass {names} ({flags}). {relation.format_columns()}"
        if relation.required_options == _BASKET_OPTIONS and not relation.options.get("shape"):
            hint += " If those are not column names but items, pass shape => 'lines'."
            hint += " If each names an item, above cells of 0 and 1, pass shape => 'one_hot'."
        hint += " If each row is a case, pass attributes => COLUMNS or target => COLUMN." * (role == "mine_rules")
        raise InvalidOptionError(f"cannot infer {names} from the columns of {relation.name}", hint)


def _require_rows(relation: InputRelation, is_file: bool) -> None:
    """Without rows no type can be inferred, and a comparison would fail with a misleading error."""
    requires_rows = is_file or relation.options.get("where") or relation.get_columns("ordered_by")
    if requires_rows and not relation.fetch_row("FROM input_rows"):
        relation.raise_error("has a header and no rows", "Check that the export is complete.")
    if is_file and "item" in relation.required_options:
        names = [name for name in relation.get_columns(*relation.required_options) if name in relation.columns]
        condition = " AND ".join(f"{relation.columns[name]} IS NOT NULL" for name in names)
        if names and not relation.fetch_row(f"FROM input_rows WHERE {condition}"):
            hint = f"Check that the export is complete, or pass other columns. {relation.format_columns()}"
            relation.raise_error(f"has no rows with a value in {' and '.join(names)}", hint)


def load_for_mining(session: Session, source: object, table: str, role: str, options: dict[str, Any]) -> dict[str, Any]:
    """Load the columns that a run requires. Return the column options, with the names as in the header."""
    reads_events = options.get("sequence") or "sequence" in options.get("model_columns", {})
    reads_events = reads_events or (role == "compare" and options.get("ordered_by"))
    required_options = _REQUIRED_OPTIONS.get(role, _EVENT_OPTIONS if reads_events else _BASKET_OPTIONS)
    if role == "assign_clusters" and hasattr(source, "dtype"):
        required_options = ("features",)
    if has_label_source := options.get("label_source") is not None:
        options["label"] = None
    # A routine reads its model's group columns, and has no argument for them.
    if model_group_by := options.get("model_columns", {}).get("group_by"):
        options["group_by"] = model_group_by
    with open_input_relation(session, source, options, required_options) as relation:
        if role == "taxonomy":
            relation.rename_columns({name: name.lower() for name in relation.columns})
            options["levels"] = list(relation.columns)
        infers_features = "features" in required_options and not (
            options.get("features") or relation.get_columns("features")
        )
        infer_columns(relation, accepts_label=role not in _ROLES_WITHOUT_LABEL and not has_label_source)
        _require_inferred_options(relation, role)
        resolved = {key: names[0] if len(names) == 1 else names for key, names in relation.columns_by_option.items()}
        if infers_features and len(relation.get_columns("features")) == 2 and not options.get("metric"):
            resolved["metric"] = "haversine"
            relation.emit_warning("assumed metric => 'haversine', so eps is in metres")

        names, used_names = list(relation.columns), set(relation.get_columns(*relation.columns_by_option))
        # If a column is unknown, all are loaded, so that the routine's error lists them.
        # compare looks for a customer column, and evaluate may repeat the model's run.
        uses_other_columns = options.get("where") or options.get("within") or role in ("compare", "evaluate")
        if required_options and not uses_other_columns and used_names <= set(names):
            names = [name for name in names if name in used_names or (role == "dbscan" and name.lower() == "id")]
        definitions = stage_rows(relation, names, is_discretized=role == "itemize" or role.endswith("_segments"))
        _require_rows(relation, isinstance(source, str | os.PathLike))
        session.execute(f"CREATE UNLOGGED TABLE {table} ({definitions})")
        copy_rows(session, relation, table)
    return {option: value for option, value in resolved.items() if option != "group_by" or not model_group_by}


def load_query(session: Session, query: str, table: str, options: Mapping[str, Any]) -> int:
    if option := min(options.keys() - {"replace"}, default=None):
        raise InvalidOptionError(f"{option} applies only to files and data frames", "Omit it for a query.")
    with open_load_target(session, table, "a query", replace=bool(options.get("replace"))) as create_table:
        return session.execute(f"INSERT INTO {create_table(f'AS {query} WITH NO DATA')} {query}").rowcount


def load_data(session: Session, source: object, table: str, options: Mapping[str, Any]) -> int:
    origin, is_distributed = Path(describe_source(source)).name, bool(options.get("distribute"))
    if is_distributed and not session.fetch_value("SELECT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus')"):
        raise InvalidOptionError("distribute requires Citus, which is not installed", "Omit distribute.")
    with (
        open_load_target(session, table, origin, bool(options.get("replace")), is_distributed) as create_table,
        open_input_relation(session, source, options, _BASKET_OPTIONS) as relation,
    ):
        infer_columns(relation, accepts_label=False)
        relation.require_columns(relation.get_columns(*_BASKET_OPTIONS))
        if is_distributed and not relation.get_columns("basket"):
            hint = f"Pass basket (--basket). {relation.format_columns()}"
            raise InvalidOptionError("distribute requires the basket column", hint)
        name = create_table(f"({stage_rows(relation, list(relation.columns))})")
        if is_distributed:
            session.execute("SELECT create_distributed_table(%s, %s)", [name, relation.get_columns("basket")[0]])
        return copy_rows(session, relation, name)
