"""The table dataset: `labels.csv` with images or embeddings, or a folder per class."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmark._common import Array, InputError, raise_problems, read_text, reading
from benchmark.datasets._dataset import ConceptDataset
from benchmark.datasets._images import ImageFiles, faults_unless_verified, images_under
from benchmark.datasets._schema import UNKNOWN, Schema
from benchmark.datasets._splits import SPLITS, carve_validation, split_by_group
from benchmark.datasets._table.cells import categories, infer_concept, token, value_indices
from benchmark.datasets._table.description import ConceptEntry, Description, read_description
from benchmark.datasets._table.sheet import MAX_ROWS, Sheet, fold, read_sheet

MAX_CLASSES = 5_000

_SPLIT_WORDS = {split: split for split in SPLITS} | {
    "training": "train",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "testing": "test",
}


def load_table(path: Path, cache: Path) -> ConceptDataset:
    """Read the folder at `path`, or what a TOML file there describes, listing all its faults."""
    if path.is_file() and path.suffix.lower() != ".toml":
        raise InputError(f"{path}: name the folder that holds labels.csv, or a dataset.toml")
    folder, described_in = (path.parent, path) if path.is_file() else (path, path / "dataset.toml")
    description = read_description(described_in)
    columns = description.columns
    table = folder / description.table
    if table.exists() or "table" in description.model_fields_set:
        sheet = read_sheet(table, [columns.image, columns.label])
    else:
        sheet = _sheet_of_class_folders(folder, description)
    for role in columns.model_fields_set:
        sheet.column(getattr(columns, role))

    problems: list[str] = []
    ids = tuple(cell.replace("\\", "/") for cell in sheet.column(columns.image))
    problems += _id_problems(ids, sheet.lines)
    classes, labels = _task_labels(sheet, columns.label, problems)
    schema, concepts = _concepts(sheet, description, problems)
    groups = _groups(sheet, columns.group, ids)
    split = _split(sheet, columns.split, groups or ids, labels, problems)
    images, embeddings = None, None
    if (folder / "embeddings.npy").exists():
        embeddings = read_embeddings(folder / "embeddings.npy")
        if len(embeddings) != len(ids):
            problems.append(
                f"{len(ids):,} rows, but embeddings.npy has {len(embeddings):,}; make them match"
            )
    else:
        images = ImageFiles([folder / description.images.replace("{}", image) for image in ids])
        problems += faults_unless_verified(images, cache)
    raise_problems(sheet.path, problems)
    return ConceptDataset(
        name=description.name or folder.resolve().name,
        schema=schema,
        classes=classes,
        ids=ids,
        labels=labels,
        concepts=concepts,
        split=split,
        groups=groups,
        images=images,
        embeddings=embeddings,
        backbone=description.backbone,
        dci_depth=description.dci_depth,
    )


def _sheet_of_class_folders(folder: Path, description: Description) -> Sheet:
    found = [path.relative_to(folder) for path in images_under(folder)]
    paths = [path for path in found if len(path.parts) > 1]
    if not paths:
        raise InputError(f"{folder}: holds neither labels.csv nor a folder of images per class")
    if len(paths) > MAX_ROWS:
        raise InputError(f"{folder}: more than the limit of {MAX_ROWS:,} images")
    header = [description.columns.image, description.columns.label]
    rows = [[path.as_posix(), path.parts[0]] for path in paths]
    if {fold(label) for _, label in rows} <= _SPLIT_WORDS.keys():
        if any(len(path.parts) < 3 for path in paths):
            raise InputError(f"{folder}: put a folder per class inside each split's folder")
        header.append(description.columns.split)
        rows = [[path.as_posix(), path.parts[1], path.parts[0]] for path in paths]
    return Sheet(folder, header, rows, list(range(1, len(rows) + 1)))


def _id_problems(ids: Sequence[str], lines: Sequence[int]) -> list[str]:
    problems = []
    first_line: dict[str, int] = {}
    for image, line in zip(ids, lines, strict=True):
        first = first_line.setdefault(os.path.normpath(image), line)
        if not image:
            problems.append(f"line {line}: no image is named")
        elif first != line:
            problems.append(f"line {line}: the image {image!r} is on line {first} too; keep one")
    return problems


def _task_labels(sheet: Sheet, column: str, problems: list[str]) -> tuple[tuple[str, ...], Array]:
    cells = sheet.column(column)
    problems += [
        f"line {line}: the task label is blank; every image needs one"
        for line, cell in zip(sheet.lines, cells, strict=True)
        if not cell
    ]
    classes = categories([cell for cell in cells if cell])
    if not 2 <= len(classes) <= MAX_CLASSES:
        problems.append(f"{len(classes):,} classes in {column!r}; 2 to {MAX_CLASSES:,} are needed")
    index = {token(name): position for position, name in enumerate(classes)}
    return classes, np.array([index.get(token(cell), 0) for cell in cells])


def _listed_concepts(path: Path) -> dict[str, ConceptEntry]:
    """`concepts.txt`: a concept per line, a categorical one as `name: value, value`."""
    entries = {}
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        name, _, listed = (part.strip() for part in line.partition(": "))
        if name and not name.startswith("#"):
            values = tuple(value.strip() for value in listed.split(",") if value.strip())
            with reading(f"{path}, line {number}", "write `name` or `name: value, value`"):
                entries[name] = ConceptEntry(values=values or None)
    return entries


def _concepts(sheet: Sheet, description: Description, problems: list[str]) -> tuple[Schema, Array]:
    entries = description.entries
    if entries is None:
        listing = (sheet.path if sheet.path.is_dir() else sheet.path.parent) / "concepts.txt"
        entries = _listed_concepts(listing) if listing.exists() else {}
        taken = [*description.columns.model_dump().values(), *entries]
        entries = dict.fromkeys(sheet.other_columns(taken), ConceptEntry()) | entries
    if not entries:
        problems.append("no concepts; add a column for each, or list them in concepts.txt")
    concepts, values = [], np.full((len(sheet.rows), len(entries)), UNKNOWN, dtype=np.int16)
    for position, (name, entry) in enumerate(entries.items()):
        tabled = entry.column is not None or name in sheet
        cells = sheet.column(entry.column or name) if tabled else [""] * len(sheet.rows)
        try:
            concept = entry.declared(name) or infer_concept(name, cells, description.missing)
            concepts.append(entry.with_prompts(concept))
            values[:, position] = value_indices(concept, cells, sheet.lines, description.missing)
        except InputError as error:
            problems.append(f"the concept {name!r} {error}")
    return Schema(tuple(concepts)), values


def _groups(sheet: Sheet, column: str, ids: Sequence[str]) -> tuple[str, ...] | None:
    if column not in sheet:
        return None
    cells = sheet.column(column)
    return tuple(token(cell) or f"image {image}" for cell, image in zip(cells, ids, strict=True))


def _split(
    sheet: Sheet, column: str, groups: Sequence[str], labels: Array, problems: list[str]
) -> Array:
    if column not in sheet or not any(sheet.column(column)):
        return split_by_group(groups, labels)
    cells = sheet.column(column)
    split = np.array([_SPLIT_WORDS.get(fold(cell), "") for cell in cells], dtype="<U5")
    first_lines: dict[str, dict[str, int]] = defaultdict(dict)
    for line, cell, name, group in zip(sheet.lines, cells, split, groups, strict=True):
        if name:
            first_lines[group].setdefault(name, line)
        else:
            problems.append(f"line {line}: the split {cell!r} is not train, val or test")
    problems += [
        f"the group {group!r} is in "
        + " and ".join(f"{name} (line {line})" for name, line in lines.items())
        + "; keep it in one split"
        for group, lines in first_lines.items()
        if len(lines) > 1
    ]
    return split if "val" in split else carve_validation(split, groups, labels)


def read_embeddings(path: Path) -> Array:
    with reading(path, "save a whole array of numbers with numpy.save"):
        stored = np.lib.format.open_memmap(path, mode="r")
        if stored.ndim != 2 or not stored.size:
            raise InputError(
                f"{path}: has shape {stored.shape}; it needs a row of numbers per image"
            )
        embeddings = np.array(stored).astype(np.float32, casting="same_kind", copy=False)
    broken = np.flatnonzero(~np.isfinite(embeddings).all(axis=1))
    if len(broken):
        raise InputError(f"{path}: row {broken[0] + 1} holds NaN or infinity; embed it again")
    return embeddings
