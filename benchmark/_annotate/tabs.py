"""The open tabs of the annotation page, and which questions each one has."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, Field

from benchmark._annotate.writing import Writer
from benchmark._answers import Answers, Pair, Person, Question

GRID_IMAGES = 12
# Browsers let a tab in the background call only once a minute.
_SILENT_SECONDS = 90


class Caller(BaseModel):
    """What a tab says about itself in every request."""

    tab: str = Field(max_length=64)
    browser: str = Field(min_length=1, max_length=64)
    annotator: str = Field("", max_length=80)
    mode: Literal["single", "grid", "away"] = "single"

    @property
    def person(self) -> Person:
        return Person(self.annotator.strip(), self.browser)


@dataclass
class Tab:
    caller: Caller
    heard_at: float = 0.0
    held: list[Pair] = field(default_factory=list)
    """One image's concepts, or one concept's images."""


@dataclass(frozen=True)
class OpenQuestion:
    round: int
    question: Question
    pairs: list[Pair]
    is_second_opinion: bool


def _wants_second(answers: Answers, pair: Pair, annotator: str) -> bool:
    history = answers.journal.tally.history.get(pair, [])
    if not (annotator and history) or any(answer.final for answer in history):
        return False
    # Without names, two people cannot be told from one.
    first = history[0]
    is_other = bool(first.annotator) and not first.is_by(annotator)
    return is_other and all(answer.is_by(first.annotator) for answer in history)


def open_questions(writer: Writer) -> Iterator[OpenQuestion]:
    """What the person has marked stays open for them, whoever has answered it since."""
    answers = writer.answers
    annotator = writer.person.annotator
    marks = writer.marks
    marked_images = {image for image, _ in marks}
    for number, asked in enumerate(answers.journal.rounds, start=1):
        for question in asked:
            if unanswered := answers.unanswered(question):
                yield OpenQuestion(number, question, unanswered, is_second_opinion=False)
            may_be_second = question.twice and not unanswered
            if may_be_second or question.image in marked_images:
                again = [
                    pair
                    for pair in answers.pairs(question)
                    if (pair in marks and pair not in unanswered)
                    or (may_be_second and _wants_second(answers, pair, annotator))
                ]
                if again:
                    yield OpenQuestion(number, question, again, is_second_opinion=True)


class Tabs:
    def __init__(self) -> None:
        self.open: dict[str, Tab] = {}
        self._taken_over: set[Pair] = set()

    def of(self, caller: Caller) -> Tab:
        tab = self.open.setdefault(caller.tab, Tab(caller))
        if tab.caller != caller:
            tab.caller = caller
            tab.held = []
        tab.heard_at = time.monotonic()
        return tab

    def _others(self, tab: Tab) -> list[Tab]:
        recently = time.monotonic() - _SILENT_SECONDS
        return [each for each in self.open.values() if each is not tab and each.heard_at > recently]

    def with_others(self, tab: Tab, answers: Answers) -> dict[Pair, str]:
        """The questions that another tab shows or another person has marked, with their name."""
        holders = {p: other.caller.annotator for other in self._others(tab) for p in other.held}
        for key, actions in answers.journal.replay.people.items():
            if key != tab.caller.person.key:
                holders |= dict.fromkeys(actions.marks.keys() - self._taken_over, actions.annotator)
        return holders

    def take_over(self, tab: Tab, answers: Answers) -> None:
        """Free the others' questions. If both answer one, neither answer is lost."""
        self._taken_over |= self.with_others(tab, answers).keys()
        for other in self._others(tab):
            other.held = []

    def deal(
        self, tab: Tab, writer: Writer, questions: dict[Pair, OpenQuestion], around: Sequence[Pair]
    ) -> None:
        """Keep the tab's questions while any is open, and then give it some that no other has.

        `around` are questions to bring on screen, as after an undo.
        """
        tab.held = [pair for pair in tab.held if pair in questions]
        wanted = [pair for pair in around if pair in questions]
        is_grid = tab.caller.mode == "grid"
        is_shown = set(wanted) <= set(tab.held if is_grid else tab.held[:1])
        if (tab.held and is_shown) or tab.caller.mode == "away":
            return
        marks = writer.marks
        taken = self.with_others(tab, writer.answers)
        free = [pair for pair in questions if pair not in taken or pair in marks or pair in wanted]
        if not free:
            return
        if not is_grid:
            image = (wanted or free)[0][0]
            tab.held = [pair for pair in dict.fromkeys(wanted + free) if pair[0] == image]
            return

        # A grid has guesses for all of its pictures or for none, and the audit comes last.
        def kind(pair: Pair) -> tuple[bool, int, bool]:
            source = questions[pair]
            guess = writer.answers.guess(source.round, source.question, pair[1])
            return source.question.audit, writer.answers.column_of[pair[1]], guess is None

        first = wanted + [pair for pair in reversed(marks) if pair in questions]
        shown = kind(first[0]) if first else min(map(kind, free))
        sheet = [pair for pair in dict.fromkeys(first + free) if kind(pair) == shown][:GRID_IMAGES]
        tab.held = [pair for pair in free if pair in sheet]
