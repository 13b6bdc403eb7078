"""The display layout of each kind of result: its columns, its sort order, and labels for items."""

import re
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import takewhile
from pathlib import Path
from typing import Any

from psycopg import sql

from sqlmine.tables import Relation, RunDescription

FRACTION_COLUMNS = (
    "support",
    "support_a",
    "support_b",
    "confidence",
    "absence",
    "hit_rate",
    "coverage",
    "novel_hit_rate",
    "basket_hit_rate",
    "probability",
    "conversion",
    "step_conversion",
)
_SEGMENT_MEAN_COLUMNS = ("mean", "baseline", "value_a", "value_b", "change", "expected_change")


@dataclass(frozen=True)
class Layout:
    kind: str
    item_columns: tuple[str, ...]
    measures: tuple[str, ...]
    order: str
    order_description: str
    first_column: str | None = None
    """The first column after the group_by or id columns, if it is not the first displayed column."""
    null_names: tuple[str, ...] = ()
    """The text for a NULL in each of item_columns."""


_RULE_ITEM_COLUMNS, _RULE_MEASURES = ("antecedent", "consequent"), ("count", "support", "confidence", "lift")
RULES = Layout(
    "rules",
    _RULE_ITEM_COLUMNS,
    (*_RULE_MEASURES, "value", "customer_count", "p_value"),
    "lift DESC, count DESC, confidence DESC, antecedent, consequent",
    "by lift",
)
ITEMSETS = Layout(
    "itemsets",
    ("items",),
    ("count", "support", "value", "customer_count"),
    "size = 1, count DESC, items",
    "by count, single items last",
)
SEQUENCES = Layout(
    "sequences",
    ("text",),
    ("count", "support"),
    "elements = 1, count DESC, text",
    "by count, single elements last",
    first_column="pattern",
)
STRONGEST_SEQUENCES = replace(
    SEQUENCES, order="count * (size - 1) DESC, count DESC, text", order_description="the strongest first"
)
SEQUENTIAL_RULES = Layout(
    "rules",
    ("text",),
    (*_RULE_MEASURES, "median_gap"),
    "lift DESC, count DESC, text",
    "by lift",
    first_column="antecedent",
)
STRONGEST = replace(
    RULES,
    order="count * (ln(lift) - 1 + 1 / lift) * sign(lift - 1) DESC, confidence DESC, antecedent, consequent",
    order_description="the strongest first",
)
STRONGEST_BY_CLASS = replace(
    RULES,
    order=f"row_number() OVER (PARTITION BY consequent ORDER BY {STRONGEST.order}), consequent_count, consequent",
    order_description="the strongest for each class in turn",
)
POINTS = Layout("points", (), ("cluster", "is_core"), "id", "by id")
_LAYOUT_BY_ROUTINE = {
    "mine_negative_rules": Layout(
        "rules",
        _RULE_ITEM_COLUMNS,
        ("kind", "count", "expected_count", "absence", "lift"),
        "leverage, antecedent, consequent, kind",
        "by how far the count falls below the expected count",
    ),
    "count_transitions": Layout(
        "transitions",
        ("item", "next_item"),
        ("count", "probability", "lift", "median_gap"),
        "count DESC, item, next_item",
        "by count",
        null_names=("(start)", "(end)"),
    ),
    "compute_funnel": Layout(
        "funnel",
        ("item",),
        ("count", "conversion", "step_conversion", "drop_off", "median_gap"),
        "1, step",
        "by step",
    ),
    "find_segments": Layout(
        "segments",
        ("predicate",),
        ("count", "new_count", "mean", "baseline", "excess"),
        "rank",
        "each the strongest among the rows that are left",
    ),
    "compare_segments": Layout(
        "segments",
        ("predicate",),
        ("value_a", "value_b", "change", "expected_change"),
        "rank",
        "each the most unusual change among the rows that are left",
    ),
    "pattern_sequences": Layout("matches", (), (), "1", "in order"),
    "dbscan": Layout("clusters", (), ("size", "core_size", "centroid"), "size DESC, cluster", "the largest first"),
    "assign_clusters": Layout("labels", (), ("cluster",), "id", "by id"),
    "related_items": Layout(
        "related",
        ("item", "related"),
        ("rank", "count", "confidence", "lift", "is_borrowed"),
        "item_count DESC, item, rank",
        "bestsellers first",
    ),
    "find_substitutes": Layout(
        "substitutes",
        ("item", "substitute"),
        ("rank", "customer_count", "count", "expected_count"),
        "expected_count - count + count * ln(greatest(count, 1) / expected_count) DESC, item",
        "the clearest shortfall first",
    ),
    "compare": Layout(
        "differences",
        ("items",),
        ("count_a", "count_b", "support_a", "support_b", "ratio", "q_value"),
        "rank",
        "the surest first",
        first_column="rank",
    ),
    "rule_baskets": Layout("baskets", ("kind",), (), "kind, 1", "those that break the rule first"),
    "recommend_baskets": Layout(
        "recommendations", ("item", "because"), ("rank", "confidence", "lift"), "1, rank", "by basket"
    ),
    "itemize": Layout(
        "bins", ("attribute", "item"), ("count",), "range IS NULL, attribute, range, item", "ranges first"
    ),
    "prepare_baskets": Layout("prepared", (), ("row_count", "basket_count"), "partition_hash", "one row per partition"),
    "make_taxonomy": Layout("taxonomy", ("child", "parent"), (), "parent, child", "by parent"),
}


def get_main_layout(result: RunDescription) -> Layout:
    routine, options = result.run["routine"], result.run["options"]
    if routine == "refresh" and "itemsets" not in result.tables:
        routine = "prepare_baskets"
    if routine == "mine_sequences":
        return SEQUENCES if options.keys() & {"min_support", "min_count", "top_k"} else STRONGEST_SEQUENCES
    if routine == "compare" and "sequence" in options:
        return replace(_LAYOUT_BY_ROUTINE[routine], item_columns=("text",))
    if "segments" in result.tables and "target_value" in result.tables["segments"].columns:
        class_order = "min(baseline) OVER (PARTITION BY target_value), " * (routine == "find_segments")
        return replace(_LAYOUT_BY_ROUTINE[routine], order=f"{class_order}target_value, rank")
    if routine in _LAYOUT_BY_ROUTINE:
        return _LAYOUT_BY_ROUTINE[routine]
    layout = RULES if "rules" in result.tables else ITEMSETS
    if measure := options.get("rank_by", "value" if "min_value" in options else None):
        return replace(layout, order=f"{measure} DESC, {layout.order}", order_description=f"by {measure}")
    if "significance_level" not in result.run["plan"]:
        return layout
    return STRONGEST_BY_CLASS if "target" in result.tables["rules"].metadata["options"] else STRONGEST


def get_report_layout(result: RunDescription) -> Layout:
    """Like get_main_layout, but rules are ordered by strength, because a page has only some of them."""
    layout = get_main_layout(result)
    return STRONGEST if layout == RULES else layout


def format_source(source: str | None) -> str:
    """Reports are shared, so the directory of a source file is omitted."""
    name, where, condition = (source or "the stored itemsets").partition(" where ")
    return Path(name).name.removeprefix("public.") + where + condition


def get_side_names(result: RunDescription) -> list[str]:
    """Return the names of the two sides of a comparison."""
    options = result.run["options"]
    if groups := options.get("groups"):
        return (
            list(groups)
            if all(name[:1].isalpha() for name in groups)
            else [f"{options['group_by']} {name}" for name in groups]
        )
    return list(options.get("runs") or map(format_source, (result.run["source"], options["other_source"])))


def format_heading(result: RunDescription, column: str) -> str:
    """Replace the suffix _a or _b of a comparison's column with the name of its side."""
    if result.run["routine"].startswith("compare") and column.endswith(("_a", "_b")):
        return f"{column[:-2]} ({get_side_names(result)[column.endswith('_b')]})"
    return column


def list_group_columns(result: RunDescription, layout: Layout) -> list[str]:
    if "group_by" not in result.run["options"] or result.run["routine"].startswith("compare"):
        return []
    leading_columns = _list_leading_columns(result.tables[layout.kind], layout)
    # The number of a step or of a cluster follows the groups.
    return leading_columns[:-1] if layout.kind in ("funnel", "clusters") else leading_columns


def _list_leading_columns(table: Relation, layout: Layout) -> list[str]:
    """The columns of group_by, or of an id, come first, under any names."""
    first_column = layout.first_column or next(iter(layout.item_columns + layout.measures), None)
    return list(takewhile(lambda name: name != first_column, table.columns))


def fetch_display_rows(result: RunDescription, layout: Layout, limit: int) -> tuple[list[str], list[Any]]:
    """Return the displayed columns and the first rows. If some are left out, each group has an equal share."""
    groups = ", ".join(map(quote_identifier, list_group_columns(result, layout)))
    if groups and result.run["tables"][layout.kind]["rows"] > limit and layout.kind not in ("funnel", "clusters"):
        layout = replace(layout, order=f"row_number() OVER (PARTITION BY {groups} ORDER BY {layout.order}), {groups}")
    table = select_display_columns(sort_rows(result, layout, limit), layout)
    return list(table.columns), list(table)


def quote_identifier(name: str) -> str:
    return sql.Identifier(name).as_string()


def format_items(items: list[Any], separator: str = " + ") -> str:
    """Join items that occur together with a plus sign, and the elements of a sequential pattern with arrows."""
    if items and isinstance(items[0], list):
        return " → ".join(map(format_items, items))
    return separator.join(map(str, items))


def list_element_names(pattern_row: Any) -> list[str]:
    """A label may contain the arrow separator; such a pattern is formatted from its items instead of its text."""
    labels: list[str] = re.split(" (?:→|->) ", pattern_row.text)
    return labels if len(labels) == pattern_row.elements else list(map(format_items, pattern_row.pattern))


def _format_duration(duration: timedelta) -> str:
    seconds = duration.total_seconds()
    unit, unit_seconds = next(
        (unit, size)
        for unit, size in (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))
        if seconds >= size or size == 1
    )
    return f"{seconds / unit_seconds:,.3g} {unit}" if seconds < 1000 * 86400 else f"{duration.days:,} d"


def format_cell(column: str, value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, list) and column in ("centroid", "features"):
        return ", ".join(f"{number:.7g}" for number in value)
    if isinstance(value, list):
        return format_items(value, " → " if column == "times" else " + ")
    if isinstance(value, timedelta):
        return _format_duration(value)
    if isinstance(value, bool) or column in ("item", "id") or not hasattr(value, "as_integer_ratio"):
        return str(value)
    if column in FRACTION_COLUMNS:
        return f"{value * 100:.3g}%"
    if column in ("p_value", "q_value"):
        return f"{value:.2g}"
    if column in _SEGMENT_MEAN_COLUMNS and abs(value) < 100:
        return f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"


def sort_rows(
    result: RunDescription, layout: Layout, limit: int | None = None, table: Relation | None = None
) -> Relation:
    """Sort `table`, by default the layout's. If the run has labels, add a label column for each item column."""
    table = result.tables[layout.kind] if table is None else table
    label_columns = ""
    if "label" in result.run["options"] and "items" in result.tables:
        label_map = f"(SELECT jsonb_object_agg(item::text, label) FROM {result.tables['items'].name})"
        label_columns = "".join(
            f", ARRAY(SELECT coalesce({label_map} ->> element::text, element::text) "
            f"FROM unnest(r.{column}) element) AS {column}_labels"
            for column in layout.item_columns
        )
    sorted_query = (
        f"SELECT {table.column_list} FROM {table.name} AS result ORDER BY {layout.order} LIMIT {limit or 'ALL'}"
    )
    return table.derive_relation(f"SELECT r.*{label_columns} FROM ({sorted_query}) r")


def sort_all_rows(result: RunDescription, layout: Layout, table: Relation | None = None) -> Relation:
    """Return the rows to export. For clusters they are the points."""
    return sort_rows(result, POINTS if layout.kind == "clusters" else layout, None, table)


def select_display_columns(table: Relation, layout: Layout) -> Relation:
    """Select the layout's columns, with items as text."""
    names = list(table.columns)
    source_columns = {name: name for name in _list_leading_columns(table, layout)} | {
        item: next(name for name in (f"{item}_labels", f"{item}_label", item) if name in names)
        for item in layout.item_columns
    }
    null_names = dict(zip(layout.item_columns, layout.null_names, strict=False))

    def build_column(name: str, source: str) -> str:
        column_type = table.columns[source]
        text = f"{quote_identifier(source)}::text{'[]' * column_type.endswith('[]')}"
        if source == f"{name}_label":
            text = f"coalesce({text}, {name}::text)"
        return f"coalesce({text}, '{null_names[name]}')" if name in null_names else text

    columns = [f"{build_column(name, source)} AS {quote_identifier(name)}" for name, source in source_columns.items()]
    columns += [name for name in layout.measures if name in names and name not in source_columns]
    return table.derive_relation(f"SELECT {', '.join(columns)} FROM {table.name} AS sorted_rows")
