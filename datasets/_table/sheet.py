"""A table as people save it: any usual separator, letter case, title and empty rows."""

import itertools
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import numpy as np

from benchmark._common import Array, InputError, raise_problems, suggestion
from benchmark.datasets._names import fold, trim
from benchmark.datasets._table.records import (
    HEADER_WITHIN_LINES,
    NoHeaderError,
    Record,
    Records,
    read_records,
)

MAX_ROWS = 1_000_000
MAX_COLUMNS = 5_000
_CELLS_AT_ONCE = 50_000
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

Line = int | str
"""A line's number, with its file's name where a sheet was joined from several."""


def column_key(name: str) -> str:
    return fold(name.replace("_", " "))


@dataclass(frozen=True, eq=False)
class SheetColumn:
    """Cells as codes into their distinct texts: a byte a row for a concept."""

    texts: Sequence[str]
    codes: Array

    @classmethod
    def of(cls, cells: Iterable[str]) -> Self:
        code_of: dict[str, int] = {}
        codes = [code_of.setdefault(cell, len(code_of)) for cell in cells]
        return cls(list(code_of), np.array(codes, dtype=np.min_scalar_type(len(code_of))))

    def cells(self) -> list[str]:
        return [self.texts[code] for code in self.codes.tolist()]

    def counts(self) -> Counter[str]:
        """How many rows hold each text."""
        counts: Counter[str] = Counter()
        for text, count in zip(self.texts, np.bincount(self.codes).tolist(), strict=False):
            if count:
                counts[text] += count
        return counts


@dataclass(frozen=True, eq=False)
class Sheet:
    path: Path
    header: list[str]
    columns: list[SheetColumn]
    lines: Sequence[Line]
    """The line of the file on which each row ends."""
    saved_as: str = ""

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {column_key(name): position for position, name in enumerate(self.header)}

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return column_key(name) in self._positions

    def _position(self, name: str) -> int:
        if name not in self:
            raise InputError(f"{self.path}: no column {name!r}; {suggestion(name, self.header)}")
        return self._positions[column_key(name)]

    def spelling(self, name: str) -> str:
        return self.header[self._position(name)]

    def coded(self, name: str) -> SheetColumn:
        return self.columns[self._position(name)]

    def column(self, name: str) -> list[str]:
        return self.coded(name).cells()

    def other_columns(self, names: Iterable[str]) -> list[str]:
        taken = {column_key(name) for name in names}
        return [name for name in self.header if column_key(name) not in taken]

    def with_columns(self, changed: Mapping[str, SheetColumn]) -> "Sheet":
        columns = list(self.columns)
        for name, column in changed.items():
            columns[self._position(name)] = column
        return replace(self, columns=columns)

    def select(self, rows: Array) -> "Sheet":
        """`rows` are in ascending order."""
        if len(rows) == len(self):
            return self
        columns = [SheetColumn(column.texts, column.codes[rows]) for column in self.columns]
        return replace(self, columns=columns, lines=[self.lines[row] for row in rows])


def _clean(cell: str) -> str:
    cell = trim(cell)
    # Undoes the guard that our own CSV files put before text that looks like a formula.
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


def _rows(records: Records, header: list[str], problems: list[str]) -> Iterator[Record]:
    """The rows of the table proper, with a cell for each column that has a name."""
    named = [position for position, name in enumerate(header) if name]
    width = named[-1] + 1
    first = named[0]
    nameless = [position for position in range(width) if not header[position]]
    for line, cells in records.rows:
        if not any(map(str.strip, cells)):
            continue
        if len(cells) < width:
            problems.append(
                f"line {line}: {len(cells)} cells where the header has {width}; "
                "the file is cut off, or this line is not a row of the table"
            )
            continue
        if _clean(cells[first]) == header[first] and list(map(_clean, cells)) == header:
            continue
        if nameless or len(cells) > width:
            # A nameless first column of numbers is the row index that pandas and R write.
            stray = [cells[n] for n in nameless if n or not cells[0].strip().isdigit()]
            if any(map(str.strip, stray + cells[width:])):
                problems.append(
                    f"line {line}: a value under no column name; name it, or check quotes"
                )
            cells = [cells[position] for position in named]
        yield line, cells


def _columns(rows: Iterator[Record], width: int) -> tuple[list[SheetColumn], list[int]]:
    """Coded a few rows at a time, so that a million rows never exist as Python strings."""
    code_of = [defaultdict[str, int](itertools.count().__next__) for _ in range(width)]
    parts: list[list[Array]] = [[] for _ in range(width)]
    lines: list[int] = []
    while chunk := list(itertools.islice(rows, max(100, _CELLS_AT_ONCE // width))):
        lines += [line for line, _ in chunk]
        by_column = zip(*(cells for _, cells in chunk), strict=True)
        for cells, known, coded in zip(by_column, code_of, parts, strict=True):
            codes = np.fromiter(map(known.__getitem__, cells), np.uint32, len(cells))
            coded.append(codes.astype(np.min_scalar_type(len(known))))
    columns = [
        SheetColumn([_clean(text) for text in known], np.concatenate(coded))
        for known, coded in zip(code_of, parts, strict=True)
        if coded
    ]
    return columns, lines


def _find_header(required: Sequence[str], rows: list[list[str]]) -> int | None:
    if required:
        wanted = {column_key(name) for name in required}
        fits = [wanted <= {column_key(_clean(cell)) for cell in cells} for cells in rows]
    else:
        # A title fills fewer cells than the rows do. A row index has no name.
        filled = [sum(map(bool, map(_clean, cells))) for cells in rows]
        usual = statistics.median_high([count for count in filled if count] or [0])
        is_index = [bool(cells) and not _clean(cells[0]) for cells in rows]
        fits = [n > 1 and n + index >= usual > 1 for n, index in zip(filled, is_index, strict=True)]
    return fits.index(True) if any(fits) else None


def read_sheet(
    path: Path, required: Sequence[str], encoding: str | None = None, worksheet: str | None = None
) -> Sheet:
    """The header is the first row with all the `required` columns, or without any, a full row."""
    records = read_records(path, partial(_find_header, required), encoding, worksheet)
    if records is None:
        wanted = f"the columns {' and '.join(map(repr, required))}" if required else "two columns"
        raise NoHeaderError(
            f"{path}: no header row with {wanted} in the first {HEADER_WITHIN_LINES} lines; "
            "add or rename them"
        )
    if records.most_rows > MAX_ROWS + HEADER_WITHIN_LINES:
        raise InputError(f"{path}: more than the limit of {MAX_ROWS:,} rows")
    header_line = records.header[0]
    header = list(map(_clean, records.header[1]))
    names = [name for name in header if name]
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{path}: more than the limit of {MAX_COLUMNS:,} columns")
    first_position: dict[str, int] = {}
    problems = [
        f"line {header_line}: the column {name!r} appears twice; rename one"
        for position, name in enumerate(names)
        if first_position.setdefault(column_key(name), position) != position
    ]
    columns, lines = _columns(_rows(records, header, problems), len(names))
    raise_problems(path, problems)
    if not lines:
        raise InputError(f"{path}: a header but no rows")
    if len(lines) > MAX_ROWS:
        raise InputError(f"{path}: more than the limit of {MAX_ROWS:,} rows")
    return Sheet(path, names, columns, lines, records.saved_as)
