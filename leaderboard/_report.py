"""Writes a report's files from stored records. Nothing here trains, or imports torch."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import benchmark
from benchmark._common import InputError, atomic_path, write_text
from benchmark._results import Record, RunLog, read_records, read_run_log
from benchmark.leaderboard import _formats as formats
from benchmark.leaderboard._boards import Board, make_boards
from benchmark.leaderboard._page import render_page
from benchmark.leaderboard._results import concepts_csv, interventions_csv, results_csv
from benchmark.leaderboard._tables import LEADERBOARD, make_tables
from benchmark.leaderboard._timing import timing_markdown

_TABLES = (
    "all",
    "leaderboard",
    "table[234]",
    "concept_quality",
    "interventions",
    "intervention_policies",
    "leakage",
    "plugin_metrics",
    "budgets",
    "labels_needed",
    "ranking",
)
_FIGURES = (
    "budget",
    "acquisition",
    "calibration_*",
    "interventions_*",
    "importance_*",
    "quality-time_*",
    "stages_*",
)
REPORT_FILES = (
    "index.html",
    "leaderboard.md",
    "timing.md",
    "results.csv",
    "concepts.csv",
    "interventions.csv",
    "differences.csv",
    *(f"tables/{name}.{suffix}" for name in _TABLES for suffix in ("md", "csv", "tex")),
    *(f"figures/{name}.{suffix}" for name in _FIGURES for suffix in ("png", "pdf")),
    "figures/.drawn",
)
"""Glob patterns for every file that `report` may write or replace, relative to its folder."""


def _figures(
    folder: Path, records: Sequence[Record], boards: Sequence[Board], log: RunLog, draw: bool
) -> dict[str, bytes]:
    """Drawing is the slow part, so figures of unchanged records are kept. Stale ones never are."""
    state = hashlib.sha256(benchmark.__version__.encode())
    for record in records:
        state.update(record.model_dump_json().encode())
    index = folder / ".drawn"
    stamp, *names = index.read_text().split() if index.exists() else [""]
    paths = [folder / Path(name).name for name in names]
    if stamp == state.hexdigest() and all(path.exists() for path in paths):
        return {path.name: path.read_bytes() for path in paths}
    for path in [index, *paths]:
        path.unlink(missing_ok=True)
    if not draw:
        return {}
    from benchmark.leaderboard._figures import draw_figures

    files = draw_figures(boards, log.stages)
    for name, content in files.items():
        with atomic_path(folder / name) as scratch:
            scratch.write_bytes(content)
    write_text(index, "\n".join([state.hexdigest(), *files]))
    return files


def report(sources: Sequence[Path], out: Path, *, figures: bool = True) -> str:
    """Write the whole report into `out`, and return the text of leaderboard.md."""
    records = read_records(sources)
    if not records:
        raise InputError(f"{sources[0]}: holds no records; give the --out folder of a run")
    logs = [read_run_log(source) for source in sources]
    log = RunLog(
        skipped=list(dict.fromkeys(reason for each in logs for reason in each.skipped)),
        stages=[stage for each in logs for stage in each.stages],
        reused=[cell for each in logs for cell in each.reused],
    )
    boards = make_boards(records)
    tables = make_tables(boards)
    failures = [
        f"{r.title}, {r.method}, {r.backbone}, seed {r.seed}: {r.error}" for r in records if r.error
    ]
    closing = formats.bullet_section("Failures", failures) + formats.bullet_section(
        "Skipped", log.skipped
    )
    files = {
        "results.csv": results_csv(boards),
        "concepts.csv": concepts_csv(boards),
        "interventions.csv": interventions_csv(boards),
        "leaderboard.md": formats.as_markdown(LEADERBOARD, tables[LEADERBOARD], closing),
        "timing.md": timing_markdown(boards, log),
        "tables/all.tex": formats.latex_document(layout.name for layout in tables),
    }
    for layout, each in tables.items():
        files[f"tables/{layout.name}.md"] = formats.as_markdown(layout, each)
        files[f"tables/{layout.name}.csv"] = formats.as_csv(layout, each)
        files[f"tables/{layout.name}.tex"] = formats.as_latex(layout, each)
    for name, text in files.items():
        write_text(out / name, text)
    drawn = _figures(out / "figures", records, boards, log, figures)
    write_text(out / "index.html", render_page(boards, tables, drawn, failures, log.skipped))
    return files["leaderboard.md"]
