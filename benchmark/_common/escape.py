"""Users' text stays text in every format."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby

from anyascii import anyascii

LATEX_SCRIPT_MACRO = r"\providecommand{\cbmscript}[2]{#2}"
"""Shows the transliteration, unless a document with the fonts has defined it to show `#1`."""

_FORMULA_STARTS = tuple("=+-@\t\r")
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "†": r"{\scriptsize$\dagger$}",
    "‡": r"$\ddagger$",
    "–": "--",
    "“": "``",
    "”": "''",
    "−": "$-$",
    "≤": r"$\leq$",
    "…": r"\ldots{}",
    "§": r"\S{}",
    "¶": r"\P{}",
    "ß": r"\ss{}",
    "ø": r"\o{}",
} | {mark: f"\\{mark}" for mark in "&%$#_{}"}


@lru_cache(maxsize=4096)
def markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", " ".join(text.split()))


def _pdflatex_sets(character: str) -> bool:
    """Whether its default fonts have the character: ASCII, and Latin-1's accented letters."""
    has_ascii_base = ord(character) < 0x100 and unicodedata.normalize("NFD", character)[0].isascii()
    return character in _LATEX or (has_ascii_base and character.isprintable())


def transliterated(text: str) -> str:
    """In ASCII letters, for a font that lacks the script."""
    letters = (anyascii(each) if each.isprintable() else "" for each in text)
    return "".join(
        ascii_ or f"U+{ord(each):04X}" for each, ascii_ in zip(text, letters, strict=True)
    )


@lru_cache(maxsize=4096)
def latex(text: str) -> str:
    r"""Other scripts become `\cbmscript{original}{transliteration}`; see `LATEX_SCRIPT_MACRO`."""

    def escaped(part: str) -> str:
        return "".join(_LATEX.get(each, each) for each in part if each.isprintable())

    words = " ".join(unicodedata.normalize("NFC", text).split())
    parts = []
    for can_set, characters in groupby(words, _pdflatex_sets):
        part = "".join(characters)
        foreign = rf"\cbmscript{{{escaped(part)}}}{{{escaped(transliterated(part))}}}"
        parts.append(escaped(part) if can_set else foreign)
    return "".join(parts)


def spreadsheet(rows: Iterable[Iterable[object]]) -> str:
    """CSV in which text that looks like a formula has an apostrophe before it."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [f"'{c}" if isinstance(c, str) and c.startswith(_FORMULA_STARTS) else c for c in row]
        for row in rows
    )
    return text.getvalue()


def for_terminal(markdown: str) -> str:
    return re.sub(r"\\([^\w\s]|_)", r"\1", markdown)
