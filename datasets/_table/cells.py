"""What a cell means. Tables, imports, corrections, `score` and the estimator all ask here."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from benchmark._common import Array, InputError
from benchmark.datasets._names import fold
from benchmark.datasets._schema import UNKNOWN, Concept
from benchmark.datasets._table.sheet import Line, Sheet, SheetColumn

MAX_CATEGORIES = 100
SIGNS = frozenset({"-1", "1", "+1"})

# Not 1,000, which may be a thousand, and not 1e5, which may be a code.
_DECIMAL = re.compile(r"[+-]?\d{1,9}(\.\d+|,\d\d?|(\.\d+)?e[+-]\d\d)")
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*|,\d\d?|,\d{4,})?|0,\d+|\.\d+)(e[+-]?\d{1,2})?")
# With TRUE and FALSE as German, French and Spanish Excel save them.
YES = frozenset({"1", "+1", "yes", "y", "true", "t", "wahr", "vrai", "verdadero"})
NO = frozenset({"0", "no", "n", "false", "f", "falsch", "faux", "falso"})
# What people, pandas, R, databases and spreadsheets in several languages write for no value.
_NOT_AVAILABLE = re.compile(
    r"|n[./]?a|-?nan|nat|null|<(na|null)>|\(null\)|\\n|\?+|-+|\."
    r"|#(n/a( n/a)?|na|nv|n/[bdv]|\S+[!?])|err:\d+"
)
_PLACEHOLDER_NUMBER = re.compile(r"-1|-9+")
_PLUS_GRADE = re.compile(r"\d?\++|\+/?-|±|\(\+\)")


def token(cell: str) -> str:
    """Equal for the spellings of one value: Red and RED., or 1, 1.0 and 1e+00."""
    word = fold(cell).replace("\N{MINUS SIGN}", "-")
    if not word.strip("-–—"):
        return "-" * len(word)
    word = word.removesuffix(".") or word
    if _DECIMAL.fullmatch(word):
        word = word.replace(",", ".")
        return str(int(float(word))) if float(word).is_integer() else word
    return word


def number(cell: str) -> float | None:
    """With a decimal point or comma. None for 1,000, which may be a thousand."""
    word = token(cell)
    return float(word.replace(",", ".")) if _NUMBER.fullmatch(word) else None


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


def is_yes_or_no(words: Collection[str]) -> bool:
    """Of tokens. Letters count only in their pairs: N, F and T are three values."""
    letters = {word for word in words if len(word) == 1 and word.isalpha()}
    return set(words) <= YES | NO and (letters <= {"y", "n"} or letters <= {"t", "f"})


def placeholders(cells: Collection[str]) -> list[str]:
    """The -1 or -999 that stands for no value, among values that it cannot be on a scale with."""
    words = {token(cell) for cell in cells if not is_missing(cell)}
    suspects = {word for word in words if _PLACEHOLDER_NUMBER.fullmatch(word)}
    others = words - suspects
    if any(re.match(r"-\d", word) for word in others):
        return []
    return sorted(suspects - {"-1"} if others <= {"0", "1", "+1"} else suspects)


def known_cells(counts: Mapping[str, int], missing: Collection[str] = ()) -> dict[str, int]:
    """Those of a column's texts that name a value, when no list of its values says which do."""
    unknown = {*map(token, missing), *placeholders(counts)}
    words = {cell: token(cell) for cell in counts}
    is_graded = any(map(_PLUS_GRADE.fullmatch, words.values()))
    return {
        cell: counts[cell]
        for cell, word in words.items()
        if word not in unknown
        and (not _NOT_AVAILABLE.fullmatch(word) or (is_graded and word.startswith("-")))
    }


def value_index(concept: Concept, cell: str, missing: Collection[str] = ()) -> int | None:
    """The index of the value that `cell` names, `UNKNOWN` if it says nothing, otherwise None.

    A concept's own values come first, so "-", "NA" and "-1" are unknown only where they are none.
    """
    word = token(cell)
    for index, value in enumerate(concept.values):
        if word == token(value):
            return index
    if is_missing(cell, missing) or _PLACEHOLDER_NUMBER.fullmatch(word):
        return UNKNOWN
    return int(word in YES) if concept.is_binary and word in YES | NO else None


def value_indices(
    concept: Concept, column: SheetColumn, lines: Sequence[Line], missing: Collection[str] = ()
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
