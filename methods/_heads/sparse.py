"""The baselines' sparse task head: an elastic-net softmax regression on standardised scores.

The objective is mean cross-entropy + l1 ‖W‖₁ + l1 (1 − α) / 2α ‖W‖², with α = 0.99.
"""

import contextlib
import io
import math
import warnings
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from benchmark._common import Array
from benchmark.methods._contract import Head, TrainingData
from benchmark.methods._heads.common import HeadConfig
from benchmark.methods._heads.softmax import (
    LARGE_FIT,
    LEAST_PROBABILITY,
    class_logits,
    class_softmax,
)
from benchmark.methods._training.scaling import Standardiser
from benchmark.methods._training.tensors import array, tensor

ALPHA = 0.99
NEC_LEVELS = (5, 10, 15, 20, 25, 30)
_CHECK_EVERY = 10
# ANEC's path: the ratio of one penalty to the last, where it ends, and the effort at each.
_PATH_RATIO, _PATH_STRIDES = 0.75, 27
_PATH_STEPS, _LARGE_PATH_STEPS, _PATH_TOLERANCE = 60, 10, 2e-3
_PATH_CONTINUATION, _LONG_STRIDE = 0.8, 4
_LARGE_PATH_SURPLUS = 1.07
"""A large problem gets fewer steps, which leaves about 7% more non-zero weights than the exact
solution has. Its path is therefore followed until it has 7% more than are wanted."""


@dataclass(frozen=True)
class SparseHeadConfig(HeadConfig):
    l1: float = 0.0007
    head_solver: Literal["fista", "glm-saga"] = "fista"
    head_epochs: int = 2_000


class ElasticNet:
    """Weights are (classes, activations + 1), with the unpenalised bias last."""

    def __init__(self, standard: Tensor, labels: Tensor, classes: int) -> None:
        self._inputs = torch.cat([standard, torch.ones_like(standard[:, :1])], dim=1)
        self._labels, self._classes = labels, classes
        self._penalised = (torch.arange(self._inputs.shape[1]) < standard.shape[1]).to(standard)
        self._step = 1.0

    def start(self) -> Tensor:
        weights = self._inputs.new_zeros(self._classes, self._inputs.shape[1])
        counts = torch.bincount(self._labels, minlength=self._classes)
        weights[:, -1] = (counts + 1e-3).log()
        return weights

    def _logits(self, weights: Tensor) -> Tensor:
        return class_logits(weights, self._inputs)

    def _log_loss(self, of_labels: Tensor) -> Tensor:
        precise = torch.float32 if of_labels.is_mps else torch.float64
        return -(of_labels + LEAST_PROBABILITY).log().mean(dtype=precise)

    def _misfit(self, logits: Tensor) -> Tensor:
        return self._log_loss(class_softmax(logits).gather(0, self._labels[None]))

    def _misfit_and_gradient(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        errors = class_softmax(logits)
        of_labels = errors.gather(0, self._labels[None])
        errors.scatter_(0, self._labels[None], of_labels - 1)
        return self._log_loss(of_labels), (self._inputs.T @ errors.T).T / len(self._labels)

    def _penalty(self, weights: Tensor, l1: float) -> Tensor:
        size = (weights * self._penalised).abs()
        return l1 * (size.sum() + (1 - ALPHA) / (2 * ALPHA) * size.square().sum())

    def objective(self, weights: Tensor, l1: float) -> float:
        return float(self._misfit(self._logits(weights)) + self._penalty(weights, l1))

    def emptying_l1(self) -> float:
        """The penalty above which every weight is zero."""
        _, gradient = self._misfit_and_gradient(self._logits(self.start()))
        return float(gradient[:, :-1].abs().max())

    def fista(self, l1: float, weights: Tensor, steps: int, tolerance: float = 3e-4) -> Tensor:
        """Accelerated proximal gradient, with a step that adapts and momentum that restarts."""
        logits = self._logits(weights)
        ahead, ahead_logits, momentum = weights, logits, 1.0
        value = checked = float(self._misfit(logits) + self._penalty(weights, l1))
        for step in range(1, steps + 1):
            misfit, gradient = self._misfit_and_gradient(ahead_logits)
            self._step = min(self._step * 1.1, 1e4)
            while True:
                moved = ahead - self._step * gradient
                cut = self._step * l1 * self._penalised
                new = moved.sign() * (moved.abs() - cut).relu() / (1 + cut * (1 - ALPHA) / ALPHA)
                new_logits = self._logits(new)
                change = new - ahead
                new_misfit = self._misfit(new_logits)
                bound = (gradient * change).sum() + change.square().sum() / (2 * self._step)
                if not new_misfit > misfit + bound + 1e-7:
                    break
                self._step /= 2
            new_value = float(new_misfit + self._penalty(new, l1))
            momentum = 1.0 if new_value > value else momentum
            following = (1 + math.sqrt(1 + 4 * momentum**2)) / 2
            push = 1 + (momentum - 1) / following
            ahead, ahead_logits = weights.lerp(new, push), logits.lerp(new_logits, push)
            weights, logits, value, momentum = new, new_logits, new_value, following
            if step % _CHECK_EVERY == 0:
                if abs(checked - value) <= tolerance * value:
                    break
                checked = value
        return weights

    def glm_saga(self, l1: float, epochs: int) -> Tensor:
        """The glm-saga package from zero, with the settings of the paper's authors."""
        from glm_saga.elasticnet import IndexedTensorDataset, glm_saga

        standard = self._inputs[:, :-1]
        linear = torch.nn.Linear(standard.shape[1], self._classes, device=standard.device)
        for parameter in linear.parameters():
            torch.nn.init.zeros_(parameter)
        rows = IndexedTensorDataset(standard.cpu(), self._labels.cpu())
        loader = torch.utils.data.DataLoader(rows, batch_size=256, shuffle=True)
        # It prints progress with -1 for the splits that it was not given.
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Implicit dimension choice for softmax")
            glm_saga(
                linear,
                loader,
                max_lr=0.1,
                nepochs=epochs,
                alpha=ALPHA,
                k=1,
                epsilon=1,
                do_zero=False,
                n_ex=len(standard),
                n_classes=self._classes,
                metadata={"max_reg": {"nongrouped": l1}},
            )
        return torch.cat([linear.weight, linear.bias[:, None]], dim=1).detach()


def _on_raw_scores(weights: Tensor, scaler: Standardiser) -> Head:
    weight = array(weights[:, :-1]).T / scaler.scale[:, None]
    return Head(weight, array(weights[:, -1]) - scaler.mean @ weight)


def _problem(scores: Array, labels: Array, data: TrainingData) -> tuple[ElasticNet, Standardiser]:
    scaler = Standardiser.fit(scores)
    standard = tensor(scaler(scores), data.device)
    return ElasticNet(standard, tensor(labels, data.device), len(data.classes)), scaler


def fit_sparse_head(scores: Array, data: TrainingData, config: SparseHeadConfig) -> Head:
    problem, scaler = _problem(scores, data.labels, data)
    if config.head_solver == "glm-saga":
        return _on_raw_scores(problem.glm_saga(config.l1, config.head_epochs), scaler)
    return _on_raw_scores(problem.fista(config.l1, problem.start(), config.head_epochs), scaler)


class _Path:
    """The solutions for ever weaker penalties. A large problem gets less effort at each."""

    def __init__(self, problem: ElasticNet, is_large: bool) -> None:
        self._problem, self._is_large = problem, is_large
        self.weights = self._before = problem.start()
        self._l1 = problem.emptying_l1()
        self._strides_left = _PATH_STRIDES
        self._count = self._growth = 0.0

    def follow_to(self, count: int) -> None:
        """Until so many weights are not zero, or to the path's end."""
        count = round(count * _LARGE_PATH_SURPLUS) if self._is_large else count
        while self._strides_left and self._count < count:
            # Once the count has all but stopped growing, only the path's end matters.
            is_spent = 0 < self._growth * self._strides_left < count - self._count < 2 * self._count
            strides = min(_LONG_STRIDE, self._strides_left) if self._is_large and is_spent else 1
            self._l1 = self._l1 * _PATH_RATIO**strides
            self._strides_left = self._strides_left - strides
            start, steps = self.weights, _PATH_STEPS
            if self._is_large:
                # The path is smooth, so a straight continuation leaves less to be solved.
                ahead = self.weights.lerp(self._before, -_PATH_CONTINUATION)
                start = ahead * (ahead * self.weights > 0)
                steps = _LARGE_PATH_STEPS
            self._before = self.weights
            self.weights = self._problem.fista(self._l1, start, steps, _PATH_TOLERANCE)
            reached = int(self.weights[:, :-1].count_nonzero())
            self._count, self._growth = reached, (reached - self._count) / strides


def heads_by_sparsity(scores: Array, labels: Array, data: TrainingData) -> list[Head]:
    """A head for each of `NEC_LEVELS`, as in VLG-CBM: follow the path, then prune to the count."""
    problem, scaler = _problem(scores, labels, data)
    path = _Path(problem, is_large=scores.size * len(data.classes) >= LARGE_FIT)
    heads = []
    for level in NEC_LEVELS:
        allowed = min(level, scores.shape[1]) * len(data.classes)
        path.follow_to(allowed)
        sizes = path.weights[:, :-1].abs()
        pruned = path.weights.clone()
        pruned[:, :-1] *= sizes >= sizes.flatten().topk(allowed).values[-1]
        heads.append(_on_raw_scores(pruned, scaler))
    return heads
