"""The report's figures, as PDF and PNG."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmark._results import StageTiming
from benchmark.leaderboard._boards import Board, Row
from benchmark.leaderboard._style import RC, look
from benchmark.leaderboard._timing import PHASES

_PAIR = ("vh-cbm-active", "vh-cbm-random")
_PHASE_COLOURS = ("#BBBBBB", "#334455", "#7799BB", "#DDCC99")
_MOST_NAMED_TICKS = 45


def _panels(rows: int, columns: int, width: float = 3.3, height: float = 2.8) -> tuple[Figure, Any]:
    figure = Figure((max(width * columns, 6.0), height * rows + 0.8), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def _finish(figure: Figure) -> Figure:
    """One legend for all panels, with each label once."""
    handles: dict[str, Any] = {}
    for axes in figure.axes:
        handles |= {k: v for v, k in zip(*axes.get_legend_handles_labels(), strict=True)}
    columns = max(int(figure.get_figwidth() / (0.8 + 0.062 * max(map(len, handles), default=0))), 1)
    figure.set_figheight(figure.get_figheight() + 0.17 * math.ceil(len(handles) / columns) - 0.4)
    if handles:
        place: Any = "outside lower center"
        figure.legend(handles.values(), handles.keys(), loc=place, ncols=columns)
    return figure


def _scored(board: Board) -> list[Row]:
    return [row for row in board.rows if row.sample("f1_concept").values]


def _leaders(board: Board) -> list[Row]:
    """Each method with its best backbone, where all rows would be too many to tell apart."""
    return list({row.method: row for row in reversed(_scored(board))}.values())[::-1]


def _draw_budget_curve(axes: Axes, row: Row) -> None:
    style, label = look(row.first.method), row.method
    if row.first.supervision != "budget":
        dashes = "--" if row.first.supervision == "full" else ":"
        axes.axhline(
            row.sample("f1_concept").mean, color=style["color"], ls=dashes, lw=1.1, label=label
        )
        return
    by_seed = [list(row.sample("f1_concept", n).values.values()) for n in range(len(row.budgets))]
    width = 0.9 if row.first.method.endswith("+cal") else 1.6
    axes.plot(row.budgets, np.mean(by_seed, axis=1), label=label, lw=width, **style)
    low, high = np.min(by_seed, axis=1), np.max(by_seed, axis=1)
    axes.fill_between(row.budgets, low, high, color=style["color"], alpha=0.16, lw=0)


def _budget_curves(boards: Sequence[Board], only: Sequence[str] = ()) -> Figure | None:
    """A column per dataset and a row per backbone. Methods with one backbone are in every row."""
    columns = []
    for board in boards:
        rows = [row for row in _scored(board) if not only or row.first.method in only]
        curves = [row for row in rows if len(row.budgets) > 1]
        methods = [row.method for row in rows]
        varied = sorted({row.backbone for row in curves if methods.count(row.method) > 1})
        backbones = varied or [row.backbone for row in curves[:1]]
        if backbones and len({row.first.method for row in rows}) >= len(only):
            panels = [
                (b, [r for r in rows if r.backbone == b or methods.count(r.method) == 1])
                for b in backbones
            ]
            columns.append((board, panels))
    if not columns:
        return None
    depth, sideways = max(len(panels) for _, panels in columns), len(columns) == 1
    figure, grid = _panels(*((1, depth) if sideways else (depth, len(columns))), height=3.1)
    for (board, panels), column in zip(columns, grid if sideways else grid.T, strict=True):
        for axes, (backbone, rows) in zip(column, panels, strict=False):
            for row in rows:
                _draw_budget_curve(axes, row)
            title = f"{textwrap.fill(board.title, 44)}\n{backbone}"
            axes.set(title=title, xlabel="Budget (annotated images)", ylabel="Concept F1")
            axes.set_xticks(max((row.budgets for row in rows), key=len)[:12])
            if axes is not column[0]:
                axes.sharey(column[0])
                axes.autoscale(axis="y")
        for unused in column[len(panels) :]:
            unused.set_axis_off()
    return _finish(figure)


def _stored_curves(
    board: Board, names: Sequence[str], draw: Callable[[Any, Row], None]
) -> Figure | None:
    rows = [row for row in _leaders(board) if names[0] in row.done[0].steps[-1].curves]
    if not rows:
        return None
    figure, (panels,) = _panels(1, len(names), width=3.8, height=3.2)
    figure.suptitle(board.title)
    for row in rows:
        draw(panels, row)
    return figure


def _mean_curve(row: Row, name: str) -> Any:
    return row.last(lambda step: step.curves.get(name))


def _calibration(board: Board) -> Figure | None:
    def draw(panels: Any, row: Row) -> None:
        style = look(row.first.method)
        bins = np.concatenate([r.steps[-1].curves["reliability"] for r in row.done], axis=1)
        slot = np.ceil(bins[0] * 10).clip(1, 10).astype(int)
        expected, observed, count = (np.bincount(slot, w) for w in (*(bins[:2] * bins[2]), bins[2]))
        full = count >= min(20, count.max())
        panels[0].plot(
            expected[full] / count[full],
            observed[full] / count[full],
            label=row.method,
            lw=1.1,
            **style,
        )
        panels[1].plot(*_mean_curve(row, "cumulative"), markevery=20, lw=1.1, **style)

    figure = _stored_curves(board, ("reliability", "cumulative"), draw)
    if figure is None:
        return None
    reliability, cumulative = figure.axes
    reliability.plot([0, 1], [0, 1], color="#555555", lw=0.7, ls="--", zorder=0)
    reliability.set(
        title="Reliability", xlabel="Predicted probability", ylabel="Observed frequency"
    )
    cumulative.set(
        title="Cumulative error",
        xlabel="Share of predictions, lowest first",
        ylabel="Outcome − probability",
    )
    return _finish(figure)


def _interventions(board: Board) -> Figure | None:
    names = ("intervention_random", "intervention_uncertain")

    def draw(panels: Any, row: Row) -> None:
        for axes, name in zip(panels, names, strict=True):
            axes.plot(*_mean_curve(row, name), label=row.method, lw=1.1, **look(row.first.method))

    figure = _stored_curves(board, names, draw)
    if figure is None:
        return None
    for axes, title in zip(figure.axes, ("Random order", "Most uncertain first"), strict=True):
        axes.set(
            title=title, xlabel="Share of concepts corrected", ylabel="Task F1", ylim=(0, 1.02)
        )
    return _finish(figure)


def _importance(board: Board) -> Figure | None:
    rows = [r for r in _leaders(board) if r.is_ranked and np.any(_mean_curve(r, "importance"))]
    # The best of each kind of supervision, which is the contrast that DCI is there to show.
    rows = list({row.first.supervision: row for row in reversed(rows)}.values())[::-1]
    if not rows:
        return None
    names = [n if len(n) <= 28 else f"{n[:27]}…" for n in board.first.dataset.activations]
    figure, (panels,) = _panels(1, len(rows), width=4.6, height=4.0)
    for axes, row in zip(panels, rows, strict=True):
        image = axes.imshow(_mean_curve(row, "importance"), cmap="Blues", vmin=0, vmax=0.6)
        axes.set(
            title=f"{row.method}, {row.backbone}", xlabel="True concept", ylabel="Predicted score"
        )
        axes.grid(False)
        if len(names) <= _MOST_NAMED_TICKS:
            size = min(8, 210 / len(names))
            axes.set_xticks(range(len(names)), names, rotation=90, size=size)
            axes.set_yticks(range(len(names)), names, size=size)
    figure.colorbar(image, ax=panels, shrink=0.6, extend="max", label="Share of splits")
    figure.suptitle(board.title)
    return figure


def _timed(board: Board) -> list[Row]:
    return [row for row in _scored(board) if row.seconds("fit") > 0]


def _quality_against_time(board: Board) -> Figure | None:
    if not (rows := _timed(board)):
        return None
    figure, ((axes,),) = _panels(1, 1, width=7.0, height=3.4)
    for row in rows:
        fit = max(max(step.fit_seconds or 0 for step in record.steps) for record in row.done[:1])
        axes.plot(
            fit,
            row.sample("f1_concept").mean,
            ls="",
            ms=7,
            label=row.method,
            **look(row.first.method),
        )
    axes.set(title=board.title, xscale="log", xlabel="Seconds for one fit", ylabel="Concept F1")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    return _finish(figure)


def _time_by_stage(board: Board, stages: Sequence[StageTiming]) -> Figure | None:
    if not (rows := _timed(board)):
        return None
    own = [s for s in stages if s.dataset == board.first.dataset.name and s.computed]
    figure, ((axes,),) = _panels(1, 1, width=7.0, height=0.2 * (len(rows) + len(own)) + 0.8)
    left = np.zeros(len(rows))
    for phase, colour in zip(PHASES, _PHASE_COLOURS, strict=True):
        seconds = [row.seconds(phase) for row in rows]
        axes.barh(range(len(rows)), seconds, left=left, color=colour, label=phase)
        left += seconds
    if own:
        places = len(rows) + np.arange(len(own))
        axes.barh(
            places, [s.seconds for s in own], color="#AA8866", label="encode, once for all cells"
        )
    labels = [f"{row.method}, {row.backbone}" for row in rows]
    labels += [f"{stage.work}, {stage.model.rpartition('/')[2]}" for stage in own]
    axes.set_yticks(range(len(labels)), labels, size=8)
    axes.set(title=board.title, xlabel="Seconds per cell", ylim=(len(labels) - 0.4, -0.6))
    return _finish(figure)


def _all(
    boards: Sequence[Board], stages: Sequence[StageTiming]
) -> Iterator[tuple[str, Figure | None]]:
    yield "budget", _budget_curves(boards)
    yield "acquisition", _budget_curves(boards, only=_PAIR)
    for index, board in enumerate(boards):
        name = f"{index + 1}-{re.sub(r'[^a-z0-9]+', '-', board.first.dataset.name.lower())[:40]}"
        yield f"calibration_{name}", _calibration(board)
        yield f"interventions_{name}", _interventions(board)
        yield f"importance_{name}", _importance(board)
        yield f"quality-time_{name}", _quality_against_time(board)
        yield f"stages_{name}", _time_by_stage(board, stages)


def draw_figures(boards: Sequence[Board], stages: Sequence[StageTiming]) -> dict[str, bytes]:
    """File name to content. A figure of one board is named `kind_number-dataset`."""
    files = {}
    with matplotlib.rc_context(RC), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for name, figure in _all(boards, stages):
            for kind, metadata in (("png", {"Software": None}), ("pdf", {"CreationDate": None})):
                if figure is not None:
                    figure.savefig(buffer := io.BytesIO(), format=kind, dpi=140, metadata=metadata)
                    files[f"{name}.{kind}"] = buffer.getvalue()
    return files
