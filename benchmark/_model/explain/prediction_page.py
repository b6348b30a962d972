"""Predictions as one offline page, on which corrections can be tried."""

import base64
import functools
import math
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from benchmark._common import Array
from benchmark._model.explain.display import SHARED_ASSETS, describe, jpeg
from benchmark._model.explain.explanation import Explanation, logs, per_value
from benchmark._model.reference import Example
from benchmark._protocol import as_bytes, heat_maps_of
from benchmark.datasets import ImageFiles

_MOST_IMAGES = 300
_SIMILAR = 3
_SIDE, _EXAMPLE_SIDE = 360, 120


def page_text(explanation: Explanation, examples: bool) -> str:
    """Only with `examples` does it hold any training picture or its name."""
    shown = explanation.first(_MOST_IMAGES)
    nearest = shown.reference.nearest_examples(shown.inputs.embeddings, _SIMILAR * examples)
    unfamiliar = shown.unfamiliarity > 1
    outcomes = _outcomes(shown)
    before = shown.ranks(shown.uncorrected.task_probabilities)[:, 0]
    heat = _heat(shown)
    pictures = _pictures(shown, heat)
    images = [
        {
            "name": name,
            "unfamiliar": bool(unfamiliar[row]),
            "before": int(before[row]),
            "values": np.where(shown.has_value[row], shown.values[row], -1).tolist(),
            "known": (shown.known[row] >= 0).tolist(),
            "certainties": _numbers(shown.value_probabilities[row]),
            "contributions": _numbers(shown.contributions[row]),
            "similar": nearest[row].tolist(),
            **pictures[row],
            **outcomes[row],
        }
        for row, name in enumerate(shown.names)
    ]
    data = {
        "classes": shown.classes,
        "classWeights": shown.class_weights.tolist(),
        "concepts": [describe(c) | _usual(shown, n) for n, c in enumerate(shown.schema.concepts)],
        "correctable": shown.takes_corrections,
        "bypasses": shown.method.bypasses_concepts,
        "heatShape": None if heat is None else heat.shape[2:],
        "examples": {int(n): _example(shown.examples[n], shown.files) for n in np.unique(nearest)},
        "images": images,
    }
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(SHARED_ASSETS), autoescape=True)
    return environment.get_template("predictions.html").render(
        data=data, total=len(explanation.names)
    )


def _usual(shown: Explanation, column: int) -> dict[str, list[float]]:
    """The share of training pictures that are given each value, if the model has kept them."""
    shares = shown.reference.value_shares[shown.schema.slices[column]]
    if column in shown.untaught or not len(shares):
        return {}
    return {"shares": per_value(shown.schema.concepts[column], shares).round(3).tolist()}


def _encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _numbers(values: Array) -> list[float | None]:
    return [None if math.isnan(value) else round(value, 3) for value in values.tolist()]


def _outcomes(shown: Explanation) -> list[dict[str, Any]]:
    """For each image, its log-probabilities now and after each single correction.

    Only the classes that ever come first or second are listed. The last entry holds the rest.
    """
    columns = range(len(shown.schema) if shown.takes_corrections else 0)
    corrected = [each for column in columns for each in shown.if_corrected(column)]
    outcomes = []
    for cases in np.stack([shown.prediction.task_probabilities, *corrected], axis=1):
        leaders = shown.ranks(cases)[:, :2]
        rivals = np.unique(leaders)
        rest = np.delete(cases, rivals, axis=1).sum(axis=1)
        table = logs(np.column_stack([cases[:, rivals], rest]).astype(np.float64)).round(4)
        # Rounding could turn a near tie, so each case names its first two classes.
        places = np.searchsorted(rivals, leaders).tolist()
        outcomes.append({"rivals": rivals.tolist(), "outcomes": table.tolist(), "leaders": places})
    return outcomes


def _pictures(shown: Explanation, heat: Array | None) -> list[dict[str, Any]]:
    """For each image, its thumbnail, its heat maps, and the part of it that they cover."""
    pictures: list[dict[str, Any]] = [{} for _ in shown.names]
    if shown.files is None or shown.backbone is None:
        return pictures
    seen_box = functools.cache(shown.backbone.seen_box)
    for row, own in enumerate(pictures):
        picture = shown.files.open(row)
        picture.thumbnail((_SIDE, _SIDE))
        own["picture"] = _encoded(jpeg(picture, _SIDE))
        if heat is not None:
            own |= {"heat": _encoded(heat[row].tobytes()), "seen": seen_box(*picture.size)}
    return pictures


def _heat(shown: Explanation) -> Array | None:
    """(images, concepts, rows, columns) bytes, each map scaled to its own peak."""
    maps = None if shown.files is None else heat_maps_of(shown.method, shown.inputs, shown.schema)
    return None if maps is None else as_bytes(maps)


def _example(example: Example, files: ImageFiles | None) -> dict[str, str | None]:
    picture = None
    if files is not None and Path(example.path).is_file():
        own = ImageFiles([Path(example.path)], levels=files.levels, by_header=files.by_header)
        if own.digest(0) == example.digest:
            picture = _encoded(jpeg(own.open(0), _EXAMPLE_SIDE))
    return {"name": example.image, "label": example.label, "picture": picture}
