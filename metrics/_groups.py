"""Accuracy in the worst group, which shows a shortcut that the mean hides."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array
from ._columns import class_codes, label_kind


def hits_by_group(hits: Array, labels: Array, subgroups: Array) -> Array:
    """(images, groups): an image's 1 or 0 under its pair of class and subgroup, and NaN elsewhere.

    An image whose subgroup is −1 is in no group.
    """
    pairs = np.where(subgroups < 0, -1, labels * (subgroups.max(initial=0) + 1) + subgroups)
    return np.where(pairs[:, None] == np.unique(pairs[pairs >= 0]), hits[:, None], np.nan)


def lowest_mean(by_group: Array) -> float:
    counts = (~np.isnan(by_group)).sum(axis=0)
    means = np.nansum(by_group, axis=0)[counts > 0] / counts[counts > 0]
    return float(means.min()) if len(means) else math.nan


def worst_group_accuracy(truth: ArrayLike, prediction: ArrayLike, subgroups: ArrayLike) -> float:
    """The lowest accuracy among the pairs of class and subgroup (Sagawa et al., 2020).

    The classes in `truth` and `prediction`, and the `subgroups`, are each (images,).

    >>> worst_group_accuracy([0, 0, 0, 1], [0, 0, 1, 1], ["land", "water", "water", "water"])
    0.5
    """
    actual, predicted = np.asarray(truth), np.asarray(prediction)
    if actual.ndim != 1 or actual.shape != predicted.shape:
        raise ValueError(
            f"expected a class per image, not shapes {actual.shape}, {predicted.shape}"
        )
    if label_kind(actual) != label_kind(predicted):
        raise ValueError(
            "give the true and the predicted classes both as names, or both as indices"
        )
    codes = (class_codes(each, len(actual)) for each in (actual, subgroups))
    return lowest_mean(hits_by_group(actual == predicted, *codes))
