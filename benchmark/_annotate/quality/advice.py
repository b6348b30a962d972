"""Whether more answers are worth giving, in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from benchmark._annotate.quality.audit import ConceptQuality
from benchmark._common import Array
from benchmark._protocol import Protocol
from benchmark.datasets import counted
from benchmark.metrics import bootstrap_interval

_WORTHWHILE_GAIN = 0.05
"""The share of the Brier score that doubling the answers must remove, to be worth repeating."""
_GOOD_SHARE_RIGHT = 0.95
_GOOD_F1 = 0.85
_MOST_NAMED = 6
_STOP = "Stop and fit"


@dataclass(frozen=True)
class Advice:
    text: str
    concepts: tuple[str, ...] = ()
    """Those to go on with. Empty for "stop and fit"."""
    answers: int = 0
    next_step: str = ""

    def with_next_step(self, conflicts: int, fit_command: str) -> "Advice":
        """`fit_command` is empty where the advice is printed by `fit` itself."""
        steps = [f"decide {counted(conflicts, 'conflict')} under Review"] if conflicts else []
        text = self.text
        if not self.concepts:
            steps += [f"run {fit_command}"] if fit_command else []
            if conflicts:
                text = text.replace(_STOP, "Decide the conflicts, then stop and fit")
        return replace(
            self, text=text, next_step=f"Next, {', and then '.join(steps)}" if steps else ""
        )


def stop(reason: str) -> Advice:
    return Advice(f"{_STOP}: {reason}.")


def trend(before: Array, after: Array, change: str) -> str:
    """Whether the (images, concepts) Brier scores fell. `change` names what lies between them."""
    was, became = np.nanmean(before, axis=1), np.nanmean(after, axis=1)
    low, _ = bootstrap_interval(was - became)
    figures = f"{was.mean():.3f}", f"{became.mean():.3f}"
    moved = f"{change} took the model's error (Brier score) from {figures[0]} to {figures[1]}"
    if low > 0 and figures[0] != figures[1]:
        return f"{moved}: a real gain."
    return f"{moved}, which is no clear gain on so few audit pictures."


def _is_good(concept: ConceptQuality) -> bool:
    values_good = all(
        v.f1 is None or min(v.f1, v.f1_of_absence) >= _GOOD_F1 for v in concept.values
    )
    return values_good and concept.right >= _GOOD_SHARE_RIGHT * max(concept.audited, 1)


def go_on(names: Sequence[str], of: int, answers: int, reason: str) -> Advice:
    listed = ", ".join(names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        listed += f" and {len(names) - _MOST_NAMED} more"
    about = int(float(f"{answers:.2g}"))
    which = "all concepts" if len(names) == of else listed
    text = f"Go on with {which}, for about {about:,} more answers: {reason}."
    return Advice(text, tuple(names), about)


def advise(
    concepts: Sequence[ConceptQuality], at_half: Array, now: Array, labels: Array, left: Array
) -> Advice:
    """Learning curves are roughly straight in log(labels), so one doubling foretells the next.

    `at_half` and `now` are (images, concepts) Brier scores with about half the labels and with
    all. `labels` and `left` count each concept's training labels, and its open training images.
    """
    weak = np.array([not _is_good(concept) for concept in concepts]) & (left > 0)
    if not weak.any():
        return stop("every concept is good on the audit, or fully labelled")
    # One concept's gain is too noisy to stop on, so the weak ones are judged together.
    before = np.nansum(at_half[:, weak], axis=1)
    gains = before - np.nansum(now[:, weak], axis=1)
    error = gains.std(ddof=1) / np.sqrt(len(gains))
    if gains.mean() + error <= _WORTHWHILE_GAIN * before.mean():
        return stop("doubling the answers no longer made the model much better")
    gaining, reason = weak, "it is too early to tell whether more answers help"
    if gains.mean() - error > 0:
        gaining = weak & (np.nansum(now, axis=0) < np.nansum(at_half, axis=0))
        reason = "they are not yet good, and still improving"
    names = [concept.name for concept, own in zip(concepts, gaining, strict=True) if own]
    answers = int(np.minimum(np.maximum(labels, Protocol().step), left)[gaining].sum())
    return go_on(names, len(concepts), answers, reason)
