"""Dense linear task heads, with the ridge penalty chosen on the validation split's task labels."""

import math

import torch
from torch import Tensor

from benchmark._common import Array
from benchmark.methods._contract import Head, TrainingData
from benchmark.methods._gp.scores import ScoreDistribution, fixed_normals
from benchmark.methods._parts.numerics import array, minimise, tensor

_RIDGES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
_TYPICAL_CURVATURE = 0.05
_PREDICTION_DRAWS = 16


def sampled_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """−log of the softmax averaged over (draws, classes, images) logits: the paper's equation 5."""
    of_label = logits.log_softmax(dim=1).gather(1, labels.expand(len(logits), 1, -1))
    return of_label.logsumexp(dim=0).mean().neg().add(math.log(len(logits)))


def fit_to_draws(
    draws: Tensor, labels: Tensor, val_draws: Tensor, val_labels: Tensor, classes: int
) -> Head:
    """Draws are (draws, images, activations). Walks down the ridges until validation worsens."""
    rows = draws.flatten(0, 1)
    mean, spread = rows.mean(dim=0), rows.std(dim=0, correction=0)
    spread = torch.where(spread > 1e-5 * mean.abs(), spread, torch.inf)
    standard = (rows - mean) / spread
    # In the eigenbasis a diagonal rescaling evens out the curvature, so L-BFGS needs few steps.
    strengths, basis = torch.linalg.eigh((standard.T @ standard / len(rows)).cpu().double())
    strengths, basis = strengths.clamp(min=0).float().to(rows.device), basis.float().to(rows.device)
    rotated = (standard @ basis).view_as(draws).mT.contiguous()
    val_rotated = ((val_draws - mean) / spread @ basis).mT
    prior = (torch.bincount(labels, minlength=classes) + 0.5).log()[:, None]

    def refine(ridge: float, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        unit = (_TYPICAL_CURVATURE * strengths + ridge * classes).rsqrt() * math.sqrt(classes)
        bias_unit = math.sqrt(classes / _TYPICAL_CURVATURE)
        free, shift = (
            (weight / unit).requires_grad_(),
            ((bias - prior) / bias_unit).requires_grad_(),
        )

        def loss() -> Tensor:
            weights, shifts = free * unit, shift * bias_unit
            logits = torch.baddbmm(prior + shifts, weights.expand(len(rotated), -1, -1), rotated)
            penalty = weights.square().sum() + 0.01 * shifts.square().sum()
            return torch.as_tensor(sampled_loss(logits, labels) + ridge / 2 * penalty)

        minimise(loss, [free, shift], steps=30, tolerance=2e-5)
        return free.detach() * unit, prior + shift.detach() * bias_unit

    weight, bias, lowest = rows.new_zeros(classes, rows.shape[1]), prior, math.inf
    # Without a validation split there is nothing to choose by, so a middling ridge is used.
    for ridge in _RIDGES if len(val_labels) else _RIDGES[1:2]:
        candidate = refine(ridge, weight, bias)
        loss = float(sampled_loss(candidate[0] @ val_rotated + candidate[1], val_labels))
        if loss > lowest:
            break
        (weight, bias), lowest = candidate, loss
    raw = basis @ weight.T / spread[:, None]
    return Head(array(raw), array(bias[:, 0] - mean @ raw))


def fit_head(scores: Array, val_scores: Array, data: TrainingData) -> Head:
    """A softmax regression from the training and validation images' concept scores."""
    return fit_to_draws(
        tensor(scores, data.device)[None],
        tensor(data.labels, data.device),
        tensor(val_scores, data.device)[None],
        tensor(data.val_labels, data.device),
        len(data.classes),
    )


def fit_sampled_head(train: ScoreDistribution, val: ScoreDistribution, data: TrainingData) -> Head:
    """As `fit_head`, on scores sampled from the GP. Small datasets get more draws per image."""
    generator, device = torch.Generator().manual_seed(data.seed), train.mean.device
    cost = len(data.labels) * (len(data.classes) + data.schema.width)
    pairs = min(max(2**18 // cost, 1), 8)

    def draw(scores: ScoreDistribution) -> Tensor:
        noises = (torch.randn(scores.latent_std.shape, generator=generator) for _ in range(pairs))
        half = torch.stack([scores.deviation(noise.to(device)) for noise in noises])
        return scores.mean + torch.cat([half, -half])

    labels, val_labels = tensor(data.labels, device), tensor(data.val_labels, device)
    return fit_to_draws(draw(train), labels, draw(val), val_labels, len(data.classes))


def expected_task_probabilities(scores: ScoreDistribution, head: Head) -> Array:
    device = scores.mean.device
    weight, bias = tensor(head.weight, device), tensor(head.bias, device)
    total = scores.mean.new_zeros(len(scores.mean), len(bias))
    for noise in fixed_normals(_PREDICTION_DRAWS, scores.latent_std.shape[1]).to(device):
        total += torch.addmm(bias, scores.mean + scores.deviation(noise), weight).softmax(dim=1)
    return array(total / _PREDICTION_DRAWS)
