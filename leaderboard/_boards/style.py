"""How rows look in figures and on the page."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from benchmark.leaderboard._boards.boards import Board
from benchmark.leaderboard._boards.rows import Row

# From Okabe and Ito's and Paul Tol's palettes for colour-blind readers.
PALETTE = (
    *("#0072B2", "#56B4E9", "#009E73", "#E69F00", "#D55E00", "#CC79A7"),
    *("#882255", "#332288", "#999933", "#000000", "#888888", "#117733"),
    *("#EE3377", "#33BBBB", "#AA4499", "#997700", "#6699CC", "#994455"),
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


def ceilings_first(rows: Sequence[Row]) -> list[Row]:
    """In a figure, the rows with all labels belong beside the best."""
    return sorted(rows, key=lambda row: row.first.supervision != "full")


def looks(board: Board) -> dict[Row, Look]:
    """One look for each row, in all figures. Its colour is none of its neighbours' in the table."""
    whole = board.whole or board
    places: list[int] = []
    chosen = {}
    for row in ceilings_first(whole.ordered(whole.main_budget)):
        taken = places[1 - len(PALETTE) :]
        free = [place for place in range(len(PALETTE)) if place not in taken]
        place = _favourite(row) if _favourite(row) in free else free[0]
        chosen[row] = Look(PALETTE[place], (place + places.count(place)) % MARKERS)
        places.append(place)
    return chosen
