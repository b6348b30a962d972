"""The stochastic CBM (Vandenhirtz et al., 2024), with one covariance for all images."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from scipy.special import chdtri
from torch import Tensor, nn
from torch.nn.functional import nll_loss, softplus

from benchmark.methods._contract import About
from benchmark.methods._neural.examples import Batch, Examples, Known
from benchmark.methods._neural.method import NeuralMethod
from benchmark.methods._neural.network import Bottleneck, InputLayer, Network
from benchmark.methods._neural.start import start_linear_cbm
from benchmark.methods._neural.training import StartConfig, train
from benchmark.methods._training.tensors import tensor

_LEAST_SPREAD = 1e-2
_FRANK_WOLFE_STEPS = 8


def _stratified(draws: int, columns: int) -> Tensor:
    """(draws, 1, columns): each column holds the midpoints of equal parts of (0, 1), shuffled."""
    return (torch.rand(draws, 1, columns).argsort(dim=0) + 0.5) / draws


class ScbmNetwork(Network):
    """Logits η ~ N(μ(image), LLᵀ). The head reads 0/1 concepts that are drawn from them.

    A correction chooses logits for the known concepts, and conditions the others on them.
    """

    normals: Tensor
    uniforms: Tensor
    radii: Tensor

    def add_layers(self) -> None:
        width, draws = self.layout.width, self.config.prediction_samples
        self.mean = InputLayer(self.dimensions, width)
        self.triangle = nn.Parameter(torch.zeros(width, width))
        self.head = nn.Linear(width, self.classes)
        # All images are predicted with the same draws, so none depends on the others.
        self.register_buffer("normals", torch.special.ndtri(_stratified(draws, width)))
        self.register_buffer("uniforms", _stratified(draws, self.layout.concepts))
        quantiles = chdtri(np.arange(1, width + 1), 1 - self.config.confidence)
        self.register_buffer("radii", tensor(np.sqrt(np.append(0, quantiles))), persistent=False)

    def factor(self) -> Tensor:
        """L."""
        spreads = softplus(self.triangle.diagonal()) + _LEAST_SPREAD
        return self.triangle.tril(-1) + spreads.diag()

    def encode(self, points: Tensor) -> Bottleneck:
        means = self.mean(points)
        return Bottleneck(means, self.layout.probabilities(self.sampled_logits(means)).mean(dim=0))

    def classify(self, bottleneck: Bottleneck, known: Known | None = None) -> Tensor:
        probabilities = self.layout.probabilities(self.sampled_logits(bottleneck.scores, known))
        concepts = self.layout.sample(probabilities, self.uniforms)
        return self._log_mean_softmax(self.corrected(concepts, known))

    def sampled_logits(self, means: Tensor, known: Known | None = None) -> Tensor:
        """(draws, images, activations). With the set S known, the rest is drawn given η_S."""
        factor = self.factor()
        noise = self.normals @ factor.T
        if known is None:
            return means + noise
        covariance = factor @ factor.T
        in_set = self.layout.spread(known.concepts)
        # Matheron's rule: noise − Σ[:, S] Σ[S, S]⁻¹ noise[S] has the conditional covariance. Each
        # image's Σ[S, S] is padded with the identity, so that all can be solved together.
        blocks = covariance * in_set[:, :, None] * in_set[:, None] + (1 - in_set).diag_embed()
        solved = torch.linalg.solve_ex(blocks, (noise * in_set).permute(1, 2, 0)).result
        noise = noise - solved.permute(2, 0, 1) @ covariance
        logits: Tensor = means + self._shift(means, known.values, in_set, covariance) + noise
        return logits

    def _shift(self, means: Tensor, truth: Tensor, in_set: Tensor, covariance: Tensor) -> Tensor:
        """The mean's move Σα, for the α on S that makes the true values most likely.

        η_S stays in its confidence region, αᵀΣα ≤ χ²(|S|). Frank–Wolfe steps towards the point of
        that ellipsoid which lies furthest along the log likelihood's gradient.
        """
        radius = self.radii[in_set.sum(dim=1, keepdim=True).long()]
        shift = torch.zeros_like(means)
        for step in range(_FRANK_WOLFE_STEPS):
            gradient = in_set * (truth - self.layout.probabilities(means + shift))
            direction = gradient @ covariance
            length = (direction * gradient).sum(dim=1, keepdim=True).clamp(min=1e-8).sqrt()
            shift = shift.lerp(radius * direction / length, 2 / (step + 2))
        return shift

    def fit(self, examples: Examples) -> None:
        self.chosen["ridge"] = start_linear_cbm(self, self.mean, self.head, examples)
        self._annotations = float(examples.known.concepts.sum())
        train(self, self.loss, examples, self.config)

    def loss(self, batch: Batch) -> Tensor:
        """Task loss + λ · (−log of the mean joint likelihood of an image's concepts + priors)."""
        means = self.mean(batch.points)
        draws = self.config.samples
        normals = torch.randn(draws // 2, *means.shape, device=means.device)
        noise = normals @ self.factor().T
        logits = means + torch.cat([noise, -noise])

        known = batch.known[batch.annotated]
        losses = self.layout.log_losses(logits[:, batch.annotated], known.values) * known.concepts
        log_likelihoods = losses.sum(dim=2).neg().logsumexp(dim=0) - math.log(len(logits))
        misfit = -log_likelihoods.sum() / known.concepts.sum()
        penalty = self.chosen["ridge"] * self.mean.weight.square().sum()
        prior_precision: float = self.config.covariance_ridge / self._annotations
        penalty = penalty + prior_precision * self.triangle.tril(-1).square().sum() / 2

        probabilities = self.layout.probabilities(logits)
        uniforms = torch.rand_like(logits[:, :, : self.layout.concepts])
        concepts = self.layout.sample(probabilities.detach(), uniforms)
        straight_through = concepts + probabilities - probabilities.detach()
        task = nll_loss(self._log_mean_softmax(straight_through), batch.labels)
        weight: float = self.config.concept_weight
        return task + weight * (misfit + penalty)

    def _log_mean_softmax(self, concepts: Tensor) -> Tensor:
        logits: Tensor = self.head(concepts)
        return logits.log_softmax(dim=2).logsumexp(dim=0) - math.log(len(concepts))


class Scbm(NeuralMethod):
    name = "scbm"
    about = About(
        description="Correlated concepts, so that one correction moves the others.",
        citation="Vandenhirtz et al., 2024",
        presets={"paper": {"start": "random", "samples": 100, "prediction_samples": 100}},
    )
    network_type = ScbmNetwork

    @dataclass(frozen=True)
    class Config(NeuralMethod.Config, StartConfig):
        learning_rate: PositiveFloat = 0.03
        input_learning_rate: PositiveFloat = 0.04
        concept_weight: NonNegativeFloat = 2.0
        """λ."""
        samples: Annotated[int, Field(ge=2, multiple_of=2)] = 8
        prediction_samples: PositiveInt = 32
        covariance_ridge: NonNegativeFloat = 1.0
        """The precision of a normal prior on each entry of L below the diagonal."""
        confidence: Annotated[float, Field(gt=0, lt=1)] = 0.99
        """The level of the region within which a correction may move the logits."""
