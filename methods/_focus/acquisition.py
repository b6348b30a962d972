"""Ask where class and appearance together leave a concept open, and an answer would teach most."""

import numpy as np

from benchmark._common import Array
from benchmark.methods._acquisition.coverage import greedy_picks
from benchmark.methods._acquisition.pool import Pool
from benchmark.methods._acquisition.rules import Acquisition, Round, first_pool, most_wanted_pairs
from benchmark.methods._contract import Need
from benchmark.methods._focus.concepts import ConceptModel
from benchmark.methods._focus.views import Views
from benchmark.methods.vh_cbm_focus import VhCbmFocus

_SAMPLE = 1_000


def _model(current: Round) -> tuple[Views, ConceptModel]:
    """vh-cbm-focus's own. In the first round, and for other methods, one on the embeddings."""
    if isinstance(current.method, VhCbmFocus):
        return current.method.views, current.method.concepts
    data = current.data
    views = Views.fit(data.train, regions=0, seed=data.seed)
    return views, ConceptModel.fit(views(data.train), views.slices, data)


class FocusAcquisition(Acquisition):
    """Opens as many images as the paper's rule, and asks only for the answers that gain most.

    It reads the training images' true classes. So an image is open to doubt when it looks unlike
    what its class implies, and a concept that the class settles is soon no longer asked about.
    """

    name = "focus"
    own_start = True
    needs = frozenset({Need.IMAGE_EMBEDDINGS})

    def choose(self, current: Round) -> Array:
        data, is_first = current.data, current.method is None
        size = current.images if is_first else len(first_pool(current, current.candidates))
        rows = Pool.sample(current, _SAMPLE, size).rows
        views, model = _model(current)
        features, labels = views(data.train.select(rows)), data.labels[rows]
        gains = np.ones((len(rows), len(data.schema)))
        if not is_first:
            gains = model.expected_gains(features, labels)
        covariance, noise = model.covariance(features, labels, gains.mean(axis=0))
        weights = gains.mean(axis=1)
        picks = greedy_picks(covariance, noise, weights, size, preference=weights)
        return most_wanted_pairs(current, rows[picks], gains[picks])
