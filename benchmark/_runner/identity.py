"""What determines a cell: the one place that says so.

`row_hash` covers what the user chose, so cells that differ in it stand side by side as rows.
`setup_hash` adds the data and the code, so an edit to either has the row's cells run again.
Neither covers the hardware or the libraries' versions, which the record states.
"""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from benchmark._common import digest
from benchmark._inputs import DetectorSettings, precision_of
from benchmark._plugins import (
    ACQUISITIONS,
    Entry,
    code_hash,
    content_hash,
    mentions,
    shared_code_hash,
)
from benchmark._protocol import InterventionPlan, Protocol
from benchmark._results import DatasetInfo, Record
from benchmark._runner.settings import Variants
from benchmark.datasets import ConceptDataset
from benchmark.methods import Method, Need, Supervision, Weights

_MOST_FILES = 1_000


def _with_contents(value: Any) -> Any:
    """A setting that names a file, or a small folder, counts by what that holds."""
    if isinstance(value, dict):
        return {key: _with_contents(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_contents(item) for item in value]
    if isinstance(value, str | Path) and os.path.isfile(value):  # noqa: PTH113 (never raises)
        return content_hash(Path(value).resolve())
    if isinstance(value, str) and os.path.isabs(value) and os.path.isdir(value):  # noqa: PTH112, PTH117
        files = sorted(Path(value).iterdir())
        return [value, *map(content_hash, files if len(files) <= _MOST_FILES else ())]
    return value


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
        return self.dataset.backbone if self.needs - {Need.TRUE_CONCEPTS} else "none"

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
        if "detector" in models:
            models["detector"] |= _with_contents(vars(self.detector))
        return models

    @cached_property
    def _data_and_code(self) -> str:
        reads_prompts = self.needs & {Need.TEXT_EMBEDDINGS, Need.DETECTIONS} or (
            not self.entry.is_built_in and mentions(self.entry, "prompts")
        )
        second = self.dataset.second_annotation if self.protocol.annotator == "second" else None
        data = (
            self.info.model_dump(),
            self.dataset.schema.prompts if reads_prompts else (),
            None if second is None else joblib.hash(np.asarray(second, np.int16)),
        )
        return digest(data, shared_code_hash(), code_hash(self.entry), code_hash(self.rule))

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
            selected_on=selected_on,
            bypasses_concepts=self.method.bypasses_concepts,
            predicts_concepts=self.method.predicts_concepts,
            config_hash=digest(_with_contents(config)),
            protocol=self.protocol if self._is_budgeted else unbudgeted,
            intervention_error=self.interventions.error_rate if erring else None,
            models=self._models,
            precision="+".join(precisions),
            notes=self._notes(),
        )
        # A selected row is its whole grid, whichever point of it wins.
        configs = self.variants.configs if selected_on else [config]
        row_hash = digest(
            (record.title, record.method, record.backbone, record.models, selected_on),
            [_with_contents(_differing(each, self.variants.own_defaults)) for each in configs],
            self.protocol.steps(self.annotatable) if self._is_budgeted else (),
            self.interventions.error_rate,
        )
        setup_hash = digest(row_hash, record.config_hash, self._data_and_code)
        return record.model_copy(update={"row_hash": row_hash, "setup_hash": setup_hash})
