"""Users' text stays text in every format."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable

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
    "†": r"$^\dagger$",
    "–": "--",
} | {mark: f"\\{mark}" for mark in "&%$#_{}"}


def markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", " ".join(text.split()))


def latex(text: str) -> str:
    def typeset(character: str) -> str:
        # pdfLaTeX stops at letters outside its fonts, so those are shown by their code.
        accented = ord(character) < 0x100 and unicodedata.normalize("NFD", character)[0].isascii()
        return character if accented and character.isprintable() else f"U+{ord(character):04X}"

    return "".join(_LATEX.get(each) or typeset(each) for each in " ".join(text.split()))


def spreadsheet(rows: Iterable[Iterable[object]]) -> str:
    """CSV in which text that looks like a formula has an apostrophe before it."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [f"'{c}" if isinstance(c, str) and c.startswith(tuple("=+-@\t\r")) else c for c in row]
        for row in rows
    )
    return text.getvalue()
