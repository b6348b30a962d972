"""Tables as Markdown, CSV and booktabs LaTeX."""

import math
from collections.abc import Callable, Iterable, Sequence

from tabulate import tabulate

from benchmark._common import latex, markdown, spreadsheet
from benchmark.leaderboard._tables import LEAD, LEGEND, Layout, Line, Table

_MARKDOWN_RANKS = ("{}", "**{}**", "<u>{}</u>")
_LATEX_RANKS = ("{}", r"\textbf{{{}}}", r"\underline{{{}}}")


def pipe_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return tabulate(list(rows), list(header), tablefmt="github", disable_numparse=True)


def _cells(line: Line, escape: Callable[[str], str], ranks: Sequence[str]) -> list[str]:
    marked = (ranks[e.rank].format(escape(e.text)) + escape("†" * e.tied) for e in line.entries)
    return [*map(escape, line.lead), *marked]


def bullet_section(title: str, items: Sequence[str]) -> list[str]:
    return [f"## {title}", "\n".join(f"- {markdown(item)}" for item in items)] if items else []


def as_markdown(layout: Layout, tables: Sequence[Table], closing: Sequence[str] = ()) -> str:
    parts = [f"# {layout.title}"]
    for table in tables:
        rows = (_cells(line, markdown, _MARKDOWN_RANKS) for line in table.lines)
        parts += [
            f"## {markdown(table.board.title)}",
            pipe_table([*LEAD, *map(markdown, table.headings)], rows),
            markdown(" ".join(table.board.notes)),
        ]
    return "\n\n".join([*parts, LEGEND, *closing]) + "\n"


def as_csv(layout: Layout, tables: Sequence[Table]) -> str:
    parts = ("", "_low", "_high", "_rank", "_tied")
    columns = (metric + part for metric in layout.metrics for part in parts)
    rows: list[list[object]] = [["dataset", *map(str.lower, LEAD), *columns]]
    for table in tables:
        for line in table.lines:
            counts = (cell.replace(",", "").replace("–", "") for cell in line.lead[3:])
            rows.append([table.board.title, *line.lead[:3], *counts])
            for entry in line.entries:
                figures = entry.sample.mean, *entry.sample.interval
                rows[-1] += [None if math.isnan(x) else round(x, 6) for x in figures]
                rows[-1] += [entry.rank or None, entry.tied]
    return spreadsheet(rows)


def as_latex(layout: Layout, tables: Sequence[Table]) -> str:
    """A float per dataset, for `\\input`. It needs the booktabs and graphicx packages."""
    text = ["% Needs \\usepackage{booktabs,graphicx}"]
    for table in tables:
        caption = " ".join([f"{layout.title}: {table.board.title}.", *table.board.notes, LEGEND])
        text += [
            r"\begin{table}[htbp]",
            rf"\caption{{{latex(caption)}}}",
            r"\medskip\resizebox{\linewidth}{!}{%",
            rf"\begin{{tabular}}{{lllrrr{'l' * len(table.headings)}}}",
            r"\toprule",
            " & ".join(map(latex, [*LEAD, *table.headings])) + r" \\",
        ]
        group: object = None
        for line in table.lines:
            previous, group = group, (line.row.first.supervision, line.row.is_ranked)
            text += [r"\midrule"] * (group != previous)
            text.append(" & ".join(_cells(line, latex, _LATEX_RANKS)) + r" \\")
        text += [r"\bottomrule", r"\end{tabular}}", r"\end{table}"]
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
