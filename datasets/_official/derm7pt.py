"""Derm7pt: dermoscopy with the seven-point checklist, labelled image by image."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmark._common import Array, InputError, MissingDataError
from benchmark.datasets._dataset import ConceptDataset, DatasetSpec, Extent, partial_label, require
from benchmark.datasets._names import fold
from benchmark.datasets._pictures.folders import locate
from benchmark.datasets._pictures.images import ImageFiles
from benchmark.datasets._schema import Concept, Schema
from benchmark.datasets._table.cells import coded_column
from benchmark.datasets._table.sheet import Sheet, read_sheet

_OFFICIAL_CASES = 1_011
# The authors' code cuts 25 pixels of black frame from pictures that are 512 high.
_FRAME = 25 / 512
_REMEDY = "unpack release_v0 again"
_SPLIT_FILES = {
    "train": "train_indexes.csv",
    "val": "valid_indexes.csv",
    "test": "test_indexes.csv",
}
_CLASSES = ("basal cell carcinoma", "nevus", "melanoma", "miscellaneous", "seborrheic keratosis")
_MISCELLANEOUS = ("dermatofibroma", "lentigo", "melanosis", "vascular lesion")
# Each criterion: its name in words, and its values in the authors' grouping.
_CRITERIA = {
    "pigment_network": ("pigment network", ("absent", "typical", "atypical")),
    "streaks": ("streaks", ("absent", "regular", "irregular")),
    "pigmentation": ("pigmentation", ("absent", "regular", "irregular")),
    "regression_structures": ("regression structures", ("absent", "present")),
    "dots_and_globules": ("dots and globules", ("absent", "regular", "irregular")),
    "blue_whitish_veil": ("blue-whitish veil", ("absent", "present")),
    "vascular_structures": ("vascular structures", ("absent", "regular", "irregular")),
}
# The finer spellings of meta.csv that a value stands for.
_FINER_VALUES: dict[str, dict[str, tuple[str, ...]]] = {
    "pigmentation": {
        "regular": ("diffuse regular", "localized regular"),
        "irregular": ("diffuse irregular", "localized irregular"),
    },
    "regression_structures": {"present": ("blue areas", "white areas", "combinations")},
    "vascular_structures": {
        "regular": ("arborizing", "comma", "hairpin", "within regression", "wreath"),
        "irregular": ("dotted", "linear irregular"),
    },
}
# The eight binary concepts of Patrício et al. (2023) and of post-hoc CBMs.
_MELANOMA_CONCEPTS = (
    ("pigment_network", "typical"),
    ("pigment_network", "atypical"),
    ("streaks", "regular"),
    ("streaks", "irregular"),
    ("dots_and_globules", "regular"),
    ("dots_and_globules", "irregular"),
    ("blue_whitish_veil", "present"),
    ("regression_structures", "present"),
)


def _prompt(criterion: str, value: str) -> str:
    words = _CRITERIA[criterion][0]
    return {"absent": f"no {words}", "present": words}.get(value, f"{value} {words}")


_SCHEMA = Schema(
    tuple(
        Concept(name, values, tuple(_prompt(name, value) for value in values))
        for name, (_, values) in _CRITERIA.items()
    )
)


def _class_of(diagnosis: str) -> str | None:
    if "nevus" in diagnosis:
        return "nevus"
    if diagnosis.startswith("melanoma"):
        return "melanoma"
    if diagnosis in _MISCELLANEOUS:
        return "miscellaneous"
    return diagnosis if diagnosis in _CLASSES else None


def _labels(meta: Sheet) -> Array:
    codes = {name: index for index, name in enumerate(_CLASSES)}
    for diagnosis in set(meta.column("diagnosis")):
        if name := _class_of(fold(diagnosis)):
            codes[diagnosis] = _CLASSES.index(name)
    return coded_column(meta, "diagnosis", codes).astype(np.int64)


def _criterion(meta: Sheet, concept: Concept) -> Array:
    codes = {value: index for index, value in enumerate(concept.values)}
    for value, spellings in _FINER_VALUES.get(concept.name, {}).items():
        codes |= dict.fromkeys(spellings, codes[value])
    return coded_column(meta, concept.name, codes)


def _official_split(meta: Sheet) -> Array:
    """The split files hold row positions, counted from zero. They are not `case_num`."""
    split = np.full(len(meta), "", dtype="<U5")
    for name, filename in _SPLIT_FILES.items():
        sheet = read_sheet(require(meta.path.with_name(filename)), ["indexes"])
        for line, cell in zip(sheet.lines, sheet.column("indexes"), strict=True):
            place = f"{sheet.path}, line {line}"
            if not cell.isdecimal() or int(cell) >= len(split):
                raise InputError(
                    f"{place}: {cell!r} is no row of {meta.path.name}, whose rows count from 0 "
                    f"to {len(split) - 1}; {_REMEDY}"
                )
            if split[int(cell)]:
                raise InputError(f"{place}: row {cell} is in {split[int(cell)]} too; {_REMEDY}")
            split[int(cell)] = name
    if len(unplaced := np.flatnonzero(split == "")):
        raise InputError(
            f"{meta.path}, line {meta.lines[unplaced[0]]}: this case is in none of the three "
            f"index files; one may be cut off, so {_REMEDY}"
        )
    return split


def _dermoscopy_paths(meta: Sheet, images: Path) -> list[Path]:
    # The table has a folder in the wrong letter case, which only some file systems forgive.
    return locate([images / cell.replace("\\", "/") for cell in meta.column("derm")])


def _load(folder: Path, cache: Path) -> ConceptDataset:
    root = folder if (folder / "meta").is_dir() else folder / "release_v0"
    meta = read_sheet(require(root / "meta" / "meta.csv"), ["case_num", "diagnosis", "derm"])
    paths = _dermoscopy_paths(meta, root / "images")
    present = np.flatnonzero([path.is_file() for path in paths])
    if not len(present):
        raise MissingDataError(f"{root / 'images'} holds none of the listed images")
    whole = ConceptDataset(
        name="derm7pt",
        schema=_SCHEMA,
        classes=_CLASSES,
        ids=tuple(cell.replace("\\", "/") for cell in meta.column("derm")),
        labels=_labels(meta),
        concepts=np.column_stack([_criterion(meta, concept) for concept in _SCHEMA.concepts]),
        split=_official_split(meta),
        images=ImageFiles(paths, frame=_FRAME),
    )
    return whole.select(present, partial_label(len(present), _OFFICIAL_CASES))


def _load_melanoma(folder: Path, cache: Path) -> ConceptDataset:
    whole = _load(folder if folder.exists() else folder.with_name("derm7pt"), cache)
    classes = ("nevus", "melanoma")
    nevus, melanoma = map(_CLASSES.index, classes)
    cases = whole.select(np.flatnonzero(np.isin(whole.labels, [nevus, melanoma])))
    activations = _SCHEMA.activations(cases.concepts)
    columns = [_SCHEMA.activation_names.index("=".join(pair)) for pair in _MELANOMA_CONCEPTS]
    return replace(
        cases,
        name="derm7pt-melanoma",
        schema=Schema(tuple(Concept.binary(_prompt(*pair)) for pair in _MELANOMA_CONCEPTS)),
        classes=classes,
        labels=(cases.labels == melanoma).astype(np.int64),
        concepts=activations[:, columns].astype(np.int16),
    )


DERM7PT = DatasetSpec(
    name="derm7pt",
    extent=Extent(413, 203, 395, 19, 5),
    load=_load,
    citation="Kawahara et al., 2019",
    licence="academic research only, no redistribution",
    source="https://derm.cs.sfu.ca",
    how_to_get=(
        "ask for release_v0.zip (academic research only) at https://derm.cs.sfu.ca and unpack it "
        "into the data folder's derm7pt"
    ),
)
DERM7PT_MELANOMA = replace(
    DERM7PT, name="derm7pt-melanoma", load=_load_melanoma, extent=Extent(346, 161, 320, 8, 2)
)
