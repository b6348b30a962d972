"""From the words in a table's column to a concept and its value indices."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from benchmark._common import Array, InputError
from benchmark.datasets._names import fold
from benchmark.datasets._schema import UNKNOWN, Concept
from benchmark.datasets._table.sheet import Sheet, SheetColumn

MAX_CATEGORIES = 100

# Not 1,000, which may be a thousand, and not 1e5, which may be a code.
_DECIMAL = re.compile(r"[+-]?\d{1,9}(\.\d+|,\d\d?|(\.\d+)?e[+-]\d\d)")
# With TRUE and FALSE as German, French and Spanish Excel save them.
_YES = frozenset({"1", "+1", "yes", "y", "true", "t", "wahr", "vrai", "verdadero"})
_NO = frozenset({"0", "-1", "no", "n", "false", "f", "falsch", "faux", "falso"})
_BINARY_WORDS = _YES | _NO
_ALWAYS_BINARY = frozenset({"yes", "no", "true", "false"})
# What people, pandas, R, databases and spreadsheets in several languages write for no value.
_NOT_AVAILABLE = re.compile(
    r"|n[./]?a|-?nan|nat|null|<(na|null)>|\(null\)|\\n|\?+|[-–—]+|\."
    r"|#(n/a( n/a)?|na|nv|n/[bdv]|\S+[!?])|err:\d+"
)
_PLACEHOLDER_NUMBER = re.compile(r"-1|-9+")


def token(cell: str) -> str:
    """Equal for the spellings of one value: Red and RED., or 1, 1.0 and 1e+00."""
    word = fold(cell).replace("\N{MINUS SIGN}", "-")
    word = word.removesuffix(".") or word
    if _DECIMAL.fullmatch(word) and (number := float(word.replace(",", "."))).is_integer():
        return str(int(number))
    return word


def categories(counts: Mapping[str, int]) -> tuple[str, ...]:
    """The distinct values in a fixed order, each in its most frequent spelling."""
    spelling: dict[str, str] = {}
    for cell, _ in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
        spelling.setdefault(token(cell), cell)
    order = sorted(spelling, key=lambda word: (word.zfill(20) if word.isdigit() else word, word))
    return tuple(spelling[word] for word in order)


def is_missing(cell: str, missing: Collection[str] = ()) -> bool:
    """Whether the cell is blank, says NA in some way, or is one of the `missing` words."""
    word = token(cell)
    return bool(_NOT_AVAILABLE.fullmatch(word)) or word in map(token, missing)


def placeholders(cells: Collection[str]) -> list[str]:
    """The -1 or -999 that stands for no value, among values that it cannot be on a scale with."""
    words = {token(cell) for cell in cells if not is_missing(cell)}
    suspects = {word for word in words if _PLACEHOLDER_NUMBER.fullmatch(word)}
    others = words - suspects
    if len(others) < 2 or any(re.match(r"-\d", word) for word in others):
        return []
    # -1, 0 and 1 may be a scale.
    return sorted(suspects - {"-1"} if others <= _BINARY_WORDS else suspects)


def infer_concept(name: str, cells: Mapping[str, int], missing: Collection[str]) -> Concept:
    """Binary if every value is a yes or a no, otherwise categorical. Never guesses between.

    `cells` counts the rows that hold each text.
    """
    known = {cell: count for cell, count in cells.items() if not is_missing(cell, missing)}
    counts: Counter[str] = Counter()
    for cell, count in known.items():
        counts[token(cell)] += count
    words = set(counts)
    remedy = "correct it, or list the concepts, their `values` or `missing` words in dataset.toml"
    if words <= _BINARY_WORDS:
        if {"0", "-1"} <= words:
            raise InputError(f"has both 0 and -1, and either may mean unknown; {remedy}")
        return Concept.binary(name)
    odd = sorted(words - _BINARY_WORDS)
    mostly_zero_one = {"0", "1"} <= words and 2 * (counts["0"] + counts["1"]) > counts.total()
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
    if is_missing(cell, missing):
        return UNKNOWN
    return int(word in _YES) if concept.is_binary and word in _BINARY_WORDS else None


def value_indices(
    concept: Concept, column: SheetColumn, lines: Sequence[int], missing: Collection[str] = ()
) -> Array:
    indices = np.full(len(column.texts), UNKNOWN, dtype=np.int16)
    for code in np.flatnonzero(np.bincount(column.codes)).tolist():
        index = value_index(concept, column.texts[code], missing)
        if index is None:
            line = lines[int(np.argmax(column.codes == code))]
            raise InputError(
                f"has {column.texts[code]!r} on line {line}, which is none of "
                f"{', '.join(concept.values)}; correct it, or leave it blank for unknown"
            )
        indices[code] = index
    return indices[column.codes]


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
