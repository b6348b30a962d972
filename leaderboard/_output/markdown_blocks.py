"""Refilling the marked blocks of Markdown pages from stored results."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import quote, unquote

from pydantic import ValidationError

from benchmark._common import InputError, markdown, one_line, read_text
from benchmark.leaderboard._boards.boards import Board
from benchmark.leaderboard._boards.selection import FIGURES, Selection
from benchmark.leaderboard._output.export import exported, table_markdown
from benchmark.leaderboard._output.snapshots import read_boards

_OPENING = re.compile(r"^<!-- report\s", re.MULTILINE)
_BLOCK = re.compile(r"<!-- report\s(?P<keys>.*?)-->(?P<body>.*?)<!-- /report -->", re.DOTALL)
_IMAGE = re.compile(r"\]\((\S+)\)")
_FENCED_CODE = re.compile(r"^(`{3,}).*?^\1", re.MULTILINE | re.DOTALL)


class _Block(Selection):
    runs: tuple[str, ...] = ()
    """Runs or stores, relative to the page."""
    file: str = ""
    """A figure's, relative to the page."""


@dataclass(frozen=True)
class Refilled:
    text: str
    is_stale: bool
    figures: dict[Path, bytes]
    shown_before: set[Path]
    """The figures that a block already showed, which are therefore ours to replace."""


def _sources(block: _Block, folder: Path, default: Sequence[Path]) -> tuple[Path, ...]:
    sources = []
    for pattern in block.runs:
        path = folder / pattern
        if not (found := sorted(path.parent.glob(path.name))):
            raise InputError(f"{path}: no such run or store")
        sources += found
    if not sources and not default:
        raise InputError("the block names no `runs`, and the command no DIR")
    return tuple(sources or default)


def _figure_path(block: _Block, folder: Path) -> Path:
    path = folder / block.file
    if not block.file or not path.resolve().is_relative_to(folder.resolve()):
        raise InputError('a figure needs a `file` in or below the page\'s folder, such as "f1.png"')
    return path


def refill(
    pages: Sequence[Path], runs: Sequence[Path], *, draw: bool = True
) -> dict[Path, Refilled]:
    """Each page with its blocks made anew. Nothing is written, so a bad block changes nothing."""

    @cache
    def boards_of(sources: tuple[Path, ...]) -> list[Board]:
        return read_boards(sources)

    def body(keys: str, folder: Path, figures: dict[Path, bytes]) -> str:
        block = _Block.model_validate(tomllib.loads(keys))
        boards = boards_of(_sources(block, folder, runs))
        if block.show not in FIGURES:
            if block.file:
                raise InputError("`file` is for figures; a table goes into the page")
            return table_markdown(boards, block)
        path = _figure_path(block, folder)
        figures[path] = exported(boards, block, path) if draw else b""
        return f"![{markdown(block.caption or block.show)}]({quote(block.file)})\n"

    def refilled(page: Path) -> Refilled:
        text = read_text(page)
        parts = []
        done = 0
        figures: dict[Path, bytes] = {}
        shown: set[Path] = set()
        examples = [range(*code.span()) for code in _FENCED_CODE.finditer(text)]
        for opening in _OPENING.finditer(text):
            if any(opening.start() in example for example in examples):
                continue
            line = text.count("\n", 0, opening.start()) + 1
            block = _BLOCK.match(text, opening.start())
            try:
                if block is None or _OPENING.search(block["body"]):
                    raise InputError("the block has no closing <!-- /report -->")
                content = body(block["keys"], page.parent, figures)
            except (InputError, ValidationError, tomllib.TOMLDecodeError) as error:
                raise InputError(f"{page}, block at line {line}: {one_line(error)}") from error
            parts += [text[done : block.start("body")], f"\n\n{content}\n"]
            done = block.end("body")
            shown |= {page.parent / unquote(link) for link in _IMAGE.findall(block["body"])}
        new = "".join(parts) + text[done:]
        # Pixels differ between versions of matplotlib, so only a missing figure is stale.
        return Refilled(new, new != text or not all(map(Path.exists, figures)), figures, shown)

    return {page: refilled(page) for page in pages}
