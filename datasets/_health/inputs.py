"""Pictures and embeddings that carry nothing, or are wild."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmark._common import Array
from benchmark.datasets._copies import equal_rows, near_pictures
from benchmark.datasets._dataset import ConceptDataset
from benchmark.datasets._embeddings import blocks
from benchmark.datasets._health.copies import copy_findings, near_copy_findings
from benchmark.datasets._health.report import Finding
from benchmark.datasets._names import counted, listing
from benchmark.datasets._pictures.images import CroppedImages, ImageFiles

_BLANK_SHADES = 3
_WILD_FACTOR, _EMPTY_FACTOR, _SPLIT_FACTOR = 5, 100, 2
# With fewer dimensions, lengths vary that much by chance.
_FEWEST_DIMENSIONS = 8
_FEWEST_ROWS, _SAMPLE_ROWS, _SHUFFLES = 100, 1_000, 20


def _ids(dataset: ConceptDataset, rows: Array) -> str:
    shown = ", ".join(f"{dataset.ids[row]} (row {row + 1})" for row in rows[:5])
    return shown + (f" and {len(rows) - 5:,} more" if len(rows) > 5 else "")


def picture_findings(dataset: ConceptDataset, cache: Path) -> Iterator[Finding]:
    images = dataset.images
    assert images is not None
    images = images.whole if isinstance(images, CroppedImages) else images
    if not isinstance(images, ImageFiles):
        yield from copy_findings(dataset, equal_rows(images.digests), "picture")
        return
    survey = images.survey(cache)
    if survey.faults:
        yield from (Finding("pictures", fault, refused=True) for fault in survey.faults)
        return
    levels = images.scale if survey.deep.any() else None
    if levels:
        yield Finding(
            "reading",
            f"{counted(survey.deep.sum(), 'picture')} of more than 8 bits: "
            f"{levels[0]:g} is shown as black and {levels[1]:g} as white",
        )
    if len(rows := np.flatnonzero(survey.partial)):
        yield Finding(
            "reading",
            f"only the first frame or slice, in up to three channels, is read of "
            f"{counted(len(rows), 'file')}: {listing([dataset.ids[row] for row in rows])}",
        )
    contrasts = survey.contrasts(levels)
    # A deep picture that a brighter one pushes into the darkest shades has lost its content too.
    if len(rows := np.flatnonzero(contrasts <= np.where(survey.deep, 16, _BLANK_SHADES))):
        names = listing([dataset.ids[row] for row in rows])
        yield Finding(
            "pictures", f"{counted(len(rows), 'picture')} of one colour, or nearly: {names}"
        )
    equal = equal_rows(survey.pixel_hashes.tolist())
    yield from copy_findings(dataset, equal, "picture")
    near = near_pictures(survey.thumbnails)
    yield from near_copy_findings(dataset, near, equal, "a training picture saved again or scaled")


def _tells_classes_apart(embeddings: Array, labels: Array) -> bool:
    """Whether the classes' means lie further apart than they do under shuffled labels."""
    points = np.asarray(embeddings, dtype=np.float64)
    points = (points - points.mean(axis=0)) / np.maximum(points.std(axis=0), 1e-30)
    order = np.argsort(labels, kind="stable")
    _, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)

    def between_classes(rows: Array) -> float:
        """The sum over classes of size * |mean|^2."""
        return float((np.add.reduceat(points[rows], starts) ** 2).sum(axis=1) @ (1 / sizes))

    random = np.random.RandomState(0)
    shuffles = [between_classes(random.permutation(order)) for _ in range(_SHUFFLES)]
    return len(sizes) < 2 or between_classes(order) > np.mean(shuffles) + 2 * np.std(shuffles)


def embedding_findings(dataset: ConceptDataset, embeddings: Array) -> Iterator[Finding]:
    lengths, varies = [], False
    first = np.asarray(embeddings[0], dtype=np.float32)
    for block in blocks(embeddings):
        lengths.append(np.sqrt(np.einsum("ij,ij->i", block, block)))
        varies = varies or not np.allclose(block, first, rtol=1e-5, atol=0)
    if not varies:
        yield Finding("embeddings", "every image has the same embedding, so it carries nothing")
        return
    length = np.concatenate(lengths)
    if len(rows := np.flatnonzero(~np.isfinite(length))):
        text = f"NaN or overflow in {counted(len(rows), 'embedding')}: {_ids(dataset, rows)}"
        yield Finding("embeddings", text, refused=True)
        return
    usual = np.median(length[length > 0]) if length.any() else 0
    if embeddings.shape[1] >= _FEWEST_DIMENSIONS:
        if len(rows := np.flatnonzero(length > _WILD_FACTOR * usual)):
            yield Finding(
                "embeddings",
                f"{counted(len(rows), 'wild embedding')}, up to {length.max() / usual:,.0f} times "
                f"the usual length, can spoil the scaling of all: {_ids(dataset, rows)}",
            )
        if len(rows := np.flatnonzero(length < usual / _EMPTY_FACTOR)):
            text = f"{counted(len(rows), 'empty embedding')}, zero or nearly: {_ids(dataset, rows)}"
            yield Finding("embeddings", text)
        train, test = (length[dataset.rows(split)] for split in ("train", "test"))
        shorter, longer = sorted([np.median(train), np.median(test if len(test) else train)])
        if longer > _SPLIT_FACTOR * shorter:
            yield Finding(
                "embeddings",
                f"training embeddings have a usual length of {np.median(train):.3g} and test ones "
                f"of {np.median(test):.3g}; check that one model made both",
            )
    rows = dataset.rows("train")
    rows = np.sort(np.random.RandomState(0).permutation(rows)[:_SAMPLE_ROWS])
    if len(rows) >= _FEWEST_ROWS and not _tells_classes_apart(
        embeddings[rows], dataset.labels[rows]
    ):
        yield Finding(
            "embeddings",
            "the classes' mean embeddings differ no more than by chance; "
            "check that the embeddings are in the order of the table's rows",
        )
