"""The independent CBM (Koh et al., 2020): its head is trained on true concepts."""

from dataclasses import dataclass, replace

import torch

from benchmark.methods._contract import About
from benchmark.methods._heads.common import PAPER_HEAD, HeadConfig
from benchmark.methods._heads.dense import fit_head
from benchmark.methods._neural.examples import Examples
from benchmark.methods._neural.method import NeuralMethod
from benchmark.methods._neural.scalar import ScalarBottleneck
from benchmark.methods._neural.start import Linear, fit_probes
from benchmark.methods._training.tensors import array


class IndependentNetwork(ScalarBottleneck):
    """Both halves are convex problems, so they are solved and need no training loop."""

    def fit(self, examples: Examples) -> None:
        probes, self.chosen["ridge"] = fit_probes(examples)
        probes.copy_to(self.concepts)

        # The head sees annotated images only. Gaps in their annotations hold the prediction.
        data, rows = examples.data, examples.annotated_rows
        with torch.no_grad():
            predicted = self.encode(examples.points[rows]).probabilities
            val_predicted = self.encode(examples.val_points).probabilities
        truth = self.corrected(predicted, examples.known[rows])
        annotated = replace(data, labels=data.labels[data.annotated_rows])
        head = fit_head(array(truth), array(val_predicted), annotated)
        Linear.of_head(head).copy_to(self.head)


class CbmIndependent(NeuralMethod):
    name = "cbm-independent"
    about = About(
        description="Linear concepts, under a head that learns from the true ones.",
        citation="Koh et al., 2020",
        presets=PAPER_HEAD,
    )
    network_type = IndependentNetwork
    has_linear_head = True

    @dataclass(frozen=True)
    class Config(NeuralMethod.Config, HeadConfig):
        pass
