"""The figure class and the style that all charts share."""

import io
import warnings
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

ACCENT_COLOR = "#2456a6"
STYLE: Any = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9.5,
    "svg.fonttype": "none",
    "text.parse_math": False,
}


class SvgFigure(Figure):
    """A figure that a notebook renders without pyplot."""

    def _repr_svg_(self) -> str:
        text = io.StringIO()
        # The browser renders the text, so warnings about glyphs missing from Matplotlib's font do not apply.
        with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore", category=UserWarning):
            self.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        return text.getvalue()[text.getvalue().index("<svg") :]


@dataclass(frozen=True)
class Chart:
    title: str
    note: str
    figure: SvgFigure


def create_axes(height: float) -> tuple[SvgFigure, Axes]:
    figure = SvgFigure(figsize=(5.4, height), layout="constrained")
    return figure, figure.add_subplot()


def shorten_label(name: str, max_length: int = 34) -> str:
    return name if len(name) <= max_length else f"{name[: max_length - 16]}…{name[-15:]}"


def set_row_labels(axes: Axes, names: list[str]) -> None:
    axes.set_yticks(range(len(names)), list(map(shorten_label, names)))
    axes.tick_params(axis="y", length=0, labelsize=8.5)
    axes.set_ylim(max(len(names), 1) - 0.4, -0.6)
