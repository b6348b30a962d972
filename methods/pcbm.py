"""The post-hoc CBM (Yuksekgonul et al., 2023): distances to SVMs' planes, under a sparse head."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from benchmark.methods._concepts.true_scores import TrueScores
from benchmark.methods._contract import About
from benchmark.methods._heads.common import PAPER_HEAD
from benchmark.methods._heads.sparse import SparseHeadConfig, fit_sparse_head
from benchmark.methods._neural.examples import Examples, Known
from benchmark.methods._neural.method import NeuralMethod
from benchmark.methods._neural.network import Bottleneck, Network
from benchmark.methods._neural.start import Linear
from benchmark.methods._solvers.svm import fit_svms
from benchmark.methods._training.tensors import array, tensor


class PcbmNetwork(Network):
    """A score is (w·h + b) / ‖w‖. A correction writes the score of probability 0.99."""

    calibration: Tensor
    true_scores: Tensor

    def add_layers(self) -> None:
        width = self.layout.width
        self.distances = nn.Linear(self.dimensions, width).requires_grad_(False)
        self.head = nn.Linear(width, self.classes).requires_grad_(False)
        self.register_buffer("calibration", torch.zeros(2, width))
        self.register_buffer("true_scores", torch.zeros(2, width))

    def encode(self, points: Tensor) -> Bottleneck:
        scores = self.distances(points)
        slopes, intercepts = self.calibration
        return Bottleneck(scores, self.layout.probabilities(slopes * scores + intercepts))

    def concept_scores(self, bottleneck: Bottleneck) -> Tensor:
        return bottleneck.scores

    def classify(self, bottleneck: Bottleneck, known: Known | None = None) -> Tensor:
        scores = bottleneck.scores
        if known is not None:
            absent, present = self.true_scores
            written = Known(absent.lerp(present, known.values), known.concepts)
            scores = self.corrected(scores, written)
        logits: Tensor = self.head(scores)
        return logits

    def fit(self, examples: Examples) -> None:
        data = examples.data
        points = array(examples.points[examples.annotated_rows])
        annotations = data.annotations[data.annotated_rows]
        svms = fit_svms(points, annotations, data.schema, data.device, data.seed)
        self.chosen["c"] = svms.c
        parts = svms.weight.T, svms.bias, svms.slope, svms.intercept
        weight, bias, slope, intercept = (tensor(part, data.device) for part in parts)
        present = examples.known.values
        absent = self.layout.spread(examples.known.concepts) - present

        # An activation that was seen with one value only has no plane, and a score of 0.
        lengths = weight.norm(dim=1)
        has_plane = present.any(dim=0) & absent.any(dim=0) & (lengths > 0)
        scale = torch.where(has_plane, 1 / lengths, 0)
        planes = Linear(weight * scale[:, None], bias * scale)
        planes.copy_to(self.distances)
        intercepts = intercept + slope * bias * ~has_plane
        self.calibration = torch.stack([slope * lengths, intercepts])

        scores = planes(examples.points)
        probabilities = self.encode(examples.points).probabilities
        true = TrueScores.infer(data.schema, array(scores), array(probabilities))
        self.true_scores = tensor(np.stack([true.absent, true.present]), scores.device)
        head = fit_sparse_head(array(scores), data, self.config)
        Linear.of_head(head).copy_to(self.head)


class Pcbm(NeuralMethod):
    name = "pcbm"
    about = About(
        description="An SVM for each concept, under a sparse head.",
        citation="Yuksekgonul et al., 2023",
        presets=PAPER_HEAD,
    )
    network_type: ClassVar[type[Network]] = PcbmNetwork
    has_linear_head = True

    @dataclass(frozen=True)
    class Config(NeuralMethod.Config, SparseHeadConfig):
        pass
