"""Answers that were given elsewhere, into the journal."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from benchmark._annotate.exchange.answer_files import AnswerFile, GivenAnswer
from benchmark._annotate.exchange.readings import Names, Readings
from benchmark._annotate.writing import standing_text
from benchmark._answers import Answered, Answers, Pair, Told, renamed
from benchmark._common import InputError, raise_problems, suggestion
from benchmark.datasets import (
    UNKNOWN,
    Concept,
    column_key,
    counted,
    fold,
    listing,
    token,
    value_index,
)

_CANNOT_TELL = frozenset(
    {"?", "can't tell", "can\N{RIGHT SINGLE QUOTATION MARK}t tell", "cant tell", "cannot tell"}
)


@dataclass(frozen=True)
class Imported:
    saved: int
    notes: list[str]


@dataclass(frozen=True)
class _Resolved:
    entry: GivenAnswer
    pair: Pair
    value: str | None


class _Vocabulary:
    """Concepts and values as a file spells them, also from before a renaming."""

    def __init__(self, answers: Answers) -> None:
        self._answers = answers
        self._renamings = answers.journal.replay.renamings
        former = [change.concept for change in self._renamings if change.value is None]
        self.names = {column_key(name): name for name in (*former, *answers.column_of)}

    def concept(self, entry: GivenAnswer) -> Concept:
        name = self.names.get(column_key(entry.concept), entry.concept)
        if name not in self._answers.column_of:
            name = renamed(name, None, self._renamings).concept
        if name not in self._answers.column_of:
            hint = suggestion(entry.concept, self._answers.column_of)
            raise InputError(f"no concept {entry.concept!r}; {hint}")
        return self._answers.concept(name)

    def value(self, concept: Concept, entry: GivenAnswer) -> str | None:
        """None for "can't tell", and "" for a word such as NA, which is no answer."""
        unknown = [*_CANNOT_TELL, *self._answers.table.missing]
        index = value_index(concept, entry.answer, unknown)
        if index is None:
            later = renamed(self.names[column_key(entry.concept)], entry.answer, self._renamings)
            index = value_index(concept, later.value or "")
        if index is None:
            raise InputError(f"{entry.answer!r} is none of {', '.join(concept.values)} or ?")
        if index != UNKNOWN:
            return concept.values[index]
        return None if token(entry.answer) in _CANNOT_TELL else ""


def _read(answers: Answers, path: Path, names: Names | None) -> tuple[list[_Resolved], list[str]]:
    """The file's answers in the dataset's words, and notes. Any wrong one refuses all."""
    vocabulary = _Vocabulary(answers)
    readings = Readings(answers)
    file = AnswerFile(path, vocabulary.names, readings.is_picture)
    try:
        names = names or readings.choose(file.entries)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    given: dict[tuple[str, Pair], _Resolved] = {}
    problems, missing = [], []
    for entry in (entry for entry in file.entries if entry.answer):
        try:
            image = readings.find(entry, names)
            concept = vocabulary.concept(entry)
            own = _Resolved(entry, (image, concept.name), vocabulary.value(concept, entry))
            if own.value == "":
                missing.append(entry)
            elif given.setdefault((fold(entry.annotator), own.pair), own).value != own.value:
                raise InputError(
                    "an earlier entry answers this differently; keep one, or say in a column "
                    "'annotator' who gave each"
                )
        except InputError as error:
            problems.append(f"{entry.place}: {error}")
    raise_problems(path, list(dict.fromkeys(problems)))
    if missing:
        file.notes.append(
            f"{len(missing):,} cells, such as {missing[0].answer!r} on {missing[0].place}, hold no "
            'answer. Those questions stay open; write ? for "can\'t tell".'
        )
    return list(given.values()), file.notes


def _is_new(answers: Answers, given: _Resolved) -> bool:
    tally = answers.journal.tally
    if given.entry.annotator:
        return tally.independent(given.pair).get(fold(given.entry.annotator), "") != given.value
    return given.pair in tally.conflicts or tally.values.get(given.pair, "") != given.value


def _is_stale(answers: Answers, given: _Resolved) -> bool:
    """Whether a row without a name would undo what people did after its file was exported."""
    tally = answers.journal.tally
    if given.entry.annotator or not given.entry.is_exported:
        return False
    if given.entry.was_answered:
        return any(answer.value == given.value for answer in tally.history.get(given.pair, ()))
    return any(answer.annotator or not answer.imported for answer in tally.standing(given.pair))


def import_answers(answers: Answers, path: Path, names: Names | None = None) -> Imported:
    """A named answer is that person's opinion. One without a name corrects what is stored."""
    with answers.journal.writing():
        given, notes = _read(answers, path, names)
        earlier_notes = answers.notes()
        new: dict[tuple[str, bool], list[Told]] = defaultdict(list)
        stale, replaced = [], []
        for own in (own for own in given if _is_new(answers, own)):
            corrects = not own.entry.annotator and own.pair in answers.journal.answers
            before = f"{own.entry.place}: {standing_text(answers, own.pair)}"
            if _is_stale(answers, own):
                stale.append(before)
                continue
            new[own.entry.annotator, corrects].append((*own.pair, own.value))
            replaced += [before] if corrects else []
        answers.journal.append(
            *(
                Answered(answers=told, annotator=name, final=final, imported=True)
                for (name, final), told in new.items()
            )
        )
        if replaced:
            notes.append(f"Replaced {counted(len(replaced), 'stored answer')}:{_some(replaced)}")
        if stale:
            notes.append(
                f"Did not save {counted(len(stale), 'answer')}, since people have answered "
                "otherwise after the export. With a column 'annotator', each becomes a conflict "
                f"to review:{_some(stale)}"
            )
        notes += [note for note in answers.notes() if note not in earlier_notes]
    return Imported(sum(map(len, new.values())), notes)


def _some(lines: list[str]) -> str:
    return "\n  " + listing(lines, 10, "\n  ")
