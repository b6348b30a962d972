"""Stored predictions and test labels: all that scoring needs, as plain arrays without pickle."""

from pathlib import Path

import numpy as np

from benchmark._common import Array, InputError, atomic_path, reading
from benchmark._protocol import Diagnostics
from benchmark._results.records import FORMAT_VERSION, DatasetInfo
from benchmark.datasets import ConceptDataset, exceptions
from benchmark.metrics import Evaluation, LinearHead, Places, decide_concepts

Arrays = dict[str, Array]
_HEAD_PARTS = ("weight", "bias", "absent", "present")
_INTERVENED = "intervened_"
_PLACES = "places_"


def save_arrays(path: Path, arrays: Arrays) -> None:
    with atomic_path(path) as scratch:
        np.savez(scratch, allow_pickle=False, format_version=FORMAT_VERSION, **arrays)


def load_arrays(path: Path) -> Arrays:
    remedy = "repeat the run with --fresh"
    with reading(path, remedy), path.open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
        if stored["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path}: is from a later release; upgrade")
        return {name: stored[name] for name in stored.files}


def truth_path(out: Path, info: DatasetInfo) -> Path:
    hashes = filter(None, [info.data_hash, info.split_hash, info.scoring_hash])
    return out / "datasets" / f"{'-'.join(each[:16] for each in hashes)}.npz"


def _track_truth(dataset: ConceptDataset, rows: Array) -> Arrays:
    is_exception = np.zeros(dataset.concepts.shape, dtype=bool)
    for part in dataset.parts():
        is_exception[part.rows("test")] = exceptions(part, part.rows("test"))
    arrays = {"is_exception": is_exception[rows]}
    if dataset.positive:
        arrays["positive_class"] = np.array(dataset.classes.index(dataset.positive))
    if dataset.is_cross_validated:
        arrays["folds"] = np.asarray(dataset.folds)[rows]
    if dataset.subgroups is not None:
        names = np.asarray(dataset.subgroups).astype(str)[rows]
        arrays["subgroups"] = np.where(names == "", -1, np.unique(names, return_inverse=True)[1])
    if dataset.fine_classes is not None:
        arrays["fine_classes"] = dataset.fine_classes[rows]
    if dataset.shifted in dataset.schema.activation_names:
        arrays["shifted"] = np.array(dataset.schema.activation_names.index(dataset.shifted))
    if dataset.locations is not None and len(rows):
        places = dataset.locations.select(rows).arrays(dataset.schema)
        arrays |= {_PLACES + name: values for name, values in places.items()}
    return arrays


def truth_of_test_split(dataset: ConceptDataset) -> Arrays:
    rows = dataset.scored_rows
    return {
        "ids": np.array(dataset.ids)[rows],
        "groups": np.array(dataset.groups or dataset.ids)[rows],
        "classes": np.array(dataset.classes),
        "labels": dataset.labels[rows],
        "concepts": dataset.schema.activations(dataset.concepts[rows]),
        "owners": dataset.schema.owners,
    } | _track_truth(dataset, rows)


def places_of(truth: Arrays) -> Places | None:
    parts = {k.removeprefix(_PLACES): v for k, v in truth.items() if k.startswith(_PLACES)}
    return Places(**parts) if parts else None


def of_step(predictions: Arrays, budget: int) -> Arrays:
    prefix = f"{budget}/"
    return {
        name.removeprefix(prefix): v for name, v in predictions.items() if name.startswith(prefix)
    }


def diagnostic_arrays(diagnostics: Diagnostics) -> Arrays:
    arrays = {
        "sparse_head_predictions": diagnostics.sparse_head_predictions,
        "random_scores": diagnostics.random_scores,
        "why_no_interventions": np.array(diagnostics.why_no_interventions),
    }
    if diagnostics.head is not None:
        arrays |= {f"head_{part}": getattr(diagnostics.head, part) for part in _HEAD_PARTS}
    if (interventions := diagnostics.interventions) is not None:
        arrays["intervention_shares"] = interventions.shares
        arrays |= {_INTERVENED + name: each for name, each in interventions.classes.items()}
    return {name: values for name, values in arrays.items() if values is not None}


def evaluation(truth: Arrays, step: Arrays, dci_depth: int) -> Evaluation:
    head = [step[f"head_{part}"] for part in _HEAD_PARTS if "head_weight" in step]
    decisions = step["concept_decisions"]
    if "concept_thresholds" in step:
        probabilities = step["concept_probabilities"]
        decisions = decide_concepts(probabilities, step["concept_thresholds"], truth["owners"])
    return Evaluation(
        labels=truth["labels"],
        truth=truth["concepts"],
        owners=truth["owners"],
        scores=step["concept_scores"],
        decisions=decisions,
        own_decisions=step["concept_decisions"],
        class_weights=step.get("class_weights"),
        positive_class=int(truth["positive_class"]) if "positive_class" in truth else None,
        probabilities=step.get("concept_probabilities"),
        task_probabilities=step.get("task_probabilities"),
        sparse_head_predictions=step.get("sparse_head_predictions"),
        random_scores=step.get("random_scores"),
        concept_vectors=step.get("concept_vectors"),
        intervention_shares=step.get("intervention_shares"),
        intervened={
            name.removeprefix(_INTERVENED): classes
            for name, classes in step.items()
            if name.startswith(_INTERVENED)
        },
        head=LinearHead(*head) if head else None,
        is_exception=truth.get("is_exception"),
        subgroups=truth.get("subgroups"),
        fine_classes=truth.get("fine_classes"),
        shifted=int(truth["shifted"]) if "shifted" in truth else None,
        places=places_of(truth),
        heat_maps=step.get("heat_maps"),
        heat_peaks=step.get("heat_peaks"),
        shared_heat_peaks=step.get("shared_heat_peaks"),
        dci_depth=dci_depth,
    )
