"""Delimited text as people save it: any usual separator, letter case, title and empty rows."""

import csv
import io
import itertools
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from benchmark._common import InputError, raise_problems, read_text, suggestion

MAX_ROWS = 1_000_000
MAX_COLUMNS = 5_000
_HEADER_WITHIN_LINES = 50
_SEPARATORS = ",;\t|"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def fold(text: str) -> str:
    """The form in which two spellings of a name are equal."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _column_key(name: str) -> str:
    return fold(name.replace("_", " "))


@dataclass(frozen=True)
class Sheet:
    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    """The line of the file on which each row ends."""

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {_column_key(name): position for position, name in enumerate(self.header)}

    def __contains__(self, name: str) -> bool:
        return _column_key(name) in self._positions

    def column(self, name: str) -> list[str]:
        if name not in self:
            raise InputError(f"{self.path}: no column {name!r}; {suggestion(name, self.header)}")
        position = self._positions[_column_key(name)]
        return [row[position] for row in self.rows]

    def other_columns(self, names: Iterable[str]) -> list[str]:
        taken = {_column_key(name) for name in names}
        return [name for name in self.header if _column_key(name) not in taken]


def _clean(cell: str) -> str:
    cell = cell.strip()
    # Undoes the guard that our own CSV files put before text that looks like a formula.
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


def _records(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [_clean(cell) for cell in cells]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}; check its quotes") from error


def _find_header(path: Path, text: str, required: Sequence[str]) -> tuple[str, int, list[str]]:
    wanted = {_column_key(name) for name in required}
    top = "".join(itertools.islice(io.StringIO(text), _HEADER_WITHIN_LINES))
    if "\0" in top:
        raise InputError(f"{path}: not UTF-8 text; save it as 'CSV UTF-8'")
    for separator in _SEPARATORS:
        for line, cells in _records(path, top, separator):
            if wanted <= {_column_key(cell) for cell in cells}:
                return separator, line, cells
    raise InputError(
        f"{path}: no header row with the columns {' and '.join(map(repr, required))} in the "
        f"first {_HEADER_WITHIN_LINES} lines; add or rename them"
    )


def read_sheet(path: Path, required: Sequence[str]) -> Sheet:
    """Read the table whose header is the first row that has all the `required` columns."""
    text = read_text(path)
    if text.count("\n") > MAX_ROWS + _HEADER_WITHIN_LINES:
        raise InputError(f"{path}: more than the limit of {MAX_ROWS:,} rows")
    separator, header_line, header = _find_header(path, text, required)
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{path}: more than the limit of {MAX_COLUMNS:,} columns")
    named = [position for position, name in enumerate(header) if name]
    names = [header[position] for position in named]
    keys = [_column_key(name) for name in names]
    problems = [
        f"line {header_line}: the column {name!r} appears twice; rename one"
        for position, name in enumerate(names)
        if keys.index(keys[position]) != position
    ]
    rows, lines = [], []
    for line, cells in _records(path, text, separator):
        if line <= header_line or not any(cells) or cells == header:
            continue
        if len(cells) <= named[-1]:
            problems.append(
                f"line {line}: {len(cells)} cells where the header has {named[-1] + 1}; "
                "the file is cut off, or this line is not a row of the table"
            )
            continue
        row = [cells[position] for position in named]
        # A nameless first column of numbers is the row index that pandas and R write.
        indexed = not header[0] and cells[0].isdigit()
        if sum(map(bool, cells)) - indexed > sum(map(bool, row)):
            problems.append(f"line {line}: a value under no column name; name it, or check quotes")
        rows.append(row)
        lines.append(line)
    raise_problems(path, problems)
    if not rows:
        raise InputError(f"{path}: a header but no rows")
    return Sheet(path, names, rows, lines)
