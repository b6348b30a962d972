"""The factors, concepts and task that Shapes3d and shapes-mini share."""

import numpy as np

from benchmark._common import Array
from benchmark.datasets._schema import Concept, Schema

HUES = ("red", "orange", "yellow", "green", "mint", "cyan", "blue", "indigo", "purple", "pink")
SIZES = ("tiny", "very small", "small", "smallish", "largish", "large", "very large", "huge")
SHAPES = ("cube", "cylinder", "sphere", "pill")
ORIENTATIONS = 15
OBJECT_HUE, SHAPE = 2, 4
RED, PILL = HUES.index("red"), SHAPES.index("pill")

CLASSES = ("other object", "red pill")
SCHEMA = Schema(
    (
        Concept("floor hue", HUES, tuple(f"{hue} floor" for hue in HUES)),
        Concept("wall hue", HUES, tuple(f"{hue} wall" for hue in HUES)),
        Concept("object hue", HUES, tuple(f"{hue} object" for hue in HUES)),
        Concept("scale", SIZES, tuple(f"{size} object" for size in SIZES)),
        Concept("shape", SHAPES, ("cube", "cylinder", "sphere", "pill-shaped capsule")),
    )
)
FACTOR_SIZES = (*(concept.width for concept in SCHEMA.concepts), ORIENTATIONS)


def is_red_pill(factors: Array) -> Array:
    return np.asarray((factors[:, OBJECT_HUE] == RED) & (factors[:, SHAPE] == PILL), np.int64)
