"""How rows look in figures and on the page."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from benchmark.leaderboard._boards.rows import Row

# From Okabe and Ito's and Paul Tol's palettes for colour-blind readers.
PALETTE = (
    *("#0072B2", "#56B4E9", "#009E73", "#E69F00", "#D55E00", "#CC79A7"),
    *("#882255", "#332288", "#999933", "#000000", "#888888", "#117733"),
)
ROWS_PER_PANEL = 10
MARKERS = 6


@dataclass(frozen=True)
class Look:
    colour: str
    marker: int
    """Below `MARKERS`."""


def _favourite(row: Row) -> int:
    return zlib.crc32(row.name.base.encode()) % len(PALETTE)


def in_panels(rows: Sequence[Row]) -> list[Sequence[Row]]:
    return [rows[start : start + ROWS_PER_PANEL] for start in range(0, len(rows), ROWS_PER_PANEL)]


def looks(rows: Sequence[Row]) -> dict[Row, Look]:
    """A method keeps its colour from figure to figure, unless another row of its panel has it."""
    chosen: dict[Row, Look] = {}
    for panel in in_panels(rows):
        free = list(range(len(PALETTE)))
        for row in sorted(panel, key=lambda row: (bool(row.name.settings), row.name.base)):
            place = _favourite(row) if _favourite(row) in free else free[-1]
            free.remove(place)
            uses = sum(look.colour == PALETTE[place] for look in chosen.values())
            chosen[row] = Look(PALETTE[place], (place + uses) % MARKERS)
    return chosen
