"""shapes-mini: this project's own renderings of Shapes3d's factors. They are not DeepMind's."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from benchmark._common import Array
from benchmark.datasets._dataset import ConceptDataset, DatasetSpec
from benchmark.datasets._locations import Locations, packed
from benchmark.datasets._pictures.images import Images
from benchmark.datasets._schema import Schema
from benchmark.datasets._shapes.factors import (
    CLASSES,
    FACTOR_SIZES,
    OBJECT_HUE,
    PILL,
    RED,
    SCHEMA,
    SHAPE,
    is_red_pill,
)
from benchmark.datasets._shapes.renderer import RENDERER_VERSION, render, surfaces
from benchmark.datasets._splits import SPLITS

_SPLIT_SIZES = (600, 100, 300)
_RED_PILL_SHARE = 0.15
_FLOOR_HUE, _BLUE = 0, 6
_SHORTCUT_STRENGTH = 0.9
_SURFACE_OF = {"floor hue": 0, "wall hue": 1}
_OBJECT = 2


@dataclass(frozen=True, eq=False)
class _Rendered(Images):
    factors: Array

    def __len__(self) -> int:
        return len(self.factors)

    def open(self, row: int) -> Image.Image:
        return render(self.factors[row])

    def select(self, rows: Array) -> "_Rendered":
        return _Rendered(self.factors[rows])

    def digest(self, row: int) -> str:
        # The recipe, not the pixels: rounding may differ between machines by a grey level.
        return f"shapes-mini/{RENDERER_VERSION}/{self.factors[row].tolist()}"


@dataclass(frozen=True, eq=False)
class _Surfaces(Locations):
    factors: Array

    def select(self, rows: Array) -> "_Surfaces":
        return _Surfaces(self.factors[rows])

    def digest(self) -> str:
        return f"surfaces/{RENDERER_VERSION}"

    def arrays(self, schema: Schema) -> dict[str, Array]:
        owned = [_SURFACE_OF.get(concept.name, _OBJECT) for concept in schema.concepts]
        masks = packed([surfaces(scene) for scene in self.factors])
        return {"masks": masks, "owns": np.eye(3, dtype=bool)[owned]}


def _draw_factors() -> Array:
    """Distinct scenes, with the same share of red pills in every split."""
    # NumPy promises that the stream of RandomState never changes.
    random = np.random.RandomState(0)
    scenes: dict[tuple[int, ...], None] = {}
    for size in _SPLIT_SIZES:
        for red_pill in random.permutation(size) < round(size * _RED_PILL_SHARE):
            count = len(scenes)
            while len(scenes) == count:
                scene = random.randint(0, FACTOR_SIZES, dtype=np.int64)
                if red_pill:
                    scene[[OBJECT_HUE, SHAPE]] = RED, PILL
                if is_red_pill(scene[None])[0] == red_pill:
                    scenes[tuple(scene)] = None
    return np.array(list(scenes), dtype=np.int16)


def _dataset(name: str, factors: Array) -> ConceptDataset:
    return ConceptDataset(
        name=name,
        schema=SCHEMA,
        classes=CLASSES,
        ids=tuple(f"scene-{row:04}" for row in range(len(factors))),
        labels=is_red_pill(factors),
        concepts=factors[:, : len(SCHEMA)],
        split=np.repeat(SPLITS, _SPLIT_SIZES),
        images=_Rendered(factors),
        locations=_Surfaces(factors),
    )


def _load(folder: Path, cache: Path) -> ConceptDataset:
    return _dataset("shapes-mini", _draw_factors())


def _load_shortcut(folder: Path, cache: Path) -> ConceptDataset:
    """Outside the test split, red pills mostly stand on a blue floor and little else does."""
    factors = _draw_factors()
    random = np.random.RandomState(1)
    tied = np.repeat(SPLITS, _SPLIT_SIZES) != "test"
    tied &= random.rand(len(factors)) < _SHORTCUT_STRENGTH
    red_pill = is_red_pill(factors) == 1
    moved = tied & ~red_pill & (factors[:, _FLOOR_HUE] == _BLUE)
    hues = FACTOR_SIZES[_FLOOR_HUE]
    factors[moved, _FLOOR_HUE] = (_BLUE + random.randint(1, hues, moved.sum())) % hues
    factors[tied & red_pill, _FLOOR_HUE] = _BLUE
    floors = np.where(factors[:, _FLOOR_HUE] == _BLUE, "blue floor", "other floor")
    shifted = SCHEMA.activation_names[_BLUE]
    return replace(_dataset("shapes-shortcut", factors), subgroups=floors, shifted=shifted)


SHAPES_MINI = DatasetSpec(
    name="shapes-mini",
    load=_load,
    licence="MIT",
    note="The pictures are this project's own renderings, not DeepMind's.",
    presets=("light",),
)
SHAPES_SHORTCUT = replace(SHAPES_MINI, name="shapes-shortcut", load=_load_shortcut, presets=())
