"""What `fit` does before a model is put together: measure the task, then learn from all cases."""

from dataclasses import dataclass
from typing import Any

from benchmark._common import Array, InputError
from benchmark._model.cases import Cases, Fit
from benchmark._model.estimate import NoEstimateError, OutOfFold
from benchmark._model.project import Project
from benchmark.datasets import SPLITS, with_positive
from benchmark.metrics import class_weights

_MOST_FOLDS = 100


@dataclass(frozen=True, kw_only=True)
class Wishes:
    examples: bool = False
    folds: int | None = None
    """0 for no estimate. None is the dataset's own folds, or five."""
    positive: str | None = None
    sensitivity: float | None = None

    def __post_init__(self) -> None:
        if self.folds not in (None, 0, *range(2, _MOST_FOLDS + 1)):
            raise InputError(f"--folds {self.folds}: give 2 to {_MOST_FOLDS}, or 0 for no estimate")
        if self.sensitivity is not None and not 0 < self.sensitivity < 1:
            raise InputError(f"--sensitivity {self.sensitivity:g}: give a share, such as 0.9")
        if self.sensitivity and self.folds == 0:
            raise InputError("--sensitivity is set on the folds' predictions; leave out --folds 0")


def measure_and_fit(project: Project, wishes: Wishes) -> tuple[Fit, Array, dict[str, Any]]:
    """The fit, its training images' groups, and the card's fields about the task."""
    dataset = project.answers.snapshot().dataset
    if wishes.positive is not None:
        dataset = with_positive(dataset, str(wishes.positive))
    if wishes.sensitivity and not dataset.positive:
        raise InputError(f"--sensitivity needs --positive, one of: {', '.join(dataset.classes)}")
    cases = Cases(project, dataset)
    if (fit := cases.fit()) is None:
        raise InputError(f"{dataset.name}: no training image has a concept label; run `annotate`")
    weights = class_weights(fit.data.labels, len(dataset.classes))
    fields: dict[str, Any] = {
        "positive": dataset.positive or None,
        "sensitivity": wishes.sensitivity,
        "sizes": {split: len(fit.dataset.rows(split)) for split in SPLITS},
        "why_no_estimate": "no folds were asked for",
    }
    if wishes.folds != 0:
        try:
            predicted = OutOfFold.predict(project, cases, wishes.folds)
        except NoEstimateError as error:
            if wishes.sensitivity:
                raise InputError(f"--sensitivity cannot be set: {error}") from error
            fields["why_no_estimate"] = str(error)
        else:
            fields["estimate"] = predicted.estimate(weights, wishes.sensitivity)
            if wishes.sensitivity:
                weights = predicted.weights_for(wishes.sensitivity, weights)
    fields["class_weights"] = tuple(weights.tolist())
    return fit, cases.groups[fit.dataset.rows("train")], fields
