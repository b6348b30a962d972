"""`score`: predictions from any framework, joined to a dataset's test split by image id."""

import logging
from pathlib import Path
from typing import Literal

import numpy as np

from benchmark._common import Array, InputError, digest, raise_problems, spreadsheet, suggestion
from benchmark._results import (
    Arrays,
    CellStore,
    Record,
    Scorer,
    Step,
    is_outdated,
    meanings,
    now,
    save_arrays,
    set_aside,
    truth_of_test_split,
    truth_path,
)
from benchmark._runner.dataset_ref import describe
from benchmark.datasets import (
    UNKNOWN,
    Concept,
    ConceptDataset,
    DatasetSpec,
    Schema,
    Sheet,
    column_key,
    read_sheet,
    token,
    value_index,
)
from benchmark.metrics import PROBABILITY_SLACK

_log = logging.getLogger("benchmark")


def prediction_template(dataset: ConceptDataset) -> str:
    names = dataset.schema.activation_names
    rows = ([dataset.ids[row], *[""] * (len(names) + 1)] for row in dataset.scored_rows)
    return spreadsheet([["image", "label", *names], *rows])


def _test_rows(sheet: Sheet, dataset: ConceptDataset) -> list[int]:
    problems = []
    line_of = dict[int, int]()
    for line, image in enumerate(sheet.column("image")):
        if (row := dataset.find(image)) is None:
            problems.append(f"line {sheet.lines[line]}: {dataset.name} has no image {image!r}")
        elif line_of.setdefault(row, line) != line:
            problems.append(f"line {sheet.lines[line]}: a second row for {image!r}")
    wanted = dataset.scored_rows.tolist()
    if absent := [dataset.ids[row] for row in wanted if row not in line_of]:
        problems.append(
            f"{len(absent)} test images have no row, such as {absent[0]!r}; see --template"
        )
    raise_problems(sheet.path, problems)
    return [line_of[row] for row in wanted]


def _numbers(sheet: Sheet, name: str, rows: list[int], probabilities: bool) -> Array:
    cells = sheet.column(name)
    values = np.empty(len(rows))
    for position, row in enumerate(rows):
        place = f"{sheet.path}, line {sheet.lines[row]}: {name!r} is {cells[row]!r}"
        try:
            # Between 0 and 1 a comma can only be a decimal mark.
            value = float(cells[row].replace(",", ".") if probabilities else cells[row])
        except ValueError:
            said = value_index(Concept.binary(name), cells[row]) if probabilities else None
            value = np.nan if said in (None, UNKNOWN) else float(said or 0)
        if not np.isfinite(value):
            raise InputError(f"{place}; write a finite number with a decimal point")
        if probabilities and not -PROBABILITY_SLACK <= value <= 1 + PROBABILITY_SLACK:
            raise InputError(f"{place}, which is no probability; for logits add --values scores")
        values[position] = value
    return values.clip(0, 1) if probabilities else values


def _columns(sheet: Sheet, schema: Schema) -> dict[str, str]:
    """The sheet's name for each activation, and for the `=no` of a binary concept."""
    concepts = {column_key(concept.name): concept for concept in schema.concepts}
    found = {name: name for name in schema.activation_names if name in sheet}
    for column in sheet.other_columns(found):
        name, _, value = column.rpartition("=")
        concept = concepts.get(column_key(name))
        index = value_index(concept, value) if concept else None
        if concept and index is not None and index != UNKNOWN:
            is_yes = concept.is_binary and index == 1
            found.setdefault(
                concept.name if is_yes else f"{concept.name}={concept.values[index]}", column
            )
    return found


def _activation(
    sheet: Sheet, name: str, columns: dict[str, str], rows: list[int], probabilities: bool
) -> Array:
    if name not in columns and f"{name}=no" in columns:
        raise InputError(
            f"{sheet.path}: has {columns[f'{name}=no']!r}, and needs {name + '=yes'!r}"
        )
    values = _numbers(sheet, columns.get(name, name), rows, probabilities)
    if probabilities or f"{name}=no" not in columns:
        return values
    # The logit of a softmax over two values is the difference of theirs.
    return np.asarray(values - _numbers(sheet, columns[f"{name}=no"], rows, probabilities))


def _task(sheet: Sheet, rows: list[int], classes: tuple[str, ...]) -> Array:
    index = {token(name): n for n, name in enumerate(classes)}
    cells = sheet.column("label")
    for row in rows:
        if token(cells[row]) not in index:
            hint = suggestion(cells[row], classes)
            raise InputError(
                f"{sheet.path}, line {sheet.lines[row]}: no class {cells[row]!r}; {hint}"
            )
    return np.eye(len(classes), dtype=np.float32)[[index[token(cells[row])] for row in rows]]


def _check_logits(path: Path, scores: Array, schema: Schema) -> None:
    """A binary concept is a yes where its score is over 0, which suits logits alone."""
    binary = scores[:, schema.binary]
    if scores.min() >= 0 and scores.max() <= 1:
        fault = f"{path}: every value is between 0 and 1, as probabilities are and logits are not"
        if binary.size:
            raise InputError(f"{fault}; leave out --values scores, or subtract your threshold")
        _log.warning("note: %s; without --values scores, calibration is scored too", fault)
    elif binary.size and (binary.min() >= 0 or binary.max() <= 0):
        _log.warning(
            "note: %s: a score over 0 is a yes, and no binary concept's scores have both signs; "
            "subtract your threshold",
            path,
        )


def read_predictions(path: Path, dataset: ConceptDataset, probabilities: bool) -> Arrays:
    sheet = read_sheet(path, ["image"])
    schema = dataset.schema
    rows = _test_rows(sheet, dataset)
    columns = _columns(sheet, schema)
    names = schema.activation_names
    values = np.stack([_activation(sheet, n, columns, rows, probabilities) for n in names], axis=1)
    if not probabilities:
        _check_logits(path, values, schema)
    if unused := sheet.other_columns(["image", "label", *columns.values()]):
        _log.warning("note: %s: these columns are not used: %s", path, ", ".join(unused))
    # A logit over 0 is a probability over one half.
    chosen = schema.most_probable(values if probabilities else values + 0.5)
    arrays = {"concept_scores": values, "concept_decisions": schema.activations(chosen)}
    if probabilities:
        arrays["concept_probabilities"] = values
    if "label" in sheet and any(sheet.column("label")):
        arrays["task_probabilities"] = _task(sheet, rows, dataset.classes)
    return arrays


def add_self_reported(
    out: Path,
    dataset: ConceptDataset,
    spec: DatasetSpec | None,
    arrays: Arrays,
    *,
    method: str,
    backbone: str,
    supervision: Literal["none", "budget", "full"],
    budget: int,
    seed: int,
) -> None:
    info = describe(dataset, spec)
    truth = truth_of_test_split(dataset)
    record = Record(
        dataset=info,
        method=method,
        backbone=backbone,
        seed=seed,
        supervision=supervision,
        self_reported=True,
        setup_hash=digest("self-reported", info.identity, method, backbone, supervision, budget),
        row_hash=digest("self-reported", info.name, info.variant, supervision, budget),
        steps=[Step(budget=budget)],
        finished=now(),
    )
    predictions = {f"{budget}/{name}": values for name, values in arrays.items()}
    save_arrays(truth_path(out, info), truth)
    current = meanings(record)
    store = CellStore.of(out, record)
    set_aside(out, lambda stored: is_outdated(stored, current))
    if store.stored():
        _log.warning(
            "note: this replaces the scores of %s, seed %d; see --name and --seed", method, seed
        )
    store.write(Scorer().complete(record, truth, predictions), predictions)
