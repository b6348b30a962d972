"""Finding an answer's picture by its content."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from typing import Self

from benchmark.datasets import ConceptDataset, ImageFiles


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

    def has(self, digest: str) -> bool:
        return digest in self._copies

    def present_id(self, image: str, digest: str | None) -> str:
        """The id of the picture that was called `image`, or one that no picture has."""
        if digest is None or self._digest_of.get(image) == digest:
            return image
        if image in self._digest_of and not self.has(digest):
            return f"{image} (an earlier picture of that name)"
        copies = self._copies.get(digest, [image])
        namesakes = [c for c in copies if PurePosixPath(c).name == PurePosixPath(image).name]
        return (namesakes or copies)[0]
