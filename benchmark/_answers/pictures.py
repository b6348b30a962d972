"""Finding an answer's picture: after a renaming, or by the name that another tool gave it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath, PureWindowsPath
from typing import Self
from urllib.parse import unquote

from benchmark._common import InputError
from benchmark.datasets import ConceptDataset, ImageFiles, fold

_UPLOADED = re.compile(r"/upload/\d+/[0-9a-f]{8}-([^/]+)$")


class PictureIndex:
    """A dataset's image ids by content. Without `digests`, as for embeddings, names must do."""

    def __init__(self, ids: Sequence[str] = (), digests: Sequence[str] | None = None) -> None:
        self._digest_of = {} if digests is None else dict(zip(ids, digests, strict=True))
        self._copies: dict[str, list[str]] = defaultdict(list)
        for image, digest in self._digest_of.items():
            self._copies[digest].append(image)

    @classmethod
    def of(cls, dataset: ConceptDataset) -> Self:
        images = dataset.images
        if isinstance(images, ImageFiles):
            # Their `digests` cover the levels, which change when a brighter picture is added.
            return cls(dataset.ids, images.file_digests)
        return cls(dataset.ids, None if images is None else images.digests)

    def digests(self, images: Iterable[str]) -> dict[str, str]:
        return {image: self._digest_of[image] for image in images if image in self._digest_of}

    def is_edited(self, image: str, digest: str) -> bool:
        """Whether the name is still there, and its former content is nowhere."""
        return image in self._digest_of and digest not in self._copies

    def present_id(self, image: str, digest: str | None) -> str:
        """The id of the picture that was called `image`, or one that no picture has."""
        if digest is None or self._digest_of.get(image) == digest:
            return image
        if self.is_edited(image, digest):
            return f"{image} (an earlier picture of that name)"
        copies = self._copies.get(digest, [image])
        namesakes = [c for c in copies if PurePosixPath(c).name == PurePosixPath(image).name]
        return (namesakes or copies)[0]


class ImageNames:
    """A dataset's image ids, by the names that spreadsheets and Label Studio give back."""

    def __init__(self, dataset: ConceptDataset) -> None:
        self._dataset = dataset
        self._by_file: dict[str, list[str]] = defaultdict(list)
        for image in dataset.ids:
            self._by_file[_file_key(image)].append(image)

    def find(self, name: str) -> str:
        """`name` is an id, an absolute path or address that ends in one, or a file's name alone."""
        for spelling in _spellings(name):
            if (row := self._dataset.find(spelling)) is not None:
                return self._dataset.ids[row]
        found = [] if "/" in (path := _path(name)) else self._by_file.get(_file_key(path), [])
        if len(found) > 1:
            raise InputError(f"{name!r} may be {found[0]!r} or {found[1]!r}; give its folder too")
        if not found:
            raise InputError(f"the dataset has no image {name!r}")
        return found[0]


def _is_address(name: str) -> bool:
    return "://" in name or name.startswith(("/data/local-files/", "/data/upload/"))


def _path(name: str) -> str:
    """Label Studio serves /data/local-files/?d=PATH and /data/upload/PROJECT/HASH-FILE."""
    path = name.replace("\\", "/")
    if not _is_address(name):
        return path
    path = unquote(path.partition("?d=")[2] or path.partition("?")[0])
    uploaded = _UPLOADED.search(path)
    return uploaded[1] if uploaded else path


def _spellings(name: str) -> Iterator[str]:
    yield name
    parts = _path(name).split("/")
    if _is_address(name) or PureWindowsPath(name).root:
        yield from ("/".join(parts[start:]) for start in range(len(parts)))


def _file_key(path: str) -> str:
    """An upload to Label Studio turns spaces into underscores, and drops other marks."""
    return re.sub(r"[^-\w.]", "", fold(path.rpartition("/")[2]).replace(" ", "_"))
