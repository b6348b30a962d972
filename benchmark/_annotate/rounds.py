"""People as the protocol's oracle: a question is written down now, and answered later."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchmark._answers import AnswerTable, Asked, Question
from benchmark._common import Array, InputError
from benchmark._model import SEED, Project, concept_column, running
from benchmark._protocol import Oracle, Protocol, next_questions, random_order
from benchmark.datasets import Schema

MAX_ROUND_SIZE = 10_000
_MAX_AUDIT_SHARE = 0.9
_AUDIT_SEED = 1


@dataclass(frozen=True)
class RoundSettings:
    size: int | None = None
    """In fully annotated training images. None for the benchmark's sizes."""
    concepts: Sequence[str] = ()
    """The concepts to ask about. Empty for all."""
    audit_share: float = 0.2
    overlap: float = 0.1
    """The share of images that a second person is asked about too."""

    def __post_init__(self) -> None:
        if not 0 <= self.audit_share <= _MAX_AUDIT_SHARE:
            raise InputError(f"--audit-share {self.audit_share}: give a share from 0 to 0.9")
        if not 0 <= self.overlap <= 1:
            raise InputError(f"--overlap {self.overlap}: give a share from 0 to 1")
        if self.size is not None and not 1 <= self.size <= MAX_ROUND_SIZE:
            raise InputError(f"a round of {self.size} images: give 1 to {MAX_ROUND_SIZE:,}")

    def images(self, is_first: bool) -> int:
        return self.size or (Protocol().start if is_first else Protocol().step)

    def columns(self, schema: Schema) -> Array:
        """(concepts,) whether each is to be asked about."""
        named = [concept_column(schema, name) for name in self.concepts]
        return np.isin(np.arange(len(schema)), named or range(len(schema)))

    def names(self, schema: Schema) -> list[str]:
        return [schema.concepts[column].name for column in np.flatnonzero(self.columns(schema))]


class PersonOracle(Oracle):
    """Knows the answers so far. What it is asked becomes `round`, for the journal."""

    def __init__(
        self, snapshot: AnswerTable, settings: RoundSettings, images: int, seed: int
    ) -> None:
        self._snapshot, self._settings, self._images = snapshot, settings, images
        self.order = random_order(np.ones(len(snapshot.train), dtype=bool), seed)
        self.asked = snapshot.asked[snapshot.train]
        self.round = Asked(questions=[])

    @property
    def annotations(self) -> Array:
        return self._snapshot.annotations

    def ask(self, questions: Array) -> None:
        """The audit's questions come last, which gives the next fit time to finish."""
        self.asked = self.asked | questions
        snapshot, dataset = self._snapshot, self._snapshot.dataset
        wanted = ~snapshot.asked & self._settings.columns(dataset.schema)
        wanted[snapshot.train] = questions
        # Shuffled, because files sorted by class would lull the expert.
        random = np.random.RandomState(int(snapshot.round_asked.max()))
        chosen = random.permutation(snapshot.train[questions.any(axis=1)])
        audited = self._audit_rows(wanted)
        twice = set()
        for rows in (chosen, audited):
            twice |= set(random.permutation(rows)[: round(self._settings.overlap * len(rows))])
        names = np.array([concept.name for concept in dataset.schema.concepts])
        self.round.questions += [
            Question(
                image=dataset.ids[row],
                concepts=names[wanted[row]].tolist(),
                audit=row in audited,
                twice=row in twice,
            )
            for row in (*chosen, *audited)
        ]

    def _audit_rows(self, wanted: Array) -> Array:
        share = self._settings.audit_share
        held_out = random_order(self._snapshot.dataset.split == "test", _AUDIT_SEED)
        left = held_out[wanted[held_out].any(axis=1)]
        return np.asarray(left[: round(self._images * share / (1 - share))])


def plan_round(project: Project, snapshot: AnswerTable, settings: RoundSettings) -> Asked:
    """The next round, by the benchmark's protocol. It has no questions if none is left."""
    columns = settings.columns(project.schema)
    with project.computing:
        data = project.training_data(snapshot)
        method = project.fit(snapshot) if len(data.annotated_rows) else None
        images = settings.images(is_first=method is None)
        rule = project.recipe.rule_class()
        # A rule's memory of the images that it passed over does not outlast the process. A new
        # order for each round keeps it from meeting them again and again.
        seed = SEED + int(snapshot.round_asked.max()) if vars(rule) else SEED
        oracle = PersonOracle(snapshot, settings, images, seed)
        with running(project.recipe.name):
            questions = next_questions(rule, data, method, oracle, images)
        oracle.ask(_about(columns, questions, oracle, images))
        guessed = [question for question in oracle.round.questions if not question.audit]
        if method is not None and guessed:
            rows = np.searchsorted(
                snapshot.train, [project.answers.row_of[q.image] for q in guessed]
            )
            prediction = project.predict(method, data.train.select(rows))
            values = project.schema.most_probable(prediction.decisions(project.schema))
            taught = snapshot.taught
            for question, own in zip(guessed, values, strict=True):
                question.guesses = _guesses(project, question, own, taught)
    return oracle.round


def _about(columns: Array, questions: Array, oracle: Oracle, images: int) -> Array:
    """The rule's questions about these concepts or, if it has none, those of random images."""
    if (questions & columns).any():
        return np.asarray(questions & columns)
    left = ~oracle.asked & columns
    chosen = np.zeros_like(questions)
    rows = oracle.order[left[oracle.order].any(axis=1)][:images]
    chosen[rows] = left[rows]
    return chosen


def _guesses(project: Project, question: Question, values: Array, taught: Array) -> dict[str, str]:
    if question.twice:  # Two people who both confirm a guess would agree for the wrong reason.
        return {}
    columns = {name: project.answers.column_of[name] for name in question.concepts}
    return {
        name: project.schema.concepts[column].values[values[column]]
        for name, column in columns.items()
        if taught[column]
    }
