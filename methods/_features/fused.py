"""All that is free to know of an image: two backbones' views, a zoom, and zero-shot scores."""

from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from benchmark._common import Array, InputError
from benchmark.datasets import Schema
from benchmark.methods._contract import Inputs, TrainingData
from benchmark.methods._features.heat import maps_by_blocks, onto_whole
from benchmark.methods._features.surround import Surround, is_needless
from benchmark.methods._features.views import REGIONS, Projection, Views, features_of
from benchmark.methods._features.zero_shot_scores import ZeroShotScores
from benchmark.methods._gp.common_kernel import StandardAnswers
from benchmark.methods._gp.text_prior import text_weights
from benchmark.methods._state import storable

_IMAGE_TEXT_AXES = 256


@dataclass(frozen=True)
class Parts:
    """Each can be left out, for an ablation. One that the data lack is left out too."""

    text: bool = True
    """Zero-shot scores, as a prior."""
    image_text: bool = True
    """The image-text model's embedding, as a view."""
    zoom: bool = True
    remove_surround: bool = True
    """Where the answers show that the concepts do not need it."""


@storable
@dataclass(frozen=True, eq=False, kw_only=True)
class Sources:
    """The views that come straight from a backbone, and then the scores. No label enters them."""

    whole: Views
    zoom: Views | None
    image_text: Projection | None
    scores: ZeroShotScores | None

    @classmethod
    def fit(cls, data: TrainingData, parts: Parts) -> Self:
        train = data.train
        second, texts = train.image_text_embeddings, data.text_embeddings
        zoom = image_text = scores = None
        if parts.zoom and train.zoom is not None:
            zoom = Views.fit(train.zoom, REGIONS, data.seed)
        if parts.image_text and second is not None:
            image_text = Projection.fit(second, _IMAGE_TEXT_AXES)
        if parts.text and second is not None and texts is not None:
            scores = ZeroShotScores.fit(second, texts, data.schema)
        whole = Views.fit(train, REGIONS, data.seed)
        return cls(whole=whole, zoom=zoom, image_text=image_text, scores=scores)

    @property
    def slices(self) -> list[slice]:
        """Each view's columns. The scores are no view."""
        views = [each for own in (self.whole, self.zoom) if own for each in own.projections]
        widths = [view.width for view in (*views, self.image_text) if view]
        return [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]

    def __call__(self, inputs: Inputs) -> Array:
        second = inputs.image_text_embeddings
        of_second = [each for each in (self.image_text, self.scores) if each]
        if (self.zoom and inputs.zoom is None) or (of_second and second is None):
            raise InputError("the model was fitted on pictures, so it needs images, not embeddings")
        columns = [self.whole(inputs)]
        if self.zoom and inputs.zoom is not None:
            columns.append(self.zoom(inputs.zoom))
        if second is not None:
            columns += [each(second) for each in of_second]
        return np.hstack(columns)


@storable
@dataclass(frozen=True, eq=False)
class FusedViews:
    """The sources' features, less what the surround explains of them if it is to be removed."""

    sources: Sources
    surround: Surround | None = None

    @property
    def slices(self) -> list[slice]:
        return self.sources.slices

    def __call__(self, inputs: Inputs) -> Array:
        features = inputs.once("sources", self.sources, lambda: self.sources(inputs))
        return self.surround.removed_from(features, inputs) if self.surround else features

    def text_weights(self, features: Array, answers: StandardAnswers) -> Array | None:
        """(activations,): the slopes of the standardised answers on the scores, if it has any."""
        if not self.sources.scores:
            return None
        views, scores = np.hsplit(features[answers.rows], [self.slices[-1].stop])
        return text_weights(answers, views, len(self.slices), scores)

    def heat_maps(
        self, inputs: Inputs, weight: Array, decisions: Array, schema: Schema
    ) -> Array | None:
        """As `Views.heat_maps`, with the zoom's tokens added at the places that they show."""
        whole, zoom = self.sources.whole, self.sources.zoom
        if whole.regions is None:
            return None
        effects = whole.effects(inputs, weight)
        if zoom is None or inputs.zoom is None or inputs.zoom_boxes is None:
            return maps_by_blocks(effects, decisions, schema)
        boxes = inputs.zoom_boxes
        zoomed = zoom.effects(inputs.zoom, weight[whole.slices[-1].stop :])
        return maps_by_blocks(
            lambda rows: effects(rows) + onto_whole(zoomed(rows), boxes[rows]), decisions, schema
        )


def fused_views(data: TrainingData, parts: Parts) -> tuple[FusedViews, Array]:
    """The views, and the training images' features. The answers only say if the surround stays."""
    train = data.train
    basis = parts, data.seed, data.text_embeddings, data.labels
    views = FusedViews(train.once("fused sources", basis, lambda: Sources.fit(data, parts)))
    features = views(train)
    if parts.remove_surround and train.patch_tokens is not None:
        surround = train.once("surround", basis, lambda: Surround.fit(train, features, data.labels))
        answers = StandardAnswers.of(data)
        annotated = features[answers.rows]
        without = surround.removed_from(features, train)[answers.rows]
        stop = views.slices[-1].stop
        if is_needless(answers, annotated[:, :stop], without[:, :stop], len(views.slices)):
            views = replace(views, surround=surround)
    return views, features_of(views, train)
