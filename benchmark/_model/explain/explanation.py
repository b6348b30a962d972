"""Why a model gives each image its label, for any method: concepts, and what each one adds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from benchmark._common import Array, InputError
from benchmark._inputs import Features
from benchmark._model.novelty import Novelty
from benchmark._model.reference import Example, Reference
from benchmark._protocol import checked_corrector, checked_prediction
from benchmark.datasets import UNKNOWN, Concept, ImageFiles, Schema
from benchmark.methods import Corrector, Inputs, Method, Prediction, linear_head

_SMALLEST_PROBABILITY = 1e-12


def logs(probabilities: Array) -> Array:
    return np.asarray(np.log(np.maximum(probabilities, _SMALLEST_PROBABILITY)))


def per_value(concept: Concept, activations: Array) -> Array:
    """(..., activations) of one concept to (..., values): a binary one gains its "no"."""
    if concept.is_binary:
        return np.concatenate([1 - activations, activations], axis=-1)
    return activations


def value_probabilities(schema: Schema, prediction: Prediction, values: Array) -> Array:
    """(images, concepts): the probability of these value indices. NaN if the method has none."""
    chances = np.full(values.shape, np.nan)
    rows = np.arange(len(values))
    if prediction.concept_probabilities is not None:
        for column, (concept, own) in enumerate(zip(schema.concepts, schema.slices, strict=True)):
            by_value = per_value(concept, prediction.concept_probabilities[:, own])
            chances[:, column] = by_value[rows, values[:, column]]
    return chances


@dataclass(frozen=True, eq=False, kw_only=True)
class Explanation:
    method: Method
    method_name: str
    schema: Schema
    classes: tuple[str, ...]
    class_weights: Array
    positive: str | None
    reference: Reference
    novelty: Novelty
    examples: tuple[Example, ...]
    untaught: tuple[int, ...]
    """The concepts that had no label."""
    names: list[str]
    files: ImageFiles | None
    backbone: Features | None
    """What encoded `files`."""
    inputs: Inputs
    known: Array
    """(images, concepts) corrections as value indices, −1 elsewhere."""

    def first(self, count: int) -> "Explanation":
        if count >= len(self.names):
            return self
        inputs = self.inputs.select(np.arange(count))
        return replace(self, names=self.names[:count], inputs=inputs, known=self.known[:count])

    def ranks(self, task_probabilities: Array) -> Array:
        """(images, classes): each image's label, then its runner-up, and so on."""
        return np.argsort(-task_probabilities * self.class_weights, axis=1, kind="stable")

    @cached_property
    def unfamiliarity(self) -> Array:
        return self.novelty.unfamiliarity(self.inputs.embeddings)

    @cached_property
    def uncorrected(self) -> Prediction:
        predicted = self.method.predict(self.inputs)
        return checked_prediction(predicted, len(self.inputs), self.schema, len(self.classes))

    @cached_property
    def _intervene(self) -> Corrector:
        return checked_corrector(self.method, self.inputs, len(self.classes))

    @cached_property
    def takes_corrections(self) -> bool:
        try:
            self._intervene(np.full_like(self.known, UNKNOWN))
        except NotImplementedError as error:
            if (self.known != UNKNOWN).any():
                raise InputError(f"this model takes no corrections: {error}") from error
            return False
        return True

    @cached_property
    def prediction(self) -> Prediction:
        """With the corrected concepts certain, and the label that the method gives for them."""
        before = self.uncorrected
        truth = self.schema.activations(self.known)
        if np.isnan(truth).all() or not self.takes_corrections:
            return before
        given = before.concept_probabilities
        return replace(
            before,
            concept_probabilities=None
            if given is None
            else np.where(np.isnan(truth), given, truth),
            concept_decisions=np.where(np.isnan(truth), before.decisions(self.schema), truth),
            task_probabilities=self._intervene(self.known),
        )

    @cached_property
    def values(self) -> Array:
        """(images, concepts) value indices."""
        return self.schema.most_probable(self.prediction.decisions(self.schema))

    @cached_property
    def has_value(self) -> Array:
        """(images, concepts). A concept that had no label has none, unless it is corrected."""
        return np.asarray(
            ~np.isin(range(len(self.schema)), self.untaught) | (self.known != UNKNOWN)
        )

    @cached_property
    def value_probabilities(self) -> Array:
        chances = value_probabilities(self.schema, self.prediction, self.values)
        return np.where(self.has_value, chances, np.nan)

    def if_corrected(self, column: int) -> Iterator[Array]:
        """For each value of one concept, the (images, classes) probabilities if it were true."""
        for value in range(len(self.schema.concepts[column].values)):
            known = self.known.copy()
            known[:, column] = value
            yield self._intervene(known)

    @cached_property
    def contributions(self) -> Array:
        """(images, concepts): the label's logit, less the mean class's, that each concept adds.

        The baseline is a typical training image. NaN for a method that takes no corrections.
        """
        labels = self.ranks(self.prediction.task_probabilities)[:, 0]
        added = np.full(self.known.shape, np.nan)
        is_linear = np.zeros(len(labels), dtype=bool)
        if linear := linear_head(self.method, self.inputs, self.uncorrected):
            head, true_scores = linear
            scores = true_scores.correct(self.uncorrected.concept_scores, self.known)
            towards_label = (head.weight - head.weight.mean(axis=1, keepdims=True)).T[labels]
            effects = (scores - self.reference.typical_scores) * towards_label
            added = np.add.reduceat(effects, [own.start for own in self.schema.slices], axis=1)
            # The common head is the linear one only for as long as nothing is corrected.
            is_linear = (self.known == UNKNOWN).all(axis=1) | (self.method.common_head is None)
        if is_linear.all() or not self.takes_corrections:
            return added
        measured = np.stack([self._by_correction(n, labels) for n in range(len(self.schema))], 1)
        return np.where(is_linear[:, None], added, measured)

    def _by_correction(self, column: int, labels: Array) -> Array:
        """logit(the value given) − Σ_v share(v) · logit(v), with each value set by `intervene`."""
        rows = np.arange(len(labels))
        logits = []
        for log_probabilities in map(logs, self.if_corrected(column)):
            logits.append(log_probabilities[rows, labels] - log_probabilities.mean(axis=1))
        by_value = np.stack(logits, axis=1)
        own = self.schema.slices[column]
        shares = per_value(self.schema.concepts[column], self.reference.value_shares[own])
        return np.asarray(by_value[rows, self.values[:, column]] - by_value @ shares)

    def _score_std(self) -> Array:
        """(images, activations). Only a Gaussian process has it."""
        try:
            spread = self.method.score_std(self.inputs)
        except NotImplementedError:
            return np.full((len(self.names), self.schema.width), np.nan)
        return np.where(self.known[:, self.schema.owners] == UNKNOWN, spread, 0)

    def as_frame(self) -> pd.DataFrame:
        task = self.prediction.task_probabilities
        classes = np.array(self.classes)
        rows = np.arange(len(task))
        ranks = self.ranks(task)
        columns: dict[str, Any] = {
            "image": self.names,
            "label": classes[ranks[:, 0]],
            "label_probability": task[rows, ranks[:, 0]],
            "unfamiliar": self.unfamiliarity > 1,
        }
        if (self.known != UNKNOWN).any():
            before = self.ranks(self.uncorrected.task_probabilities)[:, 0]
            columns["label_before_correction"] = classes[before]
        for column, concept in enumerate(self.schema.concepts):
            values = np.array(concept.values)[self.values[:, column]]
            columns[f"value:{concept.name}"] = np.where(self.has_value[:, column], values, "")
            columns[f"uncertainty:{concept.name}"] = 1 - self.value_probabilities[:, column]
            columns[f"contribution:{concept.name}"] = self.contributions[:, column]
        probabilities = self.prediction.concept_probabilities
        spread = self._score_std()
        for column, name in enumerate(self.schema.activation_names):
            chances = np.nan if probabilities is None else probabilities[:, column]
            has_value = self.has_value[:, self.schema.owners[column]]
            columns[f"probability:{name}"] = np.where(has_value, chances, np.nan)
            columns[f"logit_std:{name}"] = np.where(has_value, spread[:, column], np.nan)
        columns["runner_up"] = classes[ranks[:, 1]]
        columns["runner_up_probability"] = task[rows, ranks[:, 1]]
        columns["unfamiliarity"] = self.unfamiliarity
        if self.positive in self.classes:
            columns["positive_probability"] = task[:, self.classes.index(self.positive)]
        columns["most_similar"] = ""
        if self.examples:
            nearest = self.reference.nearest_examples(self.inputs.embeddings, 1)
            columns["most_similar"] = [self.examples[place].image for place in nearest[:, 0]]
        return pd.DataFrame(columns)
