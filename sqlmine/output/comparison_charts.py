"""The charts that show two values for each row: differences and segments."""

from matplotlib import ticker

from sqlmine.output import layouts
from sqlmine.output.figures import ACCENT_COLOR, Chart, SvgFigure, create_axes, set_row_labels
from sqlmine.output.findings import compute_other_mean
from sqlmine.tables import RunDescription

_MAX_ROW_COUNT = 15


def _draw_paired_bars(names: list[str], series: list[tuple[str, list[float]]], unit: str, is_rate: bool) -> SvgFigure:
    figure, axes = create_axes(1.3 + 0.3 * len(names))
    bars = [
        axes.barh([index + offset for index in range(len(names))], values, 0.38, color=color)
        for (_, values), offset, color in zip(series, (-0.19, 0.19), (ACCENT_COLOR, "#e0a04a"), strict=True)
    ]
    figure.legend(
        [bar[0] for bar in bars if bar],
        [name for name, _ in series],
        loc="outside lower center",
        ncols=2,
        frameon=False,
    )
    axes.set_xlabel(unit)
    axes.xaxis.set(
        major_locator=ticker.MaxNLocator(4),
        major_formatter=lambda value, _: f"{value * 100:.3g}%" if is_rate else f"{value:,.9g}",
    )
    set_row_labels(axes, names)
    return figure


def draw_comparison(result: RunDescription) -> Chart:
    layout, options = layouts.get_main_layout(result), result.run["options"]
    _, rows = layouts.fetch_display_rows(result, layout, _MAX_ROW_COUNT)
    note = f"The first {len(rows)} of {result.run['tables'][layout.kind]['rows']:,}."
    if layout.kind == "differences":
        side_a, side_b = layouts.get_side_names(result)
        series = [(side_a, [row.support_a for row in rows]), (side_b, [row.support_b for row in rows])]
        names = [layouts.format_cell("items", row[0]) for row in rows]
        return Chart("The surest differences", note, _draw_paired_bars(names, series, "support", is_rate=True))

    names = [f"{getattr(row, 'target_value', 'segment')} {row.rank}" for row in rows]
    if "groups" in options:
        series = [
            ("change", [row.change for row in rows]),
            ("if like the rest", [row.expected_change or 0 for row in rows]),
        ]
        unit = "{} of {}, from {} to {}".format(
            options["aggregate"], options["target"], *layouts.get_side_names(result)
        )
        return Chart("Changes", note, _draw_paired_bars(names, series, unit, is_rate=False))
    plan = result.run["plan"]
    series = [
        ("segment", [row.mean for row in rows]),
        ("the rest", [compute_other_mean(row, plan["case_count"]) for row in rows]),
    ]
    return Chart(
        "Each segment and the rest", note, _draw_paired_bars(names, series, options["target"], plan["is_rate"])
    )
