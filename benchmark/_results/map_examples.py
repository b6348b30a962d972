"""A few test pictures, kept only when asked for, so that a report can show heat maps on them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmark._common import Array
from benchmark._results.predictions import (
    Arrays,
    load_arrays,
    of_step,
    places_of,
    save_arrays,
    truth_path,
)
from benchmark._results.records import DatasetInfo, Record
from benchmark._results.store import CellStore
from benchmark.datasets import ConceptDataset
from benchmark.metrics import Places

_EXAMPLES = 6
_SIDE = 160


def _path(out: Path, info: DatasetInfo) -> Path:
    return truth_path(out, info).with_suffix(".pictures.npz")


def save_map_examples(out: Path, info: DatasetInfo, dataset: ConceptDataset, truth: Arrays) -> None:
    """Seeded pairs of an image and a present concept that has a place. No method has a say."""
    if (places := places_of(truth)) is None or dataset.images is None:
        return
    starts = [own.start for own in dataset.schema.slices]
    is_present = np.logical_or.reduceat(truth["concepts"] == 1, starts, axis=1)
    is_scored = is_present & ~np.isnan(places.contain(np.zeros((*is_present.shape, 2))))
    pairs = np.random.RandomState(0).permutation(np.argwhere(is_scored))[:_EXAMPLES]
    if not len(pairs):
        return
    rows = dataset.scored_rows[pairs[:, 0]]
    pictures = [np.asarray(dataset.images.open(row).resize((_SIDE, _SIDE))) for row in rows]
    names = [dataset.schema.concepts[concept].name for concept in pairs[:, 1]]
    save_arrays(
        _path(out, info), {"pairs": pairs, "pictures": np.array(pictures), "names": np.array(names)}
    )


@dataclass(frozen=True, eq=False)
class MapExamples:
    out: Path
    rows: Array
    """(examples,) among the test images."""
    concepts: Array
    names: list[str]
    pictures: Array
    places: Places

    @classmethod
    def load(cls, out: Path, info: DatasetInfo) -> "MapExamples | None":
        if not _path(out, info).is_file():
            return None
        stored = load_arrays(_path(out, info))
        rows, concepts = stored["pairs"].T
        places = places_of(load_arrays(truth_path(out, info)))
        assert places is not None
        return cls(out, rows, concepts, stored["names"].tolist(), stored["pictures"], places[rows])

    def maps_of(self, record: Record) -> tuple[Array, Array, Array] | None:
        """A cell's map of each example, the part of the picture that it covers, and its peak."""
        path = CellStore.of(self.out, record).folder / "predictions.npz"
        step = of_step(load_arrays(path), record.steps[-1].budget) if path.exists() else {}
        if "heat_maps" not in step:
            return None
        pairs = self.rows, self.concepts
        return step["heat_maps"][pairs], step["heat_covers"][self.rows], step["heat_peaks"][pairs]
