"""Platt scaling: a slope and an intercept that turn each activation's score into a logit."""

import torch
from torch import Tensor

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods._concepts.losses import concept_losses, targets_and_mask
from benchmark.methods._concepts.prevalence import prior_logits
from benchmark.methods._training.lbfgs import minimise
from benchmark.methods._training.tensors import array, tensor


def fit_platt(
    scores: Array, annotations: Array, schema: Schema, *, are_margins: bool = False
) -> tuple[Array, Array]:
    """(activations,) slopes and intercepts with the least log loss, under normal priors.

    Standardised scores get slope = shared + own and intercept = prior logit + shift, with
    own ~ N(0, 1), and shared, shift ~ N(0, 10). An SVM's margins are nearly logits already, so they
    get slope = exp(shared) and intercept = shift, with both ~ N(0, 1).
    """
    targets, known = targets_and_mask(annotations, schema, "cpu")
    outputs = tensor(scores)
    prior = tensor(prior_logits(annotations, schema))
    sizes = 1, schema.width, schema.width
    shared, own, shift = (torch.zeros(size, requires_grad=True) for size in sizes)
    variance, steps, tolerance = (1, 20, 1e-4) if are_margins else (10, 200, 1e-6)

    def slope_and_base() -> tuple[Tensor, Tensor]:
        return (shared.exp().expand_as(own), 0 * prior) if are_margins else (shared + own, prior)

    def loss() -> Tensor:
        slope, base = slope_and_base()
        misfit = (concept_losses(slope * outputs + base + shift, targets, schema) * known).sum()
        spread = (shared.square().sum() + shift.square().sum()) / (2 * variance)
        return (misfit + (own.square().sum() / 2 + spread)) / len(outputs)

    minimise(loss, [shared, own, shift], steps, tolerance)
    slope, base = slope_and_base()
    return array(slope), array(base + shift)
