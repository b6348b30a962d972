"""Waterbirds: CUB's birds on other backgrounds, which go with the class in training alone."""

from pathlib import Path

import numpy as np

from benchmark._common import Array, InputError, MissingDataError
from benchmark.datasets._dataset import ConceptDataset, DatasetSpec, Extent, partial_label, require
from benchmark.datasets._official.cub import KOHS_LABELS, class_concepts
from benchmark.datasets._official.cub_parts import CubParts
from benchmark.datasets._pictures.images import ImageFiles
from benchmark.datasets._splits import SPLITS
from benchmark.datasets._table.sheet import Sheet, read_sheet

_OFFICIAL_IMAGES = 11_788
_ARCHIVE = "waterbird_complete95_forest2water2"


def _numbers(sheet: Sheet, column: str, below: int) -> Array:
    cells = sheet.column(column)
    for line, cell in zip(sheet.lines, cells, strict=True):
        if not (cell.isdecimal() and int(cell) < below):
            raise InputError(
                f"{sheet.path}, line {line}: {column} is {cell!r}, and no whole number below "
                f"{below:,}; unpack {_ARCHIVE}.tar.gz again"
            )
    return np.array(cells, dtype=np.int64)


def _load(folder: Path, cache: Path) -> ConceptDataset:
    root = folder if (folder / "metadata.csv").exists() else folder / _ARCHIVE
    columns = ["img_id", "img_filename", "y", "split", "place"]
    listed = read_sheet(require(root / "metadata.csv"), columns)
    is_there = [(root / name).is_file() for name in listed.column("img_filename")]
    if not any(is_there):
        raise MissingDataError(f"{root} holds none of the listed images")
    sheet = listed.select(np.flatnonzero(is_there))
    ids = tuple(sheet.column("img_filename"))
    paths = [root / name for name in ids]
    image_ids = _numbers(sheet, "img_id", _OFFICIAL_IMAGES + 1).tolist()
    species, fine_classes = np.unique([name.partition("/")[0] for name in ids], return_inverse=True)
    cub = folder if (folder / "CUB_200_2011").exists() else folder.parent / "cub"
    require(cub / "CUB_200_2011")
    schema, by_species = class_concepts(cub, species.tolist(), image_ids, fine_classes, folder)
    return ConceptDataset(
        name="waterbirds",
        variant=partial_label(len(ids), _OFFICIAL_IMAGES),
        schema=schema,
        classes=("landbird", "waterbird"),
        ids=ids,
        labels=_numbers(sheet, "y", 2),
        concepts=by_species[fine_classes],
        split=np.array(SPLITS)[_numbers(sheet, "split", len(SPLITS))],
        images=ImageFiles(paths),
        subgroups=np.array(["land", "water"])[_numbers(sheet, "place", 2)],
        fine_classes=fine_classes,
        locations=CubParts.read(cub / "CUB_200_2011", image_ids, paths),
    )


WATERBIRDS = DatasetSpec(
    name="waterbirds",
    extent=Extent(4_795, 1_199, 5_794, 112, 2),
    citation="Sagawa et al., 2020, from CUB and Places, with the concepts of Koh et al., 2020",
    licence="non-commercial research only",
    source="https://github.com/kohpangwei/group_DRO",
    note=(
        "Its concepts follow from the species, so concept scores measure species recognition. "
        "The validation split is balanced by background."
    ),
    load=_load,
    suite_labels=KOHS_LABELS,
    how_to_get=(
        f"unpack {_ARCHIVE}.tar.gz (non-commercial research only), which "
        "https://github.com/kohpangwei/group_DRO links to, into the dataset's folder, and "
        "CUB_200_2011.tgz there or into the folder of cub"
    ),
)
