"""What one person writes from the page. Nothing is written over what they have not seen."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from benchmark._answers import Answered, Answers, Marked, Pair, Person, Step, Told, Undone
from benchmark._common import InputError, digest


class StaleError(InputError):
    """Someone has answered or decided since the person's view was drawn."""


def spoken(value: str | None) -> str:
    return f"“{value}”" if value else "“can't tell”"


def standing_text(answers: Answers, pair: Pair) -> str:
    given = [
        f"{spoken(a.value)}, {'decided' if a.final else 'answered'} by {a.annotator or 'someone'}"
        for a in answers.journal.tally.standing(pair)
    ]
    if in_table := answers.table_value(pair):
        given.append(f"{spoken(in_table)} in the table")
    return f"{pair[1]} of {pair[0]} is {' and '.join(given) or 'unanswered'}"


def revision(answers: Answers, pair: Pair) -> str:
    """Changes with anything that a person who decides the question should have seen."""
    return digest(answers.journal.tally.story(pair), answers.table_value(pair))


@dataclass(frozen=True)
class Writer:
    """Call its methods while the journal is held for writing."""

    answers: Answers
    person: Person

    @property
    def marks(self) -> dict[Pair, str | None]:
        """Those that could still be saved."""
        marks = self.answers.journal.replay.actions(self.person).marks
        return {
            pair: mark.value
            for pair, mark in marks.items()
            if self._fits((*pair, mark.value)) and self.may_answer(pair)
        }

    def may_answer(self, pair: Pair) -> bool:
        """An answer beside another person's replaces nothing: at worst it makes a conflict."""
        standing = self.answers.journal.tally.standing(pair)
        return not any(a.final or a.is_by(self.person.annotator) for a in standing)

    def mark(self, marks: Sequence[Told], redone: bool = False) -> None:
        self._refuse_unless_open(marks)
        self._append(Marked(marks=list(marks), redone=redone))

    def answer(self, told: Sequence[Told], redone: bool = False) -> None:
        """All as one step, or none."""
        self._refuse_unless_open(told)
        self._append(Answered(answers=list(told), together=len(told) > 1, redone=redone))

    def decide(self, told: Told, seen: str, redone: bool = False) -> None:
        """`seen` is the question's `revision` in the person's view."""
        self._refuse_unless_fitting([told])
        pair = told[:2]
        if seen != revision(self.answers, pair):
            raise self._stale(pair)
        overruled = self.answers.table_value(pair)
        self._append(Answered(answers=[told], final=True, overruled=overruled, redone=redone))

    def undo(self, on_screen: Collection[Pair]) -> Step:
        step = self.answers.journal.replay.actions(self.person).last(on_screen)
        if not all(self.answers.knows(*pair) for pair in step):
            raise InputError("Your last action is about a picture or a concept that is gone.")
        if step:
            spelling = next(iter(step.values())).annotator
            Writer(self.answers, Person(spelling, self.person.browser))._append(
                Undone(pairs=list(step))
            )
        return step

    def redo(self) -> Step:
        undone = self.answers.journal.replay.actions(self.person).undone
        if not undone:
            return {}
        step, stories = undone[-1].step, undone[-1].stories
        told = [(*pair, answer.value) for pair, answer in step.items()]
        pair, first = next(iter(step.items()))
        self._refuse_unless_fitting(told)
        if not first.final:
            (self.mark if first.is_mark else self.answer)(told, redone=True)
        else:
            self.decide(told[0], digest(stories[pair], first.overruled), redone=True)
        return step

    def hand_marks_to(self, other: "Writer") -> None:
        """For a person who gives their name in the middle of a sheet."""
        marks = self.marks
        for pair in (pair for pair in marks if other.may_answer(pair)):
            other.mark([(*pair, marks[pair])])
            while pair in self.marks:
                self._append(Undone(pairs=[pair]))

    def _append(self, event: Marked | Answered | Undone) -> None:
        event.annotator = self.person.annotator
        event.browser = self.person.key[1]
        self.answers.journal.append(event)

    def _fits(self, told: Told) -> bool:
        image, concept, value = told
        answers = self.answers
        return answers.knows(image, concept) and value in (None, *answers.concept(concept).values)

    def _refuse_unless_fitting(self, told: Sequence[Told]) -> None:
        if wrong := [each for each in told if not self._fits(each)]:
            image, concept, value = wrong[0]
            raise InputError(
                f"Not saved: the dataset has no {spoken(value)} for {concept} of {image}."
            )

    def _refuse_unless_open(self, told: Sequence[Told]) -> None:
        self._refuse_unless_fitting(told)
        if closed := [each[:2] for each in told if not self.may_answer(each[:2])]:
            raise self._stale(closed[0])

    def _stale(self, pair: Pair) -> StaleError:
        return StaleError(
            f"Not saved: by now, {standing_text(self.answers, pair)}. Look at it under Review, "
            "where you can still change it."
        )
