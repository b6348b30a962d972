"""The concept embedding model (Espinosa Zarlenga et al., 2022), trained with RandInt."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, leaky_relu

from benchmark.methods._contract import About
from benchmark.methods._neural.examples import Batch, Examples, Known
from benchmark.methods._neural.method import NeuralMethod
from benchmark.methods._neural.network import Bottleneck, InputLayer, Network
from benchmark.methods._neural.start import fit_probes, fit_start_head, ridge_of
from benchmark.methods._neural.training import StartConfig, train

_LEAK = 0.01
_PRESENT, _ABSENT = 0, 1
_LOGIT_UNIT, _PROBABILITY_UNIT = 0, 1
_START_SPREAD = 0.1


class CemNetwork(Network):
    """Each activation has embeddings e⁺ and e⁻, scored to give p. The head reads p·e⁺ + (1 − p)·e⁻.

    A correction sets p to 0 or 1 in that mixture.
    """

    shares_scorer: ClassVar[bool] = True

    def add_layers(self) -> None:
        width, size = self.layout.width, self.config.embedding_size
        # Activations come last, where they make the longest runs for elementwise work.
        self._shape = 2, size, width
        self.embed = InputLayer(self.dimensions, width * 2 * size)
        self.scorer = nn.Parameter(torch.zeros(2, size, 1 if self.shares_scorer else width))
        self.head = nn.Linear(width * size, self.classes)

    def encode(self, points: Tensor) -> Bottleneck:
        embeddings = leaky_relu(self.embed(points), _LEAK).unflatten(1, self._shape)
        logits = (embeddings * self.scorer).sum(dim=(1, 2))
        return Bottleneck(logits, self.layout.probabilities(logits), embeddings)

    def mixtures(self, bottleneck: Bottleneck, known: Known | None = None) -> Tensor:
        """(images, size, activations)."""
        assert bottleneck.carried is not None
        present, absent = bottleneck.carried.unbind(dim=1)
        probabilities = self.corrected(bottleneck.probabilities, known)
        return absent + probabilities[:, None] * (present - absent)

    def vectors(self, bottleneck: Bottleneck) -> Tensor:
        return self.mixtures(bottleneck).mT

    def classify(self, bottleneck: Bottleneck, known: Known | None = None) -> Tensor:
        logits: Tensor = self.head(self.mixtures(bottleneck, known).flatten(1))
        return logits

    def fit(self, examples: Examples) -> None:
        if self.config.start == "probe":
            self._start_as_sequential_cbm(examples)
        else:
            self.chosen["ridge"] = ridge_of(examples)
            nn.init.normal_(self.scorer, std=(2 * self.config.embedding_size) ** -0.5)
        train(
            self, lambda batch: self.loss(self.encode(batch.points), batch), examples, self.config
        )

    def loss(self, bottleneck: Bottleneck, batch: Batch) -> Tensor:
        """Task loss, with annotated concepts corrected at random, + the concepts' term."""
        chosen = torch.rand_like(batch.known.concepts) < self.config.randint
        task = cross_entropy(self.classify(bottleneck, batch.known.only(chosen)), batch.labels)
        return task + self.concept_term(bottleneck, batch)

    def concept_term(self, bottleneck: Bottleneck, batch: Batch) -> Tensor:
        """λ · (concept loss + ridge · Σ slope²), with slope = Σ |scorer| · ‖unit's weights‖ / 2.

        At the start a slope is the length of the probe's weights, so their ridge carries over.
        """
        lengths = torch.linalg.vector_norm(self.embed.weight, dim=1).view(self._shape)
        slopes: Tensor = (lengths * self.scorer.abs()).sum(dim=(0, 1)) / 2
        penalty = self.chosen["ridge"] * slopes.square().sum()
        weight: float = self.config.concept_weight
        return weight * (self.concept_loss(bottleneck.scores, batch.known) + penalty)

    def _start_as_sequential_cbm(self, examples: Examples) -> None:
        """One unit of the embeddings gives the probe's logit, and one hands p to the head."""
        probes, self.chosen["ridge"] = fit_probes(examples)
        head = fit_start_head(self.layout.probabilities(probes(examples.points)), examples)
        weight = self.embed.weight.detach().view(*self._shape, -1)
        bias = self.embed.bias.detach().view(self._shape)
        weight.normal_(std=_START_SPREAD)
        bias.uniform_(0, _START_SPREAD)

        # LeakyReLU(z) − LeakyReLU(−z) = (1 + leak) · z
        for half, sign in ((_PRESENT, 1), (_ABSENT, -1)):
            weight[half, _LOGIT_UNIT] = sign * probes.weight
            bias[half, _LOGIT_UNIT] = sign * probes.bias
            self.scorer.detach()[half, _LOGIT_UNIT] = sign / (1 + _LEAK)

        weight[:, _PROBABILITY_UNIT] = 0
        bias[_PRESENT, _PROBABILITY_UNIT] = 1
        bias[_ABSENT, _PROBABILITY_UNIT] = 0
        head_weight = self.head.weight.detach().zero_().view(self.classes, -1, self.layout.width)
        head_weight[:, _PROBABILITY_UNIT] = head.weight
        self.head.bias.detach().copy_(head.bias)


class Cem(NeuralMethod):
    name = "cem"
    about = About(
        description="A vector for each concept, in place of one score.",
        citation="Espinosa Zarlenga et al., 2022",
        presets={"paper": {"start": "random", "embedding_size": 16}},
    )
    network_type: ClassVar[type[Network]] = CemNetwork

    @dataclass(frozen=True)
    class Config(NeuralMethod.Config, StartConfig):
        learning_rate: PositiveFloat = 0.01
        concept_weight: NonNegativeFloat = 1.0
        """λ."""
        embedding_size: Annotated[int, Field(ge=2)] = 8
        randint: Annotated[float, Field(ge=0, le=1)] = 0.25
        """The chance that an annotated concept is corrected in a training step."""
