"""The lines of answers.jsonl. Images and concepts go by name, so that both may be added later."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

Pair = tuple[str, str]
"""An image's id and a concept's name."""


class Question(BaseModel):
    image: str
    concepts: list[str]
    audit: bool = False
    twice: bool = False
    """Whether a second person is asked too."""
    guesses: dict[str, str] = {}
    """The model's value for each concept, which the grid offers. An audit question has none."""


class _Event(BaseModel):
    pictures: dict[str, str] = {}
    """The content hash of each image named, which finds it again when it is moved."""


class Asked(_Event):
    event: Literal["round"] = "round"
    questions: list[Question]

    @property
    def images(self) -> list[str]:
        return [question.image for question in self.questions]


class Answered(_Event):
    event: Literal["answers"] = "answers"
    answers: list[tuple[str, str, str | None]]
    """Image, concept and value. None is "can't tell"."""
    annotator: str = ""
    final: bool = False
    """A correction or a decision, which outweighs everyone's earlier answers."""
    together: bool = False
    """Given in one step, and so undone in one."""

    @property
    def images(self) -> list[str]:
        return [image for image, _, _ in self.answers]


class Undone(_Event):
    event: Literal["undo"] = "undo"
    pairs: list[Pair] | None = None
    """The annotator's latest answer to each is taken back. None means their latest step."""
    annotator: str = ""

    @property
    def images(self) -> list[str]:
        return [image for image, _ in self.pairs or ()]


class Edited(_Event):
    """These files were edited, and the answers about their earlier content hold for `pictures`."""

    event: Literal["edited"] = "edited"

    @property
    def images(self) -> list[str]:
        return list(self.pictures)


Event = Asked | Answered | Undone | Edited
EVENTS: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="event")])
