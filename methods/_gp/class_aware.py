"""p(concept | image, class): what the class implies, plus what the views add to it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, softmax

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods._concepts.prevalence import smoothed_prevalence
from benchmark.methods._contract import TrainingData
from benchmark.methods._gp.evidence import NOISE, kernel_weights
from benchmark.methods._gp.link import Link
from benchmark.methods._gp.regression import Regression
from benchmark.methods._state import storable

CLASS_GAIN = 0.2
_START_VIEWS, _START_CLASS, _START_NOISE = 0.4, 0.3, 0.4
_TYPICAL_ROWS = 64
_TINY = 1e-12


def _design(features: Array, labels: Array, classes: int) -> Array:
    """The features, the one-hot class, and a constant."""
    one_hot = labels[:, None] == np.arange(classes)
    return np.hstack([features, one_hot, np.ones((len(labels), 1))], dtype=np.float32)


def _regression(design: Array, widths: Array, weights: Array) -> Regression:
    return Regression(
        design, np.append(np.repeat(weights[:NOISE], widths), 1), float(weights[NOISE])
    )


def _typical_rows(data: TrainingData) -> Array:
    """A few training rows of every class, unannotated ones if there are any."""
    order = np.argsort((data.annotations >= 0).any(axis=1), kind="stable")
    each = max(_TYPICAL_ROWS // len(data.classes), 1)
    return np.concatenate([order[data.labels[order] == y][:each] for y in np.unique(data.labels)])


@storable
@dataclass(frozen=True, eq=False, kw_only=True)
class ConceptModel:
    """A Gaussian process on each concept's 0/1 activations, with the kernel

        1 + Σ_v w_v ⟨view_v(x), view_v(z)⟩ + w_class [same class] + noise [same image].

    It is fitted with the annotated images' true classes, which are free.
    """

    schema: Schema
    widths: Array
    """The columns of each view, then the number of classes."""
    kernel_weights: Array
    """(concepts, views + 2): each w_v, w_class and the noise, in units of the targets' variance."""
    feature_weights: Array
    """(features, activations)."""
    class_outputs: Array
    """(classes, activations)."""
    link: Link
    error_scale: Array
    """(activations,): from the kernel's units of variance to those of a 0/1 answer."""
    design: Array
    """Of the annotated images. Only the posterior's spread needs it."""
    answered: Array
    """(annotated images, concepts)."""

    @classmethod
    def fit(
        cls,
        features: Array,
        views: list[slice],
        data: TrainingData,
        *,
        class_gain: float = CLASS_GAIN,
        per_concept: bool = True,
        prior_slopes: Array | None = None,
    ) -> Self:
        """With (activations,) `prior_slopes`, the GP's prior mean is prevalence + slope · score.

        `features` then has a score for each activation, after its views.
        """
        schema = data.schema
        classes = len(data.classes)
        rows = data.annotated_rows
        annotations = data.annotations[rows]
        typical = _typical_rows(data)
        design, typical_design = (
            _design(features[each, : views[-1].stop], data.labels[each], classes)
            for each in (rows, typical)
        )
        prevalence = smoothed_prevalence(annotations, schema).astype(np.float32)
        of_scores = np.zeros((0, schema.width), dtype=np.float32)
        if prior_slopes is not None:
            of_scores = np.diag(prior_slopes)
        from_scores = features[rows, views[-1].stop :] @ of_scores
        deviations = np.nan_to_num(schema.activations(annotations) - prevalence)
        centred = np.nan_to_num(schema.activations(annotations) - prevalence - from_scores)
        answered = annotations >= 0

        # 1. Weigh the views and the class, for each concept.
        terms = [*views, slice(views[-1].stop, views[-1].stop + classes)]
        widths = np.array([term.stop - term.start for term in terms])
        view_starts = [_START_VIEWS / len(views)] * len(views)
        class_start = _START_CLASS if class_gain < 1 else 0
        start = np.array([*view_starts, class_start, _START_NOISE], dtype=np.float32)
        answers = [
            (np.flatnonzero(own), _standardised(centred[own, columns], deviations[own, columns]))
            for own, columns in zip(answered.T, schema.slices, strict=True)
        ]
        weights = kernel_weights(design, terms, start, answers, per_concept, class_gain)

        # 2. Condition on each concept's answers.
        solution = np.zeros((design.shape[1], schema.width), dtype=np.float32)
        left_out = np.zeros_like(centred)
        variance = np.ones_like(centred)
        class_variance = np.ones((classes, schema.width))
        for own, columns, own_weights in zip(answered.T, schema.slices, weights, strict=True):
            if not own.any():
                continue
            regression = _regression(design[own], widths, own_weights)
            solution[:, columns] = regression.weights(centred[own, columns])
            left_out[own, columns], spread = regression.left_out(centred[own, columns])
            variance[own, columns] = spread[:, None]
            latent = _class_means(
                regression.variance(typical_design), data.labels[typical], classes
            )
            class_variance[:, columns] = latent[:, None] + regression.noise

        # 3. Calibrate on the leave-one-out predictions.
        errors = (np.square(centred - left_out) / variance).sum(axis=0)
        counts = answered.sum(axis=0)[schema.owners]
        scale = (errors + prevalence * (1 - prevalence)) / (counts + 1)
        link = Link.fit(
            prevalence + from_scores + left_out,
            scale * variance,
            scale * class_variance,
            prevalence,
            annotations,
            schema,
        )
        return cls(
            schema=schema,
            widths=widths,
            kernel_weights=weights,
            feature_weights=np.vstack([solution[: terms[-1].start], of_scores]),
            class_outputs=prevalence + solution[terms[-1]] + solution[-1],
            link=link,
            error_scale=scale,
            design=design,
            answered=answered,
        )

    def outputs(self, features: Array) -> Array:
        """(images, activations): what the views add to the class's output."""
        return np.asarray(features @ self.feature_weights)

    def probabilities(self, outputs: Array, labels: Array) -> Array:
        """(..., activations), given the classes `labels`, which broadcast against `outputs`."""
        logits = self.link(outputs + self.class_outputs[labels], labels)
        probabilities: Array = expit(logits)
        for concept, columns in zip(self.schema.concepts, self.schema.slices, strict=True):
            if not concept.is_binary:
                probabilities[..., columns] = softmax(logits[..., columns], axis=-1)
        return probabilities

    def _design_of(self, features: Array, labels: Array) -> Array:
        return _design(features[:, : self.widths[:-1].sum()], labels, self.widths[-1])

    def _posterior(self, concept: int) -> Regression:
        design = self.design[self.answered[:, concept]]
        return _regression(design, self.widths, self.kernel_weights[concept])

    def variance(self, features: Array, labels: Array) -> Array:
        """(images, concepts): the posterior variance of the outputs, in the kernel's units."""
        design = self._design_of(features, labels)
        concepts = range(len(self.schema))
        return np.stack([self._posterior(each).variance(design) for each in concepts], axis=1)

    def expected_gains(self, features: Array, labels: Array) -> Array:
        """(images, concepts): the expected Brier loss, times the share that learning can remove."""
        probabilities = self.probabilities(self.outputs(features), labels)
        starts = [own.start for own in self.schema.slices]
        loss = np.add.reduceat(probabilities * (1 - probabilities), starts, axis=1)
        variance = self.variance(features, labels)
        return np.asarray(loss * variance / (variance + self.kernel_weights[:, NOISE]) + _TINY)

    def covariance(self, features: Array, labels: Array) -> tuple[Array, float]:
        """The images' posterior covariance and the noise, for an average concept.

        Its kernel weights are the concepts' mean, and it has every annotated image.
        """
        regression = _regression(self.design, self.widths, self.kernel_weights.mean(axis=0))
        return regression.covariance(self._design_of(features, labels)), regression.noise

    def deviations(self, features: Array, labels: Array, draws: int, seed: int) -> Array:
        """(draws, images, activations) posterior draws of the outputs, less their mean."""
        design = self._design_of(features, labels)
        random = np.random.RandomState(seed)
        blocks = []
        for index, concept in enumerate(self.schema.concepts):
            drawn = design @ self._posterior(index).deviations(draws * concept.width, random)
            blocks.append(drawn.reshape(len(design), draws, concept.width))
        return np.asarray(np.dstack(blocks).swapaxes(0, 1) * np.sqrt(self.error_scale))


def _standardised(targets: Array, answers: Array) -> Array:
    """Centred, in units of the answers' spread. All zero if every answer is the same."""
    if (answers == answers[:1]).all():
        return np.zeros_like(targets)
    return np.asarray((targets - targets.mean(axis=0)) / (answers - answers.mean(axis=0)).std())


def _class_means(values: Array, labels: Array, classes: int) -> Array:
    """The highest value stands in for a class without an image."""
    counts = np.bincount(labels, minlength=classes)
    means = np.bincount(labels, values, classes) / np.maximum(counts, 1)
    return np.where(counts > 0, means, values.max())
