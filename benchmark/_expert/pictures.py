"""Finding an answer's picture: after a renaming, or by the name that another tool gave it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from urllib.parse import unquote

from benchmark._common import InputError

_UPLOAD_PREFIX = re.compile(r"(?<=/)[0-9a-f]{8}-(?=[^/]*$)")


class PictureIndex:
    """A dataset's image ids by content. Without `digests`, as for embeddings, names must do."""

    def __init__(self, ids: Sequence[str] = (), digests: Sequence[str] | None = None) -> None:
        self._digest_of = {} if digests is None else dict(zip(ids, digests, strict=True))
        self._copies: dict[str, list[str]] = defaultdict(list)
        for image, digest in self._digest_of.items():
            self._copies[digest].append(image)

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
    """A dataset's image ids by how their paths end."""

    def __init__(self, ids: Sequence[str]) -> None:
        self._ids = set(ids)
        self._by_file: dict[str, list[str]] = defaultdict(list)
        for image in ids:
            self._by_file[_file_key(image)].append(image)

    def find(self, name: str) -> str:
        """`name` is an id, a longer path or an address that ends in one, or a file's name alone."""
        path = name.replace("\\", "/")
        if path in self._ids:
            return path
        if "://" in path or path.startswith("/data/"):
            # Label Studio serves /data/local-files/?d=PATH and /data/upload/PROJECT/HASH-FILE.
            path = unquote(path.partition("?d=")[2] or path.partition("?")[0])
            if "/upload/" in path:
                path = _UPLOAD_PREFIX.sub("", path).rpartition("/")[2]
        found = self._by_file.get(_file_key(path), [])
        if "/" in path:
            ending = [image for image in found if f"/{path}".endswith(f"/{image}")]
            found = sorted(ending, key=len)[-1:]
        if len(found) > 1:
            raise InputError(f"{name!r} may be {found[0]!r} or {found[1]!r}; give its folder too")
        if not found:
            raise InputError(f"the dataset has no image {name!r}")
        return found[0]


def _file_key(path: str) -> str:
    """An upload to Label Studio turns spaces into underscores, and drops other marks."""
    return re.sub(r"[^-\w.]", "", path.rpartition("/")[2].replace(" ", "_"))
