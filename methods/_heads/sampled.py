"""VH-CBM's task head, which is fitted to and averaged over draws of the GPs' concept scores."""

import torch
from torch import Tensor

from benchmark._common import Array
from benchmark.methods._contract import Head, TrainingData
from benchmark.methods._gp.scores import ScoreDistribution, fixed_normals
from benchmark.methods._heads.dense import fit_to_draws
from benchmark.methods._heads.softmax import LARGE_FIT
from benchmark.methods._training.tensors import array, tensor

DRAWS = 16
# Draws come in mirrored pairs, and their number falls as the problem grows.
_NUMBERS_PER_FIT = 2**18
_LARGE_HEAD = 2**13
_LARGE_HEAD_DRAWS = 4
_BLOCK_LOGITS = 2**17


def fit_sampled_head(train: ScoreDistribution, val: ScoreDistribution, data: TrainingData) -> Head:
    """As `fit_head`, on scores sampled from the GP. Small datasets get more draws per image."""
    generator = torch.Generator().manual_seed(data.seed)
    device = train.mean.device
    images = len(data.labels)
    classes = len(data.classes)
    width = data.schema.width
    pairs = min(max(_NUMBERS_PER_FIT // (images * (classes + width)), 1), DRAWS // 2)

    def draw(scores: ScoreDistribution) -> Tensor:
        noises = (torch.randn(scores.latent_std.shape, generator=generator) for _ in range(pairs))
        half = torch.stack([scores.deviation(noise.to(device)) for noise in noises])
        return scores.mean + torch.cat([half, -half])

    draws = draw(train)[: 1 if images * classes * width >= LARGE_FIT else None]
    labels, val_labels = tensor(data.labels, device), tensor(data.val_labels, device)
    return fit_to_draws(draws, labels, draw(val), val_labels, classes)


def prediction_draws(head: Head) -> int:
    return DRAWS if head.weight.size < _LARGE_HEAD else _LARGE_HEAD_DRAWS


def expected_task_probabilities(scores: ScoreDistribution, head: Head, draws: int = DRAWS) -> Array:
    """(images, classes): the head's softmax, averaged over the same draws for every image."""
    device = scores.mean.device
    weight, bias = tensor(head.weight, device), tensor(head.bias, device)
    logits = torch.addmm(bias, scores.mean, weight)
    total = torch.zeros_like(logits)
    size = max(_BLOCK_LOGITS // len(bias), 1) if device.type == "cpu" else max(len(logits), 1)
    for noise in fixed_normals(draws, scores.latent_std.shape[1])[: draws // 2].to(device):
        blocks = (each.split(size) for each in (total, logits, scores.deviation(noise)))
        for sums, middle, deviation in zip(*blocks, strict=True):
            change = deviation @ weight
            sums += (middle + change).softmax(dim=1)
            sums += (middle - change).softmax(dim=1)
    return array(total.div_(draws))
