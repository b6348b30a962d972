"""TypiClust (Hacohen et al., 2022): the most typical image of each cluster that has no label."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import euclidean_distances

from benchmark._common import Array
from benchmark.methods._acquisition.pool import Pool
from benchmark.methods._acquisition.rules import Acquisition, Round
from benchmark.methods._contract import Need

_SAMPLE = 5_000
_MOST_CLUSTERS = 500
_SMALL_CLUSTER = 5
_NEIGHBOURS = 20


def most_typical(points: Array) -> int:
    """The point with the least mean distance to its 20 nearest, or to the nearer half of all."""
    neighbours = max(min(_NEIGHBOURS, len(points) // 2), 1)
    nearest = np.sort(euclidean_distances(points), axis=1)[:, 1 : neighbours + 1]
    return int(nearest.sum(axis=1).argmin())


class TypiClust(Acquisition):
    name = "typiclust"
    own_start = True
    needs = frozenset({Need.IMAGE_EMBEDDINGS})

    def choose(self, current: Round) -> Array:
        pool = Pool.sample(current, _SAMPLE)
        points = np.vstack([pool.points, pool.opened])
        wanted = min(current.images, len(pool.rows))
        count = min(len(pool.opened) + wanted, _MOST_CLUSTERS)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # Copies leave clusters empty.
            clusters = KMeans(count, n_init=1, random_state=current.data.seed).fit_predict(points)
        of_pool, of_opened = np.split(clusters, [len(pool.rows)])
        sizes = np.bincount(clusters, minlength=count)
        labelled = np.bincount(of_opened, minlength=count)
        is_free = np.ones(len(pool.rows), dtype=bool)
        for _ in range(wanted):
            # The source drops small clusters. Here they come last, so that the budget is spent.
            order = np.lexsort((-sizes, labelled, sizes <= _SMALL_CLUSTER))
            cluster = order[np.isin(order, of_pool[is_free])][0]
            members = np.flatnonzero(is_free & (of_pool == cluster))
            is_free[members[most_typical(pool.points[members])]] = False
            labelled[cluster] += 1
        return current.all_concepts_of(pool.rows[~is_free])
