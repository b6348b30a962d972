"""What determines a cell: the one place that says so.

`row_hash` covers the names that the user chose, so cells that differ in it are separate rows.
`setup_hash` adds what those names stand for: data, code, weights and files. A change to any of
these has the row's cells run again.
Neither covers the hardware or the libraries' versions, which the record states.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from benchmark._backbones import Weights
from benchmark._common import digest
from benchmark._inputs import DetectorSettings, precision_of
from benchmark._plugins import (
    ACQUISITIONS,
    Entry,
    ObjectEntry,
    code_hash,
    contents_hash,
    declared_choices,
    folder_of,
    shared_code_hash,
)
from benchmark._protocol import InterventionPlan, Protocol
from benchmark._results import DatasetInfo, Record
from benchmark._runner.planning.settings import Variants
from benchmark.datasets import ConceptDataset
from benchmark.methods import MET_BY_EMBEDDINGS, Method, Need, Role, Supervision, about

_READ_PROMPTS = {Need.TEXT_EMBEDDINGS, Need.IMAGE_TEXT_VIEW, Need.DETECTIONS}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif value and isinstance(value, str | Path):
        yield str(value)


def _named_files(settings: Any, folders: Iterable[Path]) -> dict[str, str]:
    """The hash of each file or folder that a setting names, from any of `folders`."""
    hashes = {}
    for text in _texts(settings):
        paths = (folder / os.path.expanduser(text) for folder in folders)  # noqa: PTH111
        # Unlike pathlib's, these two functions take any text.
        if found := [path for path in paths if os.path.exists(path)]:  # noqa: PTH110
            hashes[f"file {text}"] = digest(sorted(set(map(contents_hash, found))))
    return hashes


def _without_version(model: Mapping[str, Any]) -> dict[str, Any]:
    """Other weights or another view of the picture make a row's next version, not another row."""
    return {key: value for key, value in model.items() if key != "whole_picture"} | {
        "revision": None
    }


def _differing(config: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if digest(value) != digest(defaults[key])}


@dataclass(frozen=True, eq=False, kw_only=True)
class Setup:
    """One method, with its rule and its models, on one dataset."""

    dataset: ConceptDataset
    info: DatasetInfo
    annotatable: int
    """The training images that have a concept label."""
    entry: Entry
    method: type[Method]
    rule: Entry
    needs: frozenset[Need]
    variants: Variants
    weights: dict[str, Weights]
    precision: str
    detector: DetectorSettings
    protocol: Protocol
    interventions: InterventionPlan

    @property
    def _is_budgeted(self) -> bool:
        return self.method.supervision == Supervision.BUDGET

    @property
    def _name(self) -> str:
        is_own = self.rule == ACQUISITIONS.resolve(self.method.acquisition)
        return self.entry.name if is_own else f"{self.entry.name}/{self.rule.name}"

    @property
    def _backbone(self) -> str:
        if shown := self.weights.get("backbone") or self.weights.get("cnn"):
            return shown.name
        return self.dataset.backbone if self.needs & MET_BY_EMBEDDINGS else "none"

    @cached_property
    def _models(self) -> dict[str, dict[str, Any]]:
        models: dict[str, dict[str, Any]] = {
            role: {
                "name": model.name,
                "revision": model.revision,
                "precision": precision_of(role, model, self.precision),
            }
            for role, model in self.weights.items()
        }
        for role, model in self.weights.items():
            if role != "detector" and model.is_squashed:
                models[role]["whole_picture"] = True
        if "detector" in models:
            models["detector"] |= {
                k: str(v) if isinstance(v, Path) else v for k, v in vars(self.detector).items()
            }
        return models

    @cached_property
    def _data_and_code(self) -> str:
        reads_prompts = self.plugins or self.needs & _READ_PROMPTS
        second = self.dataset.second_annotation if self.protocol.annotator == "second" else None
        data = (
            self.info.identity,
            self.dataset.schema.prompts if reads_prompts else (),
            None if second is None else joblib.hash(np.asarray(second, np.int16)),
        )
        return digest(data, shared_code_hash(), code_hash(self.entry), code_hash(self.rule))

    @property
    def plugins(self) -> dict[str, Entry]:
        """By their keys in `Record.sources`."""
        entries = {"method": self.entry, "rule": self.rule}
        return {f"{kind} {e.name}": e for kind, e in entries.items() if not e.is_built_in}

    def _sources(self, config: dict[str, Any]) -> dict[str, str]:
        has_folder = not (self.entry.is_built_in or isinstance(self.entry, ObjectEntry))
        folders = [Path(), folder_of(self.entry)] if has_folder else [Path()]
        listing = self.detector.class_concepts if "detector" in self.weights else None
        code = {key: code_hash(entry) for key, entry in self.plugins.items()}
        return code | _named_files([config, listing], folders)

    def _notes(self) -> list[str]:
        wanted = max(self.protocol.wanted(self.annotatable))
        reached = self.protocol.steps(self.annotatable)[-1]
        short = f"Shorter run: only {reached} training images can be annotated, not {wanted}."
        return [short] if self._is_budgeted and reached < wanted else []

    def record(self, config: dict[str, Any], selected_on: str = "") -> Record:
        """All of a cell's record but its seed and its results."""
        unbudgeted = self.protocol.model_copy(update={"rounds": 0, "budgets": ()})
        precisions = dict.fromkeys(model["precision"] for model in self._models.values())
        erring = "erring" in self.interventions.policies
        declared = about(self.method)
        record = Record(
            dataset=self.info,
            method=self._name,
            backbone=self._backbone,
            seed=0,
            supervision=Supervision(self.method.supervision).value,
            acquisition=self.rule.name if self._is_budgeted else "",
            setup_hash="",
            config=config,
            changed=_differing(config, self.variants.preset_defaults),
            choices=declared_choices(self.method),
            selected_on=selected_on,
            bypasses_concepts=self.method.bypasses_concepts,
            predicts_concepts=self.method.predicts_concepts,
            sources=self._sources(config),
            role=Role.GIVEN_GROUPS if Need.SUBGROUPS in self.needs else declared.role,
            family=declared.family,
            description=declared.description,
            citation=declared.citation,
            protocol=self.protocol if self._is_budgeted else unbudgeted,
            intervention_error=self.interventions.error_rate if erring else None,
            models=self._models,
            local_models=[each.name for each in self.weights.values() if each.is_local],
            precision="+".join(precisions),
            notes=self._notes(),
        )
        # A selected row is its whole grid, whichever point of it wins.
        configs = self.variants.configs if selected_on else [config]
        row_hash = digest(
            (record.title, record.method, record.backbone, selected_on),
            {role: _without_version(model) for role, model in record.models.items()},
            [_differing(each, self.variants.own_defaults) for each in configs],
            self.protocol.steps(self.annotatable) if self._is_budgeted else (),
            self.interventions.error_rate,
        )
        setup_hash = digest(row_hash, config, record.models, record.sources, self._data_and_code)
        return record.model_copy(update={"row_hash": row_hash, "setup_hash": setup_hash})
