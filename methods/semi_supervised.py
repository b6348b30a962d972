"""Probes that also learn from guesses at the unannotated images' concepts."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt

from benchmark._common import Array
from benchmark.datasets import UNKNOWN
from benchmark.methods._concepts.layout import concept_probabilities
from benchmark.methods._concepts.pseudo_labels import neighbour_labels
from benchmark.methods._contract import About, TrainingData
from benchmark.methods._heads.common import PAPER_HEAD
from benchmark.methods._solvers.probe import Probes
from benchmark.methods._training.tensors import tensor
from benchmark.methods.linear_probe import LpBudget


class LpNeighbours(LpBudget):
    name = "lp-neighbours"
    about = About(
        description="A probe on the answers, and on soft pseudo-labels from nearest neighbours.",
        citation="Hu et al., 2025",
        presets=PAPER_HEAD,
    )

    @dataclass(frozen=True)
    class Config(LpBudget.Config):
        neighbours: PositiveInt = 5

    def _fit_probes(self, points: Array, data: TrainingData) -> tuple[Array, Array]:
        on_device = tensor(points, data.device)
        guesses = neighbour_labels(on_device, data.annotations, data.schema, self.config.neighbours)
        probes = Probes(points, data.annotations, data.schema, data.device, guesses)
        self._c = self.config.c or probes.cross_validate(data.seed)
        return probes.fit(self._c)


class LpSelfTraining(LpBudget):
    name = "lp-self-training"
    about = About(
        description="A probe that is fitted again with its own confident predictions as labels.",
        presets=PAPER_HEAD,
    )

    @dataclass(frozen=True)
    class Config(LpBudget.Config):
        confidence: Annotated[float, Field(ge=0.5, le=1)] = 0.95
        rounds: PositiveInt = 3

    def _fit_probes(self, points: Array, data: TrainingData) -> tuple[Array, Array]:
        # C is chosen on the answers alone: held-out guesses would only reward agreeing with itself.
        weight, bias = super()._fit_probes(points, data)
        schema = data.schema
        for _ in range(self.config.rounds):
            probabilities = concept_probabilities(points @ weight + bias, schema)
            guesses = schema.most_probable(probabilities)
            chosen = schema.activations(guesses) == 1
            agrees = np.where(chosen, probabilities, (1 - probabilities) * schema.binary)
            confidence = np.add.reduceat(agrees, [own.start for own in schema.slices], axis=1)
            guesses[confidence < self.config.confidence] = UNKNOWN
            labels = np.where(data.annotations == UNKNOWN, guesses, data.annotations)
            weight, bias = Probes(points, labels, schema, data.device).fit(self._c)
        return weight, bias
