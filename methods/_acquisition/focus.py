"""Ask where class and appearance together leave a concept open, and an answer would teach most."""

import numpy as np

from benchmark._common import Array
from benchmark.methods._acquisition.coverage import greedy_picks, questions_about
from benchmark.methods._acquisition.pool import Pool
from benchmark.methods._acquisition.rules import Acquisition, Round, first_pool
from benchmark.methods._contract import Need
from benchmark.methods._features.views import REGIONS, Describer, Views, features_of, training_views
from benchmark.methods._gp.class_aware import ConceptModel
from benchmark.methods._view_cbm import ViewCbm

_SAMPLE = 1_000


def _model(current: Round) -> tuple[Describer, ConceptModel]:
    """The method's own, or one like vh-cbm-focus's. The first round goes by embeddings alone."""
    if isinstance(current.method, ViewCbm):
        return current.method.views, current.method.concepts
    data = current.data
    if current.method is None:
        views = Views.fit(data.train, regions=0, seed=data.seed)
        features = features_of(views, data.train)
    else:
        views, features = training_views(data.train, REGIONS, data.seed)
    return views, ConceptModel.fit(features, views.slices, data)


class FocusAcquisition(Acquisition):
    """Opens as many images as the paper's rule, and asks only for the answers that gain most.

    It reads the training images' true classes. So a concept is asked of the images on which its
    class and their appearance leave it open, and not of those whose class settles it.
    """

    name = "focus"
    own_start = True
    needs = frozenset({Need.IMAGE_EMBEDDINGS})

    def choose(self, current: Round) -> Array:
        data = current.data
        is_first = current.method is None
        size = current.images if is_first else len(first_pool(current, current.candidates))
        rows = Pool.sample(current, _SAMPLE, size).rows
        views, model = _model(current)
        features = features_of(views, data.train)[rows]
        labels = data.labels[rows]
        gains = np.ones((len(rows), len(data.schema)))
        if not is_first:
            gains = model.expected_gains(features, labels)
            # Against each concept's own mean. Otherwise rare concepts, whose loss is small, starve.
            gains /= gains.mean(axis=0)
        covariance, noise = model.covariance(features, labels)
        picks = greedy_picks(covariance, noise, gains.mean(axis=1), size)
        return questions_about(current, rows[picks], gains[picks])
