"""The JSON that the page shows. All statistics are made here; the page only picks and draws."""

import base64
import json
import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from benchmark._common import LATEX_SCRIPT_MACRO, Array, latex
from benchmark.leaderboard._boards import wording
from benchmark.leaderboard._boards.boards import (
    Board,
    Budget,
    declared_metrics,
    file_stem,
    metrics_in,
)
from benchmark.leaderboard._boards.columns import MOST_ROWS_FOR_ALL_PAIRS, Column
from benchmark.leaderboard._boards.findings import FOUND, dataset_notes, findings, leader
from benchmark.leaderboard._boards.rows import (
    INTERVENTION_CURVE,
    SPENDING,
    SPENDING_TITLES,
    Curve,
    Row,
)
from benchmark.leaderboard._boards.selection import FACTS, Selection
from benchmark.leaderboard._boards.statistics import Verdict
from benchmark.leaderboard._boards.style import PALETTE, ROWS_PER_PANEL, Look, looks
from benchmark.leaderboard._tables.formats import Table
from benchmark.leaderboard._tables.labels_needed import labels_needed_table
from benchmark.leaderboard._tables.layouts import CONTESTS, Layout, facts, layouts
from benchmark.leaderboard._tables.published import AS_PUBLISHED, published_rows
from benchmark.leaderboard._tables.ranking import ranking_table
from benchmark.leaderboard._tables.tables import FACT_TITLES, fact_cell, score_cell
from benchmark.methods import Role

Json = dict[str, Any]
_DIGITS = 5
_VERDICTS = list(Verdict)


def _numbers(values: Array | Sequence[float], digits: int = _DIGITS) -> list[float | None]:
    return [None if math.isnan(each) else each for each in np.round(values, digits).tolist()]


def _curve(curve: Curve) -> Json:
    parts = curve.x, curve.mean, curve.by_seed.min(axis=0), curve.by_seed.max(axis=0)
    return dict(zip(("x", "y", "low", "high"), map(_numbers, parts), strict=True))


def _table(table: Table | None) -> Json | None:
    if table is None:
        return None
    return {
        "title": table.title,
        "headings": [heading.text for heading in table.headings],
        "keys": [heading.key for heading in table.headings],
        "lines": [[[c.text, c.spread, c.rank, c.mark] for c in line] for line in table.lines],
        "note": " ".join([*table.notes, *table.legend]),
    }


def _entries(column: Column) -> list[list[Any]]:
    """For each row: its mean, text, spread, rank, mark, reason, and lowest and highest seed."""
    entries = []
    for entry in column.entries.values():
        cell = score_cell(entry)
        seeds = entry.sample.values.values()
        ends = [round(end(seeds), _DIGITS) for end in (min, max) if seeds]
        mean = round(entry.sample.mean, 6) if seeds else None
        entries.append([mean, cell.text, cell.spread, cell.rank, cell.mark, entry.reason, *ends])
    return entries


def _pairs(column: Column) -> Json | None:
    """The differences between the rows `tested`: all from `best`, or else their upper triangle."""
    if column.info.higher_is_better is None or len(column.tested) < 2:
        return None
    if not (column.tests_all_pairs or column.ranking):
        return None
    best = None if column.tests_all_pairs else column.ranking[0]
    found = column.differences(best)
    kept = np.s_[:, 0] if best else np.triu_indices(len(column.tested), k=1)
    return {
        "tested": [place for place, row in enumerate(column.rows) if row in column.tested],
        "best": best and column.tested[best],
        "mean": _numbers(found.mean[kept]),
        "margin": _numbers(found.margin[kept]),
        "verdict": [_VERDICTS.index(each) for each in found.verdict[kept].tolist()],
        # Upwards, so that rounding cannot make a difference significant.
        "p": _numbers(np.ceil(found.adjusted_p_value[kept] * 1e4 - 1e-9) / 1e4),
    }


def _packed(part: Json) -> str:
    """A budget's figures are most of the page, which unpacks those that it shows."""
    text = json.dumps(part, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(zlib.compress(text.encode())).decode()


def _intervention_curves(row: Row, budget: int) -> Json:
    names = {name for _, step in row.steps(budget) for name in step.curves}
    policies = [
        n.removeprefix(INTERVENTION_CURVE) for n in names if n.startswith(INTERVENTION_CURVE)
    ]
    curves = {policy: row.intervention_curve(policy, budget) for policy in sorted(policies)}
    return {policy: _curve(curve) for policy, curve in curves.items() if curve}


def _at_budget(board: Board, budget: int, contests: Sequence[Layout]) -> Json:
    by_concept = metrics_in("by_concept", [board])

    def of_row(row: Row) -> Json:
        seconds = row.mean_of(lambda step: step.fit_seconds, budget)
        spent = _numbers([row.spent(unit, budget) for unit in SPENDING])
        calibration = {n: row.calibration_curve(n, budget) for n in ("reliability", "cumulative")}
        return {
            "facts": {fact: fact_cell(row, fact, budget).text for fact in FACTS},
            "spent": dict(zip(SPENDING, spent, strict=True)),
            "seconds": None if seconds is None else float(seconds),
            "isRanked": row.is_ranked(budget),
            "isOffBudget": row.is_off_budget(budget),
            "concepts": _per_concept(row, by_concept, budget),
            "interventions": _intervention_curves(row, budget),
            "calibration": {name: _curve(curve) for name, curve in calibration.items() if curve},
        }

    columns = {metric: board.column(metric, budget) for metric in board.metrics}
    places = {row: place for place, row in enumerate(board.rows)}
    return {
        "findings": findings(board, budget),
        "leaders": {
            metric: [*leader(column, column.info.title)]
            for metric, column in columns.items()
            if metric not in FOUND
        },
        "contests": {each.name: [*map(_table, each.tables(board, budget))] for each in contests},
        "order": [places[row] for row in board.ordered(budget)],
        "rows": [of_row(row) for row in board.rows],
        "entries": {metric: _entries(column) for metric, column in columns.items()},
        "pairs": {metric: _pairs(column) for metric, column in columns.items()},
    }


def _per_concept(row: Row, metrics: Iterable[str], budget: int) -> Json:
    def mean(metric: str) -> Any:
        return row.mean_of(
            lambda s: s.metrics[metric].per_concept if metric in s.metrics else None, budget
        )

    columns = {metric: mean(metric) for metric in metrics}
    columns["positives"] = row.mean_of(lambda step: step.positives_seen, budget)
    return {name: _numbers(values, 4) for name, values in columns.items() if values is not None}


def _provenance(row: Row) -> list[tuple[str, str]]:
    if not row.done or not row.first.setup_hash:
        return []
    record = row.done[0]
    own = {"setup": record.setup_hash, "finished": record.finished, "precision": record.precision}
    models = {
        role: ", ".join(f"{key} {value}" for key, value in model.items())
        for role, model in record.models.items()
    }
    groups = own, models, record.config, record.steps[-1].details, record.environment
    return [(key, str(value)) for group in groups for key, value in group.items() if value != ""]


def _row(row: Row, look: Look, board: Board) -> Json:
    return {
        "id": str(row.name),
        "name": row.marked_name,
        "method": row.first.method,
        "models": row.name.models,
        "supervision": row.first.supervision,
        "latex": [latex(row.marked_name), latex(row.name.models)],
        "isFloor": row.role == Role.FLOOR,
        "head": row.first.config.get("head"),
        "hasModels": row.has_models,
        "unplotted": [metric for metric in board.metrics if row.is_true_by_definition(metric)],
        "hint": wording.explained(row),
        "colour": look.colour,
        "marker": look.marker,
        "provenance": _provenance(row),
    }


def _board(board: Board, number: int, wanted: Budget | None, health: Sequence[str]) -> Json:
    dataset = board.first.dataset
    budget = board.find_budget(wanted)
    budgets = sorted({*board.budgets, budget})
    styles = looks(board)
    main = metrics_in("leaderboard", [board])
    contests = [layout for layout in layouts([board]) if layout.name in CONTESTS]
    metrics = {
        name: {
            "title": info.title,
            "heading": wording.heading(info),
            "latex": latex(wording.heading(info)),
            "higher": info.higher_is_better,
        }
        for name, info in board.metrics.items()
    }
    return {
        "title": board.title,
        "latex": latex(board.title),
        "stem": file_stem(board, number),
        "note": " ".join(dataset_notes(board, main)),
        "health": [
            *health,
            *filter(None, [dataset.credit]),
            f"Data {dataset.data_hash}, split {dataset.split_hash}.",
        ],
        "concepts": dataset.activations,
        "budgets": budgets,
        "budget": budget,
        "facts": facts(board),
        "metrics": metrics,
        "needed": {m: _table(labels_needed_table(board, Selection(columns=(m,)))) for m in main},
        "rows": [_row(row, styles[row], board) for row in board.rows],
        "packed": {each: _packed(_at_budget(board, each, contests)) for each in budgets},
        "published": published_rows(dataset.name),
    }


def _rankings(boards: Sequence[Board], budget: int) -> Json:
    """By metric, across the datasets that have this budget."""
    having = [board for board in boards if budget in board.budgets]
    tables = {
        metric: _table(ranking_table(having, Selection(columns=(metric,), budget=budget)))
        for metric in metrics_in("leaderboard", boards)
    }
    return {metric: table for metric, table in tables.items() if table}


def page_data(
    boards: Sequence[Board],
    budget: Budget | None,
    health: Mapping[str, Sequence[str]],
    maps: Mapping[str, str],
) -> Json:
    budgets = {each for board in boards for each in (*board.budgets, board.find_budget(budget))}
    signs = {sign: latex(sign) for sign in ("±", "–", *wording.MARKS)}
    return {
        "boards": [
            _board(board, number, budget, health.get(board.title, []))
            | {"maps": maps.get(board.title, "")}
            for number, board in enumerate(boards, 1)
        ],
        "layouts": [
            {"name": layout.name, "title": layout.title, "metrics": layout.metrics}
            for layout in layouts(boards)
            if layout.parts is None
        ],
        "rankings": {each: _rankings(boards, each) for each in budgets},
        "palette": PALETTE,
        "rowsPerPanel": ROWS_PER_PANEL,
        "paperMetrics": metrics_in("paper", boards),
        "asPublished": AS_PUBLISHED,
        "latex": signs | {"preamble": LATEX_SCRIPT_MACRO},
        "perConcept": metrics_in("by_concept", boards),
        "factTitles": FACT_TITLES,
        "spendingTitles": SPENDING_TITLES,
        "verdicts": _VERDICTS,
        "mostRowsForAllPairs": MOST_ROWS_FOR_ALL_PAIRS,
        "meanings": wording.COLUMNS
        | {name: info.description for name, info in declared_metrics(boards).items()},
        "legend": [wording.INTERVALS, wording.RANKS],
        "marks": {mark: text.format(reference="best") for mark, text in wording.MARKS.items()},
    }
