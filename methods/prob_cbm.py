"""The probabilistic CBM (Kim et al., 2023): concepts are Gaussians among learned anchors."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import nll_loss

from benchmark._common import Array
from benchmark.methods._contract import About, Inputs
from benchmark.methods._neural.examples import Batch, Examples, Known
from benchmark.methods._neural.method import NeuralMethod
from benchmark.methods._neural.network import BLOCK_ROWS, Bottleneck, InputLayer, Network
from benchmark.methods._neural.start import fit_probes, ridge_of
from benchmark.methods._neural.training import StartConfig, train
from benchmark.methods._training.tensors import array

_START_SCALE = 5.0
_START_SLOPE = _START_SCALE * math.sqrt(2)
"""The logit's change per radian, for a mean halfway between opposite anchors."""
_START_LOG_VARIANCE = -6.0
_LARGEST_LOG_VARIANCE = 10.0
_CLASS_SIZE = 64
_LEAST_SQUARE = 1e-6


def _lengths(embeddings: Tensor) -> Tensor:
    """(..., size, activations) to (..., 1, activations)."""
    return (embeddings.square().sum(dim=-2, keepdim=True) + _LEAST_SQUARE).sqrt()


def _unit(embeddings: Tensor) -> Tensor:
    return embeddings / _lengths(embeddings)


class ProbCbmNetwork(Network):
    """An activation's logit is scale · (‖z − absent‖ − ‖z − present‖), for its embedding z.

    Training samples z, and prediction uses its mean. A correction writes the true anchor.
    """

    centre: Tensor

    def add_layers(self) -> None:
        size, width = self._shape = self.config.embedding_size, self.layout.width
        self.mean = InputLayer(self.dimensions, width * size)
        self.log_variance = nn.Linear(self.dimensions, width * size)
        self.anchors = nn.Parameter(torch.zeros(2, size, width))
        self.log_scale = nn.Parameter(torch.tensor(math.log(_START_SCALE)))
        self.register_buffer("centre", torch.zeros(size, width))
        self.to_class = nn.Linear(width * size, _CLASS_SIZE)
        self.class_anchors = nn.Parameter(torch.randn(self.classes, _CLASS_SIZE))
        self.class_log_scale = nn.Parameter(torch.tensor(math.log(_START_SCALE)))

    def encode(self, points: Tensor) -> Bottleneck:
        means = self._means(points)
        logits = self._concept_logits(means)
        return Bottleneck(logits, self.layout.probabilities(logits), means)

    def vectors(self, bottleneck: Bottleneck) -> Tensor:
        assert bottleneck.carried is not None
        return bottleneck.carried.mT

    def classify(self, bottleneck: Bottleneck, known: Known | None = None) -> Tensor:
        return self._class_logits(self._anchored(self.vectors(bottleneck).mT, known))

    def uncertainties(self, points: Tensor) -> Tensor:
        """(images, concepts): the mean over its activations of the variances' geometric mean."""
        spreads = self._log_variances(points).mean(dim=1).exp()
        return self.layout.totals(spreads) / self.layout.totals(torch.ones_like(spreads))

    def fit(self, examples: Examples) -> None:
        """First the concepts. Then the classes, whose loss does not reach the concepts."""
        if self.config.start == "probe":
            self._start_from_probes(examples)
        else:
            self.chosen["ridge"] = ridge_of(examples)
            nn.init.normal_(self.anchors)
            nn.init.constant_(self.log_variance.bias, _START_LOG_VARIANCE)
            nn.init.normal_(self.mean.bias, std=self.config.embedding_size**-0.5)
        train(self, self.concept_stage_loss, examples, self.config, concepts_only=True)
        # Uncentred, the embeddings' large common part keeps the head at the commonest class.
        with torch.no_grad():
            self.centre = self._means(examples.points[examples.annotated_rows]).mean(dim=0)
        class_stage = replace(self.config, learning_rate=self.config.class_learning_rate)
        train(self, self.class_stage_loss, examples, class_stage)

    def concept_stage_loss(self, batch: Batch) -> Tensor:
        """Log loss of the mean probability + β · KL from N(0, I) + the probes' ridge."""
        means = self._means(batch.points)
        log_variances = self._log_variances(batch.points)
        logits = self._concept_logits(self._samples(means, log_variances))
        log_likelihoods = -self.layout.log_losses(logits, batch.known.values)
        losses = math.log(len(logits)) - log_likelihoods.logsumexp(dim=0)
        misfit = (losses * batch.known.concepts).sum() / batch.known.concepts.sum()
        divergence = (means.square() + log_variances.exp() - log_variances - 1).sum(dim=1) / 2
        penalty = self.chosen["ridge"] * (self._slopes() + self.log_variance.weight.square().sum())
        kl_weight: float = self.config.kl_weight
        return misfit + kl_weight * divergence.mean() + penalty

    def class_stage_loss(self, batch: Batch) -> Tensor:
        """Log loss of the mean softmax. Some samples have all annotated concepts corrected."""
        with torch.no_grad():
            samples = self._samples(self._means(batch.points), self._log_variances(batch.points))
            replaced = torch.rand_like(samples[:, :, 0, :1]) < self.config.replacement
            samples = self._anchored(samples, batch.known.only(replaced))
        log_probabilities = self._class_logits(samples).log_softmax(dim=2)
        return nll_loss(log_probabilities.logsumexp(dim=0), batch.labels) + math.log(len(samples))

    def _slopes(self) -> Tensor:
        """Σ 2 · scale² · ‖weight‖² / ‖bias‖²: the squared lengths of the equivalent probes."""
        weights = self.mean.weight.square().sum(dim=1).view(self._shape).sum(dim=0)
        biases = self.mean.bias.square().view(self._shape).sum(dim=0)
        return 2 * self.log_scale.mul(2).exp() * (weights / biases).sum()

    def _means(self, points: Tensor) -> Tensor:
        return _unit(self.mean(points).unflatten(1, self._shape))

    def _log_variances(self, points: Tensor) -> Tensor:
        values: Tensor = self.log_variance(points).unflatten(1, self._shape)
        return values.clamp(max=_LARGEST_LOG_VARIANCE)

    def _samples(self, means: Tensor, log_variances: Tensor) -> Tensor:
        noise = torch.randn(self.config.samples, *means.shape, device=means.device)
        return means + (log_variances / 2).exp() * noise

    def _concept_logits(self, embeddings: Tensor) -> Tensor:
        absent, present = _unit(self.anchors)
        nearer = _lengths(embeddings - absent) - _lengths(embeddings - present)
        return self.log_scale.exp() * nearer.squeeze(dim=-2)

    def _anchored(self, embeddings: Tensor, known: Known | None) -> Tensor:
        if known is None:
            return embeddings
        absent, present = _unit(self.anchors)
        true_anchors = torch.lerp(absent, present, known.values[:, None])
        return embeddings.lerp(true_anchors, self.layout.spread(known.concepts).unsqueeze(dim=-2))

    def _class_logits(self, embeddings: Tensor) -> Tensor:
        """Minus a scale times the root-mean-square distance to each class's anchor."""
        points = self.to_class((embeddings - self.centre).flatten(-2))
        anchors = self.class_anchors
        squares = points.square().sum(dim=-1, keepdim=True) + anchors.square().sum(dim=1)
        distances = (squares - 2 * points @ anchors.T).clamp(min=_LEAST_SQUARE).sqrt()
        logits: Tensor = -self.class_log_scale.exp() * distances / math.sqrt(_CLASS_SIZE)
        return logits

    def _start_from_probes(self, examples: Examples) -> None:
        """Anchors at ±axis 0. A mean lies on axis 1, and the probe's logit tilts it towards one."""
        probes, self.chosen["ridge"] = fit_probes(examples)
        weight = self.mean.weight.detach().zero_().view(*self._shape, -1)
        bias = self.mean.bias.detach().zero_().view(self._shape)
        weight[0] = probes.weight / _START_SLOPE
        bias[0] = probes.bias / _START_SLOPE
        bias[1] = 1
        absent, present = self.anchors.detach()
        absent[0], present[0] = -1, 1
        nn.init.zeros_(self.log_variance.weight)
        nn.init.constant_(self.log_variance.bias, _START_LOG_VARIANCE)


class ProbCbm(NeuralMethod):
    name = "prob-cbm"
    about = About(
        description="A Gaussian embedding for each concept.",
        citation="Kim et al., 2023",
        presets={"paper": {"start": "random", "embedding_size": 16, "samples": 50}},
    )
    network_type = ProbCbmNetwork

    @dataclass(frozen=True)
    class Config(NeuralMethod.Config, StartConfig):
        learning_rate: PositiveFloat = 0.002
        class_learning_rate: PositiveFloat = 0.05
        input_learning_rate: PositiveFloat = 3e-4
        embedding_size: Annotated[int, Field(ge=2)] = 4
        samples: PositiveInt = 2
        kl_weight: NonNegativeFloat = 5e-5
        """β."""
        replacement: Annotated[float, Field(ge=0, le=1)] = 0.5
        """The chance that a sample's annotated concepts are replaced by their true anchors."""

    @torch.no_grad()
    def correction_order(self, inputs: Inputs) -> Callable[[Array], Array]:
        assert isinstance(self.network, ProbCbmNetwork)
        blocks = self.network.encoder(inputs).split(BLOCK_ROWS)
        priorities = array(torch.cat([self.network.uncertainties(each) for each in blocks]))
        return lambda known: priorities
