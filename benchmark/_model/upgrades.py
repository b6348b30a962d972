"""Saved models of formats 1 and 2, as format 3. Nothing downstream knows of the earlier ones."""

from typing import Any

import numpy as np
from pydantic import TypeAdapter

from benchmark._common import Array
from benchmark._plugins import split_file
from benchmark.datasets import Concept, Schema
from benchmark.methods import CORRECTION_SCORES, TrueScores

_REFERENCE_IN_1 = {
    "mean": "mean",
    "scale": "scale",
    "points": "reference",
    "furthest": "furthest",
    "typical_scores": "typical",
}


def _from_1(card: dict[str, Any], tensors: dict[str, Array]) -> None:
    card["levels"] = 0, 65_535
    tensors |= {f"reference/{new}": tensors[old] for new, old in _REFERENCE_IN_1.items()}
    tensors["reference/value_shares"] = tensors["typical"][:0]
    tensors["reference/example_points"] = tensors["reference"][:0]


def _from_2(card: dict[str, Any], tensors: dict[str, Array]) -> None:
    # What format 1 lacked, also where such a model was saved again as format 2.
    if card["method"] in ("vh-cbm-active", "vh-cbm-random", "vh-cbm-plus"):
        concepts = TypeAdapter(tuple[Concept, ...]).validate_python(card["concepts"])
        true = TrueScores.of_logits(Schema(concepts))
        tensors.setdefault(CORRECTION_SCORES, np.stack([true.absent, true.present]))
        tensors.setdefault("draws", np.array([16]))
        tensors.setdefault("exact_variances", np.array([True]))
    # They have one distance, to the nearest standardised embedding.
    mean = tensors["reference/mean"]
    novelty = {
        "centre": mean,
        "scale": tensors["reference/scale"],
        "points": tensors.pop("reference/points"),
        "mean": mean,
        "within": np.zeros((len(mean), 0)),
        "overall": np.zeros((len(mean), 0)),
        "class_means": np.zeros((1, 0)),
        "usual": np.array([[0.0, 0], [1, 1]]),
        "limit": tensors.pop("reference/furthest"),
    }
    tensors |= {f"novelty/{name}": values for name, values in novelty.items()}
    card["by_header"] = False
    card["class_weights"] = [1.0] * len(card["classes"])
    # Where these had no hash of an encoder's file, its revision ends in one.
    plugins = card.setdefault("plugins", {})
    for role in ("backbone", "cnn"):
        weights = card.get(role) or {"source": ""}
        weights["crop"] = weights["whole_tokens"] = True
        path, attribute = split_file(weights["source"])
        if path and not plugins.get(role, {}).get("code_hash"):
            own = {"code_hash": weights["revision"][-32:], "covers_packages": False}
            plugins[role] = {"path": str(path), "attribute": attribute, **own}


def upgrade(card: dict[str, Any], tensors: dict[str, Array]) -> None:
    """In place."""
    for step in (_from_1, _from_2)[card["format_version"] - 1 :]:
        step(card, tensors)
