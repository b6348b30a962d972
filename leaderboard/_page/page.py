"""index.html: the whole report as one page that needs no network."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2

from benchmark.leaderboard._boards.boards import Board, Budget
from benchmark.leaderboard._page.data import page_data

_ASSETS = Path(__file__).with_name("assets")
_LIBRARIES = ("chart", "fflate")
_SCRIPTS = ("state.js", "tables.js", "latex.js", "charts.js", "views.js")


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def render_page(
    boards: Sequence[Board],
    budget: Budget | None,
    files: Sequence[str],
    problems: Mapping[str, Sequence[str]],
    health: Mapping[str, Sequence[str]],
    maps: Mapping[str, str],
) -> str:
    """`files` are the report's others, which it links to. `maps` are pictures, by board."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_ASSETS),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return templates.get_template("report.html").render(
        boards=boards,
        cells=sum(len(row.records) for board in boards for row in board.measured),
        problems=problems,
        files=sorted(files),
        data=page_data(boards, budget, health, maps) | {"files": files},
        scripts=map(_asset, [*(f"{name}.umd.min.js" for name in _LIBRARIES), *_SCRIPTS]),
        licences="\n".join(_asset(f"{name}.LICENSE.txt") for name in _LIBRARIES),
    )
