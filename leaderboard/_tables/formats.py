"""A table as plain cells, and as Markdown and CSV."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from tabulate import tabulate

from benchmark._common import markdown, spreadsheet

NO_VALUE = "–"
_MARKDOWN_RANKS = ("{}", "**{}**", "<u>{}</u>")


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


def _marked_up(cell: TableCell) -> str:
    figure = _MARKDOWN_RANKS[cell.rank].format(markdown(cell.text))
    return f"{figure} {markdown(cell.spread)}".rstrip() + markdown(cell.mark)


def markdown_grid(table: Table, *, aligned: bool = True) -> str:
    """Aligned columns suit a terminal. Without them, a diff shows only the lines that changed."""
    header = [markdown(f"{h.group}: {h.text}" if h.group else h.text) for h in table.headings]
    lines = ([_marked_up(cell) for cell in line] for line in table.lines)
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
