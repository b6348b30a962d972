"""DeepMind's 3D Shapes. Only the 83,000 images in use are ever extracted, slab by slab."""

from pathlib import Path

import h5py
import numpy as np
from tqdm import tqdm

from benchmark._common import Array, atomic_path, file_digest, reading
from benchmark.datasets._dataset import (
    ConceptDataset,
    DatasetSpec,
    Download,
    Extent,
    partial_label,
    require,
)
from benchmark.datasets._pictures.images import ImageArray
from benchmark.datasets._shapes.factors import CLASSES, FACTOR_SIZES, SCHEMA, is_red_pill
from benchmark.datasets._splits import SPLITS, shuffled

_OFFICIAL_IMAGES = 480_000
_SPLIT_SIZES = np.array([48_000, 5_000, 30_000])
_SLAB_ROWS = 15_000
_URL = "https://storage.googleapis.com/3d-shapes/3dshapes.h5"


def _factors(labels: Array) -> Array:
    """Each factor's value index. A part of the file may lack values, so ranks would shift."""
    if labels.ndim != 2 or labels.shape[1] != len(FACTOR_SIZES):
        raise ValueError(f"its labels have shape {labels.shape}, not six factors per image")
    grids = [*[np.arange(10) / 10] * 3, np.linspace(0.75, 1.25, 8), np.arange(4)]
    factors = np.empty((len(labels), len(grids)), dtype=np.int16)
    for column, grid in enumerate(grids):
        values, ranks = np.unique(labels[:, column], return_inverse=True)
        if len(values) != len(grid):
            distance = np.abs(values[:, None] - grid)
            if distance.min(axis=1).max() > 1e-3:
                raise ValueError(f"factor {column + 1} has values that Shapes3d does not")
            ranks = distance.argmin(axis=1)[ranks]
        factors[:, column] = ranks
    return factors


def _extract(images: h5py.Dataset, rows: Array, target: Path) -> None:
    # Reading single rows would decompress the same chunks again for every image.
    header = {"descr": "|u1", "fortran_order": False, "shape": (len(rows), *images.shape[1:])}
    with atomic_path(target) as scratch, scratch.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for start in tqdm(range(0, len(images), _SLAB_ROWS), "extracting shapes3d", disable=None):
            wanted = rows[(rows >= start) & (rows < start + _SLAB_ROWS)]
            file.write(images[start : start + _SLAB_ROWS][wanted - start].tobytes())


def _load(folder: Path, cache: Path) -> ConceptDataset:
    path = require(folder / "3dshapes.h5")
    with reading(path, "delete it and download it again"), h5py.File(path) as file:
        factors = _factors(file["labels"][:])
        if file["images"].dtype != np.uint8 or len(file["images"]) != len(factors):
            raise ValueError("it does not hold one 8-bit image per label")
        sizes = _SPLIT_SIZES * min(len(factors), _SPLIT_SIZES.sum()) // _SPLIT_SIZES.sum()
        sizes[0] += min(len(factors), _SPLIT_SIZES.sum()) - sizes.sum()
        drawn = shuffled([str(row) for row in range(len(factors))], "split")[: sizes.sum()]
        rows = np.sort(drawn)
        pixels = cache / "shapes3d" / f"{file_digest(path)}.npy"
        if not pixels.exists():
            _extract(file["images"], rows, pixels)
    return ConceptDataset(
        name="shapes3d",
        variant=partial_label(len(factors), _OFFICIAL_IMAGES),
        schema=SCHEMA,
        classes=CLASSES,
        ids=tuple(map(str, rows)),
        labels=is_red_pill(factors[rows]),
        concepts=factors[rows],
        split=np.repeat(SPLITS, sizes)[np.argsort(drawn)],
        images=ImageArray(pixels, np.arange(len(rows))),
    )


SHAPES3D = DatasetSpec(
    name="shapes3d",
    extent=Extent(48_000, 5_000, 30_000, 42, 2),
    citation="DeepMind's 3D Shapes",
    licence="Apache 2.0",
    source=_URL,
    load=_load,
    how_to_get=f"put {_URL} (268 MB, Apache 2.0) in the dataset's folder",
    downloads=(
        Download(
            "3dshapes.h5",
            _URL,
            "sha256:0a0f6ed98baff276a50f3a081a7434d788da63cb135a98189b2a5b5769be1785",
        ),
    ),
)
