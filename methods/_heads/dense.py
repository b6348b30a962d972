"""Dense linear task heads, with the ridge penalty chosen on the validation split's task labels.

With S draws of each image's standardised scores, the objective is the paper's equation 5 and a
penalty:  mean over images of −log (1/S) Σₛ softmax(W scoresₛ + b)[label]  +  ridge ‖W‖² / 2.
"""

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from benchmark._common import Array
from benchmark.methods._contract import Head, TrainingData
from benchmark.methods._heads.softmax import LEAST_PROBABILITY, class_logits, class_softmax
from benchmark.methods._training.lbfgs import lbfgs
from benchmark.methods._training.scaling import ROUNDING
from benchmark.methods._training.tensors import array, tensor

_RIDGES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
_FOLDS = 5
_BIAS_PENALTY = 0.01
"""As a share of the ridge, on the bias's distance from the classes' log frequencies."""
_TYPICAL_CURVATURE = 0.05
_MOST_STEPS = 30
_LEAST_SPREAD = 1e-3
# A head that is estimated from few images per weight gains nothing from being solved exactly.
_LEAST_TOLERANCE, _TOLERANCE_PER_WEIGHT_AND_IMAGE = 2e-5, 2e-4
_NEGLIGIBLE_LOSS = 0.01
"""With a validation loss below this, a weaker ridge has nothing left to gain."""
_BLOCK_LOGITS = 2**18


def sampled_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """−log of the softmax averaged over (draws, classes, images) logits: the paper's equation 5."""
    of_label = logits.log_softmax(dim=1).gather(1, labels.expand(len(logits), 1, -1))
    return of_label.logsumexp(dim=0).mean().neg().add(math.log(len(logits)))


class _Misfit:
    """`sampled_loss` and its gradient in the weights, a cache-sized block of images at a time."""

    def __init__(self, features: Tensor, labels: Tensor, classes: int) -> None:
        """`features` is (draws, images, features)."""
        self._draws, self._images = len(features), len(labels)
        size = max(_BLOCK_LOGITS // (self._draws * classes), 1)
        size = size if features.device.type == "cpu" else len(labels)
        self._blocks = [
            (block.flatten(0, 1).contiguous(), own.repeat(self._draws)[None])
            for block, own in zip(features.split(size, dim=1), labels.split(size), strict=True)
        ]

    def __call__(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        total, gradient = weights.new_zeros(()), weights.new_zeros(weights.T.shape)
        for features, labels in self._blocks:
            probabilities = class_softmax(class_logits(weights, features))
            of_label = probabilities.gather(0, labels).view(self._draws, -1) + LEAST_PROBABILITY
            total -= of_label.mean(dim=0).log().sum()
            errors = probabilities.scatter_add_(0, labels, total.new_full(labels.shape, -1))
            if self._draws > 1:
                # A draw counts by its share of the label's probability.
                errors *= (of_label / of_label.sum(dim=0)).flatten()
            gradient.addmm_(features.T, errors.T)
        return total / self._images, gradient.T / self._images


def fit_to_draws(
    draws: Tensor,
    labels: Tensor,
    val_draws: Tensor,
    val_labels: Tensor,
    classes: int,
    least_spread: float = 0.0,
) -> Head:
    """Draws are (draws, images, activations). Without validation, training's folds choose."""
    fit = partial(_down_the_ridges, classes=classes, least_spread=least_spread)
    if len(val_labels):
        return fit(draws, labels, val_draws, val_labels, _RIDGES)[0]
    folds = labels.argsort(stable=True).argsort() % _FOLDS
    steps = sorted(
        fit(draws[:, ~held], labels[~held], draws[:, held], labels[held], _RIDGES)[1]
        for held in (folds == fold for fold in range(_FOLDS) if len(labels) >= 2 * _FOLDS)
    )
    chosen = _RIDGES[: steps[len(steps) // 2] if steps else 1]
    return fit(draws, labels, val_draws, val_labels, chosen)[0]


def _down_the_ridges(
    draws: Tensor,
    labels: Tensor,
    val_draws: Tensor,
    val_labels: Tensor,
    ridges: Sequence[float],
    classes: int,
    least_spread: float,
) -> tuple[Head, int]:
    """Until validation worsens. Also how many ridges that took."""
    rows = draws.flatten(0, 1)
    device = draws.device
    mean = rows.mean(dim=0)
    centred = rows - mean
    covariance = (centred.T @ centred / len(rows)).cpu().double()
    spread = covariance.diagonal().sqrt()
    spread = torch.where(
        spread > ROUNDING * mean.abs().cpu(), spread.clamp(min=least_spread), torch.inf
    )
    # In the eigenbasis a diagonal rescaling evens out the curvature, so L-BFGS needs few steps.
    eigenvalues, basis = torch.linalg.eigh(covariance / spread.outer(spread))
    eigenvalues = torch.cat([eigenvalues.clamp(min=0), eigenvalues.new_ones(1)]).float().to(device)
    rotation = (basis / spread[:, None]).float().to(device)

    def features(scores: Tensor) -> Tensor:
        """The last is a constant 1, for the bias."""
        return torch.nn.functional.pad((scores - mean) @ rotation, (0, 1), value=1)

    misfit = _Misfit(features(draws), labels, classes)
    val_features = features(val_draws).mT
    # `weights` is the change from the head that predicts the classes' frequencies.
    weights, prior = rows.new_zeros(2, classes, len(eigenvalues))
    prior[:, -1] = (torch.bincount(labels, minlength=classes) + 0.5).log()
    tolerance = _TOLERANCE_PER_WEIGHT_AND_IMAGE * weights.numel() / len(labels)

    def refine(ridge: float, start: Tensor) -> Tensor:
        penalty = torch.full_like(eigenvalues, ridge)
        penalty[-1] *= _BIAS_PENALTY
        unit = (_TYPICAL_CURVATURE / classes * eigenvalues + penalty).rsqrt()

        def objective(free: Tensor) -> tuple[float, Tensor]:
            trial = free.view_as(start) * unit
            value, gradient = misfit(prior + trial)
            value += (penalty * trial.square()).sum() / 2
            return float(value), ((gradient + penalty * trial) * unit).flatten()

        enough = max(tolerance * math.sqrt(ridge / _RIDGES[0]), _LEAST_TOLERANCE)
        return lbfgs(objective, (start / unit).flatten(), _MOST_STEPS, enough).view_as(start) * unit

    lowest, steps = math.inf, 0
    for ridge in ridges:
        candidate = refine(ridge, weights)
        loss = lowest
        if len(val_labels):
            loss = float(sampled_loss((prior + candidate) @ val_features, val_labels))
        if loss > lowest:
            break
        weights, lowest, steps = candidate, loss, steps + 1
        if loss < _NEGLIGIBLE_LOSS:
            break
    raw = rotation @ weights[:, :-1].T
    return Head(array(raw), array(prior[:, -1] + weights[:, -1] - mean @ raw)), steps


def fit_head(scores: Array, val_scores: Array, data: TrainingData) -> Head:
    """A softmax regression from concept scores to the task, with its ridge chosen on validation.

    Args:
        scores: (training images, activations).
        val_scores: (validation images, activations).
        data: Has their task labels.
    """
    # A probability that stays near 0 or 1 must not be scaled up until its last digits decide.
    are_probabilities = scores.min(initial=0) >= 0 and scores.max(initial=0) <= 1
    return fit_to_draws(
        tensor(scores, data.device)[None],
        tensor(data.labels, data.device),
        tensor(val_scores, data.device)[None],
        tensor(data.val_labels, data.device),
        len(data.classes),
        _LEAST_SPREAD * are_probabilities,
    )
