"""The lines of answers.jsonl. Images and concepts go by name, so that both may be added later."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

Pair = tuple[str, str]
"""An image's id and a concept's name."""
Told = tuple[str, str, str | None]
"""An image's id, a concept's name and a value. None is "can't tell"."""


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

    @property
    def images(self) -> list[str]:
        return list(self.pictures)


class _ByPerson(_Event):
    annotator: str = ""
    browser: str = ""
    """A random word that tells apart people who gave no name."""


class Asked(_Event):
    event: Literal["round"] = "round"
    questions: list[Question]

    @property
    def images(self) -> list[str]:
        return [question.image for question in self.questions]


class Marked(_ByPerson):
    """Values that a person has chosen in the grid, in one step. They are no answers until saved."""

    event: Literal["marks"] = "marks"
    marks: list[Told]
    redone: bool = False

    @property
    def images(self) -> list[str]:
        return [image for image, _, _ in self.marks]


class Answered(_ByPerson):
    event: Literal["answers"] = "answers"
    answers: list[Told]
    final: bool = False
    """A correction or a decision, which outweighs everyone's earlier answers."""
    overruled: str | None = None
    """The label table's value, which the person saw when deciding."""
    together: bool = False
    """Given in one step, and so undone in one."""
    imported: bool = False
    redone: bool = False

    @property
    def images(self) -> list[str]:
        return [image for image, _, _ in self.answers]


class Undone(_ByPerson):
    event: Literal["undo"] = "undo"
    pairs: list[Pair] | None = None
    """The person's latest mark or answer for each is taken back. None means their latest step."""

    @property
    def images(self) -> list[str]:
        return [image for image, _ in self.pairs or ()]


class Edited(_Event):
    """These files were edited, and the answers about their earlier content hold for `pictures`."""

    event: Literal["edited"] = "edited"
    earlier: dict[str, str] = {}
    """That content, by name. Without it, any that the name has had."""


class Renamed(_Event):
    """Every earlier line means `to` where it says `concept`, or that concept's `value`."""

    event: Literal["rename"] = "rename"
    concept: str
    value: str | None = None
    to: str


Event = Asked | Marked | Answered | Undone | Edited | Renamed
EVENTS: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="event")])
