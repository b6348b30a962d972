"""A table as plain cells, and as Markdown, CSV and booktabs LaTeX."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from tabulate import tabulate

from benchmark._common import LATEX_SCRIPT_MACRO, latex, markdown, spreadsheet
from benchmark.leaderboard._boards.naming import shortened

NO_VALUE = "–"
_MARKDOWN_RANKS = ("{}", "**{}**", "<u>{}</u>")
_LATEX_RANKS = ("{}", r"\textbf{{{}}}", r"\underline{{{}}}")
_LATEX_NAME_WIDTH = 60


@dataclass(frozen=True)
class TableCell:
    text: str
    mark: str = ""
    spread: str = ""
    rank: int = 0
    """1 is set in bold, and 2 underlined."""
    data: Mapping[str, object] | None = None
    """What a CSV holds in place of the text, by what is added to the column's key."""


@dataclass(frozen=True)
class Heading:
    key: str
    text: str
    group: str = ""
    """Shared by neighbouring columns, such as their dataset."""


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[Heading]
    blocks: list[list[list[TableCell]]]
    """Lines, in groups that a rule separates."""
    notes: list[str] = field(default_factory=list)
    legend: list[str] = field(default_factory=list)
    """What its figures and marks mean."""

    @property
    def lines(self) -> list[list[TableCell]]:
        return [line for block in self.blocks for line in block]


def pipe_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return tabulate(list(rows), list(header), tablefmt="github", disable_numparse=True)


def bullet_section(title: str, items: Sequence[str]) -> list[str]:
    return [f"## {title}", "\n".join(f"- {markdown(item)}" for item in items)] if items else []


def _marked_up(cell: TableCell, escape: Callable[[str], str], ranks: Sequence[str]) -> str:
    figure = ranks[cell.rank].format(escape(cell.text))
    return f"{figure} {escape(cell.spread)}".rstrip() + escape(cell.mark)


def markdown_grid(table: Table, *, aligned: bool = True) -> str:
    """Aligned columns suit a terminal. Without them, a diff shows only the lines that changed."""
    header = [markdown(f"{h.group}: {h.text}" if h.group else h.text) for h in table.headings]
    lines = ([_marked_up(cell, markdown, _MARKDOWN_RANKS) for cell in line] for line in table.lines)
    if aligned:
        return pipe_table(header, lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *lines])


def as_markdown(title: str, tables: Sequence[Table], closing: Sequence[str] = ()) -> str:
    parts = [f"# {markdown(title)}"]
    for table in tables:
        notes = markdown(" ".join(table.notes))
        parts += [f"## {markdown(table.title)}", markdown_grid(table), notes]
    legend = dict.fromkeys(sentence for table in tables for sentence in table.legend)
    return "\n\n".join(filter(None, [*parts, markdown(" ".join(legend)), *closing])) + "\n"


def as_csv(tables: Sequence[Table]) -> str:
    rows: list[dict[str, object]] = []
    for table in tables:
        for line in table.lines:
            rows.append({"dataset": table.title})
            for heading, cell in zip(table.headings, line, strict=True):
                data = {"": cell.text} if cell.data is None else cell.data
                rows[-1] |= {heading.key + suffix: value for suffix, value in data.items()}
    header = list(dict.fromkeys(key for row in rows for key in row))
    return spreadsheet([header, *(map(row.get, header) for row in rows)])


def _latex_groups(headings: Sequence[Heading]) -> list[str]:
    """A line of headings that each span several columns."""
    titles, rules, start = [], [], 1
    for group, members in groupby(headings, lambda heading: heading.group):
        width = len(list(members))
        titles.append(rf"\multicolumn{{{width}}}{{c}}{{{latex(group)}}}")
        rules += [rf"\cmidrule(lr){{{start}-{start + width - 1}}}"] if group else []
        start += width
    return [" & ".join(titles) + r" \\", "".join(rules)] if rules else []


def _latex_float(table: Table, caption: str, label: str) -> list[str]:
    short = shortened((cell.text for line in table.lines for cell in line), _LATEX_NAME_WIDTH)

    def typeset(cell: TableCell) -> str:
        with_minus = re.sub(r"^-(?=[0-9.]+$)", "−", short[cell.text])
        figure = _LATEX_RANKS[cell.rank].format(latex(with_minus))
        spread = rf"{{\scriptsize\,{latex(cell.spread)}}}" if cell.spread else ""
        return figure + spread + latex(cell.mark)

    text = [
        r"\begin{table}[htbp]",
        rf"\caption{{{latex(caption)}}}\label{{{label}}}",
        r"\medskip\centering\small\setlength{\tabcolsep}{4pt}",
        r"\sbox0{%",
        rf"\begin{{tabular}}{{{'l' * len(table.headings)}}}",
        r"\toprule",
        *_latex_groups(table.headings),
        " & ".join(latex(heading.text) for heading in table.headings) + r" \\",
    ]
    for block in table.blocks:
        text += [r"\midrule", *(" & ".join(map(typeset, line)) + r" \\" for line in block)]
    shrunk_if_wide = r"\ifdim\wd0>\linewidth\resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi"
    text += [r"\bottomrule", r"\end{tabular}}", shrunk_if_wide]
    if remarks := " ".join([*table.notes, *table.legend]):
        text.append(rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {latex(remarks)}}}")
    return [*text, r"\end{table}"]


def as_latex(floats: Iterable[tuple[Table, str, str]]) -> str:
    r"""A float for each (table, caption, label), for `\input`."""
    text = [r"% Needs \usepackage{booktabs,graphicx}", LATEX_SCRIPT_MACRO]
    for table, caption, label in floats:
        text += _latex_float(table, caption, label)
    return "\n".join(text) + "\n"


def latex_document(names: Iterable[str]) -> str:
    preamble = [
        r"\documentclass{article}",
        r"\usepackage[margin=2cm]{geometry}",
        r"\usepackage{booktabs,graphicx}",
        r"\begin{document}",
    ]
    inputs = (rf"\input{{{name}}}\clearpage" for name in names)
    return "\n".join([*preamble, *inputs, r"\end{document}", ""])
