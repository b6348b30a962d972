"""The `recode` tables of a description, applied to a sheet."""

import bisect
import difflib
import re
from collections.abc import Collection, Sequence

import numpy as np

from benchmark._common import Array, InputError, raise_problems
from benchmark.datasets._names import listing
from benchmark.datasets._table.cells import is_missing, number, placeholders, token
from benchmark.datasets._table.description import Description, Recoding
from benchmark.datasets._table.sheet import Line, Sheet, SheetColumn

_UNKNOWN_TEXT = "<NA>"
NO_TAG = frozenset({"no", "none"})
# A list as pandas or Label Studio saves it.
LIST = re.compile(r'(?:\{"\w+": ?)?\[(?P<items>.*)\]\}?')


def split_tags(cell: str, separators: Sequence[str]) -> list[str]:
    listed = LIST.fullmatch(cell)
    parts = re.split("|".join(map(re.escape, separators)), listed["items"] if listed else cell)
    tags = (part.strip(" '\"" if listed else None) for part in parts)
    return [tag for tag in tags if tag and token(tag) not in NO_TAG]


def merged(text: str, recoding: Recoding) -> str:
    word = token(text)
    return next((new for new, olds in recoding.merge.items() if word in map(token, olds)), text)


def _cut(
    column: SheetColumn, recoding: Recoding, missing: Collection[str], lines: Sequence[Line]
) -> SheetColumn:
    cuts = sorted(set(recoding.thresholds))
    ranges = recoding.ranges
    present = column.counts()
    unknown = [*missing, *placeholders(present)]
    texts = list(column.texts)
    for code, text in enumerate(texts):
        if text not in present or is_missing(text, unknown):
            texts[code] = text and _UNKNOWN_TEXT
        elif (value := number(text)) is not None:
            texts[code] = ranges[bisect.bisect_right(cuts, value)]
        else:
            line = lines[int(np.argmax(column.codes == code))]
            raise InputError(
                f"has `thresholds`, but {text!r} on line {line} is no plain number; "
                "correct it, or add it to `missing`"
            )
    return SheetColumn(texts, column.codes)


def _unused(name: str, column: SheetColumn, recoding: Recoding, notes: list[str]) -> list[str]:
    """A problem for each word that no cell has and that looks mistyped. Others get a note."""
    words = [*recoding.leave_out, *(old for olds in recoding.merge.values() for old in olds)]
    if not words:
        return []
    tags = (split_tags(text, recoding.tags) for text in column.texts if recoding.tags)
    held = {*map(token, column.texts), *(token(tag) for each in tags for tag in each)}
    absent = [word for word in words if word and token(word) not in held]
    if absent:
        notes.append(f"`recode` names {listing(list(map(repr, absent)))}, which {name!r} lacks")
    free = held - set(map(token, words))
    return [
        f"`recode` names {word!r}, which {name!r} lacks; did you mean {close[0]!r}?"
        for word in absent
        if (close := difflib.get_close_matches(token(word), free, 1, 0.8))
    ]


def _kept_rows(sheet: Sheet, description: Description, notes: list[str]) -> Array:
    kept = np.ones(len(sheet), dtype=bool)
    for name, recoding in description.recode.items():
        if unwanted := set(map(token, recoding.leave_out)):
            column = sheet.coded(name)
            out = np.array([token(text) in unwanted for text in column.texts])[column.codes]
            notes.append(f"rows left out by their {name!r}: {out.sum():,}")
            kept &= ~out
    if not kept.any():
        raise InputError(f"{sheet.path}: `leave_out` in dataset.toml leaves no row")
    return np.flatnonzero(kept)


def recode(whole: Sheet, description: Description, notes: list[str]) -> tuple[Sheet, Array]:
    """The sheet with new texts, and which rows of `whole` it has. Tags are still joined."""
    rows = _kept_rows(whole, description, notes)
    sheet = whole.select(rows)
    problems = []
    changed = {}
    for name, recoding in description.recode.items():
        problems += _unused(name, whole.coded(name), recoding, notes)
        column = sheet.coded(name)
        unknown = set(map(token, recoding.missing))
        texts = [
            _UNKNOWN_TEXT if token(t) in unknown else merged(t, recoding) for t in column.texts
        ]
        column = SheetColumn(texts, column.codes)
        try:
            if recoding.thresholds:
                column = _cut(column, recoding, description.missing, sheet.lines)
        except InputError as error:
            problems.append(f"the column {name!r} {error}")
        changed[name] = column
    raise_problems(sheet.path, problems)
    return sheet.with_columns(changed), rows
