"""The open tabs of the annotation page: which questions each one has, and what it may undo."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from pydantic import BaseModel, Field

from benchmark._annotate.planner import RoundPlanner
from benchmark._annotate.rounds import RoundSettings
from benchmark._answers import Answered, Pair, Question, Undone
from benchmark._common import InputError
from benchmark._model import Project

GRID_IMAGES = 12
# Browsers let a tab in the background call only once a minute.
_SILENT_SECONDS = 90

Mode = Literal["single", "grid", "away"]


class Caller(BaseModel):
    """What a tab says about itself in every request."""

    tab: str = Field(max_length=64)
    annotator: str = Field("", max_length=80)
    mode: Mode = "single"


@dataclass(frozen=True)
class Item:
    image: str
    row: int
    concept: str
    value: str | None
    """The model's guess, in a grid."""


@dataclass(frozen=True)
class TakenBack(Item):
    """`value` is the answer that was undone."""

    now: str | None
    is_open: bool
    """Whether no answer is left. Otherwise `now` holds."""


@dataclass(frozen=True)
class View:
    """All that a tab shows."""

    phase: Literal["asking", "waiting", "paused", "finished"]
    items: list[Item]
    """The tab's questions: one image's concepts, or one concept's images."""
    is_second_opinion: bool
    round: int
    images: int
    images_left: int
    answers: int
    conflicts: int
    others: list[str]
    """The annotators of the other tabs that have questions."""
    next_size: int
    next_concepts: list[str]
    changes: int
    notes: list[str]


@dataclass
class _Tab:
    caller: Caller
    heard_at: float = 0.0
    held: list[Pair] = field(default_factory=list)
    steps: list[tuple[str, list[Pair]]] = field(default_factory=list)
    """What it has answered, and under which name."""


@dataclass(frozen=True)
class _Open:
    round: int
    question: Question
    pairs: list[Pair]
    is_second_opinion: bool


class Session:
    """The journal's lock guards the tabs too."""

    def __init__(self, project: Project, settings: RoundSettings) -> None:
        self.project, self._settings = project, settings
        self._answers, self._journal = project.answers, project.answers.journal
        self._planner = RoundPlanner(project)
        self._tabs = dict[str, _Tab]()
        self._exhausted = False

    def prepare(self) -> None:
        """Encode the pictures, and give version-1 answers their pictures' hashes."""
        self._journal.upgrade()
        self.project.inputs(self._answers.snapshot().dataset)

    def _tab(self, caller: Caller) -> _Tab:
        tab = self._tabs.setdefault(caller.tab, _Tab(caller))
        if tab.caller != caller:
            tab.caller, tab.held = caller, []
        tab.heard_at = time.monotonic()
        return tab

    def _others(self, tab: _Tab) -> list[_Tab]:
        recently = time.monotonic() - _SILENT_SECONDS
        return [
            each for each in self._tabs.values() if each is not tab and each.heard_at > recently
        ]

    def _wants_second(self, pair: Pair, annotator: str) -> bool:
        history = self._journal.tally.history.get(pair, [])
        names = {answer.annotator for answer in history}
        # Without names, two people cannot be told from one.
        is_other = bool(annotator) and len(names) == 1 and names.isdisjoint({"", annotator})
        return is_other and not any(answer.final for answer in history)

    def _open_for(self, annotator: str) -> Iterator[_Open]:
        for number, asked in enumerate(self._journal.rounds, start=1):
            for question in asked:
                if unanswered := self._answers.unanswered(question):
                    yield _Open(number, question, unanswered, is_second_opinion=False)
                elif question.twice:
                    pairs = self._answers.pairs(question)
                    if again := [pair for pair in pairs if self._wants_second(pair, annotator)]:
                        yield _Open(number, question, again, is_second_opinion=True)

    def _hold(self, tab: _Tab, open_pairs: dict[Pair, _Open]) -> None:
        """Keep the tab's questions while any is open, and then give it some that no other has."""
        tab.held = [pair for pair in tab.held if pair in open_pairs]
        if tab.held or tab.caller.mode == "away":
            return
        taken = {pair for other in self._others(tab) for pair in other.held}
        free = [pair for pair in open_pairs if pair not in taken]
        if tab.caller.mode == "single":
            tab.held = [pair for pair in free if pair[0] == free[0][0]]
        elif free:
            # A grid has guesses for all of its pictures or for none, and the audit comes last.
            def kind(pair: Pair) -> tuple[bool, int, bool]:
                question = open_pairs[pair].question
                return question.audit, self._answers.column_of[pair[1]], not question.guesses

            first = min(map(kind, free))
            tab.held = [pair for pair in free if kind(pair) == first][:GRID_IMAGES]

    def view(self, caller: Caller) -> View:
        with self._journal.current():
            tab = self._tab(caller)
            waiting = list(self._open_for(caller.annotator))
            open_pairs = {pair: each for each in waiting for pair in each.pairs}
            self._hold(tab, open_pairs)
            unanswered = [each for each in waiting if not each.is_second_opinion]
            if all(each.question.audit for each in unanswered):
                self._planner.prepare(self._settings, during_audit=bool(unanswered))
            shown = [open_pairs[pair] for pair in tab.held]
            number = shown[0].round if shown else len(self._journal.rounds)
            ended: Literal["paused", "finished"] = "finished" if self._exhausted else "paused"
            return View(
                phase="asking" if shown else "waiting" if unanswered else ended,
                items=[self._item(p, self._guess(tab, p, open_pairs[p])) for p in tab.held],
                is_second_opinion=any(each.is_second_opinion for each in shown),
                round=number,
                images=len(self._journal.rounds[number - 1]) if number else 0,
                images_left=Counter(each.round for each in waiting)[number],
                answers=len(self._journal.answers),
                conflicts=self._answers.conflicts,
                others=sorted({each.caller.annotator for each in self._others(tab) if each.held}),
                next_size=self._settings.images(is_first=not self._journal.answers),
                next_concepts=self._settings.names(self.project.schema),
                changes=self._journal.changes,
                notes=self._answers.lost_notes(),
            )

    def _guess(self, tab: _Tab, pair: Pair, source: _Open) -> str | None:
        guess = source.question.guesses.get(pair[1]) if tab.caller.mode == "grid" else None
        return guess if guess in self._answers.concept(pair[1]).values else None

    def _item(self, pair: Pair, value: str | None) -> Item:
        return Item(pair[0], self._answers.row_of[pair[0]], pair[1], value)

    def answer(
        self, caller: Caller, answers: Sequence[tuple[str, str, str | None]], final: bool
    ) -> None:
        """Store all of the answers as one step, or none. Only a `final` one replaces another."""
        for image, concept, value in answers:
            if not self._answers.knows(image, concept):
                raise InputError("no such image or concept")
            if value not in (None, *self._answers.concept(concept).values):
                raise InputError(f"{value!r} is no value of {concept!r}")
        with self._journal.writing():
            tab = self._tab(caller)
            pairs = [(image, concept) for image, concept, _ in answers]
            for image, concept in () if final else pairs:
                if earlier := self._journal.tally.latest((image, concept), caller.annotator):
                    given = earlier.value or "can't tell"
                    raise InputError(
                        f"Not saved: {concept} of {image} was answered already, with "
                        f"“{given}”. You can change it under Review."
                    )
            self._journal.append(
                Answered(
                    answers=list(answers),
                    annotator=caller.annotator,
                    final=final,
                    together=len(answers) > 1,
                )
            )
            tab.steps.append((caller.annotator, pairs))

    def _last_step(self, tab: _Tab) -> tuple[str, list[Pair]]:
        """The tab's own, or else its annotator's latest that no other open tab gave."""
        if tab.steps:
            return tab.steps[-1]
        annotator = tab.caller.annotator
        theirs = {
            pair
            for other in self._others(tab)
            for name, pairs in other.steps
            for pair in pairs
            if name == annotator
        }
        steps = reversed(self._journal.tally.steps(annotator).values())
        return annotator, list(next((pairs for pairs in steps if theirs.isdisjoint(pairs)), []))

    def undo(self, caller: Caller) -> list[TakenBack]:
        with self._journal.writing():
            tab = self._tab(caller)
            annotator, pairs = self._last_step(tab)
            latest = {pair: self._journal.tally.latest(pair, annotator) for pair in pairs}
            if not all(self._answers.knows(*pair) for pair in pairs):
                raise InputError("Your last answer is about an image or concept that is gone.")
            if pairs:
                self._journal.append(Undone(pairs=pairs, annotator=annotator))
            del tab.steps[-1:]
            self._reopen(tab, pairs)
            values = self._journal.answers
            return [
                TakenBack(
                    **vars(self._item(p, answer.value)), now=values.get(p), is_open=p not in values
                )
                for p, answer in latest.items()
                if answer
            ]

    def _reopen(self, tab: _Tab, pairs: list[Pair]) -> None:
        images, concepts = {image for image, _ in pairs}, {concept for _, concept in pairs}
        if tab.caller.mode == "single" and len(images) == 1:
            tab.held = pairs + [p for p in tab.held if p[0] in images and p not in pairs]
        elif pairs:
            tab.held = pairs if tab.caller.mode == "grid" and len(concepts) == 1 else []

    def take_over(self, caller: Caller) -> None:
        """Free the other tabs' questions. If both answer one, neither answer is lost."""
        with self._journal.current():
            for other in self._others(self._tab(caller)):
                other.held = []

    def leave(self, caller: Caller) -> None:
        with self._journal.current():
            self._tabs.pop(caller.tab, None)

    def start_round(self, size: int | None = None, concepts: Sequence[str] | None = None) -> None:
        """What is not given stays as it was in the last round."""
        settings = self._settings
        if size not in (None, settings.images(is_first=not self._journal.answers)):
            settings = replace(settings, size=size)
        if concepts is not None:
            is_all = len(set(concepts)) == len(self.project.schema)
            settings = replace(settings, concepts=() if is_all else tuple(concepts))
        started = self._planner.start_round(settings)
        if not started and settings.concepts:
            raise InputError("No question about these concepts is left; choose others.")
        self._settings = settings
        self._exhausted = not started
