"""VH-CBM (Debole et al., 2026): a few expert labels, spread through frozen embeddings by GPs."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods._concepts.layout import concept_probabilities
from benchmark.methods._concepts.true_scores import TrueScores
from benchmark.methods._contract import About, Head, Inputs, Prediction, TrainingData
from benchmark.methods._gp.closed_form import ClosedFormGp
from benchmark.methods._gp.scores import ScoreDistribution
from benchmark.methods._heads.common import PAPER_HEAD, HeadConfig, has_paper_head
from benchmark.methods._heads.dense import fit_head
from benchmark.methods._heads.sampled import (
    expected_task_probabilities,
    fit_sampled_head,
    prediction_draws,
)
from benchmark.methods._method import SAME_PROBABILITY, Corrector, Method, correction_scores
from benchmark.methods._state import State
from benchmark.methods._training.scaling import Standardiser
from benchmark.methods._training.tensors import array, gp_device
from benchmark.metrics import least_confidence

if TYPE_CHECKING:
    from benchmark.methods._gp.variational import VariationalGp

_BLOCK_ROWS = 2_048
MOST_TRAINING_IMAGES, MOST_VALIDATION_IMAGES = 65_536, 16_384


def _thinned(data: TrainingData) -> TrainingData:
    """Very large splits cut to a seeded sample, which keeps every annotated image."""
    random = np.random.RandomState(data.seed)
    if len(data.train) > MOST_TRAINING_IMAGES:
        sample = random.permutation(len(data.train))[:MOST_TRAINING_IMAGES]
        rows = np.union1d(sample, data.annotated_rows)
        train = data.train.select(rows)
        annotations = data.annotations[rows]
        data = replace(data, train=train, labels=data.labels[rows], annotations=annotations)
    if len(data.val) > MOST_VALIDATION_IMAGES:
        rows, val = data.val._sample(MOST_VALIDATION_IMAGES, random)
        data = replace(data, val=val, val_labels=data.val_labels[rows])
    return data


class VhCbm(Method):
    """What the variants share. Each says how to fit the GPs, and may move their `_points`."""

    _gp: "ClosedFormGp | VariationalGp"
    _draws = 0
    """Of the scores, for the paper's head. The common one reads their mean."""

    def fit(self, data: TrainingData) -> None:
        self._schema = data.schema
        self._device = gp_device(data.device)
        data = _thinned(data)
        # 1. Standardise and normalise the embeddings.
        self._scaler = Standardiser.fit(data.train.embeddings)
        # 2. Fit a GP per concept to the annotated images.
        self._gp = self._fit_gp(data)
        # 3. Fit the task head to the GPs' scores for the training images.
        self._fit_head(self._training_scores(data), data)

    @abstractmethod
    def _fit_gp(self, data: TrainingData) -> "ClosedFormGp | VariationalGp": ...

    def _training_scores(self, data: TrainingData) -> ScoreDistribution:
        return self._scores_for_head(data.train)

    def _scores_for_head(self, inputs: Inputs) -> ScoreDistribution:
        """Only the paper's head reads their variances, which cost more than the means."""
        gp = self._gp
        if isinstance(gp, ClosedFormGp) and not has_paper_head(self.config):
            gp = replace(gp, spread=0.0)
        return self._scores_under(gp, inputs)

    def _fit_head(self, train: ScoreDistribution, data: TrainingData) -> None:
        val = self._scores_for_head(data.val)
        if has_paper_head(self.config):
            self.head = fit_sampled_head(train, val, data)
            self._draws = prediction_draws(self.head)
        else:
            self.head = fit_head(array(train.mean), array(val.mean), data)

    def _task_probabilities(self, scores: ScoreDistribution) -> Array:
        assert self.head is not None
        if self._draws:
            return expected_task_probabilities(scores, self.head, self._draws)
        return self.head.probabilities(array(scores.mean))

    def _points(self, inputs: Inputs) -> Tensor:
        """(images, dimensions): where the GPs' kernel sees the images."""
        return torch.from_numpy(self._scaler.to_sphere(inputs.embeddings)).to(self._device)

    def score_distribution(self, inputs: Inputs) -> ScoreDistribution:
        """The GPs' posterior over each image's concept scores."""
        return self._scores_under(self._gp, inputs)

    def _scores_under(
        self, gp: "ClosedFormGp | VariationalGp", inputs: Inputs
    ) -> ScoreDistribution:
        blocks = np.split(np.arange(len(inputs)), range(_BLOCK_ROWS, len(inputs), _BLOCK_ROWS))
        parts = [gp.predict(self._points(inputs.select(rows))) for rows in blocks]
        return ScoreDistribution.join(parts)

    def score_std(self, inputs: Inputs) -> Array:
        return array(self.score_distribution(inputs).std)

    def predict(self, inputs: Inputs) -> Prediction:
        scores = self.score_distribution(inputs)
        probabilities = array(scores.probabilities())
        return Prediction(
            concept_scores=array(scores.mean),
            concept_probabilities=probabilities,
            concept_decisions=self._decisions(probabilities),
            task_probabilities=self._task_probabilities(scores),
        )

    def _decisions(self, probabilities: Array) -> Array | None:
        """None for each concept's most probable value."""
        return None

    def corrector(self, inputs: Inputs) -> Corrector:
        if self.common_head is not None:
            return super().corrector(inputs)
        scores = self.score_distribution(inputs)
        true = correction_scores(self)
        return lambda known: self._task_probabilities(scores.corrected(known, true))

    def _certain_scores(self, schema: Schema, scores: Array, probabilities: Array) -> TrueScores:
        return TrueScores.of_logits(schema)

    def _head_decides(self, inputs: Inputs, prediction: Prediction) -> bool:
        # It does, averaged over sampled scores, unless a subclass predicts in its own way.
        return type(self).predict is VhCbm.predict or np.allclose(
            VhCbm.predict(self, inputs).task_probabilities,
            prediction.task_probabilities,
            atol=SAME_PROBABILITY,
        )

    def uncertainty(self, inputs: Inputs, schema: Schema) -> Array:
        gp = self._gp
        if isinstance(gp, ClosedFormGp):
            # Rules rank many nearly certain answers, and approximate variances reorder those.
            gp = replace(gp, exact_variances=True)
        probabilities = self._scores_under(gp, inputs).probabilities()
        return least_confidence(array(probabilities), schema.owners)

    def posterior_samples(self, inputs: Inputs, draws: int, seed: int) -> Array:
        latent = self._gp.latent_samples(self._points(inputs), draws, seed).flatten(0, 1)
        probabilities = concept_probabilities(array(self._gp.mixing.scores(latent)), self._schema)
        return probabilities.reshape(draws, len(inputs), self._schema.width)

    def details(self) -> dict[str, Any]:
        return {**self._gp.details(), "device": self._device}

    def get_state(self) -> State:
        assert self.head is not None
        draws = {"draws": np.array([self._draws])}
        return State(self._gp.state() | vars(self._scaler) | vars(self.head) | draws)

    def set_state(self, state: State, schema: Schema, classes: tuple[str, ...]) -> None:
        arrays, self._schema = state.arrays, schema
        self._scaler = Standardiser(arrays["mean"], arrays["scale"])
        self._device = "cpu"
        solver = ClosedFormGp if "points" in arrays else _variational_gp()
        self._gp = solver.from_state(arrays, schema)
        self.head = Head(arrays["weight"], arrays["bias"])
        self._draws = int(arrays["draws"].item())


def _variational_gp() -> "type[VariationalGp]":
    """Imported only when wanted, since GPyTorch is slow to load."""
    from benchmark.methods._gp.variational import VariationalGp

    return VariationalGp


class VhCbmRandom(VhCbm):
    name = "vh-cbm-random"
    about = About(
        description="A Gaussian process for each concept, on frozen embeddings.",
        citation="Debole et al., 2026",
        family="vh-cbm",
        is_quick=True,
        presets=PAPER_HEAD,
    )
    uses_gpu: ClassVar = {"solver": "svgp"}

    @dataclass(frozen=True)
    class Config(HeadConfig):
        solver: Literal["closed-form", "svgp"] = "closed-form"
        svgp_steps: PositiveInt = 8_000

    def _fit_gp(self, data: TrainingData) -> "ClosedFormGp | VariationalGp":
        rows = data.annotated_rows
        labelled = self._points(data.train.select(rows)), data.annotations[rows], data.schema
        if self.config.solver == "svgp":
            return _variational_gp().fit(*labelled, self.config.svgp_steps)
        return ClosedFormGp.fit(*labelled)


class VhCbmActive(VhCbmRandom):
    name = "vh-cbm-active"
    about = About(
        description="vh-cbm-random, which asks where it is least sure.",
        citation="Debole et al., 2026",
        family="vh-cbm",
        is_quick=True,
        presets=PAPER_HEAD,
    )
    acquisition = "uncertainty"
