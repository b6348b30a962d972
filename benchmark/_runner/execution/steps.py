"""Testing the method that each round has fitted: its predictions, and what it spent."""

import json
import math
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from benchmark._common import Array
from benchmark._inputs import Models, spilled
from benchmark._protocol import (
    ContractError,
    Examination,
    Fitted,
    InterventionPlan,
    as_bytes,
    checked_prediction,
    clock,
    diagnose,
    heat_maps_of,
    lasting,
    predicting_once,
)
from benchmark._results import Arrays, Record, Step, diagnostic_arrays
from benchmark.datasets import ConceptDataset
from benchmark.methods import Inputs, Prediction
from benchmark.metrics import class_weights, f1_thresholds, heat_peaks

_THRESHOLD_ROWS = 2_000


class StepTester:
    def __init__(
        self,
        dataset: ConceptDataset,
        test: Inputs,
        record: Record,
        plan: InterventionPlan,
        costly: str,
        scratch: Path,
        models: Models,
    ) -> None:
        self._models = models
        self._scratch = scratch
        self._dataset = dataset
        self._test = lasting(test)
        self._training_sample: Inputs | None = None
        self._record = record
        self._plan, self._costly, self._rounds = plan, costly, 0
        self.rows = dataset.rows("test")
        self.steps: list[Step] = []
        self.predictions: Arrays = {}
        self.notes: list[str] = []
        self.examination_error: Exception | None = None
        """It fails the cell, but only once the predictions are stored and scored."""

    def _budget_used(self, fitted: Fitted) -> int:
        """The budget, or in whole images what a rule that asked for less has really spent."""
        concepts = len(fitted.data.schema)
        protocol = self._record.protocol
        cost = protocol.cost(fitted.questions, fitted.images_opened)
        used = math.ceil(max(fitted.questions / concepts, cost / protocol.cost(concepts, 1)))
        # A round may leave less than one image's price unspent.
        if used >= fitted.budget - (self._rounds if protocol.image_cost else 0):
            return fitted.budget
        self.notes = [
            f"{self._record.method} asked for fewer labels than its budget allowed, and is shown "
            "at what it used."
        ]
        return used

    def _examine(self, fitted: Fitted, prediction: Prediction) -> Arrays | None:
        dataset = self._dataset
        truth = dataset.concepts[self.rows], dataset.labels[self.rows]
        weights = class_weights(fitted.data.labels, len(dataset.classes))
        exam = Examination(fitted.method, self._test, prediction, dataset.schema, *truth, weights)
        try:
            return diagnostic_arrays(diagnose(exam, fitted.data, self._plan))
        except Exception as error:
            self.examination_error = error
            return None

    def _predict(self, fitted: Fitted) -> Prediction:
        schema = fitted.data.schema
        classes = len(fitted.data.classes)
        if len(self._test):
            returned = self._test._predicted_by(fitted.method)
            return checked_prediction(returned, len(self._test), schema, classes)
        nothing = np.empty((0, schema.width), np.float32)
        return Prediction(
            concept_scores=nothing,
            concept_probabilities=None,
            concept_decisions=nothing,
            task_probabilities=np.empty((0, classes), np.float32),
        )

    def _common_rules(self, fitted: Fitted, prediction: Prediction) -> Arrays:
        """What decides concepts and classes alike for every row. No test image enters it."""
        data = fitted.data
        rules = {"class_weights": class_weights(data.labels, len(data.classes))}
        if prediction.concept_probabilities is None:
            return rules
        if self._training_sample is None:
            _, drawn = data.train._sample(_THRESHOLD_ROWS, np.random.RandomState(0))
            self._training_sample = lasting(drawn)
        sample = self._training_sample
        returned = sample._predicted_by(fitted.method)
        checked = checked_prediction(returned, len(sample), data.schema, len(data.classes))
        if checked.concept_probabilities is None:
            raise ContractError("concept_probabilities is given only sometimes")
        return rules | {"concept_thresholds": f1_thresholds(checked.concept_probabilities)}

    @cached_property
    def _seen(self) -> Array:
        """(test images, 4): the part of each picture that tokens, and so heat maps, cover."""
        rows = self._dataset.rows("test")
        images = self._dataset.images
        if images is None or self._test.patch_tokens is None:
            return np.tile([0.0, 0, 1, 1], (len(rows), 1))
        return self._models.features("backbone").seen_boxes(images)[rows]

    def _locate(self, fitted: Fitted) -> Arrays:
        """Where the maps peak, on a dataset that can score it. The last budget keeps the maps."""
        if self._dataset.locations is None or not len(self._test):
            return {}
        if (maps := heat_maps_of(fitted.method, self._test, fitted.data.schema)) is None:
            return {}
        scaled = as_bytes(maps)
        shared = scaled.mean(axis=1, keepdims=True, dtype=np.float32)
        arrays = {
            "heat_peaks": heat_peaks(maps, self._seen),
            "shared_heat_peaks": heat_peaks(shared, self._seen),
        }
        return arrays | ({"heat_maps": scaled, "heat_covers": self._seen} if fitted.is_last else {})

    def release_inputs(self) -> None:
        """Once its last step is added, so that the next fold has the memory."""
        self._test = self._test.select(np.arange(0))
        self._training_sample = None

    def add(self, fitted: Fitted) -> None:
        with predicting_once(fitted.method, fitted.data.train, self._test):
            self._add(fitted)

    def _add(self, fitted: Fitted) -> None:
        self._rounds += 1
        data = fitted.data
        started = clock(fitted.data.device)
        prediction = self._predict(fitted)
        decisions = prediction.decisions(data.schema).astype(np.int8)
        arrays = vars(replace(prediction, concept_decisions=decisions))
        predicted = clock(data.device)
        arrays = arrays | self._common_rules(fitted, prediction) | self._locate(fitted)
        examined = self._costly == "every" or (self._costly == "last" and fitted.is_last)
        if examined and len(self._test):
            diagnostics = self._examine(fitted, prediction)
            arrays = arrays | (diagnostics or {})
            examined = diagnostics is not None
        positives = data.schema.activations(data.annotations[data.annotated_rows]) == 1
        step = Step(
            budget=self._budget_used(fitted),
            labels=fitted.labels,
            images_opened=fitted.images_opened,
            cost=fitted.cost,
            policies=list(self._plan.policies) if examined else [],
            positives_seen=positives.sum(axis=0).tolist(),
            fit_seconds=fitted.seconds,
            predict_seconds=predicted - started,
            score_seconds=clock(data.device) - predicted,
            details=json.loads(json.dumps(fitted.method.details(), default=str)),
        )
        self.steps = [*(each for each in self.steps if each.budget != step.budget), step]
        for name, values in arrays.items():
            if values is not None:
                self.predictions[f"{step.budget}/{name}"] = spilled(values, self._scratch)
