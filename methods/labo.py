"""LaBo (Yang et al., 2023): each class is a softmax-weighted mean of image-text similarities."""

from dataclasses import dataclass

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch.nn.functional import cross_entropy

from benchmark._common import Array
from benchmark.methods._contract import About, Head, Inputs, Need, TrainingData
from benchmark.methods._heads.common import PAPER_HEAD, HeadConfig
from benchmark.methods._label_free import Calibrated, LabelFree, cosines
from benchmark.methods._training.stopping import EarlyStopping
from benchmark.methods._training.tensors import array, tensor

_SCALE = 100
_STEPS_PER_CHECK = 25


class Labo(LabelFree):
    name = "labo"
    about = About(
        description="Each class is a weighted mean of similarities to texts.",
        citation="Yang et al., 2023",
        presets=PAPER_HEAD,
    )
    needs = frozenset({Need.IMAGE_EMBEDDINGS, Need.TEXT_EMBEDDINGS})

    @dataclass(frozen=True)
    class Config(HeadConfig):
        learning_rate: PositiveFloat = 0.05
        steps: PositiveInt = 2_000

    def fit(self, data: TrainingData) -> None:
        self._texts = data.text_embeddings
        train = tensor(self._remember(data), data.device), tensor(data.labels, data.device)
        val = tensor(self._scores(data.val), data.device), tensor(data.val_labels, data.device)
        layer = torch.nn.Linear(
            data.schema.width, len(data.classes), bias=False, device=data.device
        )

        def loss(scores: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
            return cross_entropy(scores @ layer.weight.softmax(dim=1).T, labels)

        optimiser = torch.optim.Adam(layer.parameters(), self.config.learning_rate)
        stopping = EarlyStopping(layer, patience=8)
        for step in range(self.config.steps):
            optimiser.zero_grad()
            loss(*train).backward()
            optimiser.step()
            due = step % _STEPS_PER_CHECK == 0
            if due and stopping.should_stop(loss(*(val if len(data.val) else train)).item()):
                break
        stopping.restore()
        self.head = Head(array(layer.weight.softmax(dim=1).T), np.zeros(len(data.classes)))

    def _scores(self, inputs: Inputs) -> Array:
        return _SCALE * cosines(inputs.embeddings, self._texts)


class LaboCalibrated(Calibrated):
    base = Labo
