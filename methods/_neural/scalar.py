"""The original bottleneck: one probability for each activation, under a linear head."""

from torch import Tensor, nn

from benchmark.methods._neural.examples import Known
from benchmark.methods._neural.network import Bottleneck, InputLayer, Network


class ScalarBottleneck(Network):
    """A correction writes 0 or 1 in place of the probability."""

    def add_layers(self) -> None:
        self.concepts = InputLayer(self.dimensions, self.layout.width)
        self.head = nn.Linear(self.layout.width, self.classes)

    def encode(self, points: Tensor) -> Bottleneck:
        probabilities = self.layout.probabilities(self.concepts(points))
        return Bottleneck(scores=probabilities, probabilities=probabilities)

    def concept_scores(self, bottleneck: Bottleneck) -> Tensor:
        return bottleneck.scores

    def classify(self, bottleneck: Bottleneck, known: Known | None = None) -> Tensor:
        logits: Tensor = self.head(self.corrected(bottleneck.probabilities, known))
        return logits
