"""A result's main findings as sentences, for the report and the workbook."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from psycopg import sql

from sqlmine.output import layouts
from sqlmine.output.layouts import format_cell
from sqlmine.tables import Relation, RunDescription

_MAX_FINDING_COUNT = 10
# A condition of a predicate: a name, an operator, and a literal, which may be quoted.
_CONDITION_PATTERN = re.compile(r"""("(?:[^"]|"")*"|\S+) (?:IS NULL|([<>=]+) (E?'(?:[^']|'')*'|\S+))""")
_OPERATOR_WORDS = {"=": "is", ">=": "is at least", "<": "is below", "IS NULL": "is missing"}


@dataclass(frozen=True)
class Finding:
    parts: list[str]
    """The sentence. The parts at odd indexes are emphasized."""
    group: str = ""
    note: str = ""


def _fill_template(template: str, /, **values: object) -> list[str]:
    """Asterisks in `template` enclose the emphasized parts."""
    return [part.format(**values) for part in template.split("*")]


def _unquote(token: str) -> str:
    if token.startswith("E'"):
        token = token[1:].replace("\\\\", "\\")
    return token[1:-1].replace(token[0] * 2, token[0]) if token.startswith(("'", '"')) else token


def describe_predicate(predicate: str) -> str:
    return " and ".join(
        f"{_unquote(name)} {_OPERATOR_WORDS[operator or 'IS NULL']} {_unquote(literal)}".rstrip()
        for name, operator, literal in _CONDITION_PATTERN.findall(predicate)
    )


def fetch_bundles(result: RunDescription) -> Relation:
    rules = result.tables["rules"]
    return rules.derive_relation(f"SELECT * FROM sqlmine.bundles({sql.Literal(rules.name).as_string()})")


def _describe_bundle(bundle: Any) -> Finding:
    names, antecedent_size = bundle.family_names, len(bundle.antecedent)
    rule_size = antecedent_size + len(bundle.consequent)
    weights = "".join(
        f" {name.capitalize()}: {format_cell(name, weight)}."
        for name in ("revenue", "customers")
        if (weight := getattr(bundle, name)) is not None
    )
    parts = _fill_template(
        "Of {basket_count:,} baskets with *{antecedent}*, {bundle.confidence:.0%} also hold *{consequent}*, "
        "{bundle.lift:,.1f} times the usual rate.{weights}"
        + " *This could be chance.*"
        * bundle.name.endswith(" (could be chance)"),
        basket_count=round(bundle.count / bundle.confidence),
        antecedent=" and ".join(names[:antecedent_size]),
        consequent=" and ".join(names[antecedent_size:rule_size]),
        bundle=bundle,
        weights=weights,
    )
    other_names = names[rule_size:]
    note = f"Also in the family: {', '.join(other_names[:3])}" + f" and {len(other_names) - 3} more" * (
        len(other_names) > 3
    )
    return Finding(parts, ", ".join(map(str, bundle.groups or [])), f"{note}." if other_names else "")


def _describe_difference(result: RunDescription, row: Any) -> list[str]:
    sides = sorted(zip((row.support_a, row.support_b), layouts.get_side_names(result), strict=True), reverse=True)
    return _fill_template(
        "*{pattern}* is more frequent in *{high[1]}*: {high[0]:.2%} of the {unit}, against {low[0]:.2%} in {low[1]}.",
        pattern=format_cell("items", row[0]),
        high=sides[0],
        low=sides[1],
        unit="sequences" if "sequence" in result.run["options"] else "baskets",
    )


def compute_other_mean(segment: Any, total_count: float) -> float:
    mean = float(segment.baseline - segment.excess / max(total_count - segment.count, 1e-9))
    return 0 if abs(mean) < abs(segment.baseline) * 1e-9 else mean


def _describe_segment(result: RunDescription, row: Any) -> list[str]:
    target, plan = result.run["options"]["target"], result.run["plan"]
    return _fill_template(
        "Where *{conditions}* ({row.count:,.0f} rows, {share:.1%}), "
        "{measure} is *{mean}*, against {other_mean} in the rest.",
        conditions=describe_predicate(row.predicate),
        row=row,
        share=row.count / plan["case_count"],
        measure=f"the rate of {target}" + f" = {getattr(row, 'target_value', '')}" * hasattr(row, "target_value")
        if plan["is_rate"]
        else f"the mean of {target}",
        mean=format_cell("support" if plan["is_rate"] else "mean", row.mean),
        other_mean=format_cell("support" if plan["is_rate"] else "mean", compute_other_mean(row, plan["case_count"])),
    )


def _describe_change(result: RunDescription, row: Any) -> list[str]:
    options = result.run["options"]
    return _fill_template(
        "Where *{conditions}*, the {aggregate} of {target} *{verb}* "
        "from {value_a} in {sides[0]} to {value_b} in {sides[1]}."
        + " Changing like the rest, it would have been {expected}."
        * (row.expected_change is not None),
        conditions=describe_predicate(row.predicate),
        aggregate=options["aggregate"],
        target=options["target"] + f" = {getattr(row, 'target_value', '')}" * hasattr(row, "target_value"),
        verb="rose" if row.change > 0 else "fell" if row.change < 0 else "went",
        sides=layouts.get_side_names(result),
        value_a=format_cell("mean", row.value_a),
        value_b=format_cell("mean", row.value_b),
        expected=format_cell("mean", row.value_a + (row.expected_change or 0)),
    )


_DESCRIBERS: dict[str, Callable[[RunDescription, Any], list[str]]] = {
    "compare": _describe_difference,
    "find_segments": _describe_segment,
    "compare_segments": _describe_change,
}
# These sentences are filled with a row's formatted cells.
_TEMPLATE_BY_KIND = {
    "itemsets": "*{items}* is in {count} baskets, {support} of all.",
    "sequences": "*{text}* occurs in {count} sequences, {support} of all.",
    "transitions": "*{item}* is followed by *{next_item}* {count} times, in {probability} of its occurrences.",
    "funnel": "{count} sequences reach *{item}*, {conversion} of those that start.",
    "substitutes": "{customer_count} customers buy both *{item}* and *{substitute}*, "
    "but together in only {count} baskets, where {expected_count} are expected.",
    "related": "Of the baskets with *{item}*, {confidence} also hold *{related}*.",
    "clusters": "Cluster *{cluster}* has {size} points, around {centroid}.",
}


def list_findings(result: RunDescription, bundles: Relation | None) -> list[Finding]:
    layout, routine = layouts.get_report_layout(result), result.run["routine"]
    if layout.measures == layouts.RULES.measures:
        return list(map(_describe_bundle, fetch_bundles(result) if bundles is None else bundles))
    columns, rows = layouts.fetch_display_rows(
        result, layout, _MAX_FINDING_COUNT * (20 if layout.kind == "segments" else 1)
    )
    if routine in _DESCRIBERS:
        return [Finding(_DESCRIBERS[routine](result, row)) for row in rows]
    group_count = len(layouts.list_group_columns(result, layout))
    return [
        Finding(
            _fill_template(
                _TEMPLATE_BY_KIND[layout.kind], **dict(zip(columns, map(format_cell, columns, row), strict=True))
            ),
            ", ".join(map(str, row[:group_count])),
        )
        for row in (rows if layout.kind in _TEMPLATE_BY_KIND else [])
    ]
