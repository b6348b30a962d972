"""BrEaST: ultrasound scans of breast lesions, with BI-RADS descriptors as the concepts."""

from pathlib import Path

import numpy as np

from benchmark._common import Array, InputError, MissingDataError
from benchmark.datasets._dataset import ConceptDataset, DatasetSpec, Extent, partial_label
from benchmark.datasets._locations import MaskFiles
from benchmark.datasets._names import counted, fold
from benchmark.datasets._pictures.folders import images_under
from benchmark.datasets._pictures.images import ImageFiles
from benchmark.datasets._schema import UNKNOWN, Concept, Schema
from benchmark.datasets._splits import SPLITS, split_by_group
from benchmark.datasets._table.cells import coded_column
from benchmark.datasets._table.sheet import Sheet, read_sheet

_OFFICIAL_LESIONS = 252
_TABLE = "BrEaST-Lesions-USG-clinical-data*"
_CLASSES = ("benign", "malignant")
_MARGINS = ("indistinct", "angular", "microlobulated", "spiculated")
_YES_OR_NO = {"no": 0, "yes": 1}
_CALCIFICATIONS = {"no": 0, "in a mass": 1, "intraductal": 1, "indefinable": UNKNOWN}
_SHAPES = ("oval", "round", "irregular")
_ECHOES = (
    *("anechoic", "hypoechoic", "isoechoic", "hyperechoic"),
    *("heterogeneous", "complex cystic/solid"),
)
_BEHIND = {
    "no": "no posterior acoustic features",
    "enhancement": "posterior acoustic enhancement",
    "shadowing": "posterior acoustic shadowing",
    "combined": "combined posterior enhancement and shadowing",
}
_IN_THE_LESION = ("shape", "margin", "echogenicity", "halo", "calcifications")
"""Posterior features lie below the lesion and skin thickening above it, so they have no mask."""


def _margins(sheet: Sheet) -> dict[Concept, Array]:
    """A cell is `circumscribed`, or `not circumscribed - A&B`."""
    names = ("circumscribed", *_MARGINS)
    tags = []
    for line, cell in zip(sheet.lines, sheet.column("Margin"), strict=True):
        tags.append({tag.strip() for tag in fold(cell).rpartition("-")[2].split("&")})
        if not tags[-1] <= set(names):
            raise InputError(f"{sheet.path}, line {line}: Margin is {cell!r}; download it again")
    return {
        Concept.binary(f"margin::{name}", f"mass with {name} margin"): np.array(
            [name in own for own in tags]
        )
        for name in names
    }


def _concepts(sheet: Sheet) -> dict[Concept, Array]:
    def choice(column: str, prompts: dict[str, str]) -> dict[Concept, Array]:
        concept = Concept(column.replace("_", " ").lower(), (*prompts,), (*prompts.values(),))
        return {concept: coded_column(sheet, column, {v: n for n, v in enumerate(prompts)})}

    def binary(column: str, prompt: str, codes: dict[str, int]) -> dict[Concept, Array]:
        name = column.replace("_", " ").lower()
        return {Concept.binary(name, prompt): coded_column(sheet, column, codes)}

    return (
        choice("Shape", {value: f"{value} mass" for value in _SHAPES})
        | _margins(sheet)
        | choice("Echogenicity", {value: f"{value} mass" for value in _ECHOES})
        | choice("Posterior_features", _BEHIND)
        | binary("Halo", "mass with echogenic halo", _YES_OR_NO)
        | binary("Calcifications", "calcifications", _CALCIFICATIONS)
        | binary("Skin_thickening", "skin thickening", _YES_OR_NO)
    )


def _load(folder: Path, cache: Path) -> ConceptDataset:
    tables = sorted(path for path in folder.glob(_TABLE) if path.suffix in (".xlsx", ".csv"))
    if not tables:
        raise MissingDataError(f"{folder / _TABLE}.xlsx is missing")
    listed = read_sheet(tables[-1], ["Image_filename", "Mask_tumor_filename", "Classification"])
    kinds = coded_column(listed, "Classification", {"benign": 0, "malignant": 1, "normal": 2})
    files = {path.name: path for path in images_under(folder)}
    is_there = np.array([name in files for name in listed.column("Image_filename")])
    if not len(rows := np.flatnonzero(is_there & (kinds < len(_CLASSES)))):
        raise MissingDataError(f"{folder} holds none of the scans in {tables[-1].name}")
    sheet, labels = listed.select(rows), kinds[rows].astype(np.int64)
    ids = tuple(sheet.column("Image_filename"))
    concepts = _concepts(sheet)
    masks = [files.get(name) for name in sheet.column("Mask_tumor_filename")]
    notes = [f"passed over {counted(int((kinds == 2).sum()), 'normal scan')}, without a lesion"]
    notes += [f"{counted(masks.count(None), 'mask')} missing, which pointing skips"] * (
        None in masks
    )
    return ConceptDataset(
        name="breast",
        variant=partial_label(len(ids), _OFFICIAL_LESIONS),
        schema=Schema(tuple(concepts)),
        classes=_CLASSES,
        positive="malignant",
        ids=ids,
        labels=labels,
        concepts=np.column_stack(list(concepts.values())).astype(np.int16),
        split=split_by_group(ids, labels),
        drawn=SPLITS,
        images=ImageFiles([files[name] for name in ids]),
        locations=MaskFiles(dict.fromkeys(_IN_THE_LESION, masks)) if any(masks) else None,
        notes=tuple(notes),
    )


BREAST = DatasetSpec(
    name="breast",
    extent=Extent(176, 25, 51, 21, 2),
    citation="Pawłowska et al., 2024",
    licence="CC BY 4.0",
    source="https://www.cancerimagingarchive.net/collection/breast-lesions-usg",
    presets=("light",),
    load=_load,
    how_to_get=(
        "put the unpacked images and masks, and the clinical .xlsx, from "
        "https://www.cancerimagingarchive.net/collection/breast-lesions-usg in the dataset's folder"
    ),
)
