"""Drawing at a paper's text width: panels under one another, each with its legend beside it."""

import io
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from benchmark._common import Array, transliterated
from benchmark.leaderboard._boards.naming import shortened
from benchmark.leaderboard._boards.style import Look

WIDTH = 5.5
"""Inches: the text width of NeurIPS and ICLR papers. All lengths here are in inches."""
SMALL_TYPE = 7
RC: Any = {
    "text.parse_math": False,
    "pdf.fonttype": 42,
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E8E8E8",
    "legend.frameon": False,
    "legend.fontsize": SMALL_TYPE,
    "legend.borderpad": 0.2,
    "legend.borderaxespad": 0.2,
    "legend.handlelength": 1.6,
    "legend.handletextpad": 0.5,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
}
_MARKERS = "os^DPX"
_LEFT, _AXES_WIDTH, _AXES_HEIGHT, _BELOW, _LINE = 0.75, 2.8, 1.8, 0.5, 0.135
_LEGEND_CHARACTERS, _TITLE_CHARACTERS, _REMARK_CHARACTERS = 27, 72, 100
_LONGEST_LABEL = 74
_TITLE_LEFT = 0.2
_MOST_MARKERS = 12


@dataclass(frozen=True, eq=False)
class Series:
    label: str
    look: Look
    x: Array | None
    """None for a level line."""
    y: Array
    band: tuple[Array, Array] | None = None
    style: str = "-"


@dataclass(frozen=True, eq=False)
class Panel:
    title: str
    x_title: str
    y_title: str
    series: Sequence[Series]
    context: Sequence[Series] = field(default_factory=list)
    """Drawn in grey, without a name."""
    is_log: bool = False
    has_diagonal: bool = False


@cache
def _glyphs() -> frozenset[int]:
    return frozenset(font_manager.get_font(font_manager.findfont("DejaVu Sans")).get_charmap())


def legible(text: str) -> str:
    """Characters that the font lacks are transliterated, where it would draw boxes."""
    characters = " ".join(text.split())
    return "".join(each if ord(each) in _glyphs() else transliterated(each) for each in characters)


def labels(names: Iterable[str], width: int) -> list[str]:
    """Legible, and about `width` characters at most."""
    drawn = [legible(name) for name in names]
    short = shortened(drawn, width)
    return [short[name] for name in drawn]


def title_lines(title: str) -> list[str]:
    return textwrap.wrap(labels([title], 2 * _TITLE_CHARACTERS)[0], _TITLE_CHARACTERS)


def axes_at(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    """Placed by hand, since a layout engine takes longer than all the drawing."""
    across, down = figure.get_size_inches()
    return figure.add_axes(
        (left / across, 1 - (top + height) / down, width / across, height / down)
    )


def _draw_series(axes: Axes, series: Series) -> Any:
    style: Any = {"color": series.look.colour, "linestyle": series.style}
    if series.x is None:
        return axes.axhline(float(series.y), linewidth=1.0, **style)
    if series.band is not None:
        axes.fill_between(series.x, *series.band, color=series.look.colour, alpha=0.14, linewidth=0)
    every = max(len(series.x) // _MOST_MARKERS * 2, 1)
    return axes.plot(
        series.x, series.y, marker=_MARKERS[series.look.marker], markevery=every, **style
    )[0]


def _draw_panel(axes: Axes, panel: Panel, legend: Sequence[str]) -> None:
    others = [np.column_stack([each.x, each.y]) for each in panel.context if each.x is not None]
    grey = LineCollection(others, color="#D0D0D0", linewidth=0.6, zorder=1)
    axes.add_collection(grey)
    if points := [each[0] for each in others if len(each) == 1]:
        axes.plot(*np.transpose(points), ".", color="#D0D0D0", zorder=1)
    if panel.has_diagonal:
        axes.plot([0, 1], [0, 1], color="#555555", linewidth=0.7, linestyle="--", zorder=1)
    handles = [_draw_series(axes, series) for series in panel.series]
    axes.autoscale()
    axes.set(xlabel=panel.x_title, ylabel=labels([panel.y_title], 32)[0])
    if panel.is_log:
        axes.set_xscale("log")
        low, high = axes.get_xlim()
        steps = (1, 2, 5) if high / low < 300 else (1,)
        ticks = [step * 10.0**power for power in range(-3, 9) for step in steps]
        axes.set_xticks([tick for tick in ticks if low <= tick <= high] or [low, high])
        axes.minorticks_off()
    axes.xaxis.set_major_formatter("{x:,g}")
    drawn = axes.legend(handles, ["-"] * len(handles), loc="upper left", bbox_to_anchor=(1.02, 1))
    # Set afterwards, because matplotlib drops a label that starts with an underscore.
    for text, label in zip(drawn.get_texts(), legend, strict=True):
        text.set_text(label)


def panel_figure(panels: Sequence[Panel], remark: str) -> Figure:
    """`remark` says under the last panel what bands and dashes mean."""
    placed, top = [], 0.05
    every = [series.label for panel in panels for series in panel.series]
    names = dict(zip(every, labels(every, _LONGEST_LABEL), strict=True))
    for panel in panels:
        legend = [textwrap.fill(names[series.label], _LEGEND_CHARACTERS) for series in panel.series]
        legend_height = sum(0.05 + 0.115 * (label.count("\n") + 1) for label in legend)
        title = title_lines(panel.title)
        height = max(_AXES_HEIGHT, legend_height - 0.25)
        top += 0.1 + _LINE * len(title)
        placed.append((panel, title, legend, top, height))
        top += height + _BELOW
    remarks = textwrap.wrap(remark, _REMARK_CHARACTERS)
    figure = Figure((WIDTH, top + _LINE * len(remarks)))
    for panel, title, legend, top, height in placed:
        axes = axes_at(figure, _LEFT, top, _AXES_WIDTH, height)
        axes.set_title("\n".join(title), x=(_TITLE_LEFT - _LEFT) / _AXES_WIDTH)
        _draw_panel(axes, panel, legend)
    figure.text(
        0.01, 0.05 / figure.get_figheight(), "\n".join(remarks), size=SMALL_TYPE, va="bottom"
    )
    return figure


def saved(figure: Figure, kind: str) -> bytes:
    """As "png" or "pdf", with no date or version in it, so that equal figures are equal files."""
    metadata = {"Software": None} if kind == "png" else {"CreationDate": None}
    figure.savefig(buffer := io.BytesIO(), format=kind, dpi=170, metadata=metadata)
    return buffer.getvalue()
