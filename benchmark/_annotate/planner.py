"""Choosing the next round in the background, so that nobody waits for a fit."""

import threading
from contextlib import suppress
from dataclasses import dataclass

from benchmark._annotate.rounds import RoundSettings, plan_round
from benchmark._answers import AnswerTable, Asked
from benchmark._common import InputError
from benchmark._model import Project, table_hash


@dataclass(frozen=True)
class _Plan:
    basis: tuple[str, RoundSettings]
    round: Asked


def _basis(snapshot: AnswerTable, settings: RoundSettings) -> tuple[str, RoundSettings]:
    """All that a plan depends on. Audit answers are no part of it."""
    return table_hash(snapshot.train, snapshot.annotations, snapshot.asked), settings


class RoundPlanner:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._plan: _Plan | None = None
        self._planning = threading.Lock()
        self._prepared_for: tuple[int, str | None, RoundSettings] | None = None

    def prepare(self, settings: RoundSettings, during_audit: bool) -> None:
        """Start on the next round's plan: once during an audit, and after any change in a pause."""
        journal = self._project.answers.journal
        wanted = len(journal.rounds), None if during_audit else journal.version, settings
        if wanted != self._prepared_for and not self._planning.locked():
            self._prepared_for = wanted
            threading.Thread(target=self._plan_quietly, args=[settings], daemon=True).start()

    def _plan_quietly(self, settings: RoundSettings) -> None:
        with suppress(InputError):  # Whoever starts the round meets it again, and is told.
            self.next_round(settings)

    def next_round(self, settings: RoundSettings) -> Asked:
        with self._planning:
            snapshot = self._project.answers.snapshot()
            basis = _basis(snapshot, settings)
            if self._plan is None or self._plan.basis != basis:
                self._plan = _Plan(basis, plan_round(self._project, snapshot, settings))
            return self._plan.round

    def start_round(self, settings: RoundSettings) -> bool:
        """Ask the next round, unless questions are open. False if nothing is left to ask."""
        answers = self._project.answers
        with answers.journal.current():
            if any(answers.open_questions()):
                return True
            rounds = len(answers.journal.rounds)
        asked = self.next_round(settings)
        with answers.journal.writing():
            # Another tab or process may have started it meanwhile.
            if asked.questions and len(answers.journal.rounds) == rounds:
                answers.journal.append(asked)
        return bool(asked.questions)
