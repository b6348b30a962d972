"""The folds of one cell as one set of steps, with a prediction for every image."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from benchmark._common import Array
from benchmark._protocol import ContractError
from benchmark._results import Arrays, Step, of_step
from benchmark._runner.execution.steps import StepTester

_RULES = ("class_weights", "concept_thresholds")
"""Each fold has its own, so each image gets its fold's."""
_OF_ALL_IMAGES = ("intervention_shares", "why_no_interventions")
_IMAGES_IN_COLUMNS = ("intervened_", "sparse_head_predictions")


def _pooled_arrays(folds: Sequence[Arrays], rows: Sequence[Array]) -> Arrays:
    order = np.argsort(np.concatenate(rows))
    pooled = {}
    for name in sorted(set.intersection(*map(set, folds))):
        parts = [fold[name] for fold in folds]
        if name in _RULES:
            parts = [np.tile(part, (len(own), 1)) for part, own in zip(parts, rows, strict=True)]
        if name in _OF_ALL_IMAGES:
            pooled[name] = parts[0]
        elif not name.startswith("head_"):
            axis = int(name.startswith(_IMAGES_IN_COLUMNS))
            pooled[name] = np.concatenate(parts, axis).take(order, axis)
    return pooled


def _pooled_step(steps: Sequence[Step]) -> Step:
    """What was spent is the most that any fold spent. Times are those of one fold."""

    def each(field: str) -> list[float]:
        return [getattr(step, field) for step in steps]

    spent = {name: max(each(name)) for name in ("budget", "labels", "images_opened", "cost")}
    times = {name: fmean(each(name)) for name in ("fit_seconds", "predict_seconds")}
    policies = min((step.policies for step in steps), key=len)
    return steps[0].model_copy(update=spent | times | {"policies": policies})


def pooled(testers: Sequence[StepTester]) -> tuple[list[Step], Arrays]:
    if len(testers) == 1:
        return testers[0].steps, testers[0].predictions
    if len({len(tester.steps) for tester in testers}) > 1:
        raise ContractError("the acquisition rule stopped asking in some folds, and not in others")
    steps = []
    predictions: Arrays = {}
    for own in zip(*(tester.steps for tester in testers), strict=True):
        steps.append(_pooled_step(own))
        folds = [of_step(t.predictions, step.budget) for t, step in zip(testers, own, strict=True)]
        arrays = _pooled_arrays(folds, [tester.rows for tester in testers])
        predictions |= {f"{steps[-1].budget}/{name}": values for name, values in arrays.items()}
    return steps, predictions
