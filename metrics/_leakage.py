"""Whether a bottleneck carries information that the true concepts do not."""

import math
import warnings

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array
from ._columns import (
    FITTED_SHARE,
    checked_bottleneck,
    class_codes,
    columns_of,
    defined_mean,
    sampled_rows,
)
from ._information import (
    NEIGHBOURS,
    as_variable,
    entropy,
    mutual_information,
    normalised_information,
)

_MOST_PROBE_ROWS = 6_000
# Nearest-neighbour estimates depend on the number of rows, so all methods get the same sample.
_CTL_ROWS = 2_000
_ICL_ROWS = 1_000
_ICL_PAIRS = 128


def probe_hits(features: Array, labels: Array, seed: int = 0) -> Array:
    """(images,): whether a logistic regression on the features is right. NaN unless held out."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    hits = np.full(len(labels), np.nan)
    rows = sampled_rows(len(labels), _MOST_PROBE_ROWS, seed)
    features, labels = features[rows], labels[rows]
    seen, held_out = np.split(np.arange(len(rows)), [math.ceil(FITTED_SHARE * len(rows))])
    if not len(held_out) or len(np.unique(labels[seen])) < 2:
        return hits
    features = features.reshape(len(features), -1)
    with warnings.catch_warnings():
        # About the iteration limit, constant columns and many classes: all expected here.
        warnings.simplefilter("ignore")
        standard = StandardScaler().fit(features[seen]).transform(features)
        standard = np.nan_to_num(standard).astype(np.float32)
        probe = LogisticRegression(tol=1e-3).fit(standard[seen], labels[seen])
    hits[rows[held_out]] = probe.predict(standard[held_out]) == labels[held_out]
    return hits


def probe_accuracy(features: Array, labels: Array, seed: int = 0) -> float:
    return defined_mean(probe_hits(features, labels, seed))


def task_gain(
    truth: ArrayLike, prediction: ArrayLike, labels: ArrayLike, *, seed: int = 0
) -> float:
    """A probe's task accuracy from the bottleneck, minus the same probe's from the true concepts.

    `truth` is (images, activations), `prediction` is scores or (images, activations, dimensions)
    vectors, and `labels` is (images,). Where the true concepts decide the class, the gain cannot
    be positive, whatever leaks: see `concept_task_leakage`. `seed` (0) holds out rows.

    >>> truth, labels = [0, 0, 1, 1] * 25, [0, 1, 0, 1] * 25
    >>> task_gain(truth, labels, labels) > 0.3
    True
    """
    actual, bottleneck = checked_bottleneck(truth, prediction, same_width=False)
    classes = class_codes(labels, len(actual))
    return probe_accuracy(bottleneck, classes, seed) - probe_accuracy(actual, classes, seed)


def concept_task_leakage(
    truth: ArrayLike, prediction: ArrayLike, labels: ArrayLike, *, seed: int = 0
) -> float:
    """CTL: the mean over activations of max(0, I(ĉ; y) − I(c; y)) / H(y) (Parisini et al., 2025).

    `truth` (c) is (images, activations), `prediction` (ĉ) is scores of that shape or (images,
    activations, dimensions) vectors, and `labels` (y) is (images,). `seed` (0) samples rows.

    >>> truth, labels = [0, 0, 1, 1] * 25, [0, 1, 0, 1] * 25
    >>> concept_task_leakage(truth, truth, labels), concept_task_leakage(truth, labels, labels)
    (0.0, 1.0)
    """
    actual, bottleneck = checked_bottleneck(truth, prediction)
    classes = class_codes(labels, len(actual))
    random = np.random.RandomState(seed)
    order = sampled_rows(len(actual), len(actual), seed)
    leaks = []
    for column in range(actual.shape[1]):
        rows = order[~np.isnan(actual[order, column])][:_CTL_ROWS]
        task = classes[rows]
        if len(rows) <= NEIGHBOURS or not entropy(task):
            continue
        learned = mutual_information(as_variable(bottleneck[rows, column], random), task)
        true = mutual_information(actual[rows, column].astype(np.int64), task)
        leaks.append(np.clip((learned - true) / entropy(task), 0, 1))
    return defined_mean(leaks)


def interconcept_leakage(truth: ArrayLike, prediction: ArrayLike, *, seed: int = 0) -> float:
    """ICL: the mean over pairs of max(0, NMI(ĉᵢ; ĉⱼ) − NMI(cᵢ; cⱼ)) (Parisini et al., 2025).

    NMI(a; b) is I(a; b) / √(H(a) H(b)). `truth` (c) is (images, activations), and `prediction`
    (ĉ) is scores of that shape or (images, activations, dimensions) vectors. `seed` is as in CTL.

    >>> truth = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 25)
    >>> interconcept_leakage(truth, truth), interconcept_leakage(truth, truth[:, [0, 0]])
    (0.0, 1.0)
    """
    actual, bottleneck = checked_bottleneck(truth, prediction)
    pairs = np.transpose(np.triu_indices(actual.shape[1], 1))
    random = np.random.RandomState(seed)
    order = sampled_rows(len(actual), len(actual), seed)
    leaks = []
    known = columns_of(~np.isnan(actual)[order])
    for pair in pairs[sampled_rows(len(pairs), _ICL_PAIRS, seed)]:
        rows = order[known[pair[0]] & known[pair[1]]][:_ICL_ROWS]
        if len(rows) <= NEIGHBOURS:
            continue
        learned = normalised_information(*(as_variable(bottleneck[rows, c], random) for c in pair))
        true = normalised_information(*(actual[rows, c].astype(np.int64) for c in pair))
        leaks.append(max(learned - true, 0.0))
    return defined_mean(leaks)
