"""The head that every bottleneck of scalar concepts shares once an expert corrects it.

Predicted scores and true values differ too much for one set of weights, so each has its own:

    logits = Σ_t trust_t(share of the concepts corrected) · term_t

The terms are the method's own head on the scores, a head on 0/1 values, naive Bayes on the
corrected values, and the classes' prior. With nothing corrected only the first counts, and with
everything only the second. The score of a corrected concept is never read.
"""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from benchmark._common import Array
from benchmark.datasets import UNKNOWN, Schema
from benchmark.methods._concepts.given_class import GivenClass
from benchmark.methods._contract import Head, TrainingData
from benchmark.methods._heads.imputation import ScoreImputer
from benchmark.methods._heads.values import DrawnValues, fit_value_head
from benchmark.methods._state import storable

# In the order of `_weights`.
_TRUST_IF_NONE_CORRECTED = np.array([1.0, 1, 0, 0, 0, 0, 0])
_TRUST_IF_ALL_CORRECTED = np.array([0.0, 0, 1, 1, 0, 0, 0])
_FITTED_SHARES = np.array([0, 0.1, 0.3, 0.5, 0.7, 0.9, 1])
_TRUST_RIDGE = 0.05
"""Towards the straight line between the two ends."""
_TRUST_ROWS = 1_500
_TRUST_STEPS = 30
_LEAST_RATE = 0.02
"""In naive Bayes, so that one wrong correction cannot rule out a class."""
_BLOCK_ROWS = 512


@dataclass(frozen=True)
class HeadConfig:
    head: Literal["common", "paper"] = "common"
    """With "paper", the method's source decides what its head reads and a correction writes."""


PAPER_HEAD = {"paper": {"head": "paper"}}
"""The `presets` of a method that the VH-CBM paper ran."""


def has_paper_head(config: object) -> bool:
    return isinstance(config, HeadConfig) and config.head == "paper"


@dataclass(frozen=True, eq=False)
class Bottlenecks:
    """A method's output for some images, each (images, activations)."""

    scores: Array
    probabilities: Array

    def __getitem__(self, rows: Array | slice) -> "Bottlenecks":
        return Bottlenecks(self.scores[rows], self.probabilities[rows])


@storable
@dataclass(frozen=True, eq=False, kw_only=True)
class CommonHead:
    schema: Schema
    imputer: ScoreImputer
    on_values: Head
    mean_values: Array
    """(activations,)."""
    class_rates: Array
    """(classes, activations)."""
    log_prior: Array
    counts: Array
    """The numbers of corrected concepts for which `trusts` was fitted. Others are interpolated."""
    trusts: Array
    """(counts, terms)."""

    @classmethod
    def fit(cls, own: Head, train: Bottlenecks, val: Bottlenecks, data: TrainingData) -> Self:
        """On corrections that are drawn given each image's class, so that no label is spent."""
        schema = data.schema
        classes = len(data.classes)
        random = np.random.RandomState(data.seed)
        answers = schema.activations(data.annotations)
        # 1. Draw the true concepts of training and validation images.
        given = GivenClass.fit(train.probabilities, answers, data.labels, classes)
        believed = np.where(np.isnan(answers), given(train.probabilities, data.labels), answers)
        drawn = DrawnValues.of(believed, data.labels, schema, random)
        val_believed = given(val.probabilities, data.val_labels)
        val_drawn = DrawnValues.of(val_believed, data.val_labels, schema, random)
        # 2. Fit a head to those values.
        head = cls(
            schema=schema,
            imputer=ScoreImputer.fit(train.scores),
            on_values=fit_value_head(drawn, val_drawn, data),
            mean_values=drawn.values.mean(axis=0),
            class_rates=given.rates.clip(_LEAST_RATE, 1 - _LEAST_RATE).astype(np.float32),
            log_prior=np.log(np.bincount(data.labels, minlength=classes) + 0.5),
            counts=np.unique(np.round(_FITTED_SHARES * len(schema))),
            trusts=np.empty(0),
        )
        # 3. Learn how far to trust each term, on images that neither head was fitted to.
        held_out = (val, val_drawn) if len(data.val_labels) else (train, drawn)
        between = [head._fit_trust(own, *held_out, count, random) for count in head.counts[1:-1]]
        trusts = [_TRUST_IF_NONE_CORRECTED, *between, _TRUST_IF_ALL_CORRECTED]
        return replace(head, trusts=np.array(trusts))

    def probabilities(self, own: Head, predicted: Bottlenecks, known: Array) -> Array:
        """(images, classes), given the (images, concepts) value indices of `known`."""
        corrected = (known != UNKNOWN).sum(axis=1)
        # The terms add up to the method's own logits only up to rounding.
        if not corrected.any():
            return own.probabilities(predicted.scores)
        trusts = np.stack([np.interp(corrected, self.counts, each) for each in self.trusts.T])
        weights = np.vstack(self._weights(own), dtype=np.float32)
        logits = np.empty((len(known), len(self.log_prior)), dtype=np.float32)
        for start in range(0, len(known), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            inputs = self._inputs(predicted[rows], self.schema.activations(known[rows]))
            trusted = zip(inputs, trusts[:, rows, None].astype(np.float32), strict=True)
            logits[rows] = np.hstack([each * trust for each, trust in trusted]) @ weights
        probabilities: Array = softmax(logits, axis=1)
        probabilities[corrected == 0] = own.probabilities(predicted.scores[corrected == 0])
        return probabilities

    def _weights(self, own: Head) -> list[Array]:
        """Each term's (inputs, classes) weights. Its logits are `_inputs` times these."""
        on_values = self.on_values
        binary_rates = self.class_rates[:, self.schema.binary]
        return [
            own.weight,
            (self.imputer.scaler.mean @ own.weight + own.bias)[None],
            on_values.weight,
            (self.mean_values @ on_values.weight + on_values.bias)[None],
            on_values.weight,
            np.vstack([np.log(self.class_rates.T), np.log1p(-binary_rates.T)]),
            self.log_prior[None],
        ]

    def _inputs(self, predicted: Bottlenecks, truth: Array) -> list[Array]:
        """Each term's (images, inputs). `truth` is NaN where nothing is corrected."""
        is_known = ~np.isnan(truth)
        is_present = truth == 1
        constant = np.ones((len(truth), 1), dtype=np.float32)
        return [
            self.imputer(predicted.scores, is_known) - self.imputer.scaler.mean,
            constant,
            (is_present - self.mean_values) * is_known,
            constant,
            (predicted.probabilities - self.mean_values) * ~is_known,
            np.hstack([is_present, (truth == 0)[:, self.schema.binary]], dtype=np.float32),
            constant,
        ]

    def _fit_trust(
        self,
        own: Head,
        predicted: Bottlenecks,
        drawn: DrawnValues,
        count: float,
        random: np.random.RandomState,
    ) -> Array:
        """(terms,): the least log loss with `count` random concepts of each image corrected."""
        sample = random.permutation(len(drawn.rows))[:_TRUST_ROWS]
        turns = random.rand(len(sample), len(self.schema)).argsort(axis=1)
        truth = np.where(turns[:, self.schema.owners] < count, drawn.values[sample], np.nan)
        inputs = self._inputs(predicted[drawn.rows[sample]], truth)
        centred = (each - each.mean(axis=1, keepdims=True) for each in self._weights(own))
        terms = [each @ weights for each, weights in zip(inputs, centred, strict=True)]
        flat = np.stack(terms, dtype=np.float32).reshape(len(terms), -1)
        true_classes = np.arange(len(sample)), drawn.labels[sample]
        share = count / len(self.schema)
        start = (1 - share) * _TRUST_IF_NONE_CORRECTED + share * _TRUST_IF_ALL_CORRECTED
        unit = 1 / np.sqrt(flat.var(axis=1) + _TRUST_RIDGE)  # Evens out the curvature.

        def objective(free: Array) -> tuple[float, Array]:
            change = free * unit
            logits = ((start + change).astype(np.float32) @ flat).reshape(len(sample), -1)
            logs = log_softmax(logits, axis=1)
            errors = np.exp(logs)
            errors[true_classes] -= 1
            loss = -logs[true_classes].mean() + _TRUST_RIDGE * (change @ change) / 2
            return float(loss), (flat @ errors.ravel() / len(sample) + _TRUST_RIDGE * change) * unit

        effort = {"maxiter": _TRUST_STEPS, "ftol": 1e-5}
        found = minimize(
            objective, np.zeros_like(start), jac=True, method="L-BFGS-B", options=effort
        )
        return np.asarray(start + found.x * unit)
