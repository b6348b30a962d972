"""Mutual information in nats, between discrete variables, numbers and vectors.

A variable is either (images,) integer codes, or (images, dimensions) floats without ties.
"""

import math

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import pdist, squareform
from scipy.special import digamma, entr

from ._arrays import Array

NEIGHBOURS = 3
_JITTER = 1e-10


def as_variable(values: Array, random: np.random.RandomState) -> Array:
    """Codes if there are at most √images different values; else standardised, with ties broken."""
    points = values.reshape(len(values), -1).astype(np.float64)
    # A random projection tells different vectors apart.
    distinct, codes = np.unique(
        (points * random.randn(points.shape[1])).sum(1), return_inverse=True
    )
    if len(distinct) <= max(2, math.isqrt(len(points))):
        return codes
    spread = points.std(axis=0)
    standard = (points - points.mean(axis=0)) / np.where(spread > 0, spread, 1)
    return np.asarray(standard + _JITTER * random.randn(*points.shape))


def entropy(variable: Array) -> float:
    """By counts; for a continuous variable, its estimated information about itself."""
    if variable.ndim == 1:
        return float(entr(np.bincount(variable) / len(variable)).sum())
    return float(digamma(len(variable)) - digamma(NEIGHBOURS))


def _all_distances(points: Array) -> Array:
    """(images, images), in the maximum norm. For vectors this is faster than a tree."""
    return np.asarray(squareform(pdist(points, "chebyshev")))


def _closer_than(points: Array, radii: Array) -> Array:
    """How many points lie strictly within each point's radius, itself included."""
    # Just inside, so that rounding cannot count the neighbour that set the radius.
    radii = np.maximum(radii - _JITTER * 1e-4, 0)
    if points.shape[1] > 1:
        return np.asarray(np.count_nonzero(_all_distances(points) <= radii[:, None], axis=1))
    centres = points[:, 0]
    ordered = np.sort(points[:, 0])
    return ordered.searchsorted(centres + radii, "right") - ordered.searchsorted(centres - radii)


def _neighbour_distances(points: Array) -> Array:
    """(images, NEIGHBOURS + 1) distances in the maximum norm, each point's own 0 first."""
    return np.asarray(
        cKDTree(points, balanced_tree=False).query(points, NEIGHBOURS + 1, p=np.inf)[0]
    )


def _kraskov(first: Array, second: Array) -> float:
    """ψ(n) + ψ(k) − mean[ψ(n₁ + 1) + ψ(n₂ + 1)] (Kraskov et al., 2004)."""
    if first.shape[1] == second.shape[1] == 1:
        radii = _neighbour_distances(np.hstack([first, second]))[:, -1]
        counts = [_closer_than(each, radii) for each in (first, second)]
    else:
        distances = [_all_distances(each) for each in (first, second)]
        joint = np.maximum(*distances)
        joint.partition(NEIGHBOURS, axis=1)
        radii = joint[:, NEIGHBOURS]
        counts = [np.count_nonzero(each < radii[:, None], axis=1) for each in distances]
    marginals = sum(digamma(count).mean() for count in counts)
    return float(digamma(len(radii)) + digamma(NEIGHBOURS) - marginals)


def _ross(points: Array, codes: Array) -> float:
    """ψ(n) + mean[ψ(k) − ψ(images of the code) − ψ(images within the radius)] (Ross, 2014)."""
    sizes = np.bincount(codes)[codes]
    points, codes, sizes = (each[sizes > 1] for each in (points, codes, sizes))
    if not len(points):
        return 0.0
    # A further coordinate sets the codes so far apart that the nearest points share one.
    apart = np.column_stack([points, codes * (np.ptp(points) + 1)])
    neighbours = np.minimum(NEIGHBOURS, sizes - 1)
    radii = _neighbour_distances(apart)[np.arange(len(points)), neighbours]
    terms = digamma(neighbours) - digamma(sizes) - digamma(_closer_than(points, radii))
    return float(digamma(len(points)) + terms.mean())


def mutual_information(first: Array, second: Array) -> float:
    """Negative estimates become 0."""
    if first.ndim == second.ndim == 1:
        estimate = entropy(first) + entropy(second) - entropy(first * (second.max() + 1) + second)
    elif first.ndim == second.ndim:
        estimate = _kraskov(first, second)
    else:
        estimate = _ross(first, second) if second.ndim == 1 else _ross(second, first)
    return max(estimate, 0.0)


def normalised_information(first: Array, second: Array) -> float:
    """I(a; b) / √(H(a) H(b)), and 0 if either is constant."""
    scale = math.sqrt(entropy(first) * entropy(second))
    return min(mutual_information(first, second) / scale, 1.0) if scale > 0 else 0.0
