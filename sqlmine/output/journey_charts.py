"""The funnel chart, and the flow diagram of transitions and of sequential patterns."""

from collections import Counter
from itertools import pairwise

from matplotlib.patches import FancyArrowPatch
from matplotlib.path import Path

from sqlmine.output import layouts
from sqlmine.output.figures import ACCENT_COLOR, Chart, SvgFigure, create_axes, set_row_labels, shorten_label
from sqlmine.tables import RunDescription

Edges = Counter[tuple[str, str]]
_MAX_NODE_COUNT, _MAX_EDGE_COUNT, _MAX_FUNNEL_ROWS = 14, 20, 40
_START, _END = "(start)", "(end)"


def draw_funnel(result: RunDescription) -> Chart:
    layout = layouts.get_main_layout(result)
    table = layouts.select_display_columns(layouts.sort_rows(result, layout, _MAX_FUNNEL_ROWS), layout)
    rows, group_column_count = list(table), list(table.columns).index("step")
    figure, axes = create_axes(0.6 + 0.42 * len(rows))
    counts, indexes = [row.count for row in rows], range(len(rows))
    axes.barh(indexes, counts, color=ACCENT_COLOR)
    bars = axes.barh(indexes, [row.drop_off or 0 for row in rows], left=counts, color="#dfe4ee")
    labels = [
        f"{row.count:,} ({row.conversion or 0:.0%})"
        + (f"\nafter {layouts.format_cell('median_gap', row.median_gap)}" if row.median_gap else "")
        for row in rows
    ]
    axes.bar_label(bars, labels, padding=4, fontsize=8.5)
    axes.set(xticks=[], frame_on=False, xlim=(0, 1.35 * max([*counts, 1])))
    set_row_labels(axes, [": ".join([*map(str, row[:group_column_count]), row.item or ""]) for row in rows])
    return Chart("Funnel", "Sequences at each step, and the median time from the last. Grey is the drop-off.", figure)


def _select_main_edges(edges: Edges) -> Edges:
    """Keep each node's heaviest outgoing edge, and then the heaviest others, among the busiest nodes."""
    nodes: set[str] = set()
    for edge, _ in edges.most_common():
        if len(nodes | set(edge)) <= _MAX_NODE_COUNT:
            nodes |= set(edge)
    candidates = [edge for edge, _ in edges.most_common() if set(edge) <= nodes]
    heaviest_edges = {edge[0]: edge for edge in reversed(candidates) if edge[0] != edge[1]}
    selected = dict.fromkeys([*heaviest_edges.values(), *candidates])
    return Counter({edge: edges[edge] for edge in list(selected)[:_MAX_EDGE_COUNT]})


def _order_nodes(edges: Edges) -> list[str]:
    """Order the nodes so that most of the weight flows forward: next is the one that the rest lead to least."""
    remaining = {node for edge in edges for node in edge} - {_START, _END}
    ordered = [_START] * any(_START in edge for edge in edges)

    def get_priority(node: str) -> tuple[float, int, str]:
        inflow = sum(edges[other, node] for other in remaining - {node})
        return inflow / (1 + sum(edges[other, node] for other in ordered)), -edges[("", *ordered)[-1], node], node

    while remaining:
        ordered.append(min(remaining, key=get_priority))
        remaining.remove(ordered[-1])
    return ordered + [_END] * any(_END in edge for edge in edges)


def _draw_flow(all_edges: Edges) -> SvgFigure:
    """Draw the nodes in one column. An arrow that skips ahead is on the right, and one that returns on the left."""
    edges = _select_main_edges(all_edges)
    nodes = _order_nodes(edges)
    figure, axes = create_axes(0.5 + 0.52 * max(len(nodes), 2))
    axes.set(xlim=(-5, 5), ylim=(len(nodes) - 0.5, -0.6), xticks=[], yticks=[], frame_on=False)
    for index, node in enumerate(nodes):
        repeat_note = f" (repeats {edges[node, node]:,})" if edges[node, node] else ""
        axes.bar(0, 0.46, 4.4, index - 0.23, color="#e6eefb", zorder=3)
        axes.text(
            0, index, shorten_label(node, 32 - len(repeat_note) // 2) + repeat_note, size=8, ha="center", va="center"
        )
    for (source, target), count in edges.items():
        first, last = nodes.index(source), nodes.index(target)
        if first == last:
            continue
        side = 0 if last == first + 1 else 1 if last > first else -1
        bulge = side * min(2.3, 0.4 + 0.33 * abs(last - first))
        vertices = [(2.2 * side, first + 0.08), (2.2 * side + 2 * bulge, (first + last) / 2), (2.2 * side, last - 0.08)]
        if not side:
            vertices = [(0, first + 0.23), (0, first + 0.5), (0, last - 0.23)]
        color, width = "#b4672b" if side < 0 else ACCENT_COLOR, 0.6 + 3.4 * count / max(edges.values())
        path = Path(vertices, [Path.MOVETO, Path.CURVE3, Path.CURVE3])
        axes.add_patch(FancyArrowPatch(path=path, arrowstyle="-|>", mutation_scale=8, color=color, linewidth=width))
        label_box = {"facecolor": "white", "linewidth": 0, "pad": 1}
        label_x = 2.2 * side + bulge if side else 0.6
        axes.text(label_x, (first + last) / 2, f"{count:,}", size=7.5, ha="center", va="center", bbox=label_box)
    return figure


def draw_transition_flow(result: RunDescription) -> Chart:
    layout = layouts.get_main_layout(result)
    edges: Edges = Counter()
    for row in layouts.select_display_columns(layouts.sort_rows(result, layout, 5000), layout):
        edges[row.item, row.next_item] += row.count
    return Chart(
        "Main paths", "The most frequent transitions and their counts. Brown arrows go back.", _draw_flow(edges)
    )


def draw_pattern_flow(result: RunDescription) -> Chart:
    edges: Edges = Counter()
    for row in layouts.sort_rows(result, layouts.get_main_layout(result), 12):
        edges |= Counter(dict.fromkeys(pairwise(layouts.list_element_names(row)), row.count))
    note = "The steps of the main patterns, each with the sequences of its most frequent one. Brown arrows go back."
    return Chart("Main paths", note, _draw_flow(edges))
