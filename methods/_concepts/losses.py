"""Training targets from annotations, and the log loss against them."""

import torch
from torch import Tensor

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods._training.tensors import tensor


def targets_and_mask(annotations: Array, schema: Schema, device: str) -> tuple[Tensor, Tensor]:
    """(images, activations) 0/1 targets, and 1 wherever they are known."""
    truth = tensor(schema.activations(annotations), device)
    return truth.nan_to_num(), (~truth.isnan()).float()


def concept_losses(logits: Tensor, targets: Tensor, schema: Schema) -> Tensor:
    """(..., activations) log losses against 0/1 `targets`; a concept's loss is its columns' sum.

    Binary concepts have a sigmoid, and categorical ones a softmax over their columns.
    """
    groups = [s for c, s in zip(schema.concepts, schema.slices, strict=True) if not c.is_binary]
    if sum(group.stop - group.start for group in groups) == schema.width:
        return -targets * torch.cat([logits[..., g].log_softmax(dim=-1) for g in groups], dim=-1)
    losses = torch.nn.functional.binary_cross_entropy_with_logits(
        logits, targets.expand_as(logits), reduction="none"
    )
    for group in groups:
        losses[..., group] = -targets[..., group] * logits[..., group].log_softmax(dim=-1)
    return losses
