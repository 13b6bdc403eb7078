"""Renders the self-contained HTML report, and the HTML tables for notebooks."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import jinja2

from sqlmine.output import layouts
from sqlmine.output.findings import list_findings
from sqlmine.output.summary import build_summary, get_title
from sqlmine.tables import Relation, RunDescription

_MAX_TABLE_ROWS = 2000
_MAX_ITEM_RULES = 20_000
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("sqlmine.output"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


def _build_pattern_contexts(result: RunDescription) -> list[dict[str, Any]]:
    patterns = layouts.sort_rows(result, layouts.get_main_layout(result), 12)
    return [
        {"elements": layouts.list_element_names(row), "count": f"{row.count:,}", "support": f"{row.support:.1%}"}
        for row in patterns
    ]


def _get_sort_key(value: Any) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float) or math.isnan(value):
        return None
    return max(-1e308, min(value, 1e308))


def _format_rows(columns: list[str], rows: Iterable[Any]) -> list[list[Any]]:
    return [
        [[layouts.format_cell(name, value), _get_sort_key(value)] for name, value in zip(columns, row, strict=True)]
        for row in rows
    ]


def _build_table_context(result: RunDescription, layout: layouts.Layout, title: str) -> dict[str, Any]:
    columns, rows = layouts.fetch_display_rows(result, layout, _MAX_TABLE_ROWS)
    table_info, group_count = result.run["tables"][layout.kind], len(layouts.list_group_columns(result, layout))
    omitted_count = table_info["rows"] - len(rows)
    truncation_note = (
        f"The other {omitted_count:,} are left out of this page; the table {table_info['name']} holds them all."
    )
    return {
        "title": title,
        "note": f"{len(rows):,} rows, {layout.order_description}. {truncation_note * (omitted_count > 0)}",
        "columns": [layouts.format_heading(result, name) for name in columns],
        "filters": [name for name in ("count", "size", "confidence", "lift") if name in columns],
        "rows": _format_rows(columns, rows),
        "groups": [", ".join(map(str, row[:group_count])) for row in rows],
    }


def _list_rules_by_item(result: RunDescription) -> list[list[Any]]:
    """Return [group, item, sentences] for each item: its strongest rules, those that start from it alone first."""
    _, rules = layouts.fetch_display_rows(result, layouts.STRONGEST, _MAX_ITEM_RULES)
    group_count = len(layouts.list_group_columns(result, layouts.STRONGEST))
    sentences: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for side in (0, 1):
        for rule in sorted(rules, key=lambda rule: len(rule.antecedent + rule.consequent)):
            for item in (rule.antecedent, rule.consequent)[side]:
                item_sentences = sentences[", ".join(map(str, rule[:group_count])), item]
                if len(item_sentences) < 6 and rule.lift > 1:
                    item_sentences.append(
                        f"{rule.confidence:.0%} of the baskets with {' and '.join(rule.antecedent)} also hold "
                        f"{' and '.join(rule.consequent)}: {rule.lift:,.1f} times the usual rate, "
                        f"in {rule.count:,} baskets."
                    )
    return [[*key, item_sentences] for key, item_sentences in sorted(sentences.items()) if item_sentences]


def render_report(result: RunDescription, bundles: Relation | None) -> str:
    from sqlmine.output.charts import draw_charts

    layout, title = layouts.get_report_layout(result), get_title(result)
    is_rules, is_sequences = layout.measures == layouts.RULES.measures, layout.kind == "sequences"
    tables = [_build_table_context(result, layout, f"The {'patterns' if is_sequences else title.split()[-1].lower()}")]
    if is_sequences:
        tables.append(_build_table_context(result, layouts.SEQUENTIAL_RULES, "The rules"))
    findings = [] if is_sequences else list_findings(result, bundles)
    return _TEMPLATES.get_template("report.html").render(
        title=title,
        summary=build_summary(result, layout.kind),
        notices=result.run["notices"],
        group_heading=", ".join(layouts.list_group_columns(result, layout)),
        groups=sorted(
            {*tables[0]["groups"], *(finding.group for finding in findings)} - {""},
            key=lambda name: (name.isdigit() and len(name), name),
        ),
        findings_title="The strongest bundles" if is_rules else "Findings",
        findings=findings,
        rules_by_item=_list_rules_by_item(result) if is_rules else [],
        patterns=_build_pattern_contexts(result) if is_sequences else [],
        charts=draw_charts(result)[: 1 if is_sequences else None],
        tables=tables,
    )


def render_table_report(table: Relation, title: str) -> str:
    """Render a page for rows that belong to no run."""
    columns, rows = list(table.columns), list(table)
    context = {
        "title": "The rows",
        "note": "",
        "columns": columns,
        "filters": [],
        "rows": _format_rows(columns, rows),
        "groups": [],
    }
    return _TEMPLATES.get_template("report.html").render(
        title=title, summary=f"{len(rows):,} rows.", rules_by_item=[], tables=[context]
    )


def render_notebook_table(table: Relation, total_row_count: int, note: str = "") -> str:
    rows = list(table.derive_relation(f"SELECT * FROM {table.name} AS result LIMIT 10"))
    cells = [[layouts.format_cell(name, value) for name, value in zip(table.columns, row, strict=True)] for row in rows]
    return _TEMPLATES.get_template("table.html").render(
        columns=table.columns, rows=cells, note=f"{len(rows)} of {total_row_count:,} rows{note}"
    )
