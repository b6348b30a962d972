"""Cross-validation: every image in one fold, stratified by class, with groups and copies whole."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmark._common import Array, InputError
from benchmark.datasets import _copies as copies
from benchmark.datasets._dataset import ConceptDataset
from benchmark.datasets._names import counted, listing
from benchmark.datasets._pictures.images import ImageFiles
from benchmark.datasets._splits import stratified_folds


def groups_with_copies(dataset: ConceptDataset, cache: Path) -> tuple[str, ...]:
    """Each image's group. Copies and near copies of one picture share theirs."""
    if dataset.embeddings is not None:
        found = copies.equal_embeddings(dataset.embeddings)
        found += copies.near_embeddings(dataset.embeddings)
    elif isinstance(dataset.images, ImageFiles):
        survey = dataset.images.survey(cache)
        found = copies.equal_rows(survey.pixel_hashes.tolist())
        found += copies.near_pictures(survey.thumbnails)
    else:
        assert dataset.images is not None
        found = copies.equal_rows(dataset.images.digests)
    return copies.tie_copies(dataset.groups or dataset.ids, found)


def own_folds(dataset: ConceptDataset, rows: Array, count: int | None) -> Array:
    """Those that the dataset gives these rows. None takes any number of them."""
    folds = np.asarray(dataset.folds).astype(str)[rows]
    if blank := [dataset.ids[row] for row in rows[folds == ""]]:
        raise InputError(f"{dataset.name}: no fold is given for {listing(blank)}; give each one")
    names = np.unique(folds)
    if count not in (None, len(names)):
        raise InputError(
            f"{dataset.name}: its fold column has {counted(len(names), 'fold')}; give --folds "
            f'{len(names)}, or put roles.COLUMN = "left out" in dataset.toml'
        )
    groups = np.array(dataset.groups or dataset.ids)[rows].tolist()
    fold_of: dict[str, str] = {}
    for group, fold in zip(groups, folds.tolist(), strict=True):
        if fold_of.setdefault(group, fold) != fold:
            raise InputError(
                f"{dataset.name}: the group of {group!r} lies in the folds {fold_of[group]} and "
                f"{fold}, so it would be trained on and tested; give it one fold"
            )
    return folds


def with_folds(dataset: ConceptDataset, count: int, cache: Path) -> ConceptDataset:
    """All images, whatever their split, in the dataset's own folds or in `count` drawn ones."""
    groups = dataset.groups
    if dataset.folds is not None:
        folds = own_folds(dataset, np.arange(len(dataset)), count)
    else:
        groups = groups_with_copies(dataset, cache)
        folds = (stratified_folds(groups, dataset.labels, count) + 1).astype(str)
        if len(np.unique(folds)) < count:
            raise InputError(f"{dataset.name}: has too few images or groups for {count} folds")
    note = "each fold is the test split in turn, and these counts are the first one's"
    folded = replace(
        dataset,
        folds=folds,
        groups=None if groups == dataset.ids else groups,
        is_cross_validated=True,
        variant=", ".join(filter(None, [dataset.variant, f"{count} folds"])),
        source="; ".join(filter(None, [dataset.source, note])),
    )
    return replace(folded, split=folded.parts()[0].split)
