"""The confusion matrix of the row with the best task F1."""

import numpy as np
from matplotlib.figure import Figure

from benchmark.leaderboard._boards.boards import Board
from benchmark.leaderboard._figures import plots

_MOST_NAMED, _MOST_COUNTED = 26, 8


def confusion_figure(board: Board, budget: int) -> Figure | None:
    for row in board.column("f1_task", budget).ranking:
        names = row.first.dataset.classes
        stored = [record.steps[-1].curves.get("confusion") for record in row.done]
        if names and all(stored):
            break
    else:
        return None
    true, predicted, images = np.hstack([each for each in stored if each]).astype(int)
    counts = np.zeros((len(names),) * 2)
    np.add.at(counts, (true, predicted), images / len(stored))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)

    margin = 1.5 if len(names) <= _MOST_NAMED else 0.6
    side = min(plots.WIDTH - margin - 0.85, 1 + 0.5 * len(names))
    figure = Figure((plots.WIDTH, side + margin + 0.5))
    axes = plots.axes_at(figure, margin, 0.5, side, side)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    axes.set(xlabel="Predicted class", ylabel="True class")
    axes.grid(False)
    if len(names) <= _MOST_NAMED:
        ticks = plots.labels(names, 18)
        axes.set_xticks(range(len(names)), ticks, rotation=90, size=plots.SMALL_TYPE)
        axes.set_yticks(range(len(names)), ticks, size=plots.SMALL_TYPE)
    for (y, x), count in np.ndenumerate(counts) if len(names) <= _MOST_COUNTED else ():
        colour = "white" if shares[y, x] > 0.5 else "black"
        axes.text(
            x, y, f"{count:.0f}", ha="center", va="center", color=colour, size=plots.SMALL_TYPE
        )
    bar = plots.axes_at(figure, margin + side + 0.1, 0.5, 0.12, side)
    figure.colorbar(image, cax=bar, label="Share of the true class")
    title = f"{board.title}: {row.name}; budget {row.budgets[-1]}, mean over seeds"
    figure.suptitle("\n".join(plots.title_lines(title)), size=8.5)
    return figure
