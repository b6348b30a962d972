"""Derma: the lesion type as one categorical concept, and malignancy as the task."""

import shutil
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmark._common import Array, InputError, MissingDataError, atomic_path, digest, reading
from benchmark.datasets._dataset import ConceptDataset, DatasetSpec, Download, Extent, partial_label
from benchmark.datasets._names import fold
from benchmark.datasets._pictures.folders import images_under
from benchmark.datasets._pictures.images import ImageArray, ImageFiles
from benchmark.datasets._schema import Concept, Schema
from benchmark.datasets._splits import SPLITS, split_by_group
from benchmark.datasets._table.sheet import read_sheet

_OFFICIAL_IMAGES = 10_015
_LESIONS = {
    "akiec": "actinic keratosis",
    "bcc": "basal cell carcinoma",
    "bkl": "benign keratosis",
    "df": "dermatofibroma",
    "mel": "melanoma",
    "nv": "melanocytic nevus",
    "vasc": "vascular lesion",
}
_MALIGNANT = [list(_LESIONS).index(code) for code in ("akiec", "bcc", "mel")]
_SCHEMA = Schema((Concept("lesion type", tuple(_LESIONS), tuple(_LESIONS.values())),))
_ARCHIVES = ("dermamnist_224.npz", "dermamnist_128.npz", "dermamnist_64.npz", "dermamnist.npz")


def _dataset(lesions: Array, origin: str, **columns: Any) -> ConceptDataset:
    return ConceptDataset(
        name="derma",
        variant=", ".join(filter(None, [origin, partial_label(len(lesions), _OFFICIAL_IMAGES)])),
        schema=_SCHEMA,
        classes=("benign", "malignant"),
        positive="malignant",
        labels=np.isin(lesions, _MALIGNANT).astype(np.int64),
        concepts=lesions[:, None].astype(np.int16),
        **columns,
    )


def _unpack_pixels(archive: zipfile.ZipFile, rows: int, target: Path) -> None:
    """Join the three compressed arrays into one that can be memory-mapped, a block at a time."""
    with atomic_path(target) as scratch, scratch.open("wb") as joined:
        for split in SPLITS:
            with archive.open(f"{split}_images.npy") as member:
                np.lib.format.read_magic(member)
                shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(member)
                if dtype != np.uint8 or fortran_order or shape[3:] != (3,):
                    raise ValueError(f"{split}_images is not 8-bit RGB")
                if split == SPLITS[0]:
                    header = {"descr": "|u1", "fortran_order": False, "shape": (rows, *shape[1:])}
                    np.lib.format.write_array_header_1_0(joined, header)
                    size = joined.tell() + rows * int(np.prod(shape[1:]))
                shutil.copyfileobj(member, joined)
        if joined.tell() != size:
            raise ValueError("its images and labels differ in number")


def _load_medmnist(path: Path, cache: Path) -> ConceptDataset:
    with reading(path, "delete it and download it again"), zipfile.ZipFile(path) as archive:
        parts = [np.load(archive.open(f"{split}_labels.npy")).ravel() for split in SPLITS]
        lesions = np.concatenate(parts)
        pixels = cache / "derma" / f"{digest([(f.CRC, f.file_size) for f in archive.filelist])}.npy"
        if not pixels.exists():
            _unpack_pixels(archive, len(lesions), pixels)
    images = ImageArray(pixels, np.arange(len(lesions)))
    side = images.open(0).width
    return _dataset(
        lesions,
        "DermaMNIST" if side == 224 else f"DermaMNIST, {side} pixels",
        ids=tuple(
            f"{s}/{n}" for s, part in zip(SPLITS, parts, strict=True) for n in range(len(part))
        ),
        split=np.repeat(SPLITS, [len(part) for part in parts]),
        images=images,
        source=path.name,
    )


def _load_ham10000(metadata: Path) -> ConceptDataset:
    sheet = read_sheet(metadata, ["lesion_id", "image_id", "dx"])
    codes = [fold(code) for code in sheet.column("dx")]
    for line, code in zip(sheet.lines, codes, strict=True):
        if code not in _LESIONS:
            raise InputError(f"{metadata}, line {line}: dx is {code!r}, not {', '.join(_LESIONS)}")
    lesions = np.array([list(_LESIONS).index(code) for code in codes])
    ids, groups = sheet.column("image_id"), sheet.column("lesion_id")
    split = split_by_group(groups, lesions)
    paths = {fold(path.stem): path for path in images_under(metadata.parent)}
    rows = [row for row, image in enumerate(ids) if fold(image) in paths]
    if not rows:
        raise MissingDataError(f"{metadata.parent} holds none of the images in {metadata.name}")
    return _dataset(
        lesions[rows],
        "HAM10000",
        ids=tuple(ids[row] for row in rows),
        groups=tuple(groups[row] for row in rows),
        split=split[rows],
        images=ImageFiles([paths[fold(ids[row])] for row in rows]),
    )


def _load_by_lesion(folder: Path, cache: Path) -> ConceptDataset:
    for name in ("HAM10000_metadata.csv", "HAM10000_metadata.tab", "HAM10000_metadata"):
        if (folder / name).is_file():
            return _load_ham10000(folder / name)
    has_archive = any((folder / name).exists() for name in _ARCHIVES)
    hint = " (DermaMNIST, which is there, is the dataset derma-mnist)" * has_archive
    raise MissingDataError(f"{folder / 'HAM10000_metadata.csv'} is missing{hint}")


def _load_archive(folder: Path, cache: Path) -> ConceptDataset:
    for name in _ARCHIVES:
        if (folder / name).exists():
            return _load_medmnist(folder / name, cache)
    raise MissingDataError(f"{folder / _ARCHIVES[0]} is missing")


_DATAVERSE = "https://dataverse.harvard.edu/api/access/datafile"
DERMA = DatasetSpec(
    name="derma",
    extent=Extent(7_010, 1_002, 2_003, 7, 2),
    citation="Tschandl et al., 2018",
    licence="CC BY-NC 4.0",
    source="https://doi.org/10.7910/DVN/DBW86T",
    load=_load_by_lesion,
    how_to_get=(
        "put HAM10000's unpacked images (2.8 GB, CC BY-NC 4.0) and HAM10000_metadata.csv from "
        "https://doi.org/10.7910/DVN/DBW86T in the dataset's folder"
    ),
    # The table comes last, so that a download that was cut off is no partial copy.
    downloads=(
        Download(
            "HAM10000_images_part_1.zip",
            f"{_DATAVERSE}/3172585",
            "md5:4639bfa73ab251610530a97c898e6e46",
            unpack=True,
        ),
        Download(
            "HAM10000_images_part_2.zip",
            f"{_DATAVERSE}/3172584",
            "md5:da43d6cc50f6613013be07e8986b384b",
            unpack=True,
        ),
        Download(
            "HAM10000_metadata.csv",
            f"{_DATAVERSE}/4338392?format=original",
            "md5:8f85fb1aa29d80a2797247e434deb79d",
        ),
    ),
)
DERMA_MNIST = DatasetSpec(
    name="derma-mnist",
    extent=Extent(7_007, 1_003, 2_005, 7, 2),
    folder="derma",
    citation="Yang et al., 2023, from Tschandl et al., 2018",
    licence="CC BY-NC 4.0",
    source="https://zenodo.org/records/10519652",
    note="Its split has pictures of one lesion in both training and test (arXiv 2401.14497).",
    presets=("paper",),
    load=_load_archive,
    how_to_get=(
        "put dermamnist_224.npz (CC BY-NC 4.0) from https://zenodo.org/records/10519652 in the "
        "folder of derma"
    ),
    downloads=(
        Download(
            _ARCHIVES[0],
            "https://zenodo.org/records/10519652/files/dermamnist_224.npz?download=1",
            "md5:8974907d8e169bef5f5b96bc506ae45d",
        ),
    ),
)
