"""A table as booktabs LaTeX. One that is too large for a paper's page is split, and not shrunk."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby

from benchmark._common import LATEX_SCRIPT_MACRO, latex, transliterated
from benchmark.leaderboard._boards.naming import shortened
from benchmark.leaderboard._tables.formats import NO_VALUE, Heading, Table, TableCell

_RANKS = ("{}", r"\textbf{{{}}}", r"\underline{{{}}}")
_LEADS = {"dataset": 60, "method": 125, "backbone": 70}
"""The columns that every part repeats, and the width at which their text wraps."""
_SAID_ONCE = ("backbone", "seeds")
_LONGEST_NAME = 60
# Lengths are in points, for Computer Modern at 8 points, and a little generous.
_TEXT_WIDTH = 5.5 * 72.27
_SEPARATION = 3
_LETTER_WIDTHS = {r"[ .,:;'iljtfr-]": 3.0, r"[A-Zmw+=%<>]": 7.0, r".": 4.5}
_BOLD, _SPREAD = 1.16, 0.95
_MOST_LINES = 48


@cache
def _letter_width(letter: str) -> float:
    widths = _LETTER_WIDTHS.items()
    in_ascii = transliterated(letter.replace("±", "+"))
    return sum(next(w for kind, w in widths if re.match(kind, each)) for each in in_ascii)


def _width(text: str) -> float:
    return sum(map(_letter_width, text))


def _cell_width(cell: TableCell) -> float:
    figure = _width(cell.text) * (_BOLD if cell.rank == 1 else 1)
    return figure + _SPREAD * _width(cell.spread + cell.mark) + 2


def _column_width(table: Table, column: int) -> float:
    cells = (line[column] for line in table.lines)
    return max([_width(table.headings[column].text), *map(_cell_width, cells)])


def _with_columns(table: Table, columns: Sequence[int]) -> Table:
    blocks = [[[line[n] for n in columns] for line in block] for block in table.blocks]
    return replace(table, headings=[table.headings[n] for n in columns], blocks=blocks)


def _without_constants(table: Table) -> Table:
    """A backbone or a number of seeds that all rows share goes into the notes, if there are any."""
    kept = []
    notes = list(table.notes)
    for column, heading in enumerate(table.headings):
        texts = {line[column].text for line in table.lines} - {"", "none", NO_VALUE}
        if table.notes and heading.key in _SAID_ONCE and len(texts) == 1:
            notes.append(f"{heading.text}: {texts.pop()}.")
        else:
            kept.append(column)
    return replace(_with_columns(table, kept), notes=notes)


def _by_columns(table: Table) -> Iterator[Table]:
    leads = [n for n, heading in enumerate(table.headings) if heading.key in _LEADS]
    room = _TEXT_WIDTH - sum(
        min(_column_width(table, n), _LEADS[table.headings[n].key]) + 2 * _SEPARATION for n in leads
    )
    part: list[int] = []
    used = 0.0
    for column in (n for n in range(len(table.headings)) if n not in leads):
        group = table.headings[column].group
        opens_group = not part or table.headings[part[-1]].group != group
        width = max(_column_width(table, column), _width(group) * opens_group) + 2 * _SEPARATION
        if part and used + width > room:
            yield _with_columns(table, [*leads, *part])
            part = []
            used = 0.0
        part.append(column)
        used += width
    yield _with_columns(table, [*leads, *part])


def _by_lines(table: Table) -> Iterator[Table]:
    numbered = [(number, line) for number, block in enumerate(table.blocks) for line in block]
    for start in range(0, max(len(numbered), 1), _MOST_LINES):
        groups = groupby(numbered[start : start + _MOST_LINES], lambda each: each[0])
        yield replace(table, blocks=[[line for _, line in group] for _, group in groups])


def _shortened(table: Table) -> Table:
    short = shortened((cell.text for line in table.lines for cell in line), _LONGEST_NAME)
    blocks = [
        [
            [
                cell if short[cell.text] == cell.text else replace(cell, text=short[cell.text])
                for cell in line
            ]
            for line in block
        ]
        for block in table.blocks
    ]
    return replace(table, blocks=blocks)


def _typeset(cell: TableCell) -> str:
    with_minus = re.sub(r"^-(?=[0-9.]+$)", "−", cell.text)
    figure = _RANKS[cell.rank].format(latex(with_minus))
    spread = rf"{{\scriptsize\,{latex(cell.spread)}}}" if cell.spread else ""
    return figure + spread + latex(cell.mark)


def _alignment(table: Table, column: int) -> str:
    limit = _LEADS.get(table.headings[column].key)
    return f"p{{{limit}pt}}" if limit and _column_width(table, column) > limit else "l"


def _group_lines(headings: Sequence[Heading]) -> list[str]:
    """A line of headings that each span several columns."""
    titles, rules, start = [], [], 1
    for group, members in groupby(headings, lambda heading: heading.group):
        width = len(list(members))
        titles.append(rf"\multicolumn{{{width}}}{{c}}{{{latex(group)}}}")
        rules += [rf"\cmidrule(lr){{{start}-{start + width - 1}}}"] if group else []
        start += width
    return [" & ".join(titles) + r" \\", "".join(rules)] if rules else []


def _float(table: Table, caption: str, label: str, remarks: str) -> list[str]:
    alignments = [_alignment(table, column) for column in range(len(table.headings))]

    def line(cells: Sequence[TableCell]) -> str:
        texts = zip(alignments, map(_typeset, cells), strict=True)
        ragged = (text if kind == "l" else rf"{text}\raggedright" for kind, text in texts)
        return " & ".join(ragged) + r" \\"

    text = [
        r"\begin{table}[htbp]",
        rf"\caption{{{latex(caption)}}}\label{{{label}}}",
        rf"\medskip\centering\footnotesize\setlength{{\tabcolsep}}{{{_SEPARATION}pt}}",
        r"\sbox0{%",
        rf"\begin{{tabular}}{{{''.join(alignments)}}}",
        r"\toprule",
        *_group_lines(table.headings),
        " & ".join(latex(heading.text) for heading in table.headings) + r" \\",
    ]
    for block in table.blocks:
        text += [r"\midrule", *map(line, block)]
    # For a page that is narrower than the one that the parts were cut for.
    shrunk_if_wide = r"\ifdim\wd0>\linewidth\resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi"
    text += [r"\bottomrule", r"\end{tabular}}", shrunk_if_wide]
    if remarks:
        text.append(rf"\par\smallskip\parbox{{\linewidth}}{{{latex(remarks)}}}")
    return [*text, r"\end{table}"]


def as_latex(floats: Iterable[tuple[Table, str, str]]) -> str:
    r"""One float or more for each (table, caption, label), for `\input`."""
    text = [r"% Needs \usepackage{booktabs,graphicx}", LATEX_SCRIPT_MACRO]
    for whole, caption, label in floats:
        table = _shortened(_without_constants(whole))
        parts = [part for columns in _by_columns(table) for part in _by_lines(columns)]
        for number, part in enumerate(parts, 1):
            remarks = " ".join([*table.notes, *table.legend]) * (number == len(parts))
            title = caption + f" Part {number} of {len(parts)}." * (len(parts) > 1)
            text += _float(part, title, label + f"-part{number}" * (number > 1), remarks)
    return "\n".join(text) + "\n"


def latex_document(names: Iterable[str]) -> str:
    preamble = [
        r"\documentclass{article}",
        r"\usepackage[textwidth=5.5in,vmargin=2cm]{geometry}",
        r"\usepackage{booktabs,graphicx}",
        r"\extrafloats{500}",
        r"\begin{document}",
    ]
    inputs = (rf"\input{{{name}}}\clearpage" for name in names)
    return "\n".join([*preamble, *inputs, r"\end{document}", ""])
