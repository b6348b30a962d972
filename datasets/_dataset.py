"""The value that every loader returns, and the description that registers a loader."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmark._common import Array, InputError, MissingDataError, digest
from benchmark.datasets._embeddings import blocks
from benchmark.datasets._locations import Locations
from benchmark.datasets._names import path_key
from benchmark.datasets._pictures.images import Images
from benchmark.datasets._schema import UNKNOWN, Schema
from benchmark.datasets._splits import SPLITS, carve_validation, shuffled

_ARRAYS = (
    *("labels", "concepts", "split", "embeddings"),
    *("second_annotation", "filled_in", "subgroups", "fine_classes", "folds"),
)
"""The fields with a row for each image."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ConceptDataset:
    """Images or embeddings with task labels, concept labels and a split, one row per image."""

    name: str
    schema: Schema
    classes: tuple[str, ...]
    ids: tuple[str, ...]
    labels: Array
    """(images,) indices into `classes`."""
    concepts: Array
    """(images, concepts) value indices, `UNKNOWN` where nobody has said."""
    split: Array
    """(images,) "train", "val" or "test"."""
    drawn: tuple[str, ...] = ()
    """The splits among which the loader divided the images. The rest is the user's own."""
    images: Images | None = None
    embeddings: Array | None = None
    """(images, dimensions), in place of `images`."""
    backbone: str = "precomputed"
    """The model that made `embeddings`."""
    groups: tuple[str, ...] | None = None
    variant: str = ""
    """How this copy differs from the official dataset. Variants are never ranked together."""
    dci_depth: int = 3
    second_annotation: Array | None = None
    """Another annotator's `concepts`, `UNKNOWN` for the images that they did not see."""
    filled_in: Array | None = None
    """(images, concepts) whether a model made the value, as in `annotate`'s table of labels."""
    subgroups: Array | None = None
    """(images,) text, empty where unknown. A group is a pair of class and subgroup."""
    fine_classes: Array | None = None
    """(images,) indices of finer classes that settle the concepts, as a bird's species does."""
    shifted: str = ""
    """The concept that goes with the class in training, and not in the test split."""
    folds: Array | None = None
    """(images,) the name of each one's fold, for `run --folds`. Empty where it has none."""
    is_cross_validated: bool = False
    """Whether each fold is scored in turn. `split` is then that of the first."""
    positive: str = ""
    """The class that sensitivity and specificity are about."""
    locations: Locations | None = None
    missing: tuple[str, ...] = ()
    """The user's own words for unknown, which also hold in files of answers."""
    source: str = ""
    """What was read, for the health report."""
    notes: tuple[str, ...] = ()
    """What the loader passed over or decided, for the health report."""

    def __post_init__(self) -> None:
        if self.images is None and self.embeddings is None:
            raise InputError(f"dataset {self.name}: give it images or embeddings")
        for name in (*_ARRAYS, "images", "groups"):
            column = getattr(self, name)
            if column is not None and len(column) != len(self.ids):
                raise InputError(
                    f"dataset {self.name}: {len(self.ids)} ids but {len(column)} rows of {name}"
                )
        expectations = {
            "ids must be unique": len(set(self.ids)) == len(self.ids),
            "a split must be train, val or test": np.isin(self.split, SPLITS).all(),
            "no image is in the training split": (self.split == "train").any(),
            "labels must index classes": np.isin(self.labels, range(len(self.classes))).all(),
            "positive must be one of the classes": self.positive in ("", *self.classes),
            "concepts must hold one value index, or -1, per concept of the schema": (
                self.concepts.shape[1:] == self.schema.sizes.shape
                and ((self.concepts >= UNKNOWN) & (self.concepts < self.schema.sizes)).all()
            ),
        }
        for expectation, met in expectations.items():
            if not met:
                raise InputError(f"dataset {self.name}: {expectation}")

    def __len__(self) -> int:
        return len(self.ids)

    def rows(self, split: str) -> Array:
        """The row numbers of a `split`: "train", "val" or "test"."""
        return np.flatnonzero(self.split == split)

    @property
    def scored_rows(self) -> Array:
        """The test split, or under cross-validation every row."""
        return np.arange(len(self)) if self.is_cross_validated else self.rows("test")

    def parts(self) -> list["ConceptDataset"]:
        """Itself, or under cross-validation a copy with each fold as its test split."""
        if not self.is_cross_validated:
            return [self]
        assert self.folds is not None
        splits = (
            carve_validation(
                np.where(self.folds == fold, "test", "train"), self.groups or self.ids, self.labels
            )
            for fold in np.unique(self.folds)
        )
        return [replace(self, split=split, is_cross_validated=False) for split in splits]

    @classmethod
    def from_huggingface(
        cls,
        dataset: Any,
        *,
        image: str = "image",
        label: str = "label",
        concepts: Sequence[str] | None = None,
        group: str | None = None,
        name: str = "huggingface",
    ) -> "ConceptDataset":
        """From the library `datasets`. Pictures are decoded when they are needed.

        Args:
            dataset: A `DatasetDict` with train, validation and test, or one `Dataset` to be split.
            image: The column of pictures, or of embeddings ("image").
            label, group: The columns of the class ("label"), and of what shares a split (none).
            concepts: Their columns, with None for unknown. By default all other columns.
            name: In the tables ("huggingface").
        """
        from benchmark.datasets._python.huggingface import from_huggingface

        return from_huggingface(dataset, image, label, concepts, group, name)

    @classmethod
    def from_torch(
        cls,
        dataset: Any,
        *,
        concepts: Sequence[str] | None = None,
        classes: Sequence[str] | None = None,
        name: str = "torch",
    ) -> "ConceptDataset":
        """From a torch `Dataset` of (image, label, concepts) or (image, concepts, label).

        Args:
            dataset: One to be split, or `{"train": ..., "val": ..., "test": ...}`. An image is a
                PIL image, a (channels, height, width) tensor as from `ToTensor`, or an embedding.
            concepts, classes: Their names. By default their numbers.
            name: In the tables ("torch").
        """
        from benchmark.datasets._python.torch_items import from_torch

        return from_torch(dataset, concepts, classes, name)

    def find(self, image: str) -> int | None:
        """The row of an `image` id, also in other slashes, spaces or case."""
        if image in self._row_of_id:
            return self._row_of_id[image]
        return self._row_of_key.get(path_key(image))

    @cached_property
    def _row_of_id(self) -> dict[str, int]:
        return {image: row for row, image in enumerate(self.ids)}

    @cached_property
    def _row_of_key(self) -> dict[str, int | None]:
        """None for a spelling that fits several ids."""
        rows: dict[str, int | None] = {}
        for row, key in enumerate(map(path_key, self.ids)):
            rows[key] = None if key in rows else row
        return rows

    def select(self, rows: Array, variant: str = "") -> "ConceptDataset":
        """These rows alone, with `variant` added to the variant label."""
        given = (name for name in _ARRAYS if getattr(self, name) is not None)
        arrays: dict[str, Any] = {name: np.asarray(getattr(self, name))[rows] for name in given}
        return replace(
            self,
            ids=tuple(self.ids[row] for row in rows),
            images=None if self.images is None else self.images.select(rows),
            groups=None if self.groups is None else tuple(self.groups[row] for row in rows),
            locations=None if self.locations is None else self.locations.select(rows),
            variant=", ".join(filter(None, [self.variant, variant])),
            **arrays,
        )

    def subsample(self, size: int) -> "ConceptDataset":
        """At most `size` seeded images, with the splits in their proportions."""
        if size >= len(self):
            return self
        order = shuffled(self.ids, "subsample")
        # Rank within the split, scaled to [0, 1), so that every split comes up early and evenly.
        turn = np.empty(len(self))
        for split in SPLITS:
            rows = order[self.split[order] == split]
            turn[rows] = np.arange(len(rows)) / max(len(rows), 1)
        kept = np.sort(np.argsort(turn, kind="stable")[:size])
        return self.select(kept, f"subsample of {size:,}")

    def for_tuning(self) -> "ConceptDataset":
        """Without the test images. Validation takes their place, and part of training takes its."""
        kept = self.select(np.flatnonzero(self.split != "test"), "validation split")
        split = np.where(kept.split == "val", "test", kept.split)
        return replace(kept, split=carve_validation(split, kept.groups or kept.ids, kept.labels))

    def _hashed_labels(self) -> "hashlib._Hash":
        content = hashlib.sha256(self.labels.astype("<i8").tobytes())
        content.update(self.concepts.astype("<i2").tobytes())
        return content

    @cached_property
    def labels_hash(self) -> str:
        """Covers the labels and the names of concepts and classes."""
        return digest(self._hashed_labels().hexdigest(), self.schema.activation_names, self.classes)

    @cached_property
    def data_hash(self) -> str:
        """Covers the inputs too, but not the prompts."""
        content = self._hashed_labels()
        if self.embeddings is not None:
            for block in blocks(self.embeddings):
                content.update(block.data)
        pictures = () if self.images is None else self.images.digests
        return digest(content.hexdigest(), pictures, self.schema.activation_names, self.classes)

    @cached_property
    def scoring_hash(self) -> str:
        """Covers what scoring alone reads, such as subgroups and locations. Empty without any."""
        arrays = (self.subgroups, self.fine_classes)
        parts: list[object] = [
            None if each is None else np.asarray(each).tolist() for each in arrays
        ]
        parts.append(self.locations and self.locations.select(self.scored_rows).digest())
        parts += [self.positive] if self.positive else []
        return digest(parts) if any(parts) else ""

    @cached_property
    def split_hash(self) -> str:
        folds = [np.asarray(self.folds).tolist()] if self.is_cross_validated else []
        return digest(self.ids, self.split.tolist(), self.groups, *folds)


@dataclass(frozen=True)
class Download:
    filename: str
    url: str
    checksum: str
    unpack: bool = False


class Extent(NamedTuple):
    """A dataset's images by split, and the widths of what is predicted for them."""

    train: int
    val: int
    test: int
    activations: int
    classes: int

    @property
    def images(self) -> int:
        return self.train + self.val + self.test


@dataclass(frozen=True, kw_only=True)
class DatasetSpec:
    """A named dataset: how to read it from its folder, and how to get the files."""

    name: str
    load: Callable[[Path, Path], ConceptDataset]
    """Called with the dataset's folder and a cache folder."""
    folder: str = ""
    """Its folder in `--data-dir`, if it shares another dataset's. By default its name."""
    citation: str = ""
    licence: str = ""
    source: str = ""
    """The address at which its makers publish it."""
    note: str = ""
    """What a reader must know of it. It stands under every table."""
    presets: tuple[str, ...] = ("light", "paper")
    """The presets under which `run --all` includes it."""
    how_to_get: str = ""
    """Empty for a dataset that needs no files."""
    downloads: tuple[Download, ...] = field(default=(), repr=False)
    suite_labels: tuple[Download, ...] = field(default=(), repr=False)
    """Further files, which a suite fetches if the labels are not its own without them."""
    extent: Extent | None = None
    """For a dry run's estimates while its files are missing."""

    @property
    def credit(self) -> str:
        return "; ".join(filter(None, [self.citation, self.licence, self.source]))


def require(path: Path) -> Path:
    """A file of a named dataset. Without it, `--all` passes over the dataset and says so."""
    if not path.exists():
        raise MissingDataError(f"{path} is missing")
    return path


def partial_label(found: int, official: int) -> str:
    return "" if found == official else f"partial: {found:,} of {official:,} images"
