"""A model's counts on the audit images, which it neither chose nor trains on, with intervals."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from benchmark._common import Array
from benchmark.datasets import UNKNOWN, Schema

FEWEST_OF_EACH = 5
_TAILS = (0.025, 0.975)
_POSTERIOR_DRAWS = 2_000

Interval = tuple[float, float]


@dataclass(frozen=True)
class ValueQuality:
    """Of one activation: a yes/no concept, or one value of a category."""

    name: str
    present: int
    absent: int
    found: int
    false_alarms: int
    f1: float | None
    """2 · found / (2 · found + missed + false alarms). None with too few images to tell."""
    f1_interval: Interval | None

    @property
    def f1_of_absence(self) -> float:
        rightly_absent = self.absent - self.false_alarms
        return float(_f1(rightly_absent, self.present - self.found + self.false_alarms))


@dataclass(frozen=True)
class ConceptQuality:
    name: str
    right: int
    audited: int
    interval: Interval
    """For the share of all images on which the model is right."""
    values: tuple[ValueQuality, ...]


def _f1(hits: Array | int, errors: Array | int) -> Array:
    return np.asarray(2 * hits / (2 * hits + errors))


def share_interval(right: int, total: int) -> Interval:
    """Clopper and Pearson's exact 95% interval."""
    low = betaincinv(right, total - right + 1, _TAILS[0]) if right else 0.0
    high = betaincinv(right + 1, total - right, _TAILS[1]) if right < total else 1.0
    return float(low), float(high)


def value_quality(name: str, truth: Array, decisions: Array) -> ValueQuality:
    """The interval is from Jeffreys' posterior of the table; a bootstrap trusts a flawless ten."""
    known = ~np.isnan(truth)
    counts = np.bincount((2 * truth[known] + decisions[known]).astype(int), minlength=4)
    true_no, false_yes, false_no, true_yes = counts.tolist()
    present, absent = true_yes + false_no, true_no + false_yes
    if min(present, absent) < FEWEST_OF_EACH:
        return ValueQuality(name, present, absent, true_yes, false_yes, None, None)
    f1 = float(_f1(true_yes, false_yes + false_no))
    draws = np.random.RandomState(0).dirichlet(counts + 0.5, _POSTERIOR_DRAWS).T
    low, high = np.quantile(_f1(draws[3], draws[1] + draws[2]), _TAILS).tolist()
    interval = min(low, f1), max(high, f1)
    return ValueQuality(name, present, absent, true_yes, false_yes, f1, interval)


def concept_qualities(schema: Schema, labels: Array, decisions: Array) -> list[ConceptQuality]:
    """`labels` are (images, concepts) value indices, and `decisions` (images, activations) 0/1."""
    columns = zip(schema.activation_names, schema.activations(labels).T, decisions.T, strict=True)
    values = [value_quality(*column) for column in columns]
    rights = (schema.most_probable(decisions) == labels).sum(axis=0).tolist()
    totals = (labels != UNKNOWN).sum(axis=0).tolist()
    return [
        ConceptQuality(concept.name, right, total, share_interval(right, total), tuple(values[own]))
        for concept, own, right, total in zip(
            schema.concepts, schema.slices, rights, totals, strict=True
        )
    ]


def squared_errors(schema: Schema, labels: Array, probabilities: Array) -> Array:
    """(images, concepts) Brier scores, averaged over a concept's activations; NaN if unknown."""
    errors = (probabilities - schema.activations(labels)) ** 2
    return np.stack([errors[:, own].mean(axis=1) for own in schema.slices], axis=1)
