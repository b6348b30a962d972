"""L-BFGS (Nocedal and Wright, 2006, algorithms 7.4 and 7.5) for objectives with a known gradient.

torch's own needs autograd, which doubles the cost of a task head's step, and its first use
imports the compiler, which takes longer than a small fit.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

Objective = Callable[[Tensor], tuple[float, Tensor]]
"""From a flat vector to the value and the flat gradient."""

_HISTORY = 10
_SUFFICIENT_DECREASE, _CURVATURE = 1e-4, 0.9
_MOST_TRIALS = 20


@dataclass(frozen=True, eq=False)
class _Point:
    position: Tensor
    value: float
    gradient: Tensor


def _direction(gradient: Tensor, history: Sequence[tuple[Tensor, Tensor, float]]) -> Tensor:
    """−H · gradient by the two-loop recursion, from each step s, gradient change y and s · y."""
    direction = -gradient
    shares = []
    for step, change, curvature in reversed(history):
        shares.append(float(step @ direction) / curvature)
        direction.sub_(change, alpha=shares[-1])
    if history:
        _, change, curvature = history[-1]
        direction *= curvature / float(change @ change)
    for (step, change, curvature), share in zip(history, reversed(shares), strict=True):
        direction.add_(step, alpha=share - float(change @ direction) / curvature)
    return direction


def _line_search(objective: Objective, start: _Point, direction: Tensor, length: float) -> _Point:
    """A point that meets the weak Wolfe conditions, or else the lowest that was found."""
    slope = float(start.gradient @ direction)
    best = start
    too_short, too_long = 0.0, math.inf
    for _ in range(_MOST_TRIALS if slope < 0 else 0):
        position = start.position.add(direction, alpha=length)
        trial = _Point(position, *objective(position))
        if trial.value <= start.value + _SUFFICIENT_DECREASE * length * slope:
            best = trial
            if float(trial.gradient @ direction) >= _CURVATURE * slope:
                break
            too_short = length
        elif -length * slope < torch.finfo(position.dtype).eps * abs(start.value):
            break  # What is left to gain is below the objective's rounding error.
        else:
            too_long = length
        length = 4 * length if too_long == math.inf else (3 * too_short + too_long) / 4
    return best


def lbfgs(objective: Objective, start: Tensor, steps: int, tolerance: float) -> Tensor:
    """The minimiser, once a step gains less than `tolerance`. Best with curvatures near 1."""
    point = _Point(start, *objective(start))
    history: deque[tuple[Tensor, Tensor, float]] = deque(maxlen=_HISTORY)
    for _ in range(steps):
        length = 1.0 if history else 1 / max(float(point.gradient.norm()), 1)
        reached = _line_search(objective, point, _direction(point.gradient, history), length)
        step, change = reached.position - point.position, reached.gradient - point.gradient
        gain = point.value - reached.value
        point = reached
        # The first step is along the bare gradient, and may gain little far from the minimum.
        if not gain or (history and gain < tolerance):
            break
        if (curvature := float(step @ change)) > 0 and float(change @ change) > 0:
            history.append((step, change, curvature))
    return point.position


def minimise(
    loss: Callable[[], Tensor], parameters: Sequence[Tensor], steps: int, tolerance: float = 1e-6
) -> None:
    """`lbfgs` in place, with the gradient by autograd."""

    @torch.no_grad()
    def move_to(position: Tensor) -> None:
        parts = position.split([parameter.numel() for parameter in parameters])
        for parameter, part in zip(parameters, parts, strict=True):
            parameter.copy_(part.view(parameter.shape))

    @torch.enable_grad()
    def objective(position: Tensor) -> tuple[float, Tensor]:
        move_to(position)
        value = loss()
        gradients = torch.autograd.grad(value, parameters, materialize_grads=True)
        return value.item(), torch.cat([gradient.flatten() for gradient in gradients])

    start = torch.cat([parameter.detach().flatten() for parameter in parameters])
    move_to(lbfgs(objective, start, steps, tolerance))
