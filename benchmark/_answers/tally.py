"""Who has answered what, and the one value that follows from it for each question."""

from collections.abc import Iterable
from dataclasses import dataclass

from benchmark._answers.events import Pair
from benchmark._answers.renaming import Lineage, descends
from benchmark.datasets import fold


@dataclass(frozen=True, eq=False)
class Answer:
    annotator: str
    value: str | None
    step: int
    """Answers that were given together share it. Later ones have higher steps."""
    lineage: Lineage = ()
    final: bool = False
    overruled: str | None = None
    imported: bool = False
    is_mark: bool = False
    """Chosen and not saved. It is in a person's `Actions`, and never in the `Tally`."""

    def is_by(self, annotator: str) -> bool:
        return fold(self.annotator) == fold(annotator)

    def replaces(self, earlier: "Answer") -> bool:
        """Answers to two concepts that were merged later knew nothing of each other."""
        is_stronger = self.final or earlier.is_by(self.annotator)
        return is_stronger and descends(earlier.lineage, self.lineage)


def _not_replaced(answers: Iterable[Answer]) -> list[Answer]:
    kept: list[Answer] = []
    for answer in answers:
        kept = [earlier for earlier in kept if not answer.replaces(earlier)] + [answer]
    return kept


class Tally:
    def __init__(self) -> None:
        self.history: dict[Pair, list[Answer]] = {}
        self.values: dict[Pair, str | None] = {}
        """For each question that has an answer. None is "can't tell", or an open conflict."""
        self.conflicts: set[Pair] = set()

    def add(self, pair: Pair, answer: Answer) -> None:
        self.history.setdefault(pair, []).append(answer)
        self._combine(pair)

    def remove(self, pair: Pair, answer: Answer) -> None:
        self.history[pair].remove(answer)
        self._combine(pair)

    def standing(self, pair: Pair) -> list[Answer]:
        """Each person's latest answer, from the last final one on."""
        return _not_replaced(self.history.get(pair, ()))

    def independent(self, pair: Pair) -> dict[str, str | None]:
        """By folded name. Corrections knew the others' answers, and are left out."""
        return {fold(a.annotator): a.value for a in self.history.get(pair, ()) if not a.final}

    def story(self, pair: Pair) -> list[tuple[str, str | None, bool]]:
        """Equal at two moments only if nobody's answer came or went for good in between."""
        return [(fold(a.annotator), a.value, a.final) for a in self.history.get(pair, ())]

    def _combine(self, pair: Pair) -> None:
        self.conflicts.discard(pair)
        if not self.history[pair]:
            del self.history[pair], self.values[pair]
            return
        told = {fold(a.value): a.value for a in self.standing(pair) if a.value is not None}
        if len(told) > 1:
            self.conflicts.add(pair)
        self.values[pair] = told.popitem()[1] if len(told) == 1 else None
