"""A user's dataset with people's answers laid over it. Nothing here needs torch."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from benchmark._answers.answer_table import AnswerTable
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


class Verdict(NamedTuple):
    value: str | None
    source: Literal["person", "table", "conflict", "nobody"]


def _without_fill_ins(table: ConceptDataset) -> ConceptDataset:
    """What a model filled in is nobody's label."""
    if table.filled_in is None:
        return table
    concepts = np.where(table.filled_in, UNKNOWN, table.concepts).astype(table.concepts.dtype)
    return replace(table, concepts=concepts, filled_in=None)


class Answers:
    """The journal in `folder`, read against a table dataset."""

    def __init__(self, table: ConceptDataset, folder: Path) -> None:
        self.table = _without_fill_ins(table)
        self.row_of = {image: row for row, image in enumerate(table.ids)}
        self.column_of = {concept.name: n for n, concept in enumerate(table.schema.concepts)}
        self.journal = Journal(folder / JOURNAL_NAME, PictureIndex.of(table))
        self._in_table = (self.table.concepts != UNKNOWN).any(axis=0)
        self._spelt = cache(self._spelling)

    def knows(self, image: str, concept: str) -> bool:
        return image in self.row_of and concept in self.column_of

    def concept(self, name: str) -> Concept:
        return self.table.schema.concepts[self.column_of[name]]

    def pairs(self, question: Question) -> list[Pair]:
        """Those of the question that the dataset still has."""
        pairs = [(question.image, concept) for concept in question.concepts]
        return [pair for pair in pairs if self.knows(*pair)]

    def _spelling(self, name: str, value: str | None) -> str | None:
        """A stored value as the dataset spells it now. None if it has no such value."""
        concept = self.concept(name)
        index = value_index(concept, value or "")
        return None if index is None or index == UNKNOWN else concept.values[index]

    def table_value(self, pair: Pair) -> str | None:
        column = self.column_of[pair[1]]
        if not self._in_table[column]:
            return None
        index = self.table.concepts[self.row_of[pair[0]], column]
        return None if index == UNKNOWN else self.concept(pair[1]).values[index]

    def verdict(self, pair: Pair) -> Verdict:
        """What the table and people together say of a question that the dataset has."""
        tally = self.journal.tally
        in_table = self.table_value(pair)
        told = self._spelt(pair[1], tally.values.get(pair))
        if pair in tally.conflicts:
            return Verdict(None, "conflict")
        if in_table in (None, told) or any(
            self._spelt(pair[1], answer.overruled) == in_table for answer in tally.standing(pair)
        ):
            return Verdict(told, "person" if pair in tally.values else "nobody")
        return Verdict(in_table, "table") if told is None else Verdict(None, "conflict")

    def guess(self, number: int, question: Question, name: str) -> str | None:
        """What round `number` offers, if the model had any label of that concept to go by."""
        taught = self.journal.replay.answered_before[number - 1]
        has_labels = name in taught or self._in_table[self.column_of[name]]
        return self._spelt(name, question.guesses.get(name)) if has_labels else None

    def unanswered(self, question: Question) -> list[Pair]:
        answers = self.journal.answers
        pairs = [(question.image, concept) for concept in question.concepts]
        return [p for p in pairs if p not in answers and self.knows(*p) and not self.table_value(p)]

    def open_questions(self) -> Iterator[Question]:
        return (q for asked in self.journal.rounds for q in asked if self.unanswered(q))

    @property
    def conflicts(self) -> int:
        tally = self.journal.tally
        pairs = tally.values if self._in_table.any() else tally.conflicts
        return sum(self.knows(*p) and self.verdict(p).source == "conflict" for p in pairs)

    def lost_notes(self) -> list[str]:
        """The answers that cannot be read, or no longer fit the dataset."""
        notes = self.journal.damage_notes()
        unused = [pair for pair in self.journal.answers if not self.knows(*pair)]
        for name, count in Counter(c for _, c in unused if c not in self.column_of).items():
            notes.append(
                f"Answers about {name!r}, which is no longer a concept: {count:,}; kept, not used. "
                f"If it has a new name, run annotate with --rename {shlex.quote(name)} NEW."
            )
        if gone := sum(concept in self.column_of for _, concept in unused):
            notes.append(f"Answers about pictures that are gone: {gone:,}; kept, not used.")
        if edited := self.journal.replay.edited:
            notes.append(
                f"Pictures edited since they were asked about: {len(edited):,}, such as "
                f"{min(edited)}. If they show the same things, annotate --accept-edited "
                "uses their answers again."
            )
        return notes

    def raise_if_values_are_lost(self) -> None:
        tally = self.journal.tally
        told = [(pair, value) for pair, value in tally.values.items() if value]
        told += [
            (pair, a.value) for pair in tally.conflicts for a in tally.standing(pair) if a.value
        ]
        counts = Counter((pair[1], value) for pair, value in told if self.knows(*pair))
        problems = [
            f"{value!r} is no longer a value of {name!r}, and has {count:,} of its answers. List "
            f"it again, or run annotate with --rename {shlex.quote(f'{name}={value}')} NEW, where "
            f"NEW is one of {', '.join(self.concept(name).values)}"
            for (name, value), count in sorted(counts.items())
            if self._spelt(name, value) is None
        ]
        raise_problems(self.table.name, problems)

    def notes(self) -> list[str]:
        """All that is stored and cannot be used as it is."""
        undecided = (
            f"Questions on which people, or a person and the table, disagree: {self.conflicts:,}. "
            "They are not used until they are decided, under Review on the page of annotate."
        )
        return self.lost_notes() + [undecided] * bool(self.conflicts)

    def snapshot(self, *, train_on_unasked: bool = True) -> AnswerTable:
        """With `train_on_unasked`, answers that no round asked for can move images to training."""
        labels = self.table.concepts.copy()
        answered, from_people, guessed = np.zeros((3, *labels.shape), dtype=bool)
        round_asked = np.zeros(labels.shape, dtype=np.int32)
        with self.journal.current():
            self.raise_if_values_are_lost()
            verdicts = {p: self.verdict(p) for p in self.journal.answers if self.knows(*p)}
            places = self._places(verdicts)
            answered[places] = True
            from_people[places] = [
                v.source == "person" and bool(v.value) for v in verdicts.values()
            ]
            labels[places] = [
                self.concept(name).values.index(value) if value else UNKNOWN
                for (_, name), (value, _) in verdicts.items()
            ]
            for number, asked in enumerate(self.journal.rounds, start=1):
                round_asked[self._places(p for q in asked for p in self.pairs(q))] = number
                guessed[self._places((q.image, name) for q in asked for name in q.guesses)] = True
            unasked = answered.any(axis=1) & ~round_asked.any(axis=1) & train_on_unasked
            split = self._split(np.asarray(unasked))
        dataset = replace(self.table, concepts=labels, split=split)
        return AnswerTable(dataset, answered, round_asked, from_people, guessed)

    def _places(self, pairs: Iterable[Pair]) -> tuple[list[int], list[int]]:
        known = [pair for pair in pairs if self.knows(*pair)]
        return [self.row_of[image] for image, _ in known], [self.column_of[c] for _, c in known]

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
