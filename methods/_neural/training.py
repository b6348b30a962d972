"""The training loop of every baseline."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import cross_entropy

from benchmark.methods._neural.examples import Batch, Examples
from benchmark.methods._neural.network import BLOCK_ROWS, InputLayer, Network
from benchmark.methods._parts.numerics import EarlyStopping

_ANNOTATED_SHARE = 0.25
_WARM_UP = 0.1
_CHECKS = 4


@dataclass(frozen=True)
class TrainingConfig:
    epochs: PositiveFloat = 5.0
    min_steps: PositiveInt = 80
    """Small datasets get more epochs, to reach this many steps."""
    batch_size: PositiveInt = 128
    learning_rate: PositiveFloat = 0.005
    input_learning_rate: PositiveFloat = 0.02
    """Of the layers that read the embedding, which is scaled to length 1."""
    weight_decay: NonNegativeFloat = 0.0
    early_stopping: bool = False


def _optimiser(network: Network, config: TrainingConfig) -> torch.optim.Optimizer:
    readers = [layer.weight for layer in network.modules() if isinstance(layer, InputLayer)]
    others = [each for each in network.parameters() if all(each is not r for r in readers)]
    groups = [{"params": readers, "lr": config.input_learning_rate}, {"params": others}]
    return torch.optim.AdamW(
        groups, lr=config.learning_rate, weight_decay=config.weight_decay, fused=True
    )


def _rate_factor(progress: float) -> float:
    """A linear rise, which spares the starting weights Adam's first steps, times a cosine."""
    return min(progress / _WARM_UP, 1.0) * (1 + math.cos(math.pi * progress)) / 2


@torch.no_grad()
def validation_loss(network: Network, examples: Examples) -> float:
    """The task's log loss. The validation split's concept labels have not been paid for."""
    network.eval()
    blocks = examples.val_points.split(BLOCK_ROWS)
    logits = torch.cat([network.classify(network.encode(block)) for block in blocks])
    network.train()
    return float(cross_entropy(logits, examples.val_labels))


def train(
    network: Network,
    loss: Callable[[Batch], Tensor],
    examples: Examples,
    config: TrainingConfig,
    concepts_only: bool = False,
) -> None:
    """Minimise `loss` with AdamW, over the parameters that require a gradient.

    A quarter of each batch is annotated, however few such images there are; with `concepts_only`,
    all of it is. The host waits for the device only at the checks of the validation loss.
    """
    images = len(examples.annotated_rows if concepts_only else examples.points)
    steps = max(math.ceil(config.epochs * images / config.batch_size), config.min_steps)
    annotated = math.ceil(config.batch_size * (1 if concepts_only else _ANNOTATED_SHARE))
    optimiser = _optimiser(network, config)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: _rate_factor((step + 0.5) / steps)
    )
    stops_early = config.early_stopping and len(examples.val_labels) and not concepts_only
    stopping = EarlyStopping(network, patience=_CHECKS) if stops_early else None
    checks = {math.ceil(steps * check / _CHECKS) for check in range(1, _CHECKS + 1)}
    network.train()
    batches = examples.batches(steps, config.batch_size - annotated, annotated)
    for step, batch in enumerate(batches, start=1):
        optimiser.zero_grad()
        loss(batch).backward()
        optimiser.step()
        schedule.step()
        if stopping and step in checks:
            stopping.should_stop(validation_loss(network, examples))
    if stopping:
        stopping.restore()
        network.chosen["check"] = stopping.best_check
    network.zero_grad()
    network.eval()
