"""A dataset, an encoder, an acquisition rule and a metric. A file may hold any of them."""

import numpy as np

from benchmark.datasets import Concept, ConceptDataset, DatasetSpec, Schema
from benchmark.methods import Acquisition, Encoder
from benchmark.metrics import Metric


def load_points(folder, cache):
    points = np.random.RandomState(0).randn(400, 8)
    signs = (points[:, :2] > 0).astype(int)
    return ConceptDataset(
        name="quadrants",
        schema=Schema((Concept.binary("right"), Concept.binary("up"))),
        classes=("elsewhere", "top right"),
        ids=tuple(map(str, range(400))),
        labels=signs.prod(axis=1),
        concepts=signs,
        split=np.repeat(["train", "val", "test"], [250, 50, 100]),
        embeddings=points,
    )


QUADRANTS = DatasetSpec(name="quadrants", load=load_points)


class Thumbnail(Encoder):
    name = "thumbnail"

    def encode_images(self, images):
        return np.stack([np.asarray(image.resize((8, 8))).ravel() / 255 for image in images])


class UncertainImages(Acquisition):
    """Every concept of the images that the method is least sure about."""

    name = "uncertain-images"
    files = ()

    def choose(self, current):
        data, candidates = current.data, current.candidates
        uncertainty = current.method.uncertainty(data.train.select(candidates), data.schema)
        order = np.argsort(-uncertainty.sum(axis=1))
        return current.all_concepts_of(candidates[order][: current.images])


def accuracy(test):
    return 1 - np.nanmean(np.abs(test.decisions - test.truth), axis=0)


ACCURACY = Metric(name="concept_accuracy", compute=accuracy, higher_is_better=True, files=())
