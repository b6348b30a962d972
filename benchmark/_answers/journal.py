"""Questions and answers as an append-only log, which several processes may share."""

import itertools
import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from benchmark._answers.events import EVENTS, Answered, Asked, Edited, Event, Pair, Question
from benchmark._answers.pictures import PictureIndex
from benchmark._answers.tally import Answer, Tally
from benchmark._common import InputError, reading, write_text

FORMAT_VERSION = 2


def _line(event: Event) -> str:
    fields = {"event": event.event} | event.model_dump(exclude_defaults=True)
    return json.dumps(fields, ensure_ascii=False) + "\n"


def _whole_lines(content: bytes) -> tuple[list[bytes], int]:
    """The lines, and how many bytes they take."""
    *lines, last = content.split(b"\n")
    try:
        json.loads(last)
    except ValueError:
        return lines, len(content) - len(last)  # Cut short by a kill, so it was never confirmed.
    return [*lines, last], len(content)  # Whole, but saved by an editor without a final newline.


class Journal:
    """The log at `path`, replayed with every image under the id that it has in `pictures`."""

    rounds: list[list[Question]]
    tally: Tally
    edited: set[str]
    """Images whose file has other content than when it was asked about."""
    _sound_bytes: int

    def __init__(self, path: Path, pictures: PictureIndex | None = None) -> None:
        self.path = path
        self._pictures = pictures or PictureIndex()
        self.changes = 0
        """Grows whenever anything here changes."""
        self._threads = threading.RLock()
        self._processes = FileLock(path.with_name(".answers.lock"))
        self._read()

    @property
    def answers(self) -> dict[Pair, str | None]:
        return self.tally.values

    @contextmanager
    def current(self) -> Iterator[None]:
        """Take in what another process or an editor wrote, and keep other threads out."""
        with self._threads:
            if self._stamp() != self._read_stamp:
                self._read()
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        """As `current`, and no other process appends meanwhile."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._threads, self._processes, self.current():
            yield

    def append(self, *given: Event) -> None:
        """The lines are on disk before this returns."""
        events = [self._with_pictures(event) for event in given]
        with self.writing():
            self.upgrade()
            with self.path.open("rb+") as file:
                file.truncate(self._sound_bytes)
                file.seek(self._sound_bytes - 1)
                separator = b"" if file.read(1) == b"\n" else b"\n"
                file.write(separator + "".join(map(_line, events)).encode())
                file.flush()
                os.fsync(file.fileno())
                self._sound_bytes = file.tell()
            self._read_stamp = self._stamp()
            for event in events:
                self._events.append(event)
                if isinstance(event, Edited):
                    self._replay()
                else:
                    self._apply(event, {})

    def accept_edits(self) -> int:
        """Let the answers about the `edited` images hold for their present content. How many."""
        with self.writing():
            if edited := sorted(self.edited):
                self.append(Edited(pictures=self._pictures.digests(edited)))
        return len(edited)

    def upgrade(self) -> None:
        """Start the file, or write a version-1 file again with its pictures' hashes."""
        with self.writing():
            if self._version < FORMAT_VERSION:
                lines = [_line(self._with_pictures(event)) for event in self._events]
                header = json.dumps({"format_version": FORMAT_VERSION}) + "\n"
                write_text(self.path, header + "".join(lines))
                self._read()

    def _with_pictures(self, event: Event) -> Event:
        pictures = self._pictures.digests(event.images) | event.pictures
        return event.model_copy(update={"pictures": pictures})

    def _stamp(self) -> tuple[int, ...]:
        if not self.path.exists():
            return ()
        status = self.path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _read(self) -> None:
        stamp = self._stamp()
        lines, sound_bytes = _whole_lines(self.path.read_bytes() if stamp else b"")
        version, events = 0, []
        for number, line in enumerate(lines, start=1):
            with reading(f"{self.path}, line {number}", "mend or delete that line"):
                if number == 1:
                    version = int(json.loads(line)["format_version"])
                elif line.strip():
                    events.append(EVENTS.validate_json(line))
            if version > FORMAT_VERSION:
                raise InputError(f"{self.path}: is from a later release; upgrade")
        self._version, self._events = version, events
        self._read_stamp, self._sound_bytes = stamp, sound_bytes
        self._replay()

    def _replay(self) -> None:
        self.rounds = []
        self.tally = Tally()
        self.edited = set()
        self._step_numbers = itertools.count()
        self.changes += 1
        edits = [(n, event) for n, event in enumerate(self._events) if isinstance(event, Edited)]
        for position, event in enumerate(self._events):
            later = {k: v for n, edit in edits if n >= position for k, v in edit.pictures.items()}
            self._apply(event, later)

    def _apply(self, event: Event, later_pictures: dict[str, str]) -> None:
        digests = {name: later_pictures.get(name, own) for name, own in event.pictures.items()}
        ids = {name: self._pictures.present_id(name, digests.get(name)) for name in event.images}
        self.edited |= {name for name in digests if self._pictures.is_edited(name, digests[name])}
        self.changes += 1
        if isinstance(event, Asked):
            questions = [q.model_copy(update={"image": ids[q.image]}) for q in event.questions]
            self.rounds.append(questions)
        elif isinstance(event, Answered):
            shared_step = next(self._step_numbers)
            for image, concept, value in event.answers:
                step = shared_step if event.together else next(self._step_numbers)
                answer = Answer(event.annotator, value, event.final, step)
                self.tally.add((ids[image], concept), answer)
        elif not isinstance(event, Edited):
            if event.pairs is None:
                pairs = list(next(reversed(self.tally.steps(event.annotator).values()), []))
            else:
                pairs = [(ids[image], concept) for image, concept in event.pairs]
            for pair in pairs:
                self.tally.take_back(pair, event.annotator)
