"""Questions and answers as an append-only log. A line is on disk before its call returns."""

import json
import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from benchmark._common import InputError, reading, write_text

FORMAT_VERSION = 1

Pair = tuple[str, str]
"""An image's id and a concept's name. Names, so that rows and columns may be added later."""


class Question(BaseModel):
    image: str
    concepts: list[str]
    audit: bool = False


class Asked(BaseModel):
    event: Literal["round"] = "round"
    questions: list[Question]


class Answered(BaseModel):
    event: Literal["answers"] = "answers"
    answers: list[tuple[str, str, str | None]]
    """Image, concept and value. None is "can't tell"."""


class Undone(BaseModel):
    event: Literal["undo"] = "undo"


Event = Asked | Answered | Undone
_EVENTS: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="event")])


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.rounds: list[list[Question]] = []
        self._history: dict[Pair, list[str | None]] = {}
        self._order: list[Pair] = []
        self.answers: dict[Pair, str | None] = {}
        self._sound_bytes = 0
        if path.exists():
            self._replay(path.read_bytes())

    def _replay(self, content: bytes) -> None:
        *lines, last = content.split(b"\n")
        self._sound_bytes = len(content)
        try:
            json.loads(last)
            lines.append(last)  # Whole, but saved by an editor without a final newline.
        except ValueError:
            self._sound_bytes -= len(last)  # Cut short by a kill, so it was never confirmed.
        for number, line in enumerate(lines, start=1):
            with reading(f"{self.path}, line {number}", "mend or delete that line"):
                if number == 1 and json.loads(line)["format_version"] > FORMAT_VERSION:
                    raise InputError(f"{self.path}: is from a later release; upgrade")
                if number > 1 and line.strip():
                    self._apply(_EVENTS.validate_json(line))

    def _apply(self, event: Event) -> None:
        if isinstance(event, Asked):
            self.rounds.append(event.questions)
        elif isinstance(event, Answered):
            for image, concept, value in event.answers:
                self._history.setdefault((image, concept), []).append(value)
                self._order.append((image, concept))
                self.answers[image, concept] = value
        elif self._order:
            pair = self._order.pop()
            self._history[pair].pop()
            del self.answers[pair]
            if self._history[pair]:
                self.answers[pair] = self._history[pair][-1]

    def append(self, event: Event) -> None:
        if not self._sound_bytes:
            header = json.dumps({"format_version": FORMAT_VERSION}) + "\n"
            write_text(self.path, header)
            self._sound_bytes = len(header)
        with self.path.open("rb+") as file:
            file.truncate(self._sound_bytes)
            file.seek(self._sound_bytes - 1)
            separator = b"" if file.read(1) == b"\n" else b"\n"
            file.write(separator + event.model_dump_json().encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
            self._sound_bytes = file.tell()
        self._apply(event)
