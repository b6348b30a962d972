"""The annotation page's side of a project: what each tab shows, and what its requests do."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal

from benchmark._annotate.guide import read_guides
from benchmark._annotate.planner import RoundPlanner
from benchmark._annotate.rounds import RoundSettings
from benchmark._annotate.tabs import Caller, OpenQuestion, Tabs, open_questions
from benchmark._annotate.watch import FileWatch
from benchmark._annotate.writing import Writer
from benchmark._answers import Pair, Step
from benchmark._common import InputError, content_hash
from benchmark._model import Project
from benchmark.datasets import ImageFiles, fold


@dataclass(frozen=True)
class Item:
    image: str
    picture: str
    """The hash of its content."""
    concept: str
    value: str | None
    source: Literal["person", "model", "nobody"]
    """Of `value`: this person's mark, or the model's guess."""


@dataclass(frozen=True)
class Reversal:
    """What an undo took back, or a redo gave again."""

    kind: Literal["mark", "answer", "decision"]
    items: list[Item]
    now: str | None
    """The first question's value afterwards, if `is_answered`."""
    is_answered: bool


@dataclass(frozen=True)
class View:
    """All that a tab shows."""

    phase: Literal["asking", "waiting", "paused", "finished"]
    items: list[Item]
    is_second_opinion: bool
    round: int
    images: int
    images_left: int
    answers: int
    marks: int
    conflicts: int
    can_redo: bool
    others: list[str]
    """The names of those who have the other open questions."""
    next_size: int
    next_concepts: list[str]
    edition: int
    """Grows when the dataset's files are read again."""
    version: str
    """Changes with them, and with any round or answer."""
    notes: list[str]


class Session:
    def __init__(self, project: Project, settings: RoundSettings, fit_command: str) -> None:
        self.fit_command = fit_command
        self._settings = settings
        self._tabs = Tabs()
        self._lock = threading.RLock()
        self._edition = 0
        self._problem: InputError | None = None
        self._use(project)

    def _use(self, project: Project) -> None:
        self.guides = read_guides(project.folder, project.answers)
        self.project = project
        self._watch = FileWatch(project)
        self._planner = RoundPlanner(project)
        self._exhausted = False
        self._edition += 1
        names = set(map(fold, project.answers.column_of))
        if not names.issuperset(map(fold, self._settings.concepts)):
            self._settings = replace(self._settings, concepts=())

    def prepare(self) -> None:
        """Encode the pictures, and give version-1 answers their pictures' hashes."""
        self.project.answers.journal.upgrade()
        self.project.inputs(self.project.answers.snapshot().dataset)

    @property
    def version(self) -> str:
        return f"{self._edition}.{self.project.answers.journal.version}"

    def current(self, is_outdated: bool = False) -> Project:
        """The project as its files are now. While they have a fault, that is raised."""
        with self._lock:
            journal = self.project.answers.journal
            before = journal.version
            with journal.current():
                may_be_mended = self._problem is not None and journal.version != before
            if self._watch.has_changed() or is_outdated or may_be_mended:
                try:
                    self._use(self.project.reopened())
                    self._problem = None
                except InputError as error:
                    self._problem = InputError(f"The files have changed. {error}")
            if self._problem:
                raise self._problem
            return self.project

    def check_pictures(self, shown: Mapping[str, str]) -> None:
        """Refuse unless each file still holds the picture that has this hash."""
        answers = self.current().answers
        images = answers.table.images
        if not isinstance(images, ImageFiles):
            return
        known = answers.journal.pictures.digests(shown)
        for image, picture in shown.items():
            if known.get(image) == picture:
                if content_hash(images.paths[answers.row_of[image]]) == picture:
                    continue
                self.current(is_outdated=True)
            raise InputError(f"The file {image} has changed, so nothing was saved. Look again.")

    @contextmanager
    def writer(self, caller: Caller) -> Iterator[Writer]:
        with self._lock:
            answers = self.current().answers
            with answers.journal.writing():
                writer = Writer(answers, caller.person)
                before = self._tabs.open.get(caller.tab)
                if before and caller.annotator and not before.caller.annotator:
                    Writer(answers, before.caller.person).hand_marks_to(writer)
                self._tabs.of(caller)
                yield writer

    def view(self, caller: Caller, around: Sequence[Pair] = ()) -> View:
        with self.writer(caller) as writer:
            answers = writer.answers
            journal = answers.journal
            tab = self._tabs.of(caller)
            waiting = list(open_questions(writer))
            questions = {pair: each for each in waiting for pair in each.pairs}
            self._tabs.deal(tab, writer, questions, around)
            unanswered = [each for each in waiting if not each.is_second_opinion]
            if all(each.question.audit for each in unanswered):
                self._planner.prepare(self._settings, during_audit=bool(unanswered))
            shown = [questions[pair] for pair in tab.held]
            number = shown[0].round if shown else len(journal.rounds)
            marks = writer.marks
            holders = self._tabs.with_others(tab, answers)
            ended: Literal["paused", "finished"] = "finished" if self._exhausted else "paused"
            return View(
                phase="asking" if shown else "waiting" if unanswered else ended,
                items=[self._offered(caller, p, questions[p], marks) for p in tab.held],
                is_second_opinion=any(each.is_second_opinion for each in shown),
                round=number,
                images=len(journal.rounds[number - 1]) if number else 0,
                images_left=len({each.question.image for each in waiting if each.round == number}),
                answers=len(journal.answers),
                marks=len(marks.keys() & questions.keys()),
                conflicts=answers.conflicts,
                can_redo=bool(journal.replay.actions(caller.person).undone),
                others=sorted({name for pair, name in holders.items() if pair in questions}),
                next_size=self._settings.images(is_first=not journal.answers),
                next_concepts=self._settings.names(self.project.schema),
                edition=self._edition,
                version=self.version,
                notes=answers.lost_notes(),
            )

    def _item(self, pair: Pair, value: str | None) -> Item:
        picture = self.project.answers.journal.pictures.digests([pair[0]]).get(pair[0], "")
        return Item(pair[0], picture, pair[1], value, "person")

    def _offered(
        self, caller: Caller, pair: Pair, asked: OpenQuestion, marks: Mapping[Pair, str | None]
    ) -> Item:
        if pair in marks:
            return self._item(pair, marks[pair])
        guess = self.project.answers.guess(asked.round, asked.question, pair[1])
        if guess and caller.mode == "grid":
            return replace(self._item(pair, guess), source="model")
        return replace(self._item(pair, None), source="nobody")

    def undo(self, caller: Caller) -> tuple[View, Reversal | None]:
        with self.writer(caller) as writer:
            on_screen = self._tabs.of(caller).held if caller.mode == "grid" else []
            step = writer.undo(on_screen)
            return self.view(caller, list(step)), self._reversal(step)

    def redo(self, caller: Caller) -> tuple[View, Reversal | None]:
        with self.writer(caller) as writer:
            step = writer.redo()
            return self.view(caller, list(step)), self._reversal(step)

    def _reversal(self, step: Step) -> Reversal | None:
        if not step:
            return None
        pair, first = next(iter(step.items()))
        verdict = self.project.answers.verdict(pair)
        return Reversal(
            kind="mark" if first.is_mark else "decision" if first.final else "answer",
            items=[self._item(pair, answer.value) for pair, answer in step.items()],
            now=verdict.value,
            is_answered=verdict.source in ("person", "table"),
        )

    def take_over(self, caller: Caller) -> None:
        with self.writer(caller) as writer:
            self._tabs.take_over(self._tabs.of(caller), writer.answers)

    def leave(self, caller: Caller) -> None:
        with self._lock:
            self._tabs.open.pop(caller.tab, None)

    def start_round(self, size: int | None = None, concepts: Sequence[str] | None = None) -> None:
        """What is not given stays as it was in the last round."""
        project = self.current()
        settings = self._settings
        if size not in (None, settings.images(is_first=not project.answers.journal.answers)):
            settings = replace(settings, size=size)
        if concepts is not None:
            is_all = len(set(concepts)) == len(project.schema)
            settings = replace(settings, concepts=() if is_all else tuple(concepts))
        started = self._planner.start_round(settings)
        if not started and settings.concepts:
            raise InputError("No question about these concepts is left; choose others.")
        self._settings = settings
        self._exhausted = not started
