"""A metric's one declaration, for built-ins and plugins alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from ._arrays import Array
from ._columns import defined_mean
from ._evaluation import Evaluation
from ._resampling import Resamples

TableName = Literal[
    "leaderboard",
    "paper",
    "task",
    "calibration",
    "concept_quality",
    "interventions",
    "intervention_policies",
    "leakage",
    "shift",
    "location",
    "by_concept",
    "plugin_metrics",
]


def _constant_or_unknown(test: Evaluation) -> str:
    return "undefined: the test labels are constant or unknown"


@dataclass(frozen=True, kw_only=True)
class Metric:
    """A column of the results, computed from an `Evaluation`.

    >>> mean_score = Metric(
    ...     name="mean_score", compute=lambda test: test.scores.mean(axis=0), higher_is_better=None
    ... )
    """

    name: str
    compute: Callable[[Evaluation], float | Array]
    """Returns one number, or one for each activation to be averaged. NaN is undefined."""
    higher_is_better: bool | None
    """None for a figure that describes and is not ranked."""
    title: str = ""
    description: str = ""
    """One sentence, which the page shows for its column."""
    tables: tuple[TableName, ...] = ("plugin_metrics",)
    resample: bool | Callable[[Resamples], Array | None] = False
    """Whether intervals count the test images. True runs `compute` on each of 200 resamples.

    A function gives the (resamples,) values in a quicker way, or None to leave them out.
    """
    needs: tuple[str, ...] = ()
    """Optional fields of `Evaluation` without which the metric is null."""
    files: Sequence[str | Path] | None = None
    """What a plugin reads, from its own folder. If None, every run that names it scores again."""
    costly: bool = False
    """Computed at the last budget step only, unless asked."""
    is_optional: bool = False
    """Whether a dataset's tables leave it out where no row has a value."""
    counts_images: bool = False
    """Whether it moves in steps of one image, which the paired tests then allow for."""
    flags_leaks: bool = False
    """Whether the gate takes a large gain for a possible leak."""
    gated_by_concept: bool = False
    """Whether the gate also checks each activation's value."""
    version: int = 1
    """Raise it when the definition changes. Values of different versions are never compared."""
    why_undefined: Callable[[Evaluation], str] = _constant_or_unknown
    """The reason that the record gives when `compute` returns NaN."""

    def __post_init__(self) -> None:
        if isinstance(self.tables, str) or not set(self.tables) <= set(get_args(TableName)):
            raise ValueError(
                f"{self.name}: `tables` is a tuple of {', '.join(get_args(TableName))}"
            )

    def resampled(self, resamples: Resamples) -> Array | None:
        """Its (resamples,) values on `resamples`, or None if it declares no resampling."""
        if callable(self.resample):
            with np.errstate(invalid="ignore", divide="ignore"):
                return self.resample(resamples)
        if not self.resample:
            return None
        images = np.arange(len(resamples.weights))
        tests = (
            resamples.test._of_images(images.repeat(n)) for n in resamples.weights.T.astype(int)
        )
        return np.array([defined_mean(np.ravel(self.compute(test))) for test in tests])
