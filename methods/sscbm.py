"""The semi-supervised CBM (Hu et al., 2025): a CEM that is also aligned with pseudo-labels."""

from dataclasses import dataclass

from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from benchmark.methods._concepts.pseudo_labels import neighbour_labels
from benchmark.methods._contract import About
from benchmark.methods._neural.examples import Batch, Examples, Known
from benchmark.methods._neural.network import Bottleneck, InputLayer
from benchmark.methods.cem import Cem, CemNetwork


class SscbmNetwork(CemNetwork):
    def add_layers(self) -> None:
        super().add_layers()
        self.project = InputLayer(self.dimensions, self.config.embedding_size)

    def fit(self, examples: Examples) -> None:
        data, count = examples.data, self.config.neighbours
        guesses = neighbour_labels(examples.points, data.annotations, data.schema, count)
        firsts = [columns.start for columns in data.schema.slices]
        self._pseudo_labels = Known(guesses.nan_to_num(), (~guesses[:, firsts].isnan()).float())
        super().fit(examples)
        del self._pseudo_labels  # A row for each training image, and no part of the model.

    def loss(self, bottleneck: Bottleneck, batch: Batch) -> Tensor:
        """CEM's loss + that of ⟨projected image, concept vector⟩ against the pseudo-labels."""
        logits = (self.mixtures(bottleneck) * self.project(batch.points)[:, :, None]).sum(dim=1)
        alignment = self.concept_loss(logits, self._pseudo_labels[batch.rows])
        weight: float = self.config.alignment_weight
        return super().loss(bottleneck, batch) + weight * alignment


class Sscbm(Cem):
    name = "sscbm"
    about = About(
        description="A CEM that also learns from pseudo-labels.",
        citation="Hu et al., 2025",
        presets={"paper": {"start": "random", "embedding_size": 32}},
    )
    network_type = SscbmNetwork

    @dataclass(frozen=True)
    class Config(Cem.Config):
        neighbours: PositiveInt = 3
        alignment_weight: NonNegativeFloat = 0.5
