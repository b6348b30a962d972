"""The health report as a value, and as text."""

from dataclasses import dataclass
from typing import Literal

from benchmark._common import raise_problems
from benchmark.datasets._names import listing

_BRIEF_CLASSES, _BRIEF_CONCEPTS = 8, 4

Kind = Literal[
    "reading", "splits", "classes", "concepts", "names", "copies", "pictures", "embeddings"
]


@dataclass(frozen=True)
class Finding:
    kind: Kind
    text: str
    refused: bool = False
    """It makes the figures meaningless. Otherwise it is a note."""


@dataclass(frozen=True)
class Count:
    """How many images of each split have a class, or a concept's value."""

    name: str
    train: int
    val: int
    test: int

    @property
    def total(self) -> int:
        return self.train + self.val + self.test

    def __str__(self) -> str:
        return f"{self.name} {self.train}/{self.val}/{self.test}"


@dataclass(frozen=True)
class ConceptCounts:
    name: str
    values: tuple[Count, ...]
    unknown: Count
    class_only_f1: float | None
    """Macro F1, on the training images, of answering with the most common value of the class."""

    def __str__(self) -> str:
        unknown = [self.unknown] if self.unknown.total else []
        f1 = "" if self.class_only_f1 is None else f" (class-only F1 {self.class_only_f1:.2f})"
        return f"{self.name}: {', '.join(map(str, [*self.values, *unknown]))}{f1}"


@dataclass(frozen=True)
class HealthReport:
    title: str
    findings: tuple[Finding, ...]
    summary: tuple[str, ...] = ()
    classes: tuple[Count, ...] = ()
    concepts: tuple[ConceptCounts, ...] = ()

    def lines(self, full: bool = False) -> list[str]:
        """Unless `full`, the counts of only the first few classes and concepts."""
        lines = list(self.summary)
        if self.classes:
            shown = len(self.classes) if full else _BRIEF_CLASSES
            lines.append(f"classes (train/val/test): {listing(self.classes, shown)}")
        shown = len(self.concepts) if full else _BRIEF_CONCEPTS
        lines += map(str, self.concepts[:shown])
        if len(self.concepts) > shown:
            lines[-1] += f"; check-dataset lists {len(self.concepts) - shown:,} more"
        return lines + [f"{'refused' if f.refused else 'note'}: {f.text}" for f in self.findings]

    def __str__(self) -> str:
        return "\n  ".join([self.title, *self.lines(full=True)])

    def raise_if_refused(self) -> None:
        raise_problems(self.title, [finding.text for finding in self.findings if finding.refused])
