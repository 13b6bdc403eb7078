"""The title and the one-sentence summary of a run."""

from sqlmine.output.layouts import format_source, get_main_layout, get_side_names
from sqlmine.tables import RunDescription

_TITLES = {
    "rules": "Association rules",
    "itemsets": "Frequent itemsets",
    "sequences": "Sequential patterns",
    "related": "Bought together",
    "transitions": "Event transitions",
}
_SUMMARY_OPTIONS = (
    "min_gap",
    "max_gap",
    "window_size",
    "max_span",
    "session_gap",
    "contiguous",
    "min_value",
    "min_customer_count",
    "max_size",
    "min_lift",
    "top_k",
    "group_by",
    "taxonomy_level",
    "max_item_support",
    "min_size",
    "max_basket_size",
    "max_consequent",
    "max_p_value",
    "correction",
    "non_redundant",
    "across",
    "rank_by",
)


def get_title(result: RunDescription) -> str:
    kind = get_main_layout(result).kind
    return "Negative rules" if result.run["routine"] == "mine_negative_rules" else _TITLES.get(kind, kind.capitalize())


def build_summary(result: RunDescription, kind: str) -> str:
    run, row_count = result.run, result.run["tables"][kind]["rows"]
    input_statistics, options = run["input"], result.tables[kind].metadata["options"]
    source = format_source(run["source"])
    if kind == "differences" or "groups" in run["options"]:
        source += ", comparing {} with {}".format(*get_side_names(result))
    if kind == "clusters":
        unit = " m" * (options["metric"] == "haversine")
        caveat = " The method, DBDC, is approximate." if run["algorithm"] == "dbdc" else ""
        return (
            f"{row_count:,} clusters among the {input_statistics['points']:,} points of {source}, "
            f"of which {run['plan']['noise']:,} are noise. "
            f"A core point has {options['min_points']} points within {options['eps']:g}{unit}.{caveat}"
        )
    unit = next((name for name in ("sequences", "baskets") if name in input_statistics), "rows")
    noun = {"sequences": "patterns", "related": "pairs", "funnel": "steps"}.get(kind, kind)
    summary: str = f"{row_count:,} {noun} from " + (
        f"the {input_statistics[unit] - input_statistics.get('rows_without_target', 0):,} {unit} of {source}"
        if unit in input_statistics
        else source
    )
    if kind == "segments":
        summary += f", that explain {'the change in ' * ('groups' in run['options'])}{options['target']}"
        summary += ", each confirmed on rows that the search did not see" * (options["holdout_fraction"] > 0)
    if run["plan"].get("min_count") and run["routine"] != "mine_negative_rules":
        summary += f", each in at least {run['plan']['min_count']:,} {unit}"
    if "significance_level" in run["plan"]:
        summary += ", the strongest that chance does not explain"
    if kind == "rules" and run["routine"] != "mine_negative_rules" and options["min_confidence"]:
        summary += f" and right at least {options['min_confidence'] * 100:g}% of the time"
    limits = ", ".join(
        f"{name} {options[name]}"
        for name in _SUMMARY_OPTIONS
        if name in options and kind != "segments" and (name, kind) != ("group_by", "differences")
    )
    return summary + f" ({limits})" * bool(limits) + "."
