"""A user's dataset with people's answers laid over it. Nothing here needs torch."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from benchmark._answers.events import Pair, Question
from benchmark._answers.journal import Journal
from benchmark._answers.pictures import PictureIndex
from benchmark._common import Array, InputError, raise_problems
from benchmark.datasets import UNKNOWN, Concept, ConceptDataset, value_index

JOURNAL_NAME = "answers.jsonl"


def dataset_folder(given: Path) -> Path:
    """A dataset is named by its folder, or by its dataset.toml."""
    if not given.exists():
        raise InputError(f"{given}: no such folder; give the one that holds your images")
    return given.parent if given.is_file() else given


def answers_folder(given: Path, answers: Path | str | None = None) -> Path:
    folder = dataset_folder(given)
    return Path(answers or folder / "cbm-answers")


@dataclass(frozen=True, eq=False)
class AnswerTable:
    """The answers at one moment. The tables are (images, concepts)."""

    dataset: ConceptDataset
    """With the answers as its concept labels."""
    answered: Array
    """Whether a person has answered, if only with "can't tell"."""
    round_asked: Array
    """The round that put each question, counted from 1; 0 if none did."""

    @property
    def asked(self) -> Array:
        return np.asarray(self.answered | (self.round_asked > 0) | (self.dataset.concepts >= 0))

    @cached_property
    def train(self) -> Array:
        return self.dataset.rows("train")

    @property
    def annotations(self) -> Array:
        """(training images, concepts) value indices."""
        return np.asarray(self.dataset.concepts[self.train])

    @cached_property
    def finished_rounds(self) -> list[int]:
        """Those with training questions, all of which have an answer."""
        rounds, answered = self.round_asked[self.train], self.answered[self.train]
        return np.setdiff1d(rounds[rounds > 0], rounds[~answered]).tolist()  # type: ignore[no-any-return]

    def annotations_after(self, finished: int) -> Array:
        """`annotations` without the answers to any later round."""
        later = self.round_asked[self.train] > finished
        return np.where(later, UNKNOWN, self.annotations).astype(self.annotations.dtype)


class Answers:
    """The journal in `folder`, read against a table dataset."""

    def __init__(self, table: ConceptDataset, folder: Path) -> None:
        self.table = table
        self.row_of = {image: row for row, image in enumerate(table.ids)}
        self.column_of = {concept.name: n for n, concept in enumerate(table.schema.concepts)}
        self.journal = Journal(folder / JOURNAL_NAME, PictureIndex.of(table))

    def knows(self, image: str, concept: str) -> bool:
        return image in self.row_of and concept in self.column_of

    def concept(self, name: str) -> Concept:
        return self.table.schema.concepts[self.column_of[name]]

    def pairs(self, question: Question) -> list[Pair]:
        """Those of the question that the dataset still has."""
        pairs = [(question.image, concept) for concept in question.concepts]
        return [pair for pair in pairs if self.knows(*pair)]

    def unanswered(self, question: Question) -> list[Pair]:
        answers = self.journal.answers
        pairs = [(question.image, concept) for concept in question.concepts]
        return [pair for pair in pairs if pair not in answers and self.knows(*pair)]

    def open_questions(self) -> Iterator[Question]:
        return (q for asked in self.journal.rounds for q in asked if self.unanswered(q))

    @property
    def conflicts(self) -> int:
        return sum(self.knows(*pair) for pair in self.journal.tally.conflicts)

    def lost_notes(self) -> list[str]:
        """The answers that no longer fit the dataset."""
        journal, notes = self.journal, []
        if unused := sum(not self.knows(*pair) for pair in journal.answers):
            notes.append(
                f"Answers about pictures or concepts that are gone: {unused:,}; kept, not used."
            )
        if journal.edited:
            notes.append(
                f"Pictures edited since they were asked about: {len(journal.edited):,}, such as "
                f"{min(journal.edited)}. If they show the same things, annotate --accept-edited "
                "uses their answers again."
            )
        return notes

    def notes(self) -> list[str]:
        """All that is stored and cannot be used as it is."""
        undecided = (
            f"Questions on which people disagree: {self.conflicts:,}. They are not used until "
            "they are decided, under Review on the page of annotate."
        )
        return self.lost_notes() + [undecided] * bool(self.conflicts)

    def snapshot(self, *, train_on_unasked: bool = True) -> AnswerTable:
        """With `train_on_unasked`, answers that no round asked for can move images to training."""
        with self.journal.current():
            labels = self._labels()
            answered = np.zeros(labels.shape, dtype=bool)
            answered[self._places(self.journal.answers)] = True
            round_asked = np.zeros(labels.shape, dtype=np.int32)
            for number, asked in enumerate(self.journal.rounds, start=1):
                round_asked[self._places(p for q in asked for p in self.pairs(q))] = number
            unasked = answered.any(axis=1) & ~round_asked.any(axis=1) & train_on_unasked
            split = self._split(np.asarray(unasked))
        return AnswerTable(replace(self.table, concepts=labels, split=split), answered, round_asked)

    def _places(self, pairs: Iterable[Pair]) -> tuple[list[int], list[int]]:
        known = [pair for pair in pairs if self.knows(*pair)]
        return [self.row_of[image] for image, _ in known], [self.column_of[c] for _, c in known]

    def _labels(self) -> Array:
        answers = {pair: value for pair, value in self.journal.answers.items() if self.knows(*pair)}
        indices = {
            (name, value): value_index(self.concept(name), value or "")
            for name, value in {(name, value) for (_, name), value in answers.items()}
        }
        lost = [named for named, index in indices.items() if index is None]
        raise_problems(
            self.journal.path,
            sorted(f"{value!r} is no longer a value of {c!r}; list it again" for c, value in lost),
        )
        labels = self.table.concepts.copy()
        labels[self._places(answers)] = [indices[c, value] for (_, c), value in answers.items()]
        return labels

    def _split(self, unasked: Array) -> Array:
        """Added or renamed images reshuffle a drawn split. Those asked about keep their part."""
        table = self.table
        groups = table.groups or table.ids
        wanted = dict[int, str]()
        # A few chosen images are meant for training. A wholesale import needs a test split.
        if unasked[table.split == "test"].sum() <= (table.split == "test").sum() / 2:
            wanted = dict.fromkeys(np.flatnonzero(unasked).tolist(), "train")
        asked_about = {
            self.row_of[question.image]: "test" if question.audit else "train"
            for asked in self.journal.rounds
            for question in asked
            if question.image in self.row_of
        }
        of_group = {groups[row]: part for row, part in (*wanted.items(), *asked_about.items())}
        parts = table.split.tolist()
        for row, own in enumerate(parts):
            part = asked_about.get(row) or of_group.get(groups[row], own)
            if own in table.drawn and part in table.drawn:
                parts[row] = part
        return np.array(parts)


def with_answers(dataset: ConceptDataset, folder: Path) -> ConceptDataset:
    """The table dataset that was read from `folder`, with the answers that `annotate` keeps there.

    In a drawn split, images that were asked about stay in training, and audit images in test.
    """
    place = answers_folder(folder)
    if not (place / JOURNAL_NAME).exists():
        return dataset
    answers = Answers(dataset, place)
    answered = answers.snapshot(train_on_unasked=False).dataset
    used = sum(answers.knows(*pair) for pair in answers.journal.answers)
    notes = [f"{used:,} answers from {answers.journal.path} are used.", *answers.notes()]
    return replace(answered, notes=(*dataset.notes, *notes))
