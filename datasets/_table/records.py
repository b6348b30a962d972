"""The rows of a delimited file or a workbook, from its header on, with their line numbers."""

import csv
import datetime
import io
import itertools
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmark._common import MAX_TEXT_BYTES, InputError, open_text, reading, suggestion
from benchmark.datasets._names import fold, listing

HEADER_WITHIN_LINES = 50
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MAX_WORKBOOK_CELLS = 30_000_000
_SEPARATORS = ",;\t|"
_FILLERS = f"{_SEPARATORS} \n"
_LONGEST_LINE = 1_000_000
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c\b[^<>]*?\br="([A-Z]{1,3})(\d{1,7})"[^<>]*(?<!/)>')

Record = tuple[int, list[str]]
FindHeader = Callable[[list[list[str]]], int | None]
"""The position of the header among a table's first rows, if one of them is."""


class NoHeaderError(InputError):
    """No row near the top has the columns that were asked for."""


@dataclass(frozen=True)
class Records:
    header: Record
    rows: Iterator[Record]
    saved_as: str
    """The encoding, or the workbook's sheet."""
    most_rows: int
    """A bound that is known before the rows are read."""


def _reader(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _swallows_rows(cells: list[str], separator: str, width: int) -> bool:
    """Whether two of the lines of one record are each long enough to be a row."""
    lines = separator.join(cells).split("\n")
    return sum(line.count(separator) >= width - 1 for line in lines) > 1


def _delimited_rows(
    path: Path, file: io.TextIOWrapper, separator: str, header: Record
) -> Iterator[Record]:
    last_line = header[0]
    width = len(header[1])
    ran_out = False

    def lines() -> Iterator[str]:
        nonlocal ran_out
        yield from itertools.islice(file, header[0], None)
        ran_out = True

    def unclosed() -> InputError:
        return InputError(
            f"{path}, line {last_line + 1}: a quote opens here and is not closed in this row, "
            "so the rows after it would be lost; close or remove it"
        )

    file.seek(0)
    reader = _reader(lines(), separator)
    try:
        for cells in reader:
            line = header[0] + reader.line_num
            if ran_out or (line > last_line + 1 and _swallows_rows(cells, separator, width)):
                raise unclosed()
            last_line = line
            yield line, cells
    except csv.Error as error:
        raise InputError(f"{path}, line {last_line + 1}: {error}; check its quotes") from error


def _count_filled_lines(path: Path, file: io.TextIOWrapper) -> int:
    filled = 0
    for number, line in enumerate(iter(partial(file.readline, _LONGEST_LINE), ""), start=1):
        if len(line) == _LONGEST_LINE:
            raise InputError(
                f"{path}, line {number}: longer than the limit of {_LONGEST_LINE:,} characters"
            )
        filled += bool(line.strip(_FILLERS))
    return filled


def _delimited(path: Path, find_header: FindHeader, encoding: str | None) -> Records | None:
    file = open_text(path, encoding)
    with reading(path, "save it as 'CSV UTF-8'"):
        filled_lines = _count_filled_lines(path, file)
        file.seek(0)
        top = list(itertools.islice(file, HEADER_WITHIN_LINES))
        found = []
        for separator in _SEPARATORS:
            reader = _reader(top, separator)
            records: list[Record] = []
            with suppress(csv.Error):  # Under a wrong separator, a line is one long field.
                records.extend((reader.line_num, cells) for cells in reader)
            if (position := find_header([cells for _, cells in records])) is not None:
                found.append((separator, records[position]))
    if not found:
        return None
    separator, header = max(found, key=lambda each: len(each[1][1]))
    rows = _delimited_rows(path, file, separator, header)
    return Records(header, rows, file.encoding, filled_lines)


def _as_text(cell: object) -> str:
    """As the spreadsheet shows it. It stores every number as a float."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat()
    return str(cell)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))


def _check_extent(path: Path) -> None:
    """calamine allocates the whole rectangle around a sheet's cells, and aborts if it cannot."""
    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_TEXT_BYTES:
            raise InputError(
                f"{path}: unpacks to over the limit of {MAX_TEXT_BYTES >> 20} MB; save as CSV"
            )
        for name in (name for name in archive.namelist() if "worksheets/" in name):
            letters = {b"A"}
            height = 0
            for cell in _FILLED_CELL.finditer(archive.read(name)):
                letters.add(cell[1])
                height = max(height, int(cell[2]))
            last = max(letters, key=_column_number)
            if _column_number(last) * height > MAX_WORKBOOK_CELLS:
                raise InputError(
                    f"{path}: a sheet reaches to column {last.decode()} and row {height}, over the "
                    f"limit of {MAX_WORKBOOK_CELLS:,} cells; delete stray cells, or save it as CSV"
                )


def _worksheet_records(worksheet: Any) -> list[Record]:
    """The rows that hold anything."""
    if not worksheet.height:
        return []
    rows = {
        index: list(map(_as_text, row))
        for index, row in enumerate(worksheet.iter_rows())
        if row.count("") < len(row)
    }
    first_column = worksheet.start[1]
    # A merged cell is stored in its top left corner, and meant for all that it covers.
    for (top, left), (bottom, right) in worksheet.merged_cell_ranges or ():
        column = left - first_column
        if left == right and top in rows and 0 <= column < len(rows[top]):
            for index in filter(rows.__contains__, range(top + 1, bottom + 1)):
                rows[index][column] = rows[top][column]
    return [(index + 1, row) for index, row in rows.items()]


def _workbook(path: Path, find_header: FindHeader, wanted: str | None) -> Records | None:
    from python_calamine import CalamineWorkbook

    tables = {}
    with reading(path, "save it again, or as CSV"):
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            _check_extent(path)
        with CalamineWorkbook.from_path(path) as workbook:
            if wanted and wanted not in workbook.sheet_names:
                hint = suggestion(wanted, workbook.sheet_names)
                raise InputError(f"{path}: no sheet {wanted!r}; {hint}")
            for name in [wanted] if wanted else workbook.sheet_names:
                rows = _worksheet_records(workbook.get_sheet_by_name(name))
                position = find_header([cells for _, cells in rows[:HEADER_WITHIN_LINES]])
                if position is not None:
                    below = iter(rows[position + 1 :])
                    tables[name] = Records(rows[position], below, f"sheet {name!r}", len(rows))
    if len(tables) > 1:
        longest, *others = sorted(tables, key=lambda name: -tables[name].most_rows)
        table = tables[longest]
        columns = {fold(cell) for cell in table.header[1]} - {""}
        # Shorter sheets with other columns explain the table, as a data dictionary does.
        if all(
            tables[name].most_rows < table.most_rows
            and columns.isdisjoint(map(fold, tables[name].header[1]))
            for name in others
        ):
            return replace(
                table, saved_as=f"{table.saved_as}, not {listing(list(map(repr, others)))}"
            )
        raise InputError(
            f"{path}: the sheets {listing(list(map(repr, tables)))} each hold such a table; "
            f"keep one, or for a dataset put sheet = {next(iter(tables))!r} in dataset.toml"
        )
    return next(iter(tables.values()), None)


def read_records(
    path: Path, find_header: FindHeader, encoding: str | None, worksheet: str | None
) -> Records | None:
    """None if no row near the top is a header."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _workbook(path, find_header, worksheet)
    return _delimited(path, find_header, encoding)
