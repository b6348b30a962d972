"""What an earlier line's concept and value are called after the renamings that came later."""

from collections.abc import Sequence
from typing import NamedTuple

from benchmark._answers.events import Renamed
from benchmark.datasets import token

Lineage = tuple[str, ...]
"""The name that a concept had at each later renaming from it or to it."""


class Present(NamedTuple):
    concept: str
    value: str | None
    lineage: Lineage


def renamed(concept: str, value: str | None, later: Sequence[Renamed]) -> Present:
    lineage: Lineage = ()
    for change in later:
        if change.value is None and concept in (change.concept, change.to):
            lineage += (concept,)
            concept = change.to
        elif concept == change.concept and value and token(value) == token(change.value or ""):
            value = change.to
    return Present(concept, value, lineage)


def descends(earlier: Lineage, later: Lineage) -> bool:
    """Whether the earlier line's concept had become the later line's when that was written."""
    return not later or earlier[-len(later) :] == later
