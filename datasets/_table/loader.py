"""The table dataset: a table with pictures or embeddings, or a folder per class."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmark._common import Array, raise_problems
from benchmark.datasets import _copies as copies
from benchmark.datasets._dataset import ConceptDataset
from benchmark.datasets._embeddings import read_embeddings
from benchmark.datasets._names import counted, listing, printable
from benchmark.datasets._pictures.folders import unlisted_pictures
from benchmark.datasets._pictures.images import ImageFiles
from benchmark.datasets._splits import SPLITS, carve_validation, split_by_group
from benchmark.datasets._table import fixed_columns, provenance
from benchmark.datasets._table.concepts import read_concepts
from benchmark.datasets._table.description import Columns, Description
from benchmark.datasets._table.picture_columns import PictureFinder
from benchmark.datasets._table.recoding import recode
from benchmark.datasets._table.scoring_columns import read_folds, read_masks, read_subgroups
from benchmark.datasets._table.sheet import Sheet
from benchmark.datasets._table.source import read_source
from benchmark.datasets._tracks import with_positive

_OF_CLASS_FOLDERS = Columns(image="image", label="label", split="split")


def _draw(given: Array | None, groups: Sequence[str], labels: Array, kept: Array | None) -> Array:
    if given is None:
        return split_by_group(groups, labels, kept=kept)
    return carve_validation(given, groups, labels, kept)


def _split_with_copies(
    given: Array | None,
    groups: Sequence[str],
    labels: Array,
    equal: Sequence[Sequence[int]],
    near: Sequence[Sequence[int]],
) -> tuple[Array, tuple[str, ...]]:
    """The split, and `groups` with copies joined.

    Near copies are placed last, so that finding one moves no other picture.
    """
    tied = copies.tie_copies(groups, equal)
    split = _draw(given, tied, labels, None)
    all_tied = copies.tie_copies(tied, near)
    if joined := {new for old, new in zip(tied, all_tied, strict=True) if old != new}:
        kept = np.where([group in joined for group in all_tied], "", split)
        split = _draw(given, all_tied, labels, kept)
    return split, all_tied


def _without_a_row(paths: Sequence[Path], whole: Sheet, description: Description) -> list[str]:
    masks = [name for name, role in description.roles.items() if role.startswith("mask")]
    named = {Path(text).name for name in masks for text in whole.coded(name).texts}
    if len(paths) < len(whole):  # Rows that are left out have a note of their own.
        named |= {Path(text).name for text in whole.coded(description.columns.image).texts}
    unlisted = [
        path.name for path in unlisted_pictures(paths) if named.isdisjoint([path.name, path.stem])
    ]
    text = f"passed over {counted(len(unlisted), 'picture')} without a row: {listing(unlisted)}"
    return [text] if unlisted else []


def load_table(path: Path, cache: Path) -> ConceptDataset:
    """Read the folder at `path`, or what a TOML file there describes, listing all its faults."""
    source = read_source(path)
    source.proposal.raise_if_in_doubt(source.sheet.path)
    description = source.proposal.description
    problems: list[str] = []
    notes = source.proposal.notes
    sheet, rows = recode(source.sheet, description, notes)
    if source.paths:  # A folder's name is never a missing value.
        description = description.model_copy(update={"columns": _OF_CLASS_FOLDERS})
    else:
        labelled = fixed_columns.labelled_rows(sheet, description, notes)
        sheet = sheet.select(labelled)
        rows = rows[labelled]
    ids = fixed_columns.read_ids(sheet, description.columns.image, problems)
    classes, labels = fixed_columns.read_labels(sheet, description, problems, notes)
    schema, concepts = read_concepts(sheet, description, source.listed, problems, notes)
    groups = fixed_columns.read_groups(sheet, description, ids, notes)
    split = fixed_columns.read_split(sheet, description.columns.split, groups, problems)

    images = None
    embeddings = None
    masks = None
    if source.embeddings:
        embeddings = read_embeddings(source.embeddings)
        if len(embeddings) != len(source.sheet):
            problems.append(
                f"{len(source.sheet):,} rows, but {source.embeddings.name} has "
                f"{len(embeddings):,}; make them match"
            )
        elif len(rows) < len(embeddings):
            embeddings = embeddings[rows]
    else:
        finder = PictureFinder(source.folder, description.masks)
        paths = source.paths
        images = ImageFiles(
            [paths[row] for row in rows] if paths else finder.files(description.images, ids)
        )
        survey = images.survey(cache)
        problems += survey.faults or provenance.other_pictures(sheet, ids, images)
        images = images.with_levels(survey)
        if not (source.paths or problems):
            masks = read_masks(sheet, description, schema, source.folder, images.paths, problems)
    raise_problems(sheet.path, problems)
    if images and not source.paths:
        notes += _without_a_row(images.paths, source.sheet, description)

    subgroups = read_subgroups(sheet, description, notes)
    filled_in = provenance.read_fill_ins(sheet, schema, concepts, notes)

    drawn: tuple[str, ...] = ()
    read = source.read
    if split is None or "val" not in split:
        if embeddings is None:
            equal = copies.equal_rows(survey.pixel_hashes.tolist())
            near = copies.near_pictures(survey.thumbnails)
        else:
            equal = copies.equal_embeddings(embeddings)
            near = copies.near_embeddings(embeddings)
        if split is None:
            drawn = SPLITS
            read.append("no split is given, so a fixed 70/10/20 is drawn by class")
        else:
            drawn = ("train", "val")
            read.append("no validation split is given, so an eighth of training is taken")
        split, tied = _split_with_copies(split, groups or ids, labels, equal, near)
        if drawn == SPLITS and tied != (groups or ids):
            groups = tied
    dataset = ConceptDataset(
        name=description.name or printable(source.folder.resolve().name),
        schema=schema,
        classes=classes,
        ids=ids,
        labels=labels,
        concepts=concepts,
        split=split,
        drawn=drawn,
        groups=groups,
        images=images,
        embeddings=embeddings,
        backbone=description.backbone,
        dci_depth=description.dci_depth,
        filled_in=filled_in,
        subgroups=subgroups,
        folds=read_folds(sheet, description),
        locations=masks,
        missing=description.missing,
        source="; ".join(read),
        notes=tuple(notes),
    )
    return with_positive(dataset, description.positive) if description.positive else dataset
