"""What one person has done on the page, in the order in which undo takes it back."""

from collections.abc import Collection
from dataclasses import dataclass

from benchmark._answers.events import Pair
from benchmark._answers.renaming import Lineage, descends
from benchmark._answers.tally import Answer
from benchmark.datasets import fold

Step = dict[Pair, Answer]
"""The marks or answers of one action."""


@dataclass(frozen=True)
class Person:
    annotator: str = ""
    browser: str = ""

    @property
    def key(self) -> tuple[str, str]:
        """A name is one person in any letter case and browser. Without one, each browser is."""
        return fold(self.annotator), "" if self.annotator else self.browser


@dataclass(frozen=True)
class TakenBack:
    step: Step
    stories: dict[Pair, object]
    """`Tally.story` of each question just after the undo."""


class Actions:
    def __init__(self, annotator: str) -> None:
        self.annotator = annotator
        self.marks: Step = {}
        """Those that the person has not replaced, saved or taken back."""
        self.undone: list[TakenBack] = []
        """What can be redone, the next one last."""
        self._stacks: dict[Pair, list[Answer]] = {}
        self._steps: dict[int, list[Pair]] = {}

    def push(self, pair: Pair, answer: Answer) -> None:
        self._stacks.setdefault(pair, []).append(answer)
        self._steps.setdefault(answer.step, []).append(pair)
        self._note_mark(pair)

    def pop(self, pair: Pair, annotator: str, lineage: Lineage) -> Answer | None:
        """The latest for this question, under this spelling of the person's name."""
        stack = self._stacks.get(pair, [])
        own = [a for a in stack if a.annotator == annotator and descends(a.lineage, lineage)]
        if not own:
            return None
        answer = own[-1]
        stack.remove(answer)
        self._steps[answer.step].remove(pair)
        if not self._steps[answer.step]:
            del self._steps[answer.step]
        self._note_mark(pair)
        return answer

    def last(self, on_screen: Collection[Pair] = ()) -> Step:
        """What undo takes back: the latest marks on screen, or else the latest action."""
        shown = [self.marks[pair].step for pair in on_screen if pair in self.marks]
        step = max(shown) if shown else next(reversed(self._steps), None)
        if step is None:
            return {}
        latest = {pair: self._stacks[pair][-1] for pair in self._steps[step]}
        return {pair: answer for pair, answer in latest.items() if answer.step == step}

    def _note_mark(self, pair: Pair) -> None:
        self.marks.pop(pair, None)
        if (stack := self._stacks[pair]) and stack[-1].is_mark:
            self.marks[pair] = stack[-1]
