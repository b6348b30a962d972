"""The units of work that executors run: a stage fills the cache, and a cell writes a record."""

import json
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from benchmark._common import InputError
from benchmark._inputs import DetectorSettings, Models, split_inputs
from benchmark._plugins import Entry
from benchmark._protocol import (
    Examination,
    Fitted,
    InterventionPlan,
    checked_prediction,
    clock,
    diagnose,
    run_protocol,
)
from benchmark._results import (
    Arrays,
    CellStore,
    DatasetInfo,
    Record,
    Scorer,
    StageTiming,
    Step,
    diagnostic_arrays,
    slug,
    truth_of_test_split,
)
from benchmark._runner.dataset_ref import DatasetRef
from benchmark._runner.environment import PeakMemory, environment
from benchmark.datasets import ConceptDataset
from benchmark.methods import Inputs, Need, Weights, choose_runtime


@lru_cache(maxsize=2)
def _load(ref: DatasetRef, data_hash: str, split_hash: str, prompts_hash: str) -> ConceptDataset:
    dataset = ref.load()
    if (dataset.data_hash, dataset.split_hash) != (data_hash, split_hash):
        raise InputError(f"{ref.folder}: differs from the data that was planned on; run again")
    return dataset


@dataclass(frozen=True, eq=False, kw_only=True)
class _Task:
    ref: DatasetRef
    info: DatasetInfo
    prompts_hash: str
    precision: str
    detector: DetectorSettings
    out: Path

    def _dataset(self) -> ConceptDataset:
        return _load(self.ref, self.info.data_hash, self.info.split_hash, self.prompts_hash)

    def _models(self, weights: dict[str, Weights], device: str) -> Models:
        return Models(
            weights, choose_runtime(device, self.precision), self.ref.cache, self.detector
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Stage(_Task):
    need: Need
    weights: Weights

    @property
    def label(self) -> str:
        return f"{self.info.name}: {self.need} by {self.weights.name}"

    @property
    def log(self) -> Path:
        return self.out / "logs" / f"{slug(self.info.name, self.need, self.weights.name)}.log"

    def execute(self, device: str) -> StageTiming:
        dataset, started = self._dataset(), time.perf_counter()
        assert dataset.images is not None
        models = self._models(dict.fromkeys(("backbone", "cnn", "detector"), self.weights), device)
        if self.need == Need.PIXELS:
            models.cnn()  # Downloads the weights once, before several cells want them.
            total = computed = 0
        elif self.need == Need.DETECTIONS:
            detections, computed = models.detect(dataset)
            total = len(detections.rows)
        else:
            features = models.features("backbone")
            rows, computed = (
                features.of_texts(dataset.schema.prompts)
                if self.need == Need.TEXT_EMBEDDINGS
                else features.of_images(dataset.images)
            )
            total = len(rows)
        return StageTiming(
            dataset=self.info.name,
            work=self.need,
            model=self.weights.name,
            seconds=time.perf_counter() - started,
            computed=computed,
            total=total,
            cache_hit=not computed,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Cell(_Task):
    """One dataset, method, backbone and seed, with all its budget steps."""

    record: Record
    """As planned: everything but the results."""
    method: Entry
    acquisition: Entry
    needs: frozenset[Need]
    weights: dict[str, Weights]
    stages: tuple[Stage, ...]
    scorer: Scorer
    fresh: bool

    @property
    def label(self) -> str:
        return (
            f"{self.info.name} {self.record.method} {self.record.backbone} seed {self.record.seed}"
        )

    @property
    def store(self) -> CellStore:
        return CellStore.of(self.out, self.record)

    @property
    def log(self) -> Path:
        return self.store.log

    def execute(self, device: str) -> None:
        stored = None if self.fresh else self.store.finished(self.record)
        if stored and not self.scorer.needs_fit(stored):
            try:
                return self.store.rescore(stored, self.scorer)
            except InputError:
                pass  # The stored predictions are damaged, so they are made again.
        with PeakMemory(device) as peak:
            record, predictions = self._predict(device)
            record = self.scorer.complete(record, truth_of_test_split(self._dataset()), predictions)
        measured = {
            "peak_memory_mb": peak.resident_mb,
            "peak_gpu_memory_mb": peak.gpu_mb,
            "environment": environment(device),
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        }
        return self.store.write(record.model_copy(update=measured), predictions)

    def _predict(self, device: str) -> tuple[Record, Arrays]:
        method_class, started = self.method.load(), time.perf_counter()
        config = TypeAdapter(method_class.Config).validate_python(self.record.config)
        dataset, models = self._dataset(), self._models(self.weights, device)
        data, test = split_inputs(dataset, self.needs, models, self.record.seed)
        if Need.TRUE_CONCEPTS in self.needs:
            train, val, test = (
                replace(inputs, true_concepts=dataset.concepts[dataset.rows(split)])
                for split, inputs in (("train", data.train), ("val", data.val), ("test", test))
            )
            data = replace(data, train=train, val=val)
        load_seconds = time.perf_counter() - started
        truth = dataset.concepts[dataset.rows("train")]
        rule, protocol = self.acquisition.load()(), self.record.protocol
        second = dataset.second_annotation
        second = None if second is None else second[dataset.rows("train")]
        steps, predictions, plan = [], Arrays(), self.scorer.interventions
        for fitted in run_protocol(
            lambda: method_class(config), rule, data, truth, protocol, second
        ):
            costly = self.scorer.costly in ("every", "last" if fitted.is_last else None)
            step, arrays = _test(fitted, test, dataset, plan if costly else None)
            steps.append(step)
            predictions |= {f"{step.budget}/{name}": values for name, values in arrays.items()}
        update = {"steps": steps, "load_seconds": load_seconds}
        if "erring" in plan.policies:
            update["intervention_error"] = plan.error_rate
        return self.record.model_copy(update=update), predictions


def _test(
    fitted: Fitted, test: Inputs, dataset: ConceptDataset, plan: InterventionPlan | None
) -> tuple[Step, Arrays]:
    data, arrays = fitted.data, dict[str, Any]()
    started = clock(data.device)
    if len(test):
        returned = fitted.method.predict(test)
        prediction = checked_prediction(returned, len(test), data.schema, len(data.classes))
        decisions = prediction.decisions(data.schema).astype(np.int8)
        arrays = vars(replace(prediction, concept_decisions=decisions))
    else:
        arrays = dict.fromkeys(
            ("concept_scores", "concept_decisions"), np.empty((0, data.schema.width))
        )
    predicted = clock(data.device)
    if plan and len(test):
        rows = dataset.rows("test")
        truth = dataset.concepts[rows], dataset.labels[rows]
        exam = Examination(fitted.method, test, prediction, data.schema, *truth)
        arrays |= diagnostic_arrays(diagnose(exam, data, plan))
    step = Step(
        budget=fitted.budget,
        labels=fitted.labels,
        images_opened=fitted.images_opened,
        cost=fitted.cost,
        policies=list(plan.policies) if plan else [],
        positives_seen=(data.schema.activations(data.annotations[data.annotated_rows]) == 1)
        .sum(0)
        .tolist(),
        fit_seconds=fitted.seconds,
        predict_seconds=predicted - started,
        score_seconds=clock(data.device) - predicted,
        details=json.loads(json.dumps(fitted.method.details(), default=str)),
    )
    return step, {name: values for name, values in arrays.items() if values is not None}
