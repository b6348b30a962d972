"""The training loop of every baseline."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from benchmark.methods._neural.examples import Batch, Examples
from benchmark.methods._neural.network import InputLayer, Network

_ANNOTATED_SHARE = 0.25
_WARM_UP = 0.1
_STEPS_FROM_RANDOM = 6
"""As a multiple of those from the probes."""


@dataclass(frozen=True)
class TrainingConfig:
    epochs: PositiveFloat = 5.0
    min_steps: PositiveInt = 80
    """Small datasets get more epochs, to reach this many steps."""
    batch_size: PositiveInt = 128
    learning_rate: PositiveFloat = 0.005
    input_learning_rate: PositiveFloat = 0.01
    """Of the layers that read the embedding, which is scaled to length 1."""


@dataclass(frozen=True)
class StartConfig(TrainingConfig):
    start: Literal["probe", "random"] = "probe"
    """The cross-validated probes, or random weights as in the sources, with more steps."""


def _optimiser(network: Network, config: TrainingConfig) -> torch.optim.Optimizer:
    readers = [layer.weight for layer in network.modules() if isinstance(layer, InputLayer)]
    encoding = list(network.encoder.parameters())
    apart = {*readers, *encoding}
    groups: list[dict[str, Any]] = [
        {"params": readers, "lr": config.input_learning_rate},
        {"params": encoding, "lr": network.encoder.learning_rate},
        {"params": [each for each in network.parameters() if each not in apart]},
    ]
    return torch.optim.Adam(groups, lr=config.learning_rate, fused=True)


def _rate_factor(progress: float) -> float:
    """A linear rise, which spares the starting weights Adam's first steps, times a cosine."""
    return min(progress / _WARM_UP, 1.0) * (1 + math.cos(math.pi * progress)) / 2


def train(
    network: Network,
    loss: Callable[[Batch], Tensor],
    examples: Examples,
    config: TrainingConfig,
    concepts_only: bool = False,
) -> None:
    """Minimise `loss` with Adam, over the parameters that require a gradient.

    A quarter of each batch is annotated, however few such images there are; with `concepts_only`,
    all of it is. The number of steps is fixed, so no label is held back to stop by.
    """
    count = len(examples.annotated_rows if concepts_only else examples.points)
    steps = max(math.ceil(config.epochs * count / config.batch_size), config.min_steps)
    if isinstance(config, StartConfig) and config.start == "random":
        steps *= _STEPS_FROM_RANDOM
    annotated = math.ceil(config.batch_size * (1 if concepts_only else _ANNOTATED_SHARE))
    optimiser = _optimiser(network, config)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: _rate_factor((step + 0.5) / steps)
    )
    encoder, images = network.encoder, examples.data.train
    trains_encoder = any(each.requires_grad for each in encoder.parameters())
    for batch in examples.batches(steps, config.batch_size - annotated, annotated):
        if trains_encoder:
            batch = replace(batch, points=encoder(images.select(batch.rows.cpu().numpy())))
        optimiser.zero_grad()
        loss(batch).backward()
        optimiser.step()
        schedule.step()
    network.zero_grad()
    if trains_encoder:
        with torch.no_grad():
            examples.points.copy_(encoder(images))
