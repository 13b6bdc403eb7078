"""The charts of a result. The report embeds them as SVG; each note states any sampling or truncation."""

import math
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib import colors, ticker

from sqlmine.output import layouts
from sqlmine.output.comparison_charts import draw_comparison
from sqlmine.output.figures import ACCENT_COLOR, STYLE, Chart, SvgFigure, create_axes, set_row_labels
from sqlmine.output.journey_charts import draw_funnel, draw_pattern_flow, draw_transition_flow
from sqlmine.tables import RunDescription

_MAX_MARKER_COUNT = 3000
_PALETTE = [name for name in colors.TABLEAU_COLORS if name != "tab:gray"]


def _draw_bars(names: list[str], values: list[float], unit: str) -> SvgFigure:
    figure, axes = create_axes(0.9 + 0.2 * len(names))
    axes.barh(range(len(names)), values, color=ACCENT_COLOR)
    axes.set_xlabel(unit)
    axes.xaxis.set(major_locator=ticker.MaxNLocator(4, integer=True), major_formatter="{x:,.0f}")
    set_row_labels(axes, names)
    return figure


def _format_count_note(shown_count: int, result: RunDescription, kind: str, noun: str, qualifier: str) -> str:
    total_count = result.run["tables"][kind]["rows"]
    return (
        f"All {total_count:,} {noun}."
        if shown_count >= total_count
        else f"{qualifier} {shown_count:,} of {total_count:,} {noun}."
    )


def _set_log_ticks(axis: Any, values: list[float], formatter: Callable[[float, Any], str]) -> None:
    """Label a logarithmic axis with decimal numbers instead of powers of ten."""
    ratio = max(values, default=1) / min(values, default=1)
    axis.set_major_locator(
        ticker.MaxNLocator(4) if ratio < 5 else ticker.LogLocator(subs=(1, 2, 5) if ratio < 100 else (1,))
    )
    axis.set(major_formatter=formatter, minor_locator=ticker.NullLocator())


def _draw_rule_scatter(result: RunDescription) -> Chart:
    # Ordering by a hash makes the sample uniform and deterministic.
    sample_query = f"""SELECT support, confidence, lift FROM {result.tables["rules"].name}
                 ORDER BY hashtext(antecedent::text || consequent::text) LIMIT {_MAX_MARKER_COUNT}"""
    rules = list(result.tables["rules"].derive_relation(sample_query))
    supports, confidences, lifts = ([rule[index] for rule in rules] for index in range(3))
    figure, axes = create_axes(4.2)
    markers = axes.scatter(
        supports, confidences, 12, lifts, cmap="viridis_r", norm="log" if rules else None, alpha=0.8, linewidths=0
    )
    axes.set(xlabel="support", ylabel="confidence")
    axes.yaxis.set_major_formatter(lambda fraction, _: f"{fraction * 100:.3g}%")
    if rules:
        axes.set_xscale("log")
        _set_log_ticks(axes.xaxis, supports, lambda fraction, _: f"{fraction * 100:.3g}%")
        _set_log_ticks(figure.colorbar(markers, label="lift", aspect=30).ax.yaxis, lifts, lambda lift, _: f"{lift:.4g}")
    return Chart(
        "Support against confidence",
        _format_count_note(len(rules), result, "rules", "rules", "An even sample of"),
        figure,
    )


def _draw_item_network(result: RunDescription) -> Chart:
    """Draw an arc diagram. Items are in one column, grouped by family, so that labels fit narrow screens."""
    edges: dict[tuple[str, str], float] = {}
    families: list[list[str]] = []
    for rule in layouts.select_display_columns(layouts.sort_rows(result, layouts.STRONGEST, 300), layouts.STRONGEST):
        items = list(dict.fromkeys(rule.antecedent + rule.consequent))
        overlapping_families = [family for family in families if set(family) & set(items)]
        merged = list(dict.fromkeys([item for family in overlapping_families for item in family] + items))
        other_families = [family for family in families if family not in overlapping_families]
        # At most 7 families and 24 items are drawn; after that, rules can only extend existing families.
        if sum(map(len, other_families)) + len(merged) <= 24 and len(other_families) < 7:
            other_families.insert(
                families.index(overlapping_families[0]) if overlapping_families else len(other_families), merged
            )
            families = other_families
            for pair in (
                (first_item, second_item)
                for first_item in rule.antecedent
                for second_item in rule.consequent
                if first_item != second_item
            ):
                edges.setdefault((min(pair), max(pair)), rule.confidence)
    color_by_item = {item: _PALETTE[index] for index, family in enumerate(families) for item in family}
    item_indexes = {item: index for index, item in enumerate(color_by_item)}
    figure, axes = create_axes(max(1.5, 0.3 + 0.18 * len(item_indexes)))
    angles = [math.pi * step / 24 for step in range(25)]
    for (first_item, second_item), confidence in edges.items():
        center, radius = (
            (item_indexes[first_item] + item_indexes[second_item]) / 2,
            abs(item_indexes[first_item] - item_indexes[second_item]) / 2,
        )
        arc = [radius * math.sin(angle) for angle in angles], [center + radius * math.cos(angle) for angle in angles]
        axes.plot(*arc, color=color_by_item[first_item], linewidth=2 * confidence, alpha=0.7)
    axes.scatter([0] * len(item_indexes), range(len(item_indexes)), 40, list(color_by_item.values()), zorder=3)
    axes.set(xticks=[], xlim=(-0.2, max(3, axes.get_xlim()[1])), frame_on=False)
    set_row_labels(axes, list(item_indexes))
    return Chart(
        "Network of items",
        f"{len(item_indexes)} items of the strongest rules. An arc joins a rule's two sides.",
        figure,
    )


def _draw_item_frequencies(result: RunDescription) -> Chart:
    top_items_query = f"""SELECT coalesce(min(label), item::text), sum(count)::bigint, count(*) OVER ()
                    FROM {result.tables["items"].name}
                    GROUP BY item ORDER BY 2 DESC, 1 LIMIT 20"""
    items = list(result.tables["items"].derive_relation(top_items_query))
    figure = _draw_bars([item[0] for item in items], [item[1] for item in items], "baskets")
    item_count = items[0][2] if items else 0
    return Chart(
        "Item frequencies",
        (f"The most frequent {len(items)} of" if item_count > len(items) else "All")
        + f" {item_count:,} frequent items."
        + " Each is summed over the groups in which it is frequent." * ("group_by" in result.run["options"]),
        figure,
    )


def _draw_top_rows(result: RunDescription, title: str, get_value: Callable[[Any], float], unit: str) -> Chart:
    layout = layouts.get_main_layout(result)
    rows = list(layouts.select_display_columns(layouts.sort_rows(result, layout, 60), layout))
    # Deduplicate negative rules that differ only in kind or in direction.
    bars = {
        " / ".join(sorted(layouts.format_cell(column, getattr(row, column)) for column in layout.item_columns))
        or f"cluster {row[0]}": get_value(row)
        for row in rows
    }
    names = list(bars)[:20]
    return Chart(
        title,
        _format_count_note(len(names), result, layout.kind, layout.kind, "The first"),
        _draw_bars(names, [bars[name] for name in names], unit),
    )


def _draw_cluster_scatter(result: RunDescription) -> Chart:
    """dbdc does not collect points from their sites, so its chart shows the representatives."""
    kind, coordinate_column = ("models", "representative") if "models" in result.tables else ("points", "features")
    table, options = result.tables[kind], result.run["options"]
    points = list(
        table.derive_relation(
            f"SELECT cluster, {coordinate_column} AS coordinates FROM {table.name} t "
            f"ORDER BY hashtext(t::text) LIMIT {2 * _MAX_MARKER_COUNT}"
        )
    )
    is_haversine = options["metric"] == "haversine"
    names = (
        ["longitude", "latitude"]
        if is_haversine
        else [name.strip('"') for name in options["features"].strip("{}").split(",")]
    )
    coordinates = [point.coordinates[::-1] if is_haversine else [*point.coordinates, 0] for point in points]
    point_colors = [_PALETTE[(point.cluster - 1) % len(_PALETTE)] if point.cluster else "#c3c7ce" for point in points]
    figure, axes = create_axes(4.4)
    axes.scatter(
        [position[0] for position in coordinates],
        [position[1] for position in coordinates],
        5 if len(points) > 500 else 20,
        point_colors,
        linewidths=0,
    )
    axes.set(xlabel=names[0], ylabel=[*names, ""][1])
    axes.set_aspect("equal", "datalim")
    sample_note = _format_count_note(
        len(points), result, kind, "points" if kind == "points" else "representatives", "An even sample of"
    )
    return Chart(
        "Clusters",
        f"{sample_note} Noise is grey." + " Only the first two features are drawn." * (len(names) > 2),
        figure,
    )


@matplotlib.rc_context(STYLE)
def draw_charts(result: RunDescription) -> list[Chart]:
    """Return all charts, the main chart first."""
    layout = layouts.get_main_layout(result)
    if layout.kind == "clusters":
        return [_draw_cluster_scatter(result), _draw_top_rows(result, "Sizes", lambda row: row.size, "points")]
    if layout.kind == "sequences":
        return [draw_pattern_flow(result), _draw_top_rows(result, "Main patterns", lambda row: row.count, "sequences")]
    if layout.kind in ("differences", "segments"):
        return [draw_comparison(result)]
    if layout.kind in ("transitions", "funnel"):
        return [draw_funnel(result) if layout.kind == "funnel" else draw_transition_flow(result)]
    if result.run["routine"] == "mine_negative_rules":
        return [
            _draw_top_rows(
                result, "Largest shortfalls", lambda row: row.expected_count - row.count, "baskets fewer than expected"
            )
        ]
    main_charts = [_draw_rule_scatter(result), _draw_item_network(result)] if layout.kind == "rules" else []
    if layout.kind == "itemsets":
        main_charts.append(_draw_top_rows(result, "Most frequent itemsets", lambda row: row.count, "baskets"))
    return main_charts + ([_draw_item_frequencies(result)] if "items" in result.tables else [])
