"""From the words in a table's column to a concept and its value indices."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from benchmark._common import Array, InputError
from benchmark.datasets._schema import UNKNOWN, Concept
from benchmark.datasets._table.sheet import Sheet, fold

MAX_CATEGORIES = 100

# Not 1,000, which may be a thousand, and not 1e5, which may be a code.
_DECIMAL = re.compile(r"[+-]?\d{1,9}(\.\d+|,\d\d?|(\.\d+)?e[+-]\d\d)")
_YES = frozenset({"1", "+1", "yes", "y", "true", "t"})
_NO = frozenset({"0", "-1", "no", "n", "false", "f"})
_BINARY_WORDS = _YES | _NO
_ALWAYS_BINARY = frozenset({"yes", "no", "true", "false"})
_NOT_AVAILABLE = frozenset({"na", "n/a", "#n/a", "nan", "null", "?", "-"})


def token(cell: str) -> str:
    """Equal for the spellings of one value: Red and RED., or 1, 1.0 and 1e+00."""
    word = fold(cell).replace("\N{MINUS SIGN}", "-")
    word = word.removesuffix(".") or word
    if _DECIMAL.fullmatch(word) and (number := float(word.replace(",", "."))).is_integer():
        return str(int(number))
    return word


def categories(cells: Collection[str]) -> tuple[str, ...]:
    """The distinct values in a fixed order, each in its most frequent spelling."""
    spelling: dict[str, str] = {}
    for cell, _ in sorted(Counter(cells).items(), key=lambda item: (-item[1], item[0])):
        spelling.setdefault(token(cell), cell)
    order = sorted(spelling, key=lambda word: (word.zfill(20) if word.isdigit() else word, word))
    return tuple(spelling[word] for word in order)


def _is_missing(word: str, missing: Collection[str]) -> bool:
    return not word or word in _NOT_AVAILABLE or word in map(token, missing)


def infer_concept(name: str, cells: Sequence[str], missing: Collection[str]) -> Concept:
    """Binary if every value is a yes or a no, otherwise categorical. Never guesses between."""
    absent = {cell for cell in set(cells) if _is_missing(token(cell), missing)}
    known = [cell for cell in cells if cell not in absent]
    counts = Counter(token(cell) for cell in known)
    words = set(counts)
    remedy = "correct it, or list the concepts, their `values` or `missing` words in dataset.toml"
    if words <= _BINARY_WORDS:
        if {"0", "-1"} <= words:
            raise InputError(f"has both 0 and -1, and either may mean unknown; {remedy}")
        return Concept.binary(name)
    odd = sorted(words - _BINARY_WORDS)
    mostly_zero_one = {"0", "1"} <= words and 2 * (counts["0"] + counts["1"]) > len(known)
    if words & _ALWAYS_BINARY or (mostly_zero_one and not all(map(str.isdigit, odd))):
        raise InputError(f"mixes yes/no values with {odd[0]!r}; {remedy}")
    if len(words) == 1:
        raise InputError(f"has the one value {odd[0]!r}, and blank means unknown; {remedy}")
    if len(words) > MAX_CATEGORIES:
        raise InputError(
            f"has {len(words):,} different values, over the limit of {MAX_CATEGORIES}; "
            "if it is no concept, list the concepts in dataset.toml"
        )
    return Concept.categorical(name, categories(known))


def value_index(concept: Concept, cell: str, missing: Collection[str] = ()) -> int | None:
    """The index of the value that `cell` names, `UNKNOWN` for a blank, otherwise None."""
    word = token(cell)
    for index, value in enumerate(concept.values):
        if word == token(value):
            return index
    if _is_missing(word, missing):
        return UNKNOWN
    return int(word in _YES) if concept.is_binary and word in _BINARY_WORDS else None


def value_indices(
    concept: Concept, cells: Sequence[str], lines: Sequence[int], missing: Collection[str] = ()
) -> Array:
    indices = {cell: value_index(concept, cell, missing) for cell in dict.fromkeys(cells)}
    for cell, index in indices.items():
        if index is None:
            raise InputError(
                f"has {cell!r} on line {lines[cells.index(cell)]}, which is none of "
                f"{', '.join(concept.values)}; correct it, or leave it blank for unknown"
            )
    return np.array([indices[cell] for cell in cells], dtype=np.int16)


def coded_column(sheet: Sheet, column: str, codes: Mapping[str, int]) -> Array:
    """A column of a published table, in which every cell is one of the spellings in `codes`."""
    by_token = {token(spelling): code for spelling, code in codes.items()}
    cells = sheet.column(column)
    found = {cell: by_token.get(token(cell)) for cell in dict.fromkeys(cells)}
    for cell, code in found.items():
        if code is None:
            raise InputError(
                f"{sheet.path}, line {sheet.lines[cells.index(cell)]}: {column} is {cell!r}, "
                f"which is none of {', '.join(codes)}; correct it, or download the file again"
            )
    return np.array([found[cell] for cell in cells], dtype=np.int16)
