"""Tables of scores: one dataset, several under one another, or several side by side."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from benchmark._common import InputError
from benchmark.leaderboard._boards import wording
from benchmark.leaderboard._boards.boards import Board, rows_across
from benchmark.leaderboard._boards.columns import Column, ColumnEntry
from benchmark.leaderboard._boards.findings import dataset_notes
from benchmark.leaderboard._boards.rows import BYPASS_MARK, LEAK_MARK, SPENDING, Row
from benchmark.leaderboard._boards.selection import FACTS, ColumnName, Selection, matching_rows
from benchmark.leaderboard._boards.statistics import Verdict
from benchmark.leaderboard._tables.formats import NO_VALUE, Heading, Table, TableCell
from benchmark.leaderboard._tables.published import PUBLISHED_NOTE, published_cells
from benchmark.methods import Role

FACT_TITLES = {fact: fact.capitalize() for fact in FACTS} | {"fit_seconds": "Fit s"}


def rounded(value: float) -> float | None:
    return None if math.isnan(value) else round(value, 6)


def fact_cell(row: Row, fact: str, budget: int) -> TableCell:
    if row.role == Role.PERSON:
        return TableCell(NO_VALUE, data={"": None})
    if fact == "supervision":
        is_counted = row.is_budgeted and row.budgets
        return TableCell(
            f"budget {row.own_budget(budget)}" if is_counted else row.first.supervision
        )
    if fact == "seeds":
        failed = len(row.records) - len(row.done)
        return TableCell(f"{len(row.done)} ({failed} failed)" if failed else str(len(row.done)))
    if fact in SPENDING:
        amount = row.spent(fact, budget)
        digits = 0
    else:
        seconds = row.mean_of(lambda step: step.fit_seconds, budget)
        amount = math.nan if seconds is None else float(seconds)
        digits = 2
    if math.isnan(amount):
        return TableCell(NO_VALUE, data={"": None})
    return TableCell(f"{amount:,.{digits}f}", data={"": round(amount, digits or None)})


def _interval(mean: float, margin: float) -> dict[str, object]:
    return {"": rounded(mean), "_low": rounded(mean - margin), "_high": rounded(mean + margin)}


def score_cell(entry: ColumnEntry, with_interval: bool = True) -> TableCell:
    sample = entry.sample
    data = _interval(sample.mean, sample.margin)
    data |= {"_rank": entry.rank or None, "_tied": entry.verdict == Verdict.TIED}
    data |= {"_verdict": entry.verdict}
    if not sample.values:
        return TableCell("failed" if entry.reason == "failed" else NO_VALUE, data=data)
    spread = wording.entry_spread(entry) if with_interval else ""
    return TableCell(
        wording.figure(sample.mean), wording.entry_mark(entry), spread, entry.rank, data
    )


def _baseline_of(row: Row, board: Board, pattern: str) -> Row | None:
    candidates = matching_rows(pattern, board.rows)
    if len(candidates) > 1:
        candidates = [each for each in candidates if each.name.models == row.name.models]
    if len(candidates) > 1:
        names = wording.listed([each.name.method for each in candidates])
        raise InputError(f"the baseline {pattern!r} could be {names}; name one")
    return candidates[0] if candidates else None


def _difference_cell(
    row: Row, baseline: Row | None, column: Column, with_interval: bool
) -> TableCell:
    if row is baseline:
        own = ColumnEntry(column.samples[row], "", 0, is_comparable=True)
        return score_cell(own, with_interval)
    found = baseline and column.difference(row, baseline)
    if not found or not found.seeds:
        return TableCell(NO_VALUE, data={"": None})
    data = _interval(found.mean, found.margin)
    data |= {"_verdict": found.verdict, "_adjusted_p": rounded(found.adjusted_p_value)}
    spread = wording.spread(found.mean, found.margin) if with_interval else ""
    mark = wording.VERDICT_MARKS[found.verdict]
    return TableCell(wording.figure(found.mean, "+"), mark, spread, data=data)


def _cells(row: Row | None, board: Board, selection: Selection) -> list[TableCell]:
    cells = []
    for wanted in map(ColumnName.parse, selection.columns):
        budget = board.find_budget(selection.budget if wanted.budget is None else wanted.budget)
        # A figure from another budget is shown only where its line can say so.
        is_strict = wanted.budget is not None or selection.across
        if row is None or (is_strict and row.is_off_budget(budget)):
            cells.append(TableCell(NO_VALUE, data={"": None}))
        elif wanted.name in FACTS:
            cells.append(fact_cell(row, wanted.name, budget))
        elif selection.baseline:
            baseline = _baseline_of(row, board, selection.baseline)
            column = board.column(wanted.name, budget)
            cells.append(_difference_cell(row, baseline, column, selection.intervals))
        else:
            entry = board.column(wanted.name, budget).entries[row]
            cells.append(score_cell(entry, selection.intervals))
    return cells


def _headings(boards: Sequence[Board], selection: Selection, group: str = "") -> list[Heading]:
    headings = []
    for text in selection.columns:
        wanted = ColumnName.parse(text)
        board = next((each for each in boards if wanted.name in each.metrics), boards[0])
        title = FACT_TITLES.get(wanted.name) or wording.heading(board.info(wanted.name))
        title = selection.names.get(wanted.name, title)
        title += "" if wanted.budget is None else f" at {wanted.budget}"
        key = f"{group}: {text}" if group else text
        headings.append(Heading(key, selection.names.get(text, title), group))
    return headings


def _blocks(board: Board, selection: Selection) -> list[list[Row]]:
    return [board.rows] if selection.rows else board.blocks(board.find_budget(selection.budget))


def _with_supervision(name: str, row: Row, selection: Selection) -> str:
    """Says that a row has all labels, where no column does."""
    has_all = row.first.supervision == "full" and not row.is_control
    return f"{name} (all labels)" if has_all and "supervision" not in selection.columns else name


def _name_cell(row: Row, board: Board, selection: Selection) -> TableCell:
    """It says the row's budget if that is not the table's, and no column does."""
    budget = board.find_budget(selection.budget)
    name = selection.row_name(row)
    columns = [ColumnName.parse(text) for text in selection.columns]
    is_said = "supervision" in selection.columns or all(c.budget is not None for c in columns)
    text = _with_supervision(name, row, selection)
    if row.is_off_budget(budget) and not is_said:
        text += f" (budget {row.own_budget(budget)})"
    return TableCell(text, data={"": name.removesuffix(row.marks)})


def legend(lines: Iterable[Sequence[TableCell]], selection: Selection) -> list[str]:
    """What the marks in these lines mean."""
    cells = [cell for line in lines for cell in line]
    sentences = [wording.INTERVALS if selection.intervals else "Means over seeds."]
    if selection.baseline:
        baseline = selection.display(selection.baseline)
        sentences.append(f"Signed figures are differences from {baseline}; their ± is uncorrected.")
    if any(cell.rank for cell in cells):
        sentences.append(wording.RANKS)
    marks = {mark for cell in cells for mark in cell.mark}
    marks |= {mark for mark in (BYPASS_MARK, LEAK_MARK) for cell in cells if mark in cell.text}
    reference = "baseline" if selection.baseline else "best"
    sentences += [
        text.format(reference=reference) for m, text in wording.MARKS.items() if m in marks
    ]
    if {"labels", "images"} & set(selection.columns):
        sentences.append("Labels counts (image, concept) pairs, and Images those opened for them.")
    if selection.published:
        sentences.append(PUBLISHED_NOTE)
    return sentences


def _models(boards: Sequence[Board]) -> list[str]:
    return sorted({row.name.models for board in boards for row in board.rows if row.has_models})


def _notes(boards: Sequence[Board], selection: Selection) -> list[str]:
    columns = [ColumnName.parse(text) for text in selection.columns]
    notes = []
    for board in boards:
        own = dataset_notes(board, [column.name for column in columns])
        budget = board.find_budget(selection.budget)
        if budget and any(column.budget is None for column in columns):
            own.insert(0, f"Budget {budget:,}.")
        notes.append(f"{selection.display(board.title)}: " * (len(boards) > 1) + " ".join(own))
    return notes


def _finished(
    boards: Sequence[Board],
    selection: Selection,
    headings: list[Heading],
    blocks: list[list[list[TableCell]]],
) -> Table:
    title = wording.listed([selection.display(board.title) for board in boards], most=len(boards))
    if not selection.notes:
        return Table(title, headings, blocks)
    lines = (line for block in blocks for line in block)
    notes = _notes(boards, selection)
    models = [*map(selection.display, _models(boards))]
    if models and not any(heading.key == "backbone" for heading in headings):
        notes.insert(0, f"On {wording.listed(models, len(models))}.")
    unshown = [wording.UNSHOWN] * any(len((b.whole or b).rows) > len(b.rows) for b in boards)
    return Table(title, headings, blocks, notes, [*legend(lines, selection), *unshown])


def stacked(boards: Sequence[Board], selection: Selection, *, always_models: bool = False) -> Table:
    """A line per dataset and row. Dataset and models have columns only where they vary."""
    leads: dict[Heading, Callable[[Board, Row], TableCell]] = {}
    if len(boards) > 1:
        leads[Heading("dataset", "Dataset")] = lambda board, _: TableCell(
            selection.display(board.title)
        )
    leads[Heading("method", "Method")] = lambda board, row: _name_cell(row, board, selection)
    if always_models or len(_models(boards)) > 1:
        leads[Heading("backbone", "Backbone")] = lambda _, r: TableCell(
            selection.display(r.name.models)
        )

    def line(board: Board, row: Row) -> list[TableCell]:
        return [*(lead(board, row) for lead in leads.values()), *_cells(row, board, selection)]

    def published(board: Board) -> list[list[TableCell]]:
        known = {"dataset": selection.display(board.title), "backbone": NO_VALUE}
        lines = []
        for name, cells in published_cells(board, selection).items():
            lines.append([*(TableCell(known.get(lead.key, name)) for lead in leads), *cells])
        return lines

    if selection.published and not any(map(published, boards)):
        raise InputError("the paper has no row for these methods on these datasets")
    blocks = []
    for board in boards:
        blocks += [[line(board, row) for row in block] for block in _blocks(board, selection)]
        blocks += [published(board)] if selection.published and published(board) else []
    return _finished(boards, selection, [*leads, *_headings(boards, selection)], blocks)


def _common_marks(rows: Collection[Row]) -> str:
    marks = [mark for mark in (BYPASS_MARK, LEAK_MARK) if all(mark in row.marks for row in rows)]
    return f" {''.join(marks)}" if marks else ""


def _own_marks(row: Row | None, rows: Collection[Row]) -> str:
    """Those that a row has on some datasets only. They follow its figures there."""
    return (
        "".join(mark for mark in row.marks.strip() if mark not in _common_marks(rows))
        if row
        else ""
    )


def across_name(rows: Mapping[Board, Row], needs_models: bool, selection: Selection) -> str:
    row = next(iter(rows.values()))
    name = selection.row_name(row).removesuffix(row.marks) + _common_marks(rows.values())
    name += f", {selection.display(row.name.models)}" * needs_models
    return _with_supervision(name, row, selection)


def side_by_side(boards: Sequence[Board], selection: Selection) -> Table:
    """A line per row, with a group of columns per dataset."""
    headings = [Heading("method", "Method")]
    for board in boards:
        headings += _headings([board], selection, selection.display(board.title))
    ordered = [
        board.only(r for block in _blocks(board, selection) for r in block) for board in boards
    ]

    def place(item: tuple[object, Mapping[Board, Row]]) -> int:
        """That of the first pattern that names the row, on whichever dataset."""
        named = (
            any(row in matching_rows(pattern, board.rows) for board, row in item[1].items())
            for pattern in selection.rows
        )
        return next((at for at, is_named in enumerate(named) if is_named), len(selection.rows))

    lines = []
    for (_, models), rows in sorted(rows_across(ordered).items(), key=place):
        lines.append([TableCell(across_name(rows, bool(models), selection))])
        for board in ordered:
            first, *others = _cells(rows.get(board), board, selection)
            mark = first.mark + _own_marks(rows.get(board), rows.values())
            lines[-1] += [replace(first, mark=mark), *others]
    return _finished(boards, selection, headings, [lines])
