"""All answers for a second look: conflicts and likely slips first, and how far people agree."""

import itertools
import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np

from benchmark._annotate.suspects import suspicion
from benchmark._annotate.writing import revision
from benchmark._answers import Answers, Pair
from benchmark._model import Project
from benchmark.datasets import UNKNOWN
from benchmark.methods import Standardiser

_MOST_TABLE_IMAGES = 800
"""Images with the table's own labels help to judge the answers, up to this many."""


@dataclass(frozen=True)
class Standing:
    """All that a person sees of a question before deciding it."""

    value: str | None
    source: str
    given: list[tuple[str, str | None]]
    """Each annotator, with their value."""
    in_table: str | None
    checked: bool
    """Whether someone has corrected or confirmed it."""
    revision: str

    @classmethod
    def of(cls, answers: Answers, pair: Pair) -> Self:
        verdict = answers.verdict(pair)
        standing = answers.journal.tally.standing(pair)
        return cls(
            value=verdict.value,
            source=verdict.source,
            given=[(answer.annotator, answer.value) for answer in standing],
            in_table=answers.table_value(pair),
            checked=bool(standing) and standing[-1].final,
            revision=revision(answers, pair),
        )


@dataclass(frozen=True)
class ReviewItem:
    image: str
    picture: str
    concept: str
    standing: Standing
    audit: bool
    suspicion: float | None
    expected: str | None
    """What the other answers suggest instead. Never shown for an audit image."""
    step: int
    """Higher for a later answer."""


@dataclass(frozen=True)
class Agreement:
    concept: str
    agreed: int
    compared: int
    kappa: float | None
    """Scott's π, the two-rater form of Fleiss' κ. None if only one value was ever given."""


def review_items(project: Project) -> list[ReviewItem]:
    answers = project.answers
    snapshot = answers.snapshot()
    dataset = snapshot.dataset
    answered = snapshot.answered.any(axis=1)
    helping = np.flatnonzero(~answered & (dataset.concepts != UNKNOWN).any(axis=1))
    helping = np.random.RandomState(0).permutation(helping)[:_MOST_TABLE_IMAGES]
    rows = np.concatenate([np.flatnonzero(answered), helping])
    if not answered.any():
        return []
    embeddings = project.embeddings(dataset, rows)
    points = Standardiser.fit(embeddings).to_sphere(embeddings)
    judged = suspicion(points, dataset.labels[rows], dataset.concepts[rows], dataset.schema)
    place_of = {dataset.ids[row]: place for place, row in enumerate(rows)}
    pictures = answers.journal.pictures.digests(place_of)

    def item(pair: Pair) -> ReviewItem:
        image, concept = pair
        row = answers.row_of[image]
        place = (place_of[image], answers.column_of[concept])
        chance = float(judged.probability[place])
        standing = Standing.of(answers, pair)
        expected = answers.concept(concept).values[judged.expected[place]]
        audit = bool(dataset.split[row] == "test")
        shown = not (audit or math.isnan(chance) or expected == standing.value)
        return ReviewItem(
            image=image,
            picture=pictures.get(image, ""),
            concept=concept,
            standing=standing,
            audit=audit,
            suspicion=None if math.isnan(chance) else chance,
            expected=expected if shown else None,
            step=tally.history[pair][-1].step,
        )

    with answers.journal.current():
        tally = answers.journal.tally
        items = [item(p) for p in tally.values if answers.knows(*p) and p[0] in place_of]
    return sorted(items, key=_urgency)


def _urgency(item: ReviewItem) -> tuple[bool, bool, float]:
    return item.standing.source != "conflict", item.standing.checked, -(item.suspicion or 0)


def agreement(answers: Answers) -> list[Agreement]:
    """For each concept that two people have answered for the same image, each on their own."""
    couples: dict[str, list[tuple[str, str]]] = defaultdict(list)
    with answers.journal.current():
        tally = answers.journal.tally
        for pair in (pair for pair, history in tally.history.items() if len(history) > 1):
            told = [value for value in tally.independent(pair).values() if value is not None]
            couples[pair[1]] += itertools.combinations(told, 2)
    return [_agreement(name, couples[name]) for name in answers.column_of if couples[name]]


def _agreement(concept: str, couples: list[tuple[str, str]]) -> Agreement:
    """κ = (observed − chance) / (1 − chance), where chance is Σ share(value)²."""
    agreed = sum(a == b for a, b in couples)
    uses = Counter(itertools.chain(*couples))
    chance = sum((count / uses.total()) ** 2 for count in uses.values())
    kappa = (agreed / len(couples) - chance) / (1 - chance) if len(uses) > 1 else None
    return Agreement(concept, agreed, len(couples), kappa)
