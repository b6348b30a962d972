"""What follows from a journal's lines, with pictures, concepts and values as they are now."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

from benchmark._answers.actions import Actions, Person, Step, TakenBack
from benchmark._answers.events import (
    Answered,
    Asked,
    Edited,
    Event,
    Marked,
    Question,
    Renamed,
    Undone,
)
from benchmark._answers.pictures import PictureIndex
from benchmark._answers.renaming import renamed
from benchmark._answers.tally import Answer, Tally


def _accepted_edits(events: Sequence[Event]) -> dict[str, str]:
    """For each content that an edit replaced, the one that took its place."""
    contents: dict[str, set[str]] = defaultdict(set)
    successors: dict[str, str] = {}
    for event in events:
        for name, digest in event.pictures.items():
            if isinstance(event, Edited):
                earlier = {event.earlier[name]} if name in event.earlier else contents[name]
                successors |= dict.fromkeys(earlier - {digest}, digest)
                successors.pop(digest, None)  # An edit that was reverted makes no cycle.
            contents[name].add(digest)
    return successors


class Replay:
    def __init__(self, events: Sequence[Event], pictures: PictureIndex) -> None:
        self.rounds: list[list[Question]] = []
        self.answered_before: list[set[str]] = []
        """For each round, the concepts that had a value from anybody when it was chosen."""
        self.asked_as: dict[str, str] = {}
        """For each name under which a round asked about a picture, that picture's id now."""
        self.tally = Tally()
        self.people: dict[tuple[str, str], Actions] = {}
        self.renamings = [event for event in events if isinstance(event, Renamed)]
        self.changes = 0
        """Grows with every change but those of marks."""
        self._pictures = pictures
        self._successors = _accepted_edits(events)
        self._first_names: dict[str, str] = {}
        self._lost_contents: dict[str, str] = {}
        self._step_numbers = itertools.count()
        later = self.renamings
        for event in events:
            later = later[1:] if isinstance(event, Renamed) else later
            self.apply(event, later)

    @property
    def edited(self) -> dict[str, str]:
        """The former content of each file that has a new one, which no other file had."""
        now = self._pictures.digests(self._lost_contents)
        return {
            name: digest
            for name, digest in self._lost_contents.items()
            if name in now and self._first_names.get(now[name], name) == name
        }

    def actions(self, person: Person) -> Actions:
        return self.people.setdefault(person.key, Actions(person.annotator))

    def present_id(self, name: str, digest: str | None) -> str:
        """The id of the picture that had this name and content, or one that no picture has."""
        return self._pictures.present_id(name, digest and self._present_content(digest))

    def _present_content(self, digest: str) -> str:
        while digest in self._successors and not self._pictures.has(digest):
            digest = self._successors[digest]
        return digest

    def apply(self, event: Event, later: Sequence[Renamed] = ()) -> None:
        """Take in the next line. An `Edited` or `Renamed` one needs a new `Replay`."""
        for name, digest in event.pictures.items():
            self._first_names.setdefault(digest, name)
            if not self._pictures.has(content := self._present_content(digest)):
                self._lost_contents[name] = content
        ids = {name: self.present_id(name, event.pictures.get(name)) for name in event.images}
        if isinstance(event, Asked):
            self._ask(event, ids, later)
        elif isinstance(event, Marked | Answered):
            self._tell(event, ids, later)
        elif isinstance(event, Undone):
            self._take_back(event, ids, later)

    def _ask(self, event: Asked, ids: dict[str, str], later: Sequence[Renamed]) -> None:
        questions = []
        for question in event.questions:
            concepts = (renamed(concept, None, later).concept for concept in question.concepts)
            guesses = (renamed(*guess, later) for guess in question.guesses.items())
            present = {
                "image": ids[question.image],
                "concepts": list(dict.fromkeys(concepts)),
                "guesses": {guess.concept: guess.value for guess in guesses},
            }
            questions.append(question.model_copy(update=present))
        self.rounds.append(questions)
        self.answered_before.append({c for (_, c), value in self.tally.values.items() if value})
        self.asked_as |= ids
        self.changes += 1

    def _tell(
        self, event: Marked | Answered, ids: dict[str, str], later: Sequence[Renamed]
    ) -> None:
        saved = event if isinstance(event, Answered) else None
        actions = self.actions(Person(event.annotator, event.browser))
        imported = bool(saved and saved.imported)
        if not imported:
            del actions.undone[-1 if event.redone else 0 :]
        step = next(self._step_numbers)
        for image, concept, value in event.marks if isinstance(event, Marked) else event.answers:
            present = renamed(concept, value, later)
            answer = Answer(
                event.annotator,
                present.value,
                next(self._step_numbers) if saved and not saved.together else step,
                present.lineage,
                final=bool(saved and saved.final),
                overruled=renamed(concept, saved.overruled, later).value if saved else None,
                imported=imported,
                is_mark=saved is None,
            )
            if not imported:
                actions.push((ids[image], present.concept), answer)
            if saved:
                self.tally.add((ids[image], present.concept), answer)
                self.changes += 1

    def _take_back(self, event: Undone, ids: dict[str, str], later: Sequence[Renamed]) -> None:
        actions = self.actions(Person(event.annotator, event.browser))
        if event.pairs is None:
            wanted = [(pair, answer.lineage) for pair, answer in actions.last().items()]
        else:
            named = [(ids[image], renamed(concept, None, later)) for image, concept in event.pairs]
            wanted = [((image, now.concept), now.lineage) for image, now in named]
        step: Step = {}
        for pair, lineage in wanted:
            if answer := actions.pop(pair, event.annotator, lineage):
                step[pair] = answer
                if not answer.is_mark:
                    self.tally.remove(pair, answer)
                    self.changes += 1
        if step:
            actions.undone.append(TakenBack(step, {pair: self.tally.story(pair) for pair in step}))
