"""index.html: the whole report as one page that needs no network."""

import base64
import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from benchmark.leaderboard._boards import Board, Row
from benchmark.leaderboard._style import look
from benchmark.leaderboard._tables import LEAD, LEGEND, MAIN, Layout, Table

ASSETS = Path(__file__).with_name("assets")

_PER_CONCEPT = ("f1_concept", "roc_auc_concept", "ecce_r", "brier")
_CAPTIONS = {
    "budget": "Concept F1 against the budget. Bands span the seeds. Dashed lines use all concept "
    "labels, and dotted lines none. Methods tied to one model appear in every panel.",
    "acquisition": "Active against random annotation. Bands span the seeds.",
    "calibration": "Calibration, with all activations pooled; each method with its best backbone.",
    "interventions": "Task F1 as true concepts replace predicted ones.",
    "importance": "DCI importances. A disentangled model has only the diagonal.",
    "quality-time": "Concept F1 against the time to fit, without encoding. A point per backbone.",
    "stages": "Where the time goes.",
}


def _published(board: Board) -> list[dict[str, Any]]:
    """The paper's rows for this dataset, each with our rows of the same method."""
    with (ASSETS / "published.csv").open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["dataset"] == board.first.dataset.name]
    return [
        {
            "method": method,
            "paper": [row for row in rows if row["method"] == method],
            "ours": [row for row in board.rows if row.first.method == method and row.done],
        }
        for method in dict.fromkeys(row["method"] for row in rows)
    ]


def _per_concept(row: Row) -> list[list[float | None]]:
    def mean(metric: str) -> Any:
        return row.last(
            lambda step: step.metrics[metric].per_concept if metric in step.metrics else None
        )

    empty = np.full(len(row.first.dataset.activations), np.nan)
    columns = [row.last(lambda step: step.positives_seen), *map(mean, _PER_CONCEPT)]
    return [
        [
            None if np.isnan(value) else round(float(value), 3)
            for value in (empty if c is None else c)
        ]
        for c in columns
    ]


def _pictures(figures: Mapping[str, bytes], board_number: str) -> list[dict[str, str]]:
    found = {}
    for file, content in figures.items():
        kind, _, rest = file.removesuffix(".png").partition("_")
        if file.endswith(".png") and rest.partition("-")[0] == board_number:
            found[kind] = base64.b64encode(content).decode()
    return [
        {"caption": text, "png": found[kind]} for kind, text in _CAPTIONS.items() if kind in found
    ]


def render_page(
    boards: Sequence[Board],
    tables: Mapping[Layout, Sequence[Table]],
    figures: Mapping[str, bytes],
    failures: Sequence[str],
    skipped: Sequence[str],
) -> str:
    sections = [
        {
            "board": board,
            "tables": [
                (layout, each[index]) for layout, each in tables.items() if not layout.without
            ],
            "pictures": _pictures(figures, str(index + 1)),
            "published": _published(board),
            "concepts": {
                "names": board.first.dataset.activations,
                "rows": [_per_concept(row) for row in board.rows if row.done],
            },
        }
        for index, board in enumerate(boards)
    ]
    rows = [row for board in boards for row in board.rows]
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("report.html").render(
        sections=sections,
        pictures=_pictures(figures, ""),
        backbones=sorted({row.backbone for row in rows}),
        cells=sum(len(row.records) for row in rows),
        failures=failures,
        skipped=skipped,
        lead=LEAD,
        legend=LEGEND,
        main=MAIN,
        look=look,
    )
