"""The folder that `predict` writes."""

import itertools
from pathlib import Path

import pandas as pd

from benchmark._common import InputError, spreadsheet, write_text
from benchmark._model.explain.explanation import Explanation
from benchmark._model.explain.prediction_page import page_text
from benchmark._model.recipe import running

TABLE, PAGE = "predictions.csv", "predictions.html"
_MARK = b'content="cbm-benchmark"'


def refuse_foreign(folder: Path) -> None:
    table, page = folder / TABLE, folder / PAGE
    if (table.exists() or page.exists()) and not (page.exists() and _MARK in page.read_bytes()):
        raise InputError(f"{folder}: holds predictions that are not ours; choose another --out")


def table_text(frame: pd.DataFrame) -> str:
    numbers = {name: float for name, dtype in frame.dtypes.items() if dtype.kind == "f"}
    cells = frame.astype(numbers).round(5).astype(object).where(frame.notna(), "")
    return spreadsheet([frame.columns, *cells.itertuples(index=False)])


def write_predictions(
    explanation: Explanation, folder: Path, examples: bool
) -> tuple[pd.DataFrame, Path | None]:
    """Returns the table, and the folder to which any earlier predictions were moved."""
    refuse_foreign(folder)
    if examples and not explanation.examples:
        raise InputError("this model names no training pictures; fit it with --examples")
    with running(explanation.method_name):
        frame = explanation.as_frame()
        page = page_text(explanation, examples)
    earlier = _move_aside(folder) if (folder / PAGE).exists() else None
    write_text(folder / PAGE, page)  # First, because it marks the table as ours.
    write_text(folder / TABLE, table_text(frame))
    return frame, earlier


def _move_aside(folder: Path) -> Path:
    places = (folder / f"earlier-{number}" for number in itertools.count(1))
    place = next(each for each in places if not each.exists())
    place.mkdir()
    for file in (folder / TABLE, folder / PAGE):
        if file.exists():
            file.rename(place / file.name)
    return place
