"""The columns with a fixed role: the image, the task label, the group and the split."""

import os
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from benchmark._common import Array, suggestion
from benchmark.datasets._names import counted, listing
from benchmark.datasets._table.cells import (
    NO,
    YES,
    categories,
    is_missing,
    known_cells,
    placeholders,
    token,
)
from benchmark.datasets._table.concepts import merged_spellings
from benchmark.datasets._table.description import Description
from benchmark.datasets._table.proposal import toml_line
from benchmark.datasets._table.sheet import Line, Sheet, SheetColumn
from benchmark.datasets._table.split_names import likely_splits, split_in, split_named

MAX_CLASSES = 5_000


def read_ids(sheet: Sheet, column: str, problems: list[str]) -> tuple[str, ...]:
    ids = tuple(cell.replace("\\", "/") for cell in sheet.column(column))
    first_line: dict[str, Line] = {}
    for image, line in zip(ids, sheet.lines, strict=True):
        first = first_line.setdefault(os.path.normpath(image), line)
        if not image:
            problems.append(f"line {line}: no image is named")
        elif first != line:
            problems.append(f"line {line}: the image {image!r} is on line {first} too; keep one")
    return ids


def _listed_classes(description: Description) -> tuple[str, ...]:
    return description.classes or description.recoding(description.columns.label).values


def _unknown_labels(sheet: Sheet, description: Description) -> set[str]:
    """The texts of the label column that name no class. Blank is not among them."""
    column = sheet.coded(description.columns.label)
    texts = set(column.counts()) - {""}
    stand_ins = placeholders(texts)
    if description.columns.split in sheet and not stand_ins:
        # Even beside 0 and 1, a -1 that no training image has is a label held back.
        splits = sheet.coded(description.columns.split)
        training = np.array([split_named(text) == "train" for text in splits.texts])[splits.codes]
        trained = {token(column.texts[code]) for code in np.unique(column.codes[training])}
        stand_ins = ["-1"] if trained and "-1" not in trained else []
    unknown = texts - known_cells(column.counts(), [*description.missing, *stand_ins]).keys()
    listed = set(map(token, _listed_classes(description)))
    return {text for text in unknown if token(text) not in listed}


def labelled_rows(sheet: Sheet, description: Description, notes: list[str]) -> Array:
    """The rows whose task label is not NA. The others can be neither learnt from nor scored."""
    column = sheet.coded(description.columns.label)
    unknown = _unknown_labels(sheet, description)
    absent = np.array([text in unknown for text in column.texts])[column.codes]
    if absent.any():
        lines = [sheet.lines[row] for row in np.flatnonzero(absent).tolist()]
        notes.append(
            f"left out {counted(len(lines), 'row')} whose task label is unknown "
            f"({listing(sorted(map(repr, unknown)))}), on line {listing(lines)}; "
            "if that is a class, list the `classes` in dataset.toml"
        )
    return np.flatnonzero(~absent)


def read_labels(
    sheet: Sheet, description: Description, problems: list[str], notes: list[str]
) -> tuple[tuple[str, ...], Array]:
    name = description.columns.label
    column = sheet.coded(name)
    counts = column.counts()
    if counts.pop("", 0):
        problems += [
            f"line {line}: the task label is blank; give one, or write NA to leave the row out"
            for line, cell in zip(sheet.lines, column.cells(), strict=True)
            if not cell
        ]
    classes = categories(counts)
    if not 2 <= len(classes) <= MAX_CLASSES:
        problem = f"{len(classes):,} classes in {name!r}; 2 to {MAX_CLASSES:,} are needed"
        problems.append(". Note: ".join([problem, *notes]))
    if listed := _listed_classes(description):
        words = set(map(token, listed))
        problems += [
            f"the label {label!r} is not among the `classes`; {suggestion(label, listed)}"
            for label in classes
            if token(label) not in words
        ]
        if absent := sorted(words - set(map(token, classes))):
            notes.append(f"`classes` of dataset.toml without an image: {listing(absent)}")
    notes += merged_spellings(name, counts)
    index = {token(label): position for position, label in enumerate(classes)}
    return classes, np.array([index.get(token(text), 0) for text in column.texts])[column.codes]


def group_names(column: SheetColumn, missing: Sequence[str]) -> list[str]:
    """For each row, and empty where the group is unknown."""
    words = {*map(token, missing), "-1", "none", "unknown"}
    names = [
        "" if is_missing(text) or token(text) in words else token(text) for text in column.texts
    ]
    return [names[code] for code in column.codes.tolist()]


def read_groups(
    sheet: Sheet, description: Description, ids: Sequence[str], notes: list[str]
) -> tuple[str, ...] | None:
    """An image whose group is unknown is a group of its own."""
    if description.columns.group not in sheet:
        return None
    named = group_names(sheet.coded(description.columns.group), description.missing)
    if unknown := named.count(""):
        notes.append(f"the group is unknown in {counted(unknown, 'row')}; each is its own group")
    return tuple(name or f"image {image}" for name, image in zip(named, ids, strict=True))


def _split_of(column: str, cell: str) -> str:
    """A yes/no column such as `is_valid` marks the split in its name."""
    marked = split_in(column)
    if marked and token(cell) in YES:
        return marked
    if marked and token(cell) in NO:
        return "test" if marked == "train" else "train"
    return split_named(cell) or ""


def read_split(
    sheet: Sheet, name: str, groups: Sequence[str] | None, problems: list[str]
) -> Array | None:
    """The table's own split, if it has one."""
    if name not in sheet or not any(sheet.coded(name).counts()):
        return None
    column = sheet.coded(name)
    split = np.array([_split_of(name, text) for text in column.texts], dtype="<U5")[column.codes]
    if len(rows := np.flatnonzero(split == "")):
        first = int(rows[0])
        guess = likely_splits(column.counts())
        problems.append(
            f"line {sheet.lines[first]}: the split {column.texts[column.codes[first]]!r} is not "
            f"train, val or test ({counted(len(rows), 'such row')}); correct it, or say in "
            f"dataset.toml what it is, as in {toml_line(('recode', name, 'merge'), guess)[:300]}"
        )
    first_lines: dict[str, dict[str, Line]] = defaultdict(dict)
    for group, line, part in zip(groups or (), sheet.lines, split.tolist(), strict=False):
        if part:
            first_lines[group].setdefault(part, line)
    problems += [
        f"the group {group!r} is in "
        + " and ".join(f"{part} (line {line})" for part, line in lines.items())
        + "; keep it in one split"
        for group, lines in first_lines.items()
        if len(lines) > 1
    ]
    return split
