"""Noticing that the dataset's files have changed while the page is open."""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from benchmark._answers import dataset_folder
from benchmark._model import Project
from benchmark.datasets import ImageFiles

# A look at every file takes at most a tenth of the server's time.
_REST_PER_LOOK = 10


def _stamps(paths: Iterable[Path]) -> dict[Path, tuple[int, ...]]:
    stamps: dict[Path, tuple[int, ...]] = {}
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            stamps[path] = status.st_ino, status.st_size, status.st_mtime_ns
    return stamps


class FileWatch:
    """Over the folder's own entries, the pictures, and the folders that hold them."""

    def __init__(self, project: Project) -> None:
        self._folder = dataset_folder(project.folder)
        self._ours = {project.answers.journal.path.parent, project.models.cache}
        images = project.answers.table.images
        pictures = images.paths if isinstance(images, ImageFiles) else []
        self._paths = [*pictures, *{picture.parent for picture in pictures} - {self._folder}]
        self._seen = self._look()
        self._next_look = 0.0

    def _look(self) -> dict[Path, tuple[int, ...]]:
        entries = (each for each in self._folder.glob("[!.]*") if each not in self._ours)
        return _stamps([*entries, *self._paths])

    def has_changed(self) -> bool:
        """Since the last time that it said so."""
        if (start := time.monotonic()) < self._next_look:
            return False
        before, self._seen = self._seen, self._look()
        self._next_look = start + _REST_PER_LOOK * (time.monotonic() - start)
        return self._seen != before
