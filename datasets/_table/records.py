"""The rows of a delimited file or a workbook, from its header on, with their line numbers."""

import csv
import datetime
import io
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmark._common import InputError, open_text, reading
from benchmark.datasets._names import listing

HEADER_WITHIN_LINES = 50
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SEPARATORS = ",;\t|"

Record = tuple[int, list[str]]
IsHeader = Callable[[list[str]], bool]


@dataclass(frozen=True)
class Records:
    header: Record
    rows: Iterator[Record]
    saved_as: str
    """The encoding, or the workbook's sheet."""
    most_rows: int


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


def _delimited(path: Path, is_header: IsHeader) -> Records | None:
    file = open_text(path)
    with reading(path, "save it as 'CSV UTF-8'"):
        top = list(itertools.islice(file, HEADER_WITHIN_LINES))
        line_count = len(top) + sum(1 for _ in file)
        for separator in _SEPARATORS:
            reader = _reader(top, separator)
            for cells in reader:
                if is_header(cells):
                    header = (reader.line_num, cells)
                    rows = _delimited_rows(path, file, separator, header)
                    return Records(header, rows, file.encoding, line_count - header[0])
    return None


def _as_text(cell: object) -> str:
    """As the spreadsheet shows it. It stores every number as a float."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat()
    return str(cell)


def _worksheet_rows(worksheet: Any) -> list[list[object]]:
    rows: list[list[object]] = worksheet.to_python(skip_empty_area=False)
    # A merged cell is stored in its top left corner, and meant for all that it covers.
    for (top, left), (bottom, right) in worksheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            if left == right and left < len(row):
                row[left] = rows[top][left]
    return rows


def _workbook(path: Path, is_header: IsHeader) -> Records | None:
    from python_calamine import CalamineWorkbook

    tables = {}
    with reading(path, "save it again, or as CSV"), CalamineWorkbook.from_path(path) as workbook:
        for name in workbook.sheet_names:
            rows = _worksheet_rows(workbook.get_sheet_by_name(name))
            records = ((line, list(map(_as_text, row))) for line, row in enumerate(rows, start=1))
            for header in itertools.islice(records, HEADER_WITHIN_LINES):
                if is_header(header[1]):
                    tables[name] = Records(header, records, f"sheet {name!r}", len(rows))
                    break
    if len(tables) > 1:
        raise InputError(
            f"{path}: the sheets {listing(list(map(repr, tables)))} each hold such a table; "
            "join them, or keep one"
        )
    return next(iter(tables.values()), None)


def read_records(path: Path, is_header: IsHeader) -> Records | None:
    """None if no row near the top is a header."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _workbook(path, is_header)
    return _delimited(path, is_header)
