"""The built-in metrics of shift, exceptions and location. A table has those that are defined."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._arrays import Array
from ._columns import defined_mean
from ._evaluation import Evaluation
from ._groups import lowest_mean
from ._head import curve_area
from ._metric import Metric
from ._resampling import Resamples

_UNIFORM_GRID = (np.arange(8) + 0.5) / 8
_OF_GROUPS: dict[str, Any] = {
    "why_undefined": lambda test: "no test image has a subgroup",
    "higher_is_better": True,
    "counts_images": True,
    "is_optional": True,
}


def _share(hits: Callable[[Evaluation], Array], lack: str) -> dict[str, Any]:
    """For the mean of the (images, concepts) `hits`, in which NaN does not count."""
    return {
        "compute": lambda test: defined_mean(hits(test).ravel()),
        "resample": lambda resamples: resamples.pooled_mean(hits(resamples.test)),
        "why_undefined": lambda test: lack,
        "is_optional": True,
    }


def _worst(by_group: Callable[[Evaluation], Array]) -> dict[str, Any]:
    return {
        "compute": lambda test: lowest_mean(by_group(test)),
        "resample": lambda resamples: resamples.lowest_mean(by_group(resamples.test)),
    } | _OF_GROUPS


def _by_concept(test: Evaluation, by_activation: Array) -> Array:
    """(images, concepts): whether any of a concept's activations is true."""
    return np.logical_or.reduceat(by_activation, np.unique(test.owners, return_index=True)[1], 1)


def _exception_hits(test: Evaluation) -> Array:
    assert test.is_exception is not None
    is_right = ~_by_concept(test, test.decisions != test.truth)
    return np.where(test.is_exception, is_right, np.nan)


def _task_by_group(test: Evaluation) -> Array:
    return test._by_group(test.predicted_classes == test.labels)


def _shifted_by_group(test: Evaluation) -> Array:
    return test._by_group(test.decisions[:, test.shifted] == test.truth[:, test.shifted])


def _corrected_by_group(test: Evaluation) -> Array:
    return test._by_group(test.intervened["random"][-1] == test.labels)


def _resampled_curve_area(resamples: Resamples) -> Array:
    test = resamples.test
    steps = (test._by_group(step == test.labels) for step in test.intervened["random"])
    curves = [resamples.lowest_mean(step) for step in steps]
    return np.asarray(np.trapezoid(curves, test.intervention_shares, axis=0))


def _pointed(test: Evaluation, positions: Array | None) -> Array:
    """A yes/no concept counts where it is present, and a categorical one wherever it is known."""
    assert test.places is not None
    assert positions is not None
    is_present = _by_concept(test, test.truth == 1)
    inside = test.places.contain(np.broadcast_to(positions, (*is_present.shape, 2)))
    return np.where(is_present, inside, np.nan)


def _pointed_anywhere(test: Evaluation) -> Array:
    cells = [_pointed(test, np.array([x, y])) for x in _UNIFORM_GRID for y in _UNIFORM_GRID]
    return np.asarray(np.mean(cells, axis=0))


def _pointing(
    name: str, title: str, description: str, hits: Callable[[Evaluation], Array]
) -> Metric:
    is_control = name != "pointing"
    return Metric(
        name=name,
        title=title,
        description=description,
        higher_is_better=None if is_control else True,
        needs=("places", "heat_peaks", "shared_heat_peaks"),
        tables=("location",) if is_control else ("leaderboard", "location"),
        **_share(hits, "no test image has a present concept with a mask or a part"),
    )


# fmt: off
EXCEPTION_ACCURACY = Metric(
    name="exception_accuracy", title="Exceptions", higher_is_better=True,
    description="Concept accuracy where the true value is not the class's usual one.",
    needs=("is_exception",), tables=("leaderboard", "shift"),
    **_share(_exception_hits, "every test image has its class's usual values"),
)
TRACKS = (
    Metric(name="worst_group_accuracy", title="Worst group",
           description="Task accuracy in the worst pair of class and subgroup.",
           needs=("task_probabilities", "subgroups"), tables=("leaderboard", "shift"),
           **_worst(_task_by_group)),
    Metric(name="worst_group_concept", title="Worst group (C)",
           description="The shifted concept's accuracy in the worst pair of class and its value.",
           needs=("shifted", "subgroups"), tables=("leaderboard", "shift"),
           **_worst(_shifted_by_group)),
    Metric(name="intervention_worst_group", title="Worst group, interv.",
           description="Mean worst-group accuracy while 0 to 100% of the concepts are corrected.",
           needs=("subgroups", "intervention_shares"), tables=("shift",), costly=True,
           compute=lambda test: curve_area(*test._worst_group_curve),
           resample=_resampled_curve_area, **_OF_GROUPS),
    Metric(name="worst_group_corrected", title="Worst group, all corrected",
           description="Worst-group accuracy with every concept corrected.",
           needs=("subgroups", "intervention_shares"), tables=("shift",), costly=True,
           **_worst(_corrected_by_group)),
    _pointing("pointing", "Pointing",
              "How often a present concept's heat map peaks in its mask, or near its part.",
              lambda test: _pointed(test, test.heat_peaks)),
    _pointing("pointing_shared", "Shared map",
              "Control: pointing with the mean of the method's maps for all concepts.",
              lambda test: _pointed(test, test.shared_heat_peaks)),
    _pointing("pointing_centre", "Centre", "Control: pointing at the picture's centre.",
              lambda test: _pointed(test, np.array([0.5, 0.5]))),
    _pointing("pointing_uniform", "Uniform map", "Control: pointing at any of 8 by 8 cells.",
              _pointed_anywhere),
)
# fmt: on
