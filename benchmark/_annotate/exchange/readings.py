"""Which picture a file's row means, when pictures may have been renamed since it was written."""

from collections.abc import Sequence
from typing import Literal

from benchmark._annotate.exchange.answer_files import GivenAnswer
from benchmark._annotate.exchange.image_names import ImageNames
from benchmark._answers import Answers
from benchmark._common import InputError
from benchmark.datasets import column_key

Names = Literal["now", "asked"]
# So many pictures do not all happen to be those of a round.
_ENOUGH_TO_RECOGNISE = 10


class Readings:
    """A name is read as today's, or as the one under which a round asked about the picture."""

    def __init__(self, answers: Answers) -> None:
        self._answers = answers
        self._replay = answers.journal.replay
        self._now = ImageNames(answers.table.ids)
        self._asked = ImageNames(self._replay.asked_as)

    def is_picture(self, name: str) -> bool:
        return bool(self._now.matches(name) or self._asked.matches(name))

    def _under(self, names: Names, name: str) -> str | None:
        found = (self._now if names == "now" else self._asked).matches(name)
        if len(found) != 1:
            return None
        return found[0] if names == "now" else self._replay.asked_as[found[0]]

    def choose(self, entries: Sequence[GivenAnswer]) -> Names:
        """The reading under which alone the file answers a round's questions."""
        unsure = [entry for entry in entries if not entry.picture_hash]
        meant = {
            e.image: (self._under("now", e.image), self._under("asked", e.image)) for e in unsure
        }
        moved = [name for name, (now, then) in meant.items() if now and then and now != then]
        if not moved:
            return "now"
        asked = {
            (question.image, column_key(concept))
            for questions in self._replay.rounds
            for question in questions
            for concept in question.concepts
        }
        readings: tuple[Names, ...] = ("now", "asked")
        fitting = [
            names
            for position, names in enumerate(readings)
            if all((meant[e.image][position], column_key(e.concept)) in asked for e in unsure)
        ]
        if len(fitting) == 1 and len(meant) >= _ENOUGH_TO_RECOGNISE:
            return fitting[0]
        raise InputError(
            f"{moved[0]!r} is another picture now than when it was asked about, and the file has "
            "no picture_hash; add --names now or --names asked to say which it means"
        )

    def find(self, entry: GivenAnswer, names: Names) -> str:
        """The id of the entry's picture today."""
        if entry.picture_hash:
            name = self._under("now", entry.image) or entry.image
            image = self._replay.present_id(name, entry.picture_hash)
        elif names == "asked" or not self._now.matches(entry.image):
            image = self._under("asked", entry.image) or self._now.find(entry.image)
        else:
            image = self._now.find(entry.image)
        if image not in self._answers.row_of:
            raise InputError(
                f"the picture that was {entry.image!r} has been removed or edited; delete its "
                "rows, or add --accept-edited if it shows the same things"
            )
        return image
