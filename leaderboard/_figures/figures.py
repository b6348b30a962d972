"""What each figure shows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from benchmark._common import InputError
from benchmark._results import StageTiming
from benchmark.leaderboard._boards.boards import Board, Budget, file_stem
from benchmark.leaderboard._boards.rows import (
    BYPASS_MARK,
    INTERVENTION_CURVE,
    LEAK_MARK,
    SPENDING_TITLES,
    WORST_GROUP,
    Curve,
    Row,
    Spending,
)
from benchmark.leaderboard._boards.selection import Selection
from benchmark.leaderboard._boards.style import (
    ROWS_PER_PANEL,
    Look,
    ceilings_first,
    in_panels,
    looks,
)
from benchmark.leaderboard._figures import plots
from benchmark.leaderboard._figures.confusion import confusion_figure
from benchmark.leaderboard._figures.plots import Panel, Series
from benchmark.leaderboard._tables.timing import PHASES
from benchmark.methods import Role

_BANDS = "Lines are means over the seeds, and bands span the lowest to the highest seed."
_LEVELS = "Dashed levels use all concept labels, and dotted levels none."
_PHASE_COLOURS = ("#BBBBBB", "#334455", "#7799BB", "#DDCC99")
_MOST_NAMED_TICKS = 26
_LOG_FROM_RATIO = 9
_MOST_PANELS = 6
_MOST_BARS = _MOST_PANELS * ROWS_PER_PANEL


def _names(rows: Sequence[Row], selection: Selection) -> tuple[dict[Row, str], str]:
    """Each row's label, and the models that go unsaid because the most rows have them."""
    models = [row.name.models for row in rows if row.has_models]
    usual = max(dict.fromkeys(models), key=models.count, default="no backbone")

    def label(row: Row) -> str:
        has_others = row.has_models and row.name.models != usual
        return selection.row_name(row) + f", {selection.display(row.name.models)}" * has_others

    return {row: label(row) for row in rows}, selection.display(usual)


def _panels(
    board: Board,
    selection: Selection,
    blank: Panel,
    series_of: Callable[[Row], Series | None],
    *,
    most: int | None = None,
) -> list[Panel]:
    """As many panels like `blank` as keep the rows apart, up to `most`, the best rows first."""
    order = board.rows if selection.rows else board.ordered(board.find_budget(selection.budget))
    if not selection.rows:  # The floor, far below, would flatten all the others.
        order = ceilings_first([row for row in order if row.role != Role.FLOOR] or order)
    drawn = {row: series for row in order if (series := series_of(row))}
    if not drawn:
        return []
    names, usual = _names(list(drawn), selection)
    styles = looks(board)
    panels = []
    for number, rows in enumerate(in_panels(list(drawn))[:most]):
        first = number * ROWS_PER_PANEL + 1
        part = f"rows {first} to {first + len(rows) - 1} of {len(drawn)}, the others grey"
        details = [blank.title, part if len(drawn) > len(rows) else ""]
        title = "; ".join(filter(None, [f"{selection.display(board.title)}, {usual}", *details]))
        named = [replace(drawn[row], label=names[row], look=styles[row]) for row in rows]
        context = [each for row, each in drawn.items() if row not in rows]
        panels.append(replace(blank, title=title, series=named, context=context))
    return panels


_UNSET = "", Look("", 0)


def _line(curve: Curve | None, with_band: bool = True) -> Series | None:
    if curve is None:
        return None
    band = curve.by_seed.min(axis=0), curve.by_seed.max(axis=0)
    return Series(*_UNSET, curve.x, curve.mean, band if with_band else None)


def _figure(panels: Sequence[Panel], remark: str) -> Figure | None:
    series = [each for panel in panels for each in panel.series]
    if any(each.x is None for each in series):
        remark += f" {_LEVELS}"
    if any(BYPASS_MARK in each.label for each in series):
        remark += f" {BYPASS_MARK} has a path around the concepts."
    if any(LEAK_MARK in each.label for each in series):
        remark += f" {LEAK_MARK} has scores that tell more of the class than the true concepts do."
    return plots.panel_figure(panels, remark) if panels else None


def _budget(
    boards: Sequence[Board], selection: Selection, most: int | None = None
) -> Figure | None:
    metric = selection.metric()
    panels = []
    for board in boards:
        unit: Spending = selection.x or ("cost" if board.first.protocol.image_cost else "budget")
        curves = {row: row.budget_curve(metric, unit) for row in board.rows if row.is_budgeted}
        spent = [x for curve in curves.values() if curve for x in curve.x]
        if len(set(spent)) < 2:
            continue

        def series_of(row: Row, curves: Mapping[Row, Curve | None] = curves) -> Series | None:
            if row.is_budgeted:
                return _line(curves[row], selection.intervals)
            if row.is_true_by_definition(metric) and not selection.rows:
                return None
            level = row.sample(metric, 0)
            style = "--" if row.first.supervision == "full" else ":"
            return (
                Series(*_UNSET, None, np.array(level.mean), style=style) if level.values else None
            )

        y_title = selection.names.get(metric, board.info(metric).title)
        is_log = 0 < min(spent) * _LOG_FROM_RATIO < max(spent)
        blank = Panel("", SPENDING_TITLES[unit], y_title, [], is_log=is_log)
        panels += _panels(board, selection, blank, series_of, most=most)
    return _figure(panels, _BANDS if selection.intervals else "Means over the seeds.")


def _with_rival_rules(board: Board) -> Board:
    """The methods that ran with more than one acquisition rule."""
    return board.only(row for contest in board.rules_contests for row in contest.rows)


def _stored_at(row: Row, board: Board, selection: Selection) -> int | None:
    """The budget of the row's stored curves, unless another was asked for."""
    if not row.budgets:
        return None
    if selection.budget is None or not row.is_budgeted:
        return row.budgets[-1]
    budget = board.find_budget(selection.budget)
    return budget if budget in row.budgets else None


def _at_budgets(board: Board, selection: Selection) -> str:
    budgets = {_stored_at(row, board, selection) for row in board.rows if row.is_budgeted}
    text = " or ".join(map(str, sorted(filter(None, budgets))))
    return text and f"budget {text}"


def _interventions(
    boards: Sequence[Board], selection: Selection, most: int | None = None
) -> Figure | None:
    default = [INTERVENTION_CURVE + policy for policy in ("random", "uncertain", WORST_GROUP)]
    panels = []
    for board in boards:
        for name in selection.columns or default:
            policy = name.removeprefix(INTERVENTION_CURVE)

            def series_of(row: Row, board: Board = board, policy: str = policy) -> Series | None:
                budget = _stored_at(row, board, selection)
                curve = None if budget is None else row.intervention_curve(policy, budget)
                return _line(curve, selection.intervals)

            is_of_group = policy == WORST_GROUP
            x_title = f"Share of concepts corrected ({'random' if is_of_group else policy})"
            y_title = "Worst group's accuracy" if is_of_group else "F1(Y)"
            blank = Panel(_at_budgets(board, selection), x_title, y_title, [])
            panels += _panels(board, selection, blank, series_of, most=most)
    return _figure(panels, _BANDS if selection.intervals else "Means over the seeds.")


def _calibration(
    boards: Sequence[Board], selection: Selection, most: int | None = None
) -> Figure | None:
    reliability = "Predicted probability", "Observed frequency"
    cumulative = "Share of predictions, lowest first", "Outcome − probability"
    panels = []
    for board in boards:
        for name, titles in (("reliability", reliability), ("cumulative", cumulative)):

            def series_of(row: Row, board: Board = board, name: str = name) -> Series | None:
                budget = _stored_at(row, board, selection)
                curve = None if budget is None else row.calibration_curve(name, budget)
                return _line(curve, with_band=False)

            blank = Panel(
                _at_budgets(board, selection), *titles, [], has_diagonal=titles is reliability
            )
            panels += _panels(board, selection, blank, series_of, most=most)
    return _figure(panels, "All activations and seeds are pooled.")


def _coverage(board: Board) -> Figure | None:
    def series_of(row: Row) -> Series | None:
        return _line(row.curve("coverage", row.budgets[-1])) if row.budgets else None

    everything = Selection()
    blank = Panel(_at_budgets(board, everything), "Share of images answered", "Accuracy", [])
    return _figure(_panels(board, everything, blank, series_of, most=1), _BANDS)


def _quality_against_time(board: Board, budget: int) -> Figure | None:
    def series_of(row: Row) -> Series | None:
        seconds = row.mean_of(lambda step: step.fit_seconds, budget)
        quality = row.sample("f1_concept", budget)
        if not seconds or not quality.values or row.is_true_by_definition("f1_concept"):
            return None
        return Series(*_UNSET, np.array([seconds]), np.array([quality.mean]), style="")

    blank = Panel(f"budget {budget}", "Seconds for one fit", "F1(C)", [], is_log=True)
    panels = _panels(board, Selection(budget=budget), blank, series_of, most=_MOST_PANELS)
    return _figure(panels, "Means over the seeds. The time leaves out encoding.")


def _importance(board: Board, budget: int) -> Figure | None:
    """The best row's DCI importances."""
    for row in board.column("f1_concept", budget).ranking:
        shares = row.mean_of(lambda step: step.curves.get("importance"), row.budgets[-1])
        if np.any(shares):
            break
    else:
        return None
    names = board.first.dataset.activations
    is_named = len(shares) == len(names) <= _MOST_NAMED_TICKS
    margin = 1.75 if is_named else 0.6
    side = plots.WIDTH - margin - 0.85
    figure = Figure((plots.WIDTH, side + margin + 0.5))
    axes = plots.axes_at(figure, margin, 0.5, side, side)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=0.6, interpolation="none")
    axes.set(xlabel="True concept", ylabel="Predicted score")
    axes.grid(False)
    if is_named:
        ticks = plots.labels(names, 22)
        axes.set_xticks(range(len(names)), ticks, rotation=90, size=plots.SMALL_TYPE)
        axes.set_yticks(range(len(names)), ticks, size=plots.SMALL_TYPE)
    bar = plots.axes_at(figure, margin + side + 0.1, 0.5, 0.12, side)
    figure.colorbar(image, cax=bar, extend="max", label="Share of splits")
    figure.suptitle("\n".join(plots.title_lines(f"{board.title}: {row.name}")), size=8.5)
    return figure


def _time_by_stage(board: Board, stages: Sequence[StageTiming]) -> Figure | None:
    timed = [row for row in board.measured if row.seconds("fit") > 0]
    if not timed:
        return None
    slowest = sorted(timed, key=lambda row: sum(map(row.seconds, PHASES)))[-_MOST_BARS:]
    rows = [row for row in timed if row in slowest]
    part = f"; the slowest {len(rows)} of {len(timed)} rows" * (len(rows) < len(timed))
    own = [
        stage for stage in stages if stage.dataset == board.first.dataset.name and stage.computed
    ]
    height = 0.16 * (len(rows) + len(own)) + 0.1
    figure = Figure((plots.WIDTH, height + 1.15))
    axes = plots.axes_at(figure, 2.7, 0.45, 2.6, height)
    left = np.zeros(len(rows))
    for phase, colour in zip(PHASES, _PHASE_COLOURS, strict=True):
        seconds = [row.seconds(phase) for row in rows]
        axes.barh(range(len(rows)), seconds, left=left, color=colour, label=phase)
        left += seconds
    if own:
        places = len(rows) + np.arange(len(own))
        seconds = [stage.seconds for stage in own]
        axes.barh(places, seconds, color="#AA8866", label="encode, once for all cells")
    row_names, usual = _names(rows, Selection())
    names = [*row_names.values(), *(f"{s.work}, {s.model.rpartition('/')[2]}" for s in own)]
    axes.set_yticks(range(len(names)), plots.labels(names, 42), size=plots.SMALL_TYPE)
    axes.set(xlabel="Seconds per cell", ylim=(len(names) - 0.4, -0.6))
    figure.suptitle("\n".join(plots.title_lines(f"{board.title}, {usual}{part}")), size=8.5)
    figure.legend(loc="lower center", ncols=len(PHASES) + 1)
    return figure


def _of_report(
    boards: Sequence[Board], wanted: Budget | None, stages: Sequence[StageTiming]
) -> Iterator[tuple[str, Figure | None]]:
    everything = Selection()
    at_budget = Selection(budget=wanted)
    yield "budget", _budget(boards, everything, most=1)
    rivals = [_with_rival_rules(board) for board in boards]
    yield "acquisition", _budget(rivals, everything, most=_MOST_PANELS)
    for number, board in enumerate(boards, 1):
        stem = file_stem(board, number)
        budget = board.find_budget(wanted)
        if len(board.rows) > ROWS_PER_PANEL:
            yield f"budget_{stem}", _budget([board], everything, most=_MOST_PANELS)
        yield f"calibration_{stem}", _calibration([board], at_budget, most=1)
        yield f"interventions_{stem}", _interventions([board], at_budget, most=1)
        yield f"coverage_{stem}", _coverage(board)
        yield f"confusion_{stem}", confusion_figure(board, budget)
        yield f"importance_{stem}", _importance(board, budget)
        yield f"quality-time_{stem}", _quality_against_time(board, budget)
        yield f"stages_{stem}", _time_by_stage(board, stages)


def draw_figures(
    boards: Sequence[Board], budget: Budget | None, stages: Sequence[StageTiming]
) -> dict[str, bytes]:
    """File name to content. A figure of one board is named `kind_number-dataset`."""
    with matplotlib.rc_context(plots.RC):
        return {
            f"{name}.{kind}": plots.saved(figure, kind)
            for name, figure in _of_report(boards, budget, stages)
            if figure is not None
            for kind in ("png", "pdf")
        }


def draw_selection(boards: Sequence[Board], selection: Selection, kind: str) -> bytes:
    draw = {"budget": _budget, "interventions": _interventions, "calibration": _calibration}
    with matplotlib.rc_context(plots.RC):
        figure = draw[selection.show](boards, selection)
        if figure is None:
            raise InputError(f"the chosen rows have no {selection.show} curve to draw")
        return plots.saved(figure, kind)
