"""Heat maps beside their masks, on a few test pictures."""

import base64
import textwrap
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from benchmark._results import MapExamples
from benchmark.datasets import readable
from benchmark.leaderboard._boards.boards import Board
from benchmark.leaderboard._figures import plots
from benchmark.metrics import PART_RADIUS

_MOST_ROWS = 6
_SIDE, _GAP, _NAMES, _TITLES = 0.95, 0.05, 1.2, 0.45
_WHOLE = (0, 1, 1, 0)
_PLACE_COLOUR = "#00FF66"


def _draw_place(axes: Axes, examples: MapExamples, column: int) -> None:
    places = examples.places
    owned = places.owns[examples.concepts[column]]
    if places.masks is not None:
        mask = np.unpackbits(places.masks[column, owned.argmax()], axis=1)
        centres = (np.arange(-1, len(mask) + 1) + 0.5) / len(mask)
        axes.contour(centres, centres, np.pad(mask, 1), [0.5], colors=_PLACE_COLOUR, linewidths=1)
    else:
        assert places.points is not None
        for point in places.points[column, owned]:
            axes.add_patch(Circle(point, PART_RADIUS, fill=False, color=_PLACE_COLOUR, linewidth=1))


def _figure(board: Board, examples: MapExamples) -> Figure | None:
    scored = (
        r
        for r in board.ordered(board.main_budget)
        if r.done and r.sample("pointing", r.budgets[-1]).values
    )
    found = ((row.name.method, examples.maps_of(row.done[0])) for row in islice(scored, _MOST_ROWS))
    if not (drawn := [(name, maps) for name, maps in found if maps]):
        return None
    step = _SIDE + _GAP
    figure = Figure((_NAMES + step * len(examples.names), _TITLES + step * (len(drawn) + 1)))
    for line, (name, maps) in enumerate([("Mask or part", None), *drawn]):
        for column, picture in enumerate(examples.pictures):
            axes = plots.axes_at(
                figure, _NAMES + step * column, _TITLES + step * line, _SIDE, _SIDE
            )
            axes.imshow(picture, extent=_WHOLE)
            if maps is None:
                title = plots.labels([readable(examples.names[column])], 48)[0]
                axes.set_title(textwrap.fill(title, 16), size=plots.SMALL_TYPE)
            else:
                heat, (left, top, right, bottom), peak = (each[column] for each in maps)
                axes.imshow(
                    heat, "plasma", vmin=0, vmax=255, alpha=0.55, extent=(left, right, bottom, top)
                )
                axes.plot(*peak, "x", color="white", markersize=5)
            _draw_place(axes, examples, column)
            if not column:
                label = textwrap.fill(plots.labels([name], 54)[0], 18)
                axes.text(-0.08, 0.5, label, size=plots.SMALL_TYPE, ha="right", va="center")
            axes.set(xlim=(0, 1), ylim=(1, 0))
            axes.set_axis_off()
    return figure


def map_picture(board: Board, sources: Sequence[Path]) -> str:
    """As a data address. Empty if no run kept pictures of this dataset, or no row has maps."""
    stored = (MapExamples.load(source, board.first.dataset) for source in sources)
    if (examples := next(filter(None, stored), None)) is None:
        return ""
    with matplotlib.rc_context(plots.RC):
        if (figure := _figure(board, examples)) is None:
            return ""
        return f"data:image/png;base64,{base64.b64encode(plots.saved(figure, 'png')).decode()}"
