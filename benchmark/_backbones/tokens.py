"""Patch tokens, taken from a library's model while it computes its embeddings."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

_MOST_PREFIX_TOKENS = 16
_FINAL_NORMS = ("layernorm", "post_layernorm", "ln_post", "norm")


@contextmanager
def outputs_of(*modules: nn.Module) -> Iterator[list[Any]]:
    """What the modules return, in the order of their calls, while a larger model runs."""
    outputs: list[Any] = []
    with ExitStack() as hooks:
        for module in modules:
            hook = module.register_forward_hook(lambda _self, _in, output: outputs.append(output))
            hooks.enter_context(hook)
        yield outputs


def middle_and_last_block(tower: nn.Module) -> list[nn.Module]:
    """Of the tower's longest run of like blocks; none if there is no such run."""
    runs = [
        list(module)
        for module in tower.modules()
        if isinstance(module, nn.ModuleList | nn.Sequential) and len(set(map(type, module))) == 1
    ]
    blocks: list[nn.Module] = max(runs, key=len, default=[])
    return [blocks[len(blocks) // 2 - 1], blocks[-1]] if len(blocks) > 1 else []


def both_layers(tower: nn.Module, block_outputs: list[Any], last: Tensor) -> Tensor:
    """A plain transformer's middle and last layer side by side, each after its final norm.

    The middle one keeps local detail that the last has traded for meaning. A CNN, or a transformer
    that merges patches as it goes, gives only `last`.
    """
    layers = [output[0] if isinstance(output, tuple) else output for output in block_outputs]
    norms = [norm for name in _FINAL_NORMS if (norm := getattr(tower, name, None)) is not None]
    is_plain = last.ndim == 3 and [layer.shape for layer in layers] == [last.shape] * 2
    return torch.cat([norms[0](layer) for layer in layers], dim=-1) if is_plain and norms else last


def token_grid(hidden: Tensor, pixels: Tensor, patch: object) -> Tensor | None:
    """A layer as (images, rows, columns, dimensions); None if its layout is not certain."""
    if hidden.ndim == 4:
        return hidden.permute(0, 2, 3, 1)
    if hidden.ndim != 3 or pixels.ndim != 4:
        return None
    length, (height, width) = hidden.shape[1], pixels.shape[2:]
    patch = (patch, patch) if isinstance(patch, int) else patch
    if isinstance(patch, tuple | list):
        rows, columns = height // patch[0], width // patch[1]
        # Class and register tokens come before the patches.
        if 0 <= length - rows * columns <= _MOST_PREFIX_TOKENS:
            return hidden[:, -rows * columns :].reshape(len(hidden), rows, columns, -1)
    side = math.isqrt(length)
    if height == width and side * side == length:  # Swin and its like merge patches as they go.
        return hidden.reshape(len(hidden), side, side, -1)
    return None
