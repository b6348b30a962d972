"""The live side of annotating: the question on screen, and the refit behind it."""

import logging
import threading
from dataclasses import asdict
from typing import Any

from benchmark._common import InputError
from benchmark._expert.journal import Answered, Asked, Question, Undone
from benchmark._expert.project import Project
from benchmark._expert.rounds import current_quality, open_questions, plan_round, unanswered
from benchmark._runner import describe_error

_log = logging.getLogger("benchmark")


class Desk:
    def __init__(self, project: Project, audit_share: float) -> None:
        self.project, self._audit_share = project, audit_share
        self._lock, self._refitting = threading.RLock(), False
        self._planned: Asked | None = None
        self._error, self._waiting = "", list(open_questions(project))
        self._fitting = threading.Lock()

    def _refit(self) -> None:
        try:
            with self._fitting:
                method = self.project.fit(self.project.labels())
                self._planned = plan_round(self.project, method, self._audit_share)
        except Exception as error:
            _log.exception("the refit failed")
            self._error = f"The refit failed: {describe_error(error)}. Your answers are saved."
        finally:
            self._refitting = False

    def _current(self) -> Question | None:
        while self._waiting and not unanswered(self.project, self._waiting[0]):
            self._waiting.pop(0)
        if not self._waiting and self._planned and self._planned.questions:
            self.project.journal.append(self._planned)
            self._waiting, self._planned = list(self._planned.questions), None
        # The model's questions come first in a round, so it can learn while the audit is answered.
        only_audit_left = all(question.audit for question in self._waiting)
        if only_audit_left and not (self._refitting or self._planned or self._error):
            self._refitting = True
            threading.Thread(target=self._refit, daemon=True).start()
        return self._waiting[0] if self._waiting else None

    def state(self) -> dict[str, Any]:
        with self._lock:
            project, question = self.project, self._current()
            answers, concepts = project.journal.answers, project.dataset.schema.concepts
            state = {
                "round": len(project.journal.rounds),
                "answers": len(answers),
                "error": self._error,
            }
            if question is None:
                finished = self._planned is not None and not self._planned.questions
                return state | {"phase": "finished" if finished else "refitting"}
            asked = [
                concepts[project.column_of[c]] for c in question.concepts if c in project.column_of
            ]
            return state | {
                "phase": "asking",
                "images_left": len(self._waiting),
                "images": len(project.journal.rounds[-1]),
                "image": question.image,
                "row": project.row_of[question.image],
                "questions": [
                    {
                        "concept": concept.name,
                        "prompt": concept.prompts[0] if concept.is_binary else "",
                        "values": concept.values,
                        "answered": (question.image, concept.name) in answers,
                        "answer": answers.get((question.image, concept.name)),
                    }
                    for concept in asked
                ],
            }

    def answer(self, image: str, concept: str, value: str | None) -> None:
        project = self.project
        if not project.knows(image, concept):
            raise InputError("no such image or concept")
        if value not in (None, *project.dataset.schema.concepts[project.column_of[concept]].values):
            raise InputError(f"{value!r} is no value of {concept!r}")
        with self._lock:
            project.journal.append(Answered(answers=[(image, concept, value)]))

    def undo(self) -> None:
        with self._lock:
            self.project.journal.append(Undone())
            self._waiting = list(open_questions(self.project))

    def quality(self) -> dict[str, Any]:
        with self._fitting:
            return asdict(current_quality(self.project, self.project.fit(self.project.labels())))
