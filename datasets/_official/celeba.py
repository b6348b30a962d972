"""CelebA: 39 attributes as concepts, and the attribute Male as the task."""

import shutil
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmark._common import InputError, MissingDataError, atomic_path, read_text, reading
from benchmark.datasets._dataset import ConceptDataset, DatasetSpec, Extent, partial_label
from benchmark.datasets._pictures.images import ImageFiles
from benchmark.datasets._schema import Concept, Schema, readable
from benchmark.datasets._splits import SPLITS

_TASK = "Male"
_PAPER_IMAGES = 25_000 + 5_000 + 19_962
_OFFICIAL_TRAINING_IMAGES = 162_770
_REMEDY = "download it again"
_PROMPTS = {
    "5_o_Clock_Shadow": "five o'clock shadow",
    "Attractive": "attractive face",
    "Bald": "bald head",
    "Blurry": "blurry photo",
    "Chubby": "chubby face",
    "Young": "young person",
}


def _fields(folder: Path, stem: str) -> tuple[Path, list[tuple[int, list[str]]]]:
    """Numbered lines of the official text file, or of Kaggle's CSV copy."""
    for path in (folder / f"{stem}.txt", folder / f"{stem}.csv"):
        if path.exists():
            lines = enumerate(read_text(path).replace(",", " ").splitlines(), start=1)
            return path, [(number, line.split()) for number, line in lines if line.strip()]
    raise MissingDataError(f"{folder / stem}.txt is missing")


def _partition(folder: Path) -> dict[str, list[str]]:
    path, lines = _fields(folder, "list_eval_partition")
    parts: dict[str, list[str]] = {"0": [], "1": [], "2": []}
    for number, fields in lines:
        if len(fields) == 2 and fields[1] in parts:
            parts[fields[1]].append(fields[0])
        elif fields[0] != "image_id":
            raise InputError(f"{path}, line {number}: not an image and 0, 1 or 2; {_REMEDY}")
    return parts


def _paper_split(folder: Path) -> dict[str, str]:
    parts = _partition(folder)
    # A shortened list has no rows 25,000 to 49,999, so its first rows stand in.
    start = 25_000 if len(parts["0"]) == _OFFICIAL_TRAINING_IMAGES else 0
    return (
        dict.fromkeys(parts["0"][start : start + 25_000], "train")
        | dict.fromkeys(parts["1"][:5_000], "val")
        | dict.fromkeys(parts["2"], "test")
    )


def _image_folder(folder: Path, cache: Path, wanted: Sequence[str]) -> Path:
    unpacked = folder / "img_align_celeba"
    for candidate in (unpacked / "img_align_celeba", unpacked):
        if candidate.is_dir():
            return candidate
    archive = folder / "img_align_celeba.zip"
    if not archive.exists():
        raise MissingDataError(f"{unpacked} and its zip file are missing")
    stamp = archive.stat()
    extracted = cache / "celeba" / f"{stamp.st_size}-{stamp.st_mtime_ns}"
    with reading(archive, _REMEDY), zipfile.ZipFile(archive) as files:
        members = {Path(member).name: member for member in files.namelist()}
        for name in wanted:
            if name in members and not (extracted / name).exists():
                with atomic_path(extracted / name) as scratch, scratch.open("wb") as target:
                    shutil.copyfileobj(files.open(members[name]), target)
    return extracted


def _read(folder: Path, cache: Path, split: dict[str, str]) -> ConceptDataset:
    path, lines = _fields(folder, "list_attr_celeba")
    header = next((row for row, (_, fields) in enumerate(lines[:2]) if _TASK in fields), None)
    if header is None:
        raise InputError(f"{path}: no attribute names in its first two lines; {_REMEDY}")
    names = [name for name in lines[header][1] if name != "image_id"]
    attributes = {}
    for number, (image, *signs) in lines[header + 1 :]:
        if len(signs) != len(names) or not set(signs) <= {"1", "-1"}:
            raise InputError(
                f"{path}, line {number}: not {len(names)} values of 1 or -1; {_REMEDY}"
            )
        if image in split:
            attributes[image] = [sign == "1" for sign in signs]
    images = _image_folder(folder, cache, list(split))
    ids = tuple(image for image in split if (images / image).is_file())
    if not ids:
        raise MissingDataError(f"{images} holds none of the listed images")
    for image in ids:
        if image not in attributes:
            raise InputError(f"{path}: no line for {image}; it may be cut off, so {_REMEDY}")
    values = np.array([attributes[image] for image in ids], dtype=np.int16)
    concepts = (Concept.binary(n, _PROMPTS.get(n, readable(n))) for n in names if n != _TASK)
    return ConceptDataset(
        name="celeba",
        schema=Schema(tuple(concepts)),
        classes=("not male", "male"),
        ids=ids,
        labels=values[:, names.index(_TASK)].astype(np.int64),
        concepts=np.delete(values, names.index(_TASK), axis=1),
        split=np.array([split[image] for image in ids]),
        images=ImageFiles([images / image for image in ids]),
    )


def _load(folder: Path, cache: Path) -> ConceptDataset:
    dataset = _read(folder, cache, _paper_split(folder))
    return replace(dataset, variant=partial_label(len(dataset), _PAPER_IMAGES))


def _load_listed(folder: Path, cache: Path) -> ConceptDataset:
    """The photographs whose numbers ship with the package, under the official partition."""
    numbers = read_text(Path(__file__).with_name("assets") / "celeba-4k.txt").split()
    listed = {f"{number}.jpg" for number in numbers}
    parts = zip(SPLITS, _partition(folder).values(), strict=True)
    split = {image: name for name, images in parts for image in images if image in listed}
    dataset = _read(folder, cache, split)
    marks = f"{len(listed):,} listed", partial_label(len(dataset), len(listed))
    return replace(dataset, variant=", ".join(filter(None, marks)))


CELEBA = DatasetSpec(
    name="celeba",
    extent=Extent(25_000, 5_000, 19_962, 39, 2),
    citation="Liu et al., 2015",
    licence="non-commercial research only",
    source="https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html",
    load=_load,
    how_to_get=(
        "accept the terms (non-commercial research only) at "
        "https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html and put img_align_celeba.zip, "
        "list_attr_celeba.txt and list_eval_partition.txt in the dataset's folder"
    ),
)
CELEBA_4K = replace(
    CELEBA,
    name="celeba-4k",
    extent=Extent(3_000, 340, 660, 39, 2),
    folder="celeba",
    load=_load_listed,
    presets=(),
    note="Its photographs are of 200 people, of whom none is in two splits.",
)
