"""The hybrid post-hoc CBM (Yuksekgonul et al., 2023): the label also reads the embedding."""

from dataclasses import dataclass, replace

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from benchmark.methods._contract import About
from benchmark.methods._neural.examples import Batch, Examples, Known
from benchmark.methods._neural.network import Bottleneck, InputLayer
from benchmark.methods._neural.training import TrainingConfig, train
from benchmark.methods.pcbm import Pcbm, PcbmNetwork


class HybridNetwork(PcbmNetwork):
    """A frozen post-hoc CBM, plus linear class logits that no correction reaches."""

    def add_layers(self) -> None:
        super().add_layers()
        self.residual = InputLayer(self.dimensions, self.classes)
        nn.init.zeros_(self.residual.weight)
        nn.init.zeros_(self.residual.bias)

    def encode(self, points: Tensor) -> Bottleneck:
        return replace(super().encode(points), carried=self.residual(points))

    def classify(self, bottleneck: Bottleneck, known: Known | None = None) -> Tensor:
        assert bottleneck.carried is not None
        return super().classify(bottleneck, known) + bottleneck.carried

    def fit(self, examples: Examples) -> None:
        super().fit(examples)
        self.encoder.requires_grad_(False)  # Post hoc: the concepts stay as they were fitted.
        self._ridge: float = self.config.residual_ridge / (2 * len(examples.points))
        train(self, self.loss, examples, self.config)

    def loss(self, batch: Batch) -> Tensor:
        task = cross_entropy(self.classify(self.encode(batch.points)), batch.labels)
        return task + self._ridge * self.residual.weight.square().sum()


class PcbmHybrid(Pcbm):
    name = "pcbm-h"
    about = About(
        description="pcbm, whose label also reads the embedding.",
        citation="Yuksekgonul et al., 2023",
    )
    network_type = HybridNetwork
    has_linear_head = False
    bypasses_concepts = True

    @dataclass(frozen=True)
    class Config(Pcbm.Config, TrainingConfig):
        input_learning_rate: PositiveFloat = 0.1
        residual_ridge: NonNegativeFloat = 0.03
        """The precision of a normal prior on each weight of the residual."""
