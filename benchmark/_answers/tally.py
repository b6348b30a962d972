"""Who has answered what, and the one value that follows from it for each question."""

from collections import defaultdict
from dataclasses import dataclass

from benchmark._answers.events import Pair


@dataclass(frozen=True)
class Answer:
    annotator: str
    value: str | None
    final: bool
    step: int
    """Answers that were given together share it. Later ones have higher steps."""


class Tally:
    def __init__(self) -> None:
        self.history: dict[Pair, list[Answer]] = {}
        self.values: dict[Pair, str | None] = {}
        """For each question that has an answer. None is "can't tell", or an open conflict."""
        self.conflicts: set[Pair] = set()
        self._steps: dict[str, dict[int, list[Pair]]] = defaultdict(dict)

    def add(self, pair: Pair, answer: Answer) -> None:
        self.history.setdefault(pair, []).append(answer)
        self._steps[answer.annotator].setdefault(answer.step, []).append(pair)
        self._combine(pair)

    def take_back(self, pair: Pair, annotator: str) -> None:
        answer = self.latest(pair, annotator)
        if answer is None:
            return
        self.history[pair].remove(answer)
        steps = self._steps[annotator]
        steps[answer.step].remove(pair)
        if not steps[answer.step]:
            del steps[answer.step]
        self._combine(pair)

    def latest(self, pair: Pair, annotator: str) -> Answer | None:
        own = [answer for answer in self.history.get(pair, ()) if answer.annotator == annotator]
        return own[-1] if own else None

    def steps(self, annotator: str) -> dict[int, list[Pair]]:
        """What the annotator can take back, oldest first."""
        return self._steps[annotator]

    def standing(self, pair: Pair) -> dict[str, str | None]:
        """Each annotator's latest value, from the last final answer on."""
        values: dict[str, str | None] = {}
        for answer in self.history.get(pair, ()):
            if answer.final:
                values.clear()
            values[answer.annotator] = answer.value
        return values

    def independent(self, pair: Pair) -> dict[str, str | None]:
        """Each annotator's value, leaving out corrections, which knew the others' answers."""
        return {a.annotator: a.value for a in self.history.get(pair, ()) if not a.final}

    def _combine(self, pair: Pair) -> None:
        self.conflicts.discard(pair)
        if not self.history[pair]:
            del self.history[pair], self.values[pair]
            return
        told = set(self.standing(pair).values()) - {None}
        if len(told) > 1:
            self.conflicts.add(pair)
        self.values[pair] = told.pop() if len(told) == 1 else None
