"""Label-free CBM (Oikarinen et al., 2023): CNN features projected to mimic image-text scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import cosine_similarity

from benchmark._common import Array
from benchmark.methods._contract import About, Inputs, Need, TrainingData
from benchmark.methods._heads.common import PAPER_HEAD
from benchmark.methods._heads.sparse import SparseHeadConfig, fit_sparse_head
from benchmark.methods._label_free import Calibrated, LabelFree, cosines
from benchmark.methods._training.scaling import Standardiser
from benchmark.methods._training.stopping import EarlyStopping
from benchmark.methods._training.tensors import array, tensor

_STEPS_PER_CHECK = 50


def cubed_cosine(student: Tensor, teacher: Tensor) -> Tensor:
    """For each column, the cosine across images of the centred and cubed values."""
    cubes = [(each - each.mean(dim=0)) ** 3 for each in (student, teacher)]
    return cosine_similarity(cubes[0], cubes[1], dim=0, eps=1e-30)


class LfCbm(LabelFree):
    name = "lf-cbm"
    about = About(
        description="A CNN's features, projected to match similarities to texts.",
        citation="Oikarinen et al., 2023",
        presets=PAPER_HEAD,
    )
    needs = frozenset({Need.IMAGE_EMBEDDINGS, Need.TEXT_EMBEDDINGS, Need.CNN_FEATURES})

    @dataclass(frozen=True)
    class Config(SparseHeadConfig):
        learning_rate: PositiveFloat = 1e-3
        steps: PositiveInt = 1_000
        clip_cutoff: float | None = None
        similarity_cutoff: float | None = None

    def fit(self, data: TrainingData) -> None:
        def pair(inputs: Inputs) -> tuple[Tensor, Tensor]:
            assert inputs.cnn_features is not None
            teacher = cosines(inputs.embeddings, data.text_embeddings)
            return tensor(inputs.cnn_features, data.device), tensor(teacher, data.device)

        features, teacher = pair(data.train)
        val_features, val_teacher = pair(data.val if len(data.val) > 2 else data.train)
        layer = torch.nn.Linear(
            features.shape[1], data.schema.width, bias=False, device=data.device
        )
        # A small start leaves little random weight in directions that the images never probe.
        torch.nn.init.normal_(layer.weight, std=1e-3)
        optimiser = torch.optim.Adam(layer.parameters(), self.config.learning_rate)
        stopping = EarlyStopping(layer, patience=2)
        for step in range(1, self.config.steps + 1):
            optimiser.zero_grad()
            (-cubed_cosine(layer(features), teacher).mean()).backward()
            optimiser.step()
            due = step % _STEPS_PER_CHECK == 0 or step in (10, 25, self.config.steps)
            if due and stopping.should_stop(
                -cubed_cosine(layer(val_features), val_teacher).mean().item()
            ):
                break
        stopping.restore()

        self._kept = np.ones(data.schema.width, dtype=bool)
        if self.config.clip_cutoff is not None:
            strongest = teacher.topk(min(5, len(teacher)), dim=0).values.mean(dim=0)
            self._kept &= array(strongest) > self.config.clip_cutoff
        if self.config.similarity_cutoff is not None:
            similarity = cubed_cosine(layer(val_features), val_teacher)
            self._kept &= array(similarity) > self.config.similarity_cutoff
        self._projection = array(layer.weight.T) * self._kept
        self._scaler = Standardiser.fit(array(features) @ self._projection)
        self.head = fit_sparse_head(self._remember(data), data, self.config)

    def _scores(self, inputs: Inputs) -> Array:
        assert inputs.cnn_features is not None
        return self._scaler(inputs.cnn_features @ self._projection)

    def details(self) -> dict[str, Any]:
        return {"concepts_kept": int(self._kept.sum())}


class LfCbmCalibrated(Calibrated):
    base = LfCbm
