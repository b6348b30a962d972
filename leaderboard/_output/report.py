"""Writes a report's files from stored records. Nothing here trains, or imports torch."""

import hashlib
import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import benchmark
from benchmark._common import atomic_path, collecting_seldom, unless_held, write_text
from benchmark._results import Record, RunLog, read_run_log
from benchmark.leaderboard._boards.boards import Board, Budget
from benchmark.leaderboard._boards.findings import findings
from benchmark.leaderboard._boards.selection import Selection
from benchmark.leaderboard._output.results import (
    concepts_csv,
    confusion_csv,
    differences_csv,
    interventions_csv,
    results_csv,
)
from benchmark.leaderboard._output.snapshots import read_boards
from benchmark.leaderboard._page.page import render_page
from benchmark.leaderboard._published.rows import boards_against
from benchmark.leaderboard._tables import formats
from benchmark.leaderboard._tables.latex import as_latex, latex_document
from benchmark.leaderboard._tables.layouts import TableFile, make_sheets
from benchmark.leaderboard._tables.timing import timing_markdown

_log = logging.getLogger("benchmark")
_TABLES = (
    "all",
    "leaderboard",
    "models",
    "rules",
    "table[234]",
    "task",
    "concept_quality",
    "interventions",
    "intervention_policies",
    "leakage",
    "shift",
    "location",
    "plugin_metrics",
    "budgets",
    "labels_needed",
    "ranking",
)
_FIGURES = (
    "budget",
    "budget_*",
    "acquisition",
    "calibration_*",
    "coverage_*",
    "confusion_*",
    "interventions_*",
    "importance_*",
    "quality-time_*",
    "stages_*",
)
_TABLE_FILES = tuple(f"tables/{name}.{kind}" for name in _TABLES for kind in ("md", "csv", "tex"))
REPORT_FILES = (
    "index.html",
    "leaderboard.md",
    "timing.md",
    "results.csv",
    "concepts.csv",
    "confusion.csv",
    "interventions.csv",
    "differences.csv",
    *_TABLE_FILES,
    *(f"figures/{name}.{suffix}" for name in _FIGURES for suffix in ("png", "pdf")),
    "figures/.drawn",
)
"""Glob patterns for every file that `report` may write or replace, relative to its folder."""
_RESAMPLES: Any = {"steps": {"__all__": {"metrics": {"__all__": {"resampled"}}}}}
"""Most of a record, and they change only when its values do."""


def _figures(folder: Path, state: str, draw: Callable[[], dict[str, bytes]] | None) -> list[str]:
    """Drawing is slow, so figures of an unchanged `state` are kept. Stale ones never are."""
    index = folder / ".drawn"
    stamp, *names = index.read_text().split() if index.exists() else [""]
    paths = [folder / Path(name).name for name in names]
    if stamp == state and all(path.exists() for path in paths):
        return names
    for path in [index, *paths]:
        with unless_held(path):
            path.unlink(missing_ok=True)
    if draw is None:
        return []
    files = draw()
    written = 0
    for name, content in files.items():
        with unless_held(folder / name):
            with atomic_path(folder / name) as scratch:
                scratch.write_bytes(content)
            written += 1
    write_text(index, "\n".join([state if written == len(files) else "unfinished", *files]))
    return list(files)


def _state(records: Sequence[Record], budget: Budget | None) -> str:
    state = hashlib.sha256(f"{benchmark.__version__} {budget}".encode())
    for record in records:
        state.update(record.model_dump_json(exclude=_RESAMPLES).encode())
    return state.hexdigest()


def _problems(boards: Sequence[Board], logs: Sequence[RunLog]) -> dict[str, list[str]]:
    """What the tables lack, by kind."""
    cells = [(board, row, r) for board in boards for row in board.measured for r in row.records]
    recorded = {record.key for *_, record in cells}
    failed = [f"{b.title}, {row.name}, seed {r.seed}: {r.error}" for b, row, r in cells if r.error]
    planned = {key: label for log in logs for key, label in log.planned.items()}
    return {
        "Failures": [
            *failed,
            *dict.fromkeys(e for log in logs for e in log.failures),
        ],
        "Unfinished": [label for key, label in planned.items() if key not in recorded],
        "Skipped": list(dict.fromkeys(reason for log in logs for reason in log.skipped)),
    }


def _table_files(sheets: Sequence[TableFile]) -> dict[str, str]:
    files = {"tables/all.tex": latex_document(sheet.name for sheet in sheets)}
    for sheet in sheets:
        floats = (
            (table, f"{sheet.title}: {table.title}.", f"tab:{sheet.name}-{number}")
            for number, table in enumerate(sheet.tables, 1)
        )
        files[f"tables/{sheet.name}.md"] = formats.as_markdown(sheet.title, sheet.tables)
        files[f"tables/{sheet.name}.csv"] = formats.as_csv(sheet.tables)
        files[f"tables/{sheet.name}.tex"] = as_latex(floats)
    return files


def _map_pictures(boards: Sequence[Board], sources: Sequence[Path]) -> dict[str, str]:
    from benchmark.leaderboard._figures.maps import map_picture

    pictures = {board.title: map_picture(board, sources) for board in boards}
    if not any(pictures.values()):
        _log.warning(
            "note: --pictures shows nothing. It needs a run with --pictures, a dataset with masks "
            "or parts, and a method with heat maps"
        )
    return pictures


@collecting_seldom()
def report(
    sources: Sequence[Path],
    out: Path,
    *,
    figures: bool = True,
    budget: Budget | None = None,
    pictures: bool = False,
    published: bool = False,
    due: Collection[str] = (),
) -> str:
    """Write the whole report into `out`, and return the text of leaderboard.md."""
    boards, apart = boards_against(sources) if published else (read_boards(sources, due), [])
    boards = Selection(budget=budget).of(boards)
    logs = [read_run_log(source) for source in sources]
    log = RunLog(
        stages=[stage for each in logs for stage in each.stages],
        health={title: lines for each in logs for title, lines in each.health.items()},
        reused=[cell for each in logs for cell in each.reused],
    )
    sheets = make_sheets(boards, budget)
    problems = {"Without published rows": apart} | _problems(boards, logs)
    explained = []
    for board, table in zip(boards, sheets[0].tables, strict=True):
        notes = " ".join(table.notes)
        new = [each for each in findings(board, board.find_budget(budget)) if each not in notes]
        explained.append(replace(table, notes=[notes, *new]))
    closing = [part for kind in problems.items() for part in formats.bullet_section(*kind)]
    files = _table_files(sheets) | {
        "results.csv": results_csv(boards),
        "concepts.csv": concepts_csv(boards),
        "confusion.csv": confusion_csv(boards),
        "interventions.csv": interventions_csv(boards),
        "differences.csv": differences_csv(boards, budget),
        "leaderboard.md": formats.as_markdown(sheets[0].title, explained, closing),
        "timing.md": timing_markdown(boards, log),
    }
    for name, text in files.items():
        with unless_held(out / name):
            write_text(out / name, text)
    for stale in {path for each in _TABLE_FILES for path in out.glob(each)} - {
        out / f for f in files
    }:
        with unless_held(stale):
            stale.unlink()

    def draw() -> dict[str, bytes]:
        from benchmark.leaderboard._figures.figures import draw_figures

        return draw_figures(boards, budget, log.stages)

    records = [record for board in boards for row in board.measured for record in row.records]
    drawn = _figures(out / "figures", _state(records, budget), draw if figures else None)
    written = [*files, *(f"figures/{name}" for name in drawn)]
    maps = _map_pictures(boards, sources) if pictures else {}
    page = render_page(boards, budget, written, problems, log.health, maps)
    with unless_held(out / "index.html"):
        write_text(out / "index.html", page)
    return files["leaderboard.md"]
