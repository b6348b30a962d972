"""Which files of a folder hold its table, read as one sheet."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmark._common import InputError, raise_problems, reading
from benchmark.datasets._names import file_named, fold, listing
from benchmark.datasets._pictures.folders import locate
from benchmark.datasets._table.cells import YES, is_missing, is_yes_or_no, token
from benchmark.datasets._table.description import Description
from benchmark.datasets._table.proposal import Doubt, Proposal
from benchmark.datasets._table.records import WORKBOOK_SUFFIXES, NoHeaderError
from benchmark.datasets._table.sheet import Line, Sheet, SheetColumn, read_sheet
from benchmark.datasets._table.split_names import split_in, split_named

_TABLE_SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES)
_DATA_SUFFIXES = (*_TABLE_SUFFIXES, ".npy", ".npz", ".pt", ".parquet", ".numbers")
_STEMS = ("label", "concept", "dataset", "embedding")


def _shown(folder: Path) -> list[Path]:
    with reading(folder, "check the path"):
        return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))


@dataclass
class TopFiles:
    """The files at the top of a dataset's folder. Taking one strikes it from those passed over."""

    folder: Path
    left: list[Path]

    @classmethod
    def of(cls, folder: Path) -> "TopFiles":
        return cls(folder, [path for path in _shown(folder) if not path.is_dir()])

    def strike(self, *paths: Path | None) -> None:
        self.left = [path for path in self.left if path not in paths]

    def take(self, *names: str) -> Path | None:
        """The file of exactly the first name, or else `file_named`'s."""
        exact = [path for path in self.left if path.name == names[0]]
        found = file_named(exact or self.left, *names)
        self.strike(found)
        return found

    def notes(self) -> list[str]:
        names = [
            path.name
            for path in self.left
            if path.suffix.lower() in _DATA_SUFFIXES or fold(path.name).startswith(_STEMS)
        ]
        return [f"files that are not read: {listing(names)}"] if names else []


def _read(path: Path, description: Description, or_any: bool = True) -> Sheet:
    required = [description.columns.image or "image", description.columns.label or "label"]
    how = {"encoding": description.encoding, "worksheet": description.sheet}
    try:
        return read_sheet(path, required, **how)
    except NoHeaderError:
        if not or_any:
            raise
        return read_sheet(path, [], **how)


def _from_root(folder: Path, sheet: Sheet) -> Sheet:
    """A table in a subfolder may name the pictures beside it."""
    inner = sheet.path.parent.relative_to(folder).as_posix()
    changed = {}
    for name, column in zip(sheet.header, sheet.columns, strict=True):
        first = column.texts[column.codes[0]]
        if first and os.path.isfile(folder / inner / first) and not os.path.isfile(folder / first):  # noqa: PTH113
            changed[name] = SheetColumn([f"{inner}/{text}" for text in column.texts], column.codes)
    return sheet.with_columns(changed)


def _joined(folder: Path, sheets: Sequence[Sheet]) -> Sheet:
    """One after the other. A file's name or folder says its split, unless a column does."""
    first = sheets[0]
    raise_problems(
        folder,
        [
            f"{one.path} has the column {name!r}, and {other.path} does not; make them match"
            for sheet in sheets[1:]
            for one, other in ((first, sheet), (sheet, first))
            for name in one.other_columns(other.header)
        ],
    )
    names = [sheet.path.relative_to(folder).as_posix() for sheet in sheets]
    cells = {n: [cell for sheet in sheets for cell in sheet.column(n)] for n in first.header}
    if "split" not in first and all(map(split_in, names)):
        parts = zip(names, sheets, strict=True)
        cells["split"] = [split_in(name) or "" for name, sheet in parts for _ in sheet.lines]
    lines: list[Line] = [
        f"{line} of {name}"
        for name, sheet in zip(names, sheets, strict=True)
        for line in sheet.lines
    ]
    columns = list(map(SheetColumn.of, cells.values()))
    return Sheet(folder, list(cells), columns, lines, first.saved_as)


def read_tables(files: TopFiles, paths: Sequence[Path], description: Description) -> Sheet:
    files.strike(*paths)
    sheets = [_read(path, description) for path in paths]
    sheets = [
        _from_root(files.folder, sheet) if files.folder in sheet.path.parents[1:] else sheet
        for sheet in sheets
    ]
    return sheets[0] if len(sheets) == 1 else _joined(files.folder, sheets)


def named_table(files: TopFiles, description: Description) -> Sheet | None:
    """The table that the description names, or that is called `labels`."""
    if description.table:
        paths = locate([files.folder / name.replace("\\", "/") for name in description.table])
        return read_tables(files, paths, description)
    if found := files.take(*(f"labels{suffix}" for suffix in _TABLE_SUFFIXES), "labels.csv.csv"):
        return _read(found, description)
    # Excel's "Unicode text" has this name, but so has many a plain list of the classes.
    if found := files.take("labels.txt"):
        try:
            return _read(found, description, or_any=False)
        except NoHeaderError:
            files.left.append(found)
    return None


def other_tables(files: TopFiles) -> list[Path]:
    """Those at the top, or else in the folders of splits, where Roboflow puts them."""
    splits = [path for path in _shown(files.folder) if path.is_dir() and split_named(path.name)]
    for paths in (files.left, [path for folder in splits for path in _shown(folder)]):
        if tables := [path for path in paths if path.suffix.lower() in _TABLE_SUFFIXES]:
            return tables
    return []


def propose_table(files: TopFiles, tables: Sequence[Path], proposal: Proposal) -> Sheet:
    names = [path.relative_to(files.folder).as_posix() for path in tables]
    splits = set(map(split_in, names))
    if len(tables) == 1:
        proposal.choose(("table",), names[0], "it is the only table")
    elif None not in splits and len(splits) == len(tables):
        proposal.choose(("table",), names, "there is a table for each split")
    else:
        tables = [max(tables, key=lambda path: path.stat().st_size)]
        largest = tables[0].relative_to(files.folder).as_posix()
        text = f"{listing(names)} may each hold the labels. For the largest"
        proposal.doubts.append(Doubt(text, {("table",): largest}))
        proposal.raise_if_in_doubt(files.folder)
    return read_tables(files, tables, proposal.given)


def with_one_label(sheet: Sheet, one_hot: Sequence[str]) -> Sheet:
    """The `one_hot` columns as one column `label`."""
    if "label" in sheet:
        raise InputError(f"{sheet.path}: has a column 'label'; leave out `one_hot`")
    columns = [sheet.coded(name) for name in one_hot]
    for name, column in zip(one_hot, columns, strict=True):
        if not is_yes_or_no({token(text) for text in column.texts if not is_missing(text)}):
            raise InputError(f"{sheet.path}: {name!r} is in `one_hot`, but is not yes or no")
    marks = np.array([np.array([token(t) in YES for t in c.texts])[c.codes] for c in columns])
    raise_problems(
        sheet.path,
        [
            f"line {sheet.lines[row]}: {marks[:, row].sum()} of `one_hot` say yes, not 1"
            for row in np.flatnonzero(marks.sum(axis=0) != 1).tolist()
        ],
    )
    others = sheet.other_columns(one_hot)
    label = SheetColumn(list(map(sheet.spelling, one_hot)), marks.argmax(axis=0))
    return replace(sheet, header=[*others, "label"], columns=[*map(sheet.coded, others), label])


def check_code_page(file: Path, texts: Iterable[str], proposal: Proposal) -> None:
    """Of a file that was read as Windows-1252, which its bytes cannot confirm."""
    names = sorted({text for text in texts if not text.isascii()})
    spellings = defaultdict(set)
    for name in names:
        spellings[token(name)].add(re.sub(r"[\0-\x7f]", "", name))
    would_merge = any(len(each) > 1 for each in spellings.values())
    garbled = [name for name in names if re.search(r"[^\0-\x7f]{4}|^[^\0-\x7f]{2,}$", name)]
    shown = listing([repr(name[:40]) for name in garbled or names])
    text = f"{file.name} is not UTF-8, and as Windows-1252 it reads {shown}"
    if would_merge or garbled:
        text += '. With its code page (such as "gbk", "cp932", "cp1251" or "cp1250") filled in'
        proposal.doubts.append(Doubt(text, {("encoding",): "cp1252"}))
        proposal.raise_if_in_doubt(file.parent)
    elif names:
        proposal.notes.append(f'{text}; if that is garbled, set encoding = "cp1250" or the like')
