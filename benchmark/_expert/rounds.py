"""Which questions are open, and which the next round asks."""

from collections.abc import Iterator

import numpy as np

from benchmark._common import Array
from benchmark._expert.journal import Asked, Question
from benchmark._expert.project import Project
from benchmark._expert.quality import Quality, audit
from benchmark._plugins import ACQUISITIONS
from benchmark._protocol import Protocol, SimulatedOracle, next_questions, random_order
from benchmark.datasets import UNKNOWN
from benchmark.methods import Method

AUDIT_SHARE = 0.2


def unanswered(project: Project, question: Question) -> list[str]:
    answers, image = project.journal.answers, question.image
    return [c for c in question.concepts if (image, c) not in answers and project.knows(image, c)]


def open_questions(project: Project) -> Iterator[Question]:
    return (q for asked in project.journal.rounds for q in asked if unanswered(project, q))


def _mask(project: Project, pairs: Iterator[tuple[str, str]]) -> Array:
    mask = np.zeros(project.dataset.concepts.shape, dtype=bool)
    for image, concept in pairs:
        if project.knows(image, concept):
            mask[project.row_of[image], project.column_of[concept]] = True
    return mask


def _pairs(rounds: list[list[Question]]) -> Iterator[tuple[str, str]]:
    return ((q.image, concept) for asked in rounds for q in asked for concept in q.concepts)


def current_quality(project: Project, method: Method | None) -> Quality:
    """The audit of `method`, against one fitted without the latest round that has answers."""
    labels, train = project.labels(), project.dataset.rows("train")
    for asked in reversed(project.journal.rounds):
        earlier = np.where(_mask(project, _pairs([asked])), UNKNOWN, labels)
        if (earlier != labels)[train].any():
            return audit(project, labels, method, project.fit(earlier))
    return audit(project, labels, method)


def plan_round(project: Project, method: Method | None, audit_share: float) -> Asked:
    """The method's questions, then the audit's, which give the next refit time to finish."""
    dataset, labels = project.dataset, project.labels()
    asked = (labels != UNKNOWN) | _mask(project, _pairs(project.journal.rounds))
    asked |= _mask(project, iter(list(project.journal.answers)))
    train, images = dataset.rows("train"), Protocol().start if method is None else Protocol().step
    oracle = SimulatedOracle(np.zeros(asked[train].shape), seed=0)
    oracle.ask(asked[train])
    wanted = np.zeros_like(asked)
    rule = ACQUISITIONS.resolve(project.method.acquisition).load()()
    wanted[train] = next_questions(rule, project.training_data(labels), method, oracle, images)
    chosen = np.flatnonzero(wanted.any(axis=1))
    held_out = random_order(dataset.split == "test", seed=1)
    audited = held_out[~asked[held_out].all(axis=1)][
        : round(images * audit_share / (1 - audit_share))
    ]
    wanted[audited] = ~asked[audited]
    names = np.array([concept.name for concept in dataset.schema.concepts])
    # Shuffled, because files sorted by class would lull the expert.
    order = [*np.random.RandomState(0).permutation(chosen), *audited]
    return Asked(
        questions=[
            Question(
                image=dataset.ids[row], concepts=names[wanted[row]].tolist(), audit=row in audited
            )
            for row in order
        ]
    )
