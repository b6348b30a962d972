"""Concept quality on the random audit sample, which the model neither chose nor trains on."""

from dataclasses import dataclass

import numpy as np

from benchmark._common import Array
from benchmark._expert.project import Project
from benchmark.leaderboard import pipe_table
from benchmark.methods import Method
from benchmark.metrics import bootstrap_interval, concept_f1

FEWEST_OF_EACH = 5
FEWEST_FOR_TREND = 20


@dataclass(frozen=True)
class ConceptQuality:
    name: str
    present: int
    absent: int
    f1: str


@dataclass(frozen=True)
class Quality:
    summary: str
    trend: str = ""
    concepts: tuple[ConceptQuality, ...] = ()

    def as_text(self) -> str:
        rows = [[c.name, str(c.present), str(c.absent), c.f1] for c in self.concepts]
        table = (
            pipe_table(["Concept", "Present", "Absent", "F1 (95% interval)"], rows) if rows else ""
        )
        return "\n\n".join(filter(None, [table, self.summary, self.trend]))


def f1_interval(truth: Array, decisions: Array) -> tuple[float, float]:
    """From Jeffreys' posterior of the confusion table; a bootstrap would trust a flawless ten."""
    counts = np.bincount((2 * truth + decisions).astype(int), minlength=4)
    true_no, false_yes, false_no, true_yes = (
        np.random.RandomState(0).dirichlet(counts + 0.5, 2_000).T
    )
    errors = false_yes + false_no
    low, high = np.quantile(
        true_yes / (2 * true_yes + errors) + true_no / (2 * true_no + errors), [0.025, 0.975]
    )
    return float(low), float(high)


def _concept_quality(name: str, truth: Array, decisions: Array) -> ConceptQuality:
    known = ~np.isnan(truth)
    present, absent = int((truth == 1).sum()), int((truth == 0).sum())
    if min(present, absent) < FEWEST_OF_EACH:
        return ConceptQuality(name, present, absent, "too few to tell")
    f1, (low, high) = concept_f1(truth, decisions), f1_interval(truth[known], decisions[known])
    return ConceptQuality(
        name, present, absent, f"{f1:.2f} ({min(low, f1):.2f} to {max(high, f1):.2f})"
    )


def trend(truth: Array, before: Array | None, now: Array) -> str:
    """Whether the latest round lowered the audit images' Brier score."""
    if before is None or len(truth) < FEWEST_FOR_TREND:
        return f"Too early for a trend: that takes two rounds and {FEWEST_FOR_TREND} audit images."
    was, became = (np.nanmean((each - truth) ** 2, axis=1) for each in (before, now))
    low, high = bootstrap_interval(was - became)
    change = f"the latest round took the Brier score from {was.mean():.3f} to {became.mean():.3f}"
    if low > 0:
        return f"More answers still help: {change}."
    if high < 0.1 * was.mean():
        return f"More answers have stopped helping much: {change}."
    return f"It is unclear whether more answers help: {change}, which is within the audit's noise."


def audit(
    project: Project, labels: Array, method: Method | None, earlier: Method | None = None
) -> Quality:
    schema, rows = project.dataset.schema, project.dataset.rows("test")
    rows = rows[(labels[rows] >= 0).any(axis=1)]
    if method is None or not len(rows):
        return Quality("No estimate of quality yet: it needs answers, and a finished audit sample.")
    truth, inputs = schema.activations(labels[rows]), project.inputs.select(rows)
    prediction = method.predict(inputs)
    assert prediction.concept_probabilities is not None
    columns = zip(schema.activation_names, truth.T, prediction.decisions(schema).T, strict=True)
    concepts = tuple(_concept_quality(*column) for column in columns)
    thin = sum(min(c.present, c.absent) < FEWEST_OF_EACH for c in concepts)
    summary = f"From {len(rows)} audit images."
    if thin:
        summary += (
            f" The evidence is too thin for {thin} of {len(concepts)}: each needs "
            f"{FEWEST_OF_EACH} images with it and {FEWEST_OF_EACH} without."
        )
    before = None if earlier is None else earlier.predict(inputs).concept_probabilities
    return Quality(summary, trend(truth, before, prediction.concept_probabilities), concepts)
