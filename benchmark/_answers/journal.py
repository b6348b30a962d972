"""Questions and answers as an append-only log, which several processes may share."""

import hashlib
import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from benchmark._answers.events import EVENTS, Edited, Event, Pair, Question, Renamed
from benchmark._answers.pictures import PictureIndex
from benchmark._answers.replay import Replay
from benchmark._answers.tally import Tally
from benchmark._common import InputError, atomic_path, reading, write_text

FORMAT_VERSION = 3


def _line(event: Event) -> str:
    fields = {"event": event.event} | event.model_dump(exclude_defaults=True)
    return json.dumps(fields, ensure_ascii=False) + "\n"


def _whole_lines(content: bytes) -> tuple[list[bytes], bytes]:
    """The lines, and a last one that a kill cut short or an editor spoilt."""
    *lines, last = content.split(b"\n")
    try:
        json.loads(last)
    except ValueError:
        return lines, last if last.strip() else b""
    return [*lines, last], b""  # Whole, but saved by an editor without a final newline.


class Journal:
    """The log at `path`, replayed with every image under the id that it has in `pictures`."""

    replay: Replay
    _cut_line: bytes

    def __init__(self, path: Path, pictures: PictureIndex | None = None) -> None:
        self.path = path
        self.pictures = pictures or PictureIndex()
        self._replays = 0
        self._threads = threading.RLock()
        self._processes = FileLock(path.with_name(".answers.lock"))
        self._read()

    @property
    def answers(self) -> dict[Pair, str | None]:
        return self.tally.values

    @property
    def rounds(self) -> list[list[Question]]:
        return self.replay.rounds

    @property
    def tally(self) -> Tally:
        return self.replay.tally

    @property
    def version(self) -> str:
        """Changes whenever a round or an answer does."""
        return f"{self._replays}.{self.replay.changes}"

    def damage_notes(self) -> list[str]:
        remedy = "If it was edited and holds answers, mend it"
        notes = [
            f"A last line of {self.path.name} could not be read, and is kept in {path}. {remedy} "
            f"and put it at the end of {self.path.name}. Delete that file to end this note."
            for path in sorted(self.path.parent.glob("unreadable-*.txt"))
        ]
        if self._cut_line:
            notes.append(f"The last line of {self.path} cannot be read, and is not used. {remedy}.")
        return notes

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
                file.seek(-1, os.SEEK_END)
                separator = b"" if file.read(1) == b"\n" else b"\n"
                file.write(separator + "".join(map(_line, events)).encode())
                file.flush()
                os.fsync(file.fileno())
            self._read_stamp = self._stamp()
            for event in events:
                self._events.append(event)
                if isinstance(event, Edited | Renamed):
                    self._replay()
                else:
                    self.replay.apply(event)

    def accept_edits(self) -> int:
        """Let the answers about edited images hold for their present content. How many."""
        with self.writing():
            if edited := self.replay.edited:
                self.append(Edited(pictures=self.pictures.digests(edited), earlier=edited))
        return len(edited)

    def upgrade(self) -> None:
        """Make the file one that lines can be added to: of this format, and whole."""
        with self.writing():
            if self._cut_line:
                name = f"unreadable-{hashlib.sha256(self._cut_line).hexdigest()[:8]}.txt"
                with atomic_path(self.path.with_name(name)) as scratch:
                    scratch.write_bytes(self._cut_line)
                os.truncate(self.path, self.path.stat().st_size - len(self._cut_line))
                self._read()
            if self._format < FORMAT_VERSION:
                # Format 1 has no hashes of pictures.
                lines = [_line(self._with_pictures(event)) for event in self._events]
                header = json.dumps({"format_version": FORMAT_VERSION}) + "\n"
                write_text(self.path, header + "".join(lines))
                self._read()

    def _with_pictures(self, event: Event) -> Event:
        pictures = self.pictures.digests(event.images) | event.pictures
        return event.model_copy(update={"pictures": pictures})

    def _stamp(self) -> tuple[int, ...]:
        if not self.path.exists():
            return ()
        status = self.path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _read(self) -> None:
        stamp = self._stamp()
        lines, cut_line = _whole_lines(self.path.read_bytes() if stamp else b"")
        version, events = 0, []
        for number, line in enumerate(lines, start=1):
            with reading(f"{self.path}, line {number}", "mend or delete that line"):
                if number == 1:
                    version = int(json.loads(line)["format_version"])
                elif line.strip():
                    events.append(EVENTS.validate_json(line))
            if version > FORMAT_VERSION:
                raise InputError(f"{self.path}: is from a later release; upgrade")
        self._format = version
        self._events = events
        self._read_stamp = stamp
        self._cut_line = cut_line
        self._replay()

    def _replay(self) -> None:
        self.replay = Replay(self._events, self.pictures)
        self._replays += 1
