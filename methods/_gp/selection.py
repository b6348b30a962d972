"""The kernel and the mixing, both chosen by the annotations' leave-one-out log loss."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods._gp.labels import CHOSEN_TARGET, OTHER_TARGET, Channels
from benchmark.methods._gp.left_out import LeftOutMeans
from benchmark.methods._gp.posterior import Kernel
from benchmark.methods._gp.scores import Mixing
from benchmark.methods._training.lbfgs import minimise

# Embeddings have length 1, so one grid suits every backbone. A signal is the kernel's variance
# over its squared lengthscale: along that ridge the smoothness changes and the fit hardly does.
_LENGTHSCALES = (0.5, 0.71, 1.0, 1.41, 2.0, 4.0)
_SIGNALS = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 64.0, 256.0)
_START = (3, 4)
_SEARCH_CONCEPTS, _SEARCH_ROWS = 24, 600
_GAINS = (0.3, 0.4, 0.5, 0.63, 0.8, 1.0, 1.25, 1.6)
# The mixing's priors, in the units of one annotation's log loss. Fixed once, on validation splits.
_TYPICAL_GAIN = 0.7
_TYPICAL_SPREAD_LOGIT = -2.0
_LEAST_SPREAD = 1e-3
_GAIN_PRECISION, _SPREAD_PRECISION = 10.0, 0.1
_DIAGONAL_PRECISION, _OFF_DIAGONAL_PRECISION, _OFFSET_PRECISION = 10.0, 50.0, 1.0
_MIXING_STEPS = 30


def _search_sample(annotations: Array, schema: Schema) -> tuple[Array, Array, Schema]:
    """Two shared numbers need only a sample of the concepts that vary, and of their rows."""
    highest = annotations.max(axis=0)
    varies = ((annotations >= 0) & (annotations < highest)).any(axis=0)
    concepts = np.flatnonzero(varies if varies.any() else highest >= 0)
    concepts = concepts[:: math.ceil(len(concepts) / _SEARCH_CONCEPTS)]
    rows = np.flatnonzero((annotations[:, concepts] >= 0).any(axis=1))
    rows = rows[:: math.ceil(len(rows) / _SEARCH_ROWS)]
    return rows, concepts, Schema(tuple(schema.concepts[concept] for concept in concepts))


def _chosen(targets: Tensor, precisions: Tensor) -> Tensor:
    return ((targets == CHOSEN_TARGET) & (precisions > 0)).float()


def select_kernel(points: Tensor, annotations: Array, schema: Schema) -> tuple[Kernel, float]:
    """Walk downhill on the grid from the paper's initial lengthscale. Also returns the loss."""
    rows, concepts, sampled = _search_sample(annotations, schema)
    channels = Channels(sampled)
    points = points[rows]
    targets, precisions = channels.observe(annotations[rows][:, concepts], points.device)
    left_out = LeftOutMeans(channels, points, targets, precisions)
    chosen = _chosen(targets, precisions)
    gains = torch.tensor(_GAINS, device=points.device)[:, None, None, None]

    def kernel_at(place: tuple[int, int]) -> Kernel:
        lengthscale = _LENGTHSCALES[place[0]]
        return Kernel(lengthscale, _SIGNALS[place[1]] * lengthscale**2)

    @cache
    def loss(place: tuple[int, int]) -> float:
        mean = left_out(kernel_at(place))
        by_gain = sum(
            (chosen.T[own.T] * (gains * mean.T[own.T]).log_softmax(dim=1)).sum(dim=(1, 2, 3))
            for _, own in channels.groups
        )
        return -float(torch.as_tensor(by_gain).max() / chosen.sum())

    place = _START
    while True:
        scale, signal = place
        steps = [(scale, signal + 1), (scale, signal - 1), (scale - 1, signal), (scale + 1, signal)]
        inside = (s for s in steps if 0 <= s[0] < len(_LENGTHSCALES) and 0 <= s[1] < len(_SIGNALS))
        better = next((step for step in inside if loss(step) < loss(place)), None)
        if better is None:
            return kernel_at(place), loss(place)
        place = better


def fit_mixing(
    channels: Channels, mean: Tensor, variance: Tensor, targets: Tensor, precisions: Tensor
) -> tuple[Mixing, float]:
    """Each concept's A and offset b, and a factor s for the latent variances.

    `mean` (m) and `variance` are leave-one-out moments. A kernel that interpolates well leaves
    variances far wider than the errors really are; s, at most 1, corrects that. The objective is

        −Σ_labels log softmax((Aᵀ m + b) / √(1 + π s v / 8))[label]  +  Σ_θ precision(θ) θ² / 2.

    The first term is MacKay's approximation of the expected softmax, where v is the mean variance
    of a difference of two logits. A = 0.7 eᵍ (I + Δ) shrinks every concept towards one shared gain,
    s = sigmoid(u − 2), and θ runs over g, u and the entries of each Δ and b.
    """
    device = mean.device
    middle = (CHOSEN_TARGET + OTHER_TARGET) / 2
    chosen = _chosen(targets, precisions)
    # Each is (concepts, values, images).
    groups = [
        [each.T[own] for each in (mean - middle, variance, chosen)] for _, own in channels.groups
    ]
    # The free numbers are θ · √precision, which keeps the problem well scaled. All concepts inform
    # g and u, so theirs are scaled up further.
    shapes = [own.shape for _, own in channels.groups]
    shared_scale = math.sqrt(len(channels.schema.sizes))
    shared = torch.zeros(2, device=device, requires_grad=True)
    changes = [torch.zeros(*shape, shape[1], device=device, requires_grad=True) for shape in shapes]
    shifts = [torch.zeros(shape, device=device, requires_grad=True) for shape in shapes]

    def unpack() -> tuple[list[Tensor], list[Tensor], Tensor]:
        gain = _TYPICAL_GAIN * (shared[0] / shared_scale / math.sqrt(_GAIN_PRECISION)).exp()
        logit = _TYPICAL_SPREAD_LOGIT + shared[1] / shared_scale / math.sqrt(_SPREAD_PRECISION)
        matrices = []
        for change in changes:
            identity = torch.eye(change.shape[1], device=device)
            precision = torch.where(identity == 1, _DIAGONAL_PRECISION, _OFF_DIAGONAL_PRECISION)
            matrices.append(gain * (identity + change / precision.sqrt()))
        offsets = [shift / math.sqrt(_OFFSET_PRECISION) for shift in shifts]
        return matrices, offsets, _LEAST_SPREAD + (1 - _LEAST_SPREAD) * logit.sigmoid()

    def loss() -> Tensor:
        matrices, offsets, spread = unpack()
        total = sum(free.square().sum() for free in [shared / shared_scale, *changes, *shifts]) / 2
        for (centred, variances, hits), matrix, offset in zip(
            groups, matrices, offsets, strict=True
        ):
            logits = matrix.mT @ centred + offset[:, :, None]
            contrast = (matrix - matrix.mean(dim=2, keepdim=True)).square().sum(dim=2)[:, None]
            of_difference = 2 / (matrix.shape[1] - 1) * spread * contrast @ variances
            flattened = logits * (1 + math.pi / 8 * of_difference).rsqrt()
            total = total - (hits * flattened.log_softmax(dim=1)).sum()
        return torch.as_tensor(total)

    minimise(loss, [shared, *changes, *shifts], _MIXING_STEPS, tolerance=1e-6 * float(chosen.sum()))
    with torch.no_grad():
        matrices, offsets, spread = unpack()
        offsets = [o - middle * m.sum(dim=1) for o, m in zip(offsets, matrices, strict=True)]
    return Mixing(channels, matrices, offsets), float(spread)
