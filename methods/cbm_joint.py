"""The joint CBM (Koh et al., 2020): the task's loss also trains the concept layer."""

from dataclasses import dataclass

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn.functional import cross_entropy

from benchmark.methods._contract import About
from benchmark.methods._heads.common import HeadConfig
from benchmark.methods._neural.examples import Batch, Examples
from benchmark.methods._neural.method import NeuralMethod
from benchmark.methods._neural.scalar import ScalarBottleneck
from benchmark.methods._neural.start import start_linear_cbm
from benchmark.methods._neural.training import StartConfig, train


class JointNetwork(ScalarBottleneck):
    def fit(self, examples: Examples) -> None:
        self.chosen["ridge"] = start_linear_cbm(self, self.concepts, self.head, examples)
        train(self, self.loss, examples, self.config)

    def loss(self, batch: Batch) -> Tensor:
        """Task loss + λ · (concept loss + ridge · ‖concept weights‖²)."""
        logits = self.concepts(batch.points)
        task = cross_entropy(self.head(self.layout.probabilities(logits)), batch.labels)
        penalty = self.chosen["ridge"] * self.concepts.weight.square().sum()
        weight: float = self.config.concept_weight
        return task + weight * (self.concept_loss(logits, batch.known) + penalty)


class CbmJoint(NeuralMethod):
    name = "cbm-joint"
    about = About(
        description="Linear concepts and their head, trained together.",
        citation="Koh et al., 2020",
        presets={"paper": {"start": "random", "head": "paper"}},
    )
    network_type = JointNetwork
    has_linear_head = True

    @dataclass(frozen=True)
    class Config(NeuralMethod.Config, StartConfig, HeadConfig):
        learning_rate: PositiveFloat = 0.03
        input_learning_rate: PositiveFloat = 0.05
        concept_weight: NonNegativeFloat = 1.0
        """λ."""
