"""WBCAtt: five kinds of white blood cell, with 11 attributes labelled image by image."""

from pathlib import Path, PurePosixPath

import numpy as np

from benchmark._common import Array, InputError, MissingDataError
from benchmark.datasets._dataset import ConceptDataset, DatasetSpec, Extent, partial_label
from benchmark.datasets._pictures.images import ImageFiles
from benchmark.datasets._schema import UNKNOWN, Concept, Schema
from benchmark.datasets._splits import SPLITS
from benchmark.datasets._table.cells import coded_column
from benchmark.datasets._table.sheet import Sheet, read_sheet

_OFFICIAL_IMAGES = 10_298
_IMAGE_FOLDER = "PBC_dataset_normal_DIB"
_SECOND_TABLE = "pbc_attr_reannotations.csv"
_CLASSES = ("Basophil", "Eosinophil", "Lymphocyte", "Monocyte", "Neutrophil")


def _attribute(name: str, prompts: dict[str, str]) -> Concept:
    return Concept(name, tuple(prompts), tuple(prompts.values()))


_SCHEMA = Schema(
    (
        _attribute("cell_size", {"big": "big cell", "small": "small cell"}),
        _attribute("cell_shape", {"irregular": "irregular cell", "round": "round cell"}),
        _attribute(
            "nucleus_shape",
            {
                "irregular": "irregular nucleus",
                "segmented-bilobed": "segmented nucleus with two lobes",
                "segmented-multilobed": "segmented nucleus with many lobes",
                "unsegmented-band": "band-shaped nucleus",
                "unsegmented-indented": "indented nucleus",
                "unsegmented-round": "round nucleus",
            },
        ),
        _attribute(
            "nuclear_cytoplasmic_ratio",
            {"high": "high nucleus to cytoplasm ratio", "low": "low nucleus to cytoplasm ratio"},
        ),
        _attribute(
            "chromatin_density",
            {"densely": "densely packed chromatin", "loosely": "loosely packed chromatin"},
        ),
        Concept.binary("cytoplasm_vacuole", "vacuoles in the cytoplasm"),
        _attribute(
            "cytoplasm_texture", {"clear": "clear cytoplasm", "frosted": "frosted cytoplasm"}
        ),
        _attribute(
            "cytoplasm_colour",
            {colour: f"{colour} cytoplasm" for colour in ("blue", "light blue", "purple blue")},
        ),
        _attribute(
            "granule_type",
            {
                "coarse": "coarse granules",
                "nil": "no granules",
                "round": "round granules",
                "small": "small granules",
            },
        ),
        _attribute(
            "granule_colour",
            {
                "nil": "no coloured granules",
                "pink": "pink granules",
                "purple": "purple granules",
                "red": "red granules",
            },
        ),
        Concept.binary("granularity", "granular cytoplasm"),
    )
)


def _find_table(folder: Path, name: str) -> Path | None:
    """Beside the images, among them (as SSCBM has it), or where the authors' repository has it."""
    places = ("", _IMAGE_FOLDER, "submission", "re-annotation", "submission/re-annotation")
    return next((path for place in places if (path := folder / place / name).is_file()), None)


def _image_root(folder: Path) -> Path:
    """The folder that holds a folder per class."""
    parents = (_IMAGE_FOLDER, "", "PBC", "data/PBC", "submission/data/PBC")
    for parent in parents:
        for root in (folder / parent / _IMAGE_FOLDER, folder / parent):
            if any((root / name.lower()).is_dir() for name in _CLASSES):
                return root
    raise MissingDataError(f"{folder / _IMAGE_FOLDER} is missing")


def _read_split(folder: Path, split: str) -> Sheet:
    name = f"pbc_attr_v1_{split}.csv"
    path = _find_table(folder, name)
    if path is None:
        raise MissingDataError(f"{folder / name} is missing")
    return read_sheet(path, ["img_name", "label", "path"])


def _codes(sheet: Sheet, column: str, values: tuple[str, ...]) -> Array:
    return coded_column(sheet, column, {value: index for index, value in enumerate(values)})


def _attributes(sheet: Sheet) -> Array:
    return np.column_stack([_codes(sheet, c.name, c.values) for c in _SCHEMA.concepts])


def _row_of_image(sheets: list[Sheet]) -> dict[str, int]:
    row_of: dict[str, int] = {}
    for sheet in sheets:
        for line, image in zip(sheet.lines, sheet.column("img_name"), strict=True):
            if image in row_of:
                raise InputError(
                    f"{sheet.path}, line {line}: {image} is listed a second time; "
                    "download the tables again"
                )
            row_of[image] = len(row_of)
    return row_of


def _second_annotation(path: Path, row_of: dict[str, int]) -> Array:
    sheet = read_sheet(path, ["img_name"])
    images = list(_row_of_image([sheet]))
    listed = [row for row, image in enumerate(images) if image in row_of]
    if not listed:
        raise InputError(f"{path}: none of its images is in the three main tables; remove it")
    annotation = np.full((len(row_of), len(_SCHEMA)), UNKNOWN, dtype=np.int16)
    annotation[[row_of[images[row]] for row in listed]] = _attributes(sheet)[listed]
    return annotation


def _load(folder: Path, cache: Path) -> ConceptDataset:
    sheets = [_read_split(folder, split) for split in SPLITS]
    row_of = _row_of_image(sheets)
    root = _image_root(folder)
    # The tables say which files count: the folders also hold other cell types and a stray file.
    listed = [PurePosixPath(c.replace("\\", "/")) for s in sheets for c in s.column("path")]
    paths = [root / path.parent.name / path.name for path in listed]
    present = np.flatnonzero([path.is_file() for path in paths])
    if not len(present):
        raise MissingDataError(f"{root} holds none of the listed images")
    second = _find_table(folder, _SECOND_TABLE)
    whole = ConceptDataset(
        name="wbcatt",
        schema=_SCHEMA,
        classes=_CLASSES,
        ids=tuple(row_of),
        labels=np.concatenate([_codes(s, "label", _CLASSES) for s in sheets], dtype=np.int64),
        concepts=np.concatenate([_attributes(sheet) for sheet in sheets]),
        split=np.repeat(SPLITS, [len(sheet) for sheet in sheets]),
        images=ImageFiles(paths),
        second_annotation=None if second is None else _second_annotation(second, row_of),
        notes=() if second else (f"{_SECOND_TABLE} is absent, so there is no second annotator",),
    )
    return whole.select(present, partial_label(len(present), _OFFICIAL_IMAGES))


WBCATT = DatasetSpec(
    name="wbcatt",
    extent=Extent(6_169, 1_030, 3_099, 29, 5),
    citation="Tsutsui et al., 2023, on the images of Acevedo et al., 2020",
    licence="MIT for the labels",
    source="https://github.com/apple2373/wbcatt",
    load=_load,
    how_to_get=(
        f"put the three pbc_attr_v1 tables and {_SECOND_TABLE} (MIT licence) from "
        f"https://github.com/apple2373/wbcatt, and the unpacked {_IMAGE_FOLDER} from "
        "https://data.mendeley.com/datasets/snkd93bnjr/1, in the dataset's folder"
    ),
)
