"""How good the model is so far, and whether to go on. The page and the commands share this."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from tabulate import tabulate

from benchmark._annotate.quality.advice import Advice, advise, go_on, stop, trend
from benchmark._annotate.quality.audit import (
    FEWEST_OF_EACH,
    ConceptQuality,
    ValueQuality,
    concept_qualities,
    squared_errors,
)
from benchmark._annotate.review import Agreement, agreement
from benchmark._answers import AnswerTable
from benchmark._common import Array
from benchmark._model import Project
from benchmark._protocol import Protocol
from benchmark.datasets import UNKNOWN

FEWEST_FOR_TREND = 20


@dataclass(frozen=True)
class Quality:
    advice: Advice
    summary: str
    trend: str = ""
    concepts: tuple[ConceptQuality, ...] = ()
    agreement: tuple[Agreement, ...] = ()

    def as_text(self) -> str:
        parts = [self.advice.text, self.advice.next_step, self.summary, self.trend]
        if self.concepts:
            counts = [
                [c.name, f"{c.right} of {c.audited}", "{:.0%} to {:.0%}".format(*c.interval)]
                for c in self.concepts
            ]
            values = [_value_row(value) for concept in self.concepts for value in concept.values]
            header = ["Concept", "Present", "Absent", "Found", "False alarms", "F1 (95% interval)"]
            parts.append(_table(["Concept", "Right on", "95% interval"], counts))
            parts.append(_table(header, values))
        if self.agreement:
            rows = [
                [
                    a.concept,
                    f"{a.agreed} of {a.compared}",
                    "" if a.kappa is None else f"{a.kappa:.2f}",
                ]
                for a in self.agreement
            ]
            parts.append(_table(["Concept", "Two people agree on", "Kappa"], rows))
        return "\n\n".join(filter(None, parts))


def _table(header: list[str], rows: list[list[str]]) -> str:
    return tabulate(rows, header, tablefmt="github", disable_numparse=True)


def _value_row(value: ValueQuality) -> list[str]:
    f1 = "too few to tell"
    if value.f1 is not None and value.f1_interval:
        f1 = "{:.2f} ({:.2f} to {:.2f})".format(value.f1, *value.f1_interval)
    counts = value.present, value.absent, value.found, value.false_alarms
    return [value.name, *map(str, counts), f1]


def _half_of(snapshot: AnswerTable, annotations: Array, finished: Sequence[int]) -> Array:
    """The earlier finished round nearest to half of `annotations`, or else half of the images."""
    earlier = [snapshot.annotations_after(number) for number in finished[:-1]]
    if earlier:
        half = (annotations >= 0).sum() / 2
        return min(earlier, key=lambda each: abs((each >= 0).sum() - half))
    halved = annotations.copy()
    annotated = np.random.RandomState(0).permutation(np.flatnonzero((halved >= 0).any(axis=1)))
    halved[annotated[: len(annotated) // 2]] = UNKNOWN
    return halved


def current_quality(project: Project, fit_command: str = "") -> Quality:
    """With the next step, which may be `fit_command`."""
    quality = _measured(project)
    with project.answers.journal.current():
        conflicts = project.answers.conflicts
    return replace(quality, advice=quality.advice.with_next_step(conflicts, fit_command))


def _measured(project: Project) -> Quality:
    """The counts are of the model that `fit` would save now. The trend is of finished rounds."""
    snapshot = project.answers.snapshot()
    schema, dataset = project.schema, snapshot.dataset
    agreed = tuple(agreement(project.answers))
    # A split of the user's own can move an image into test after the model's guess was offered.
    test = dataset.rows("test")
    counts = ~snapshot.guessed[test] & snapshot.taught
    test_labels = np.where(counts, dataset.concepts[test], UNKNOWN)
    audited = np.flatnonzero((test_labels != UNKNOWN).any(axis=1))
    labels = test_labels[audited]
    inputs = project.inputs(dataset)[1].select(audited)
    left = ((snapshot.annotations == UNKNOWN) & ~snapshot.answered[snapshot.train]).sum(axis=0)
    advice = stop("every training picture is labelled")
    if left.any():
        names = [concept.name for concept, own in zip(schema.concepts, left, strict=True) if own]
        one_round = int(np.minimum(left, Protocol().step).sum())
        reason = f"it takes {FEWEST_FOR_TREND} audit pictures to tell whether answers still help"
        advice = go_on(names, len(schema), one_round, reason)
    method = project.fit(snapshot) if len(audited) else None
    if method is None:
        summary = "No estimate of quality yet: it needs answers, and a round's audit pictures."
        return Quality(advice, summary, agreement=agreed)

    def errors(annotations: Array) -> Array:
        fitted = project.fit(snapshot, annotations)
        if fitted is None:  # Without a label, every value is as likely as another.
            return squared_errors(schema, labels, 1 / schema.sizes[schema.owners])
        prediction = project.predict(fitted, inputs)
        given = prediction.concept_probabilities
        return squared_errors(
            schema, labels, prediction.decisions(schema) if given is None else given
        )

    concepts = concept_qualities(schema, labels, project.predict(method, inputs).decisions(schema))
    finished = snapshot.finished_rounds
    change = f"Too early for a trend: it takes 2 rounds and {FEWEST_FOR_TREND} audit pictures."
    if len(audited) >= FEWEST_FOR_TREND:
        latest = snapshot.annotations_after(finished[-1]) if finished else snapshot.annotations
        now = errors(latest)
        if len(finished) > 1:
            before = errors(snapshot.annotations_after(finished[-2]))
            change = trend(before, now, f"Round {finished[-1]}")
        if left.any():
            at_half = errors(_half_of(snapshot, latest, finished))
            advice = advise(concepts, at_half, now, (latest >= 0).sum(axis=0), left)
    return Quality(advice, _summary(concepts, len(audited)), change, tuple(concepts), agreed)


def _summary(concepts: Sequence[ConceptQuality], images: int) -> str:
    right, audited = sum(c.right for c in concepts), sum(c.audited for c in concepts)
    summary = (
        f"From {images} audit pictures: the model is right on {right:,} of {audited:,} answers."
    )
    values = [value for concept in concepts for value in concept.values]
    if thin := sum(value.f1 is None for value in values):
        summary += (
            f" {thin} of {len(values)} values are too rare to judge: each needs "
            f"{FEWEST_OF_EACH} pictures with it and {FEWEST_OF_EACH} without."
        )
    return summary
