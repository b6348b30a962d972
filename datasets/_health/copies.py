"""Copies and near copies, and the splits that they lie in."""

from collections.abc import Iterator, Sequence

import numpy as np

from benchmark._common import Array
from benchmark.datasets._dataset import ConceptDataset
from benchmark.datasets._health.report import Finding
from benchmark.datasets._names import counted, listing

_SETS_SHOWN = 10
# So many pictures that look alike are a kind, as drawings are, and not copies.
_CROWD = 7


def _named(dataset: ConceptDataset, sets: Sequence[Sequence[int]], by: Array, sign: str) -> str:
    described = [
        listing([f"{dataset.ids[row]} ({by[row]})" for row in rows], 3, sign) for rows in sets
    ]
    return listing(described, _SETS_SHOWN, "; ")


def copy_findings(
    dataset: ConceptDataset, sets: Sequence[Sequence[int]], thing: str
) -> Iterator[Finding]:
    """`sets` holds the rows that share a `thing`: a picture or an embedding."""
    if sets and len(sets[0]) == len(dataset):
        yield Finding("copies", f"every row has the same {thing}", refused=True)
        return
    if torn := [rows for rows in sets if len(set(dataset.split[rows])) > 1]:
        parts = [dataset.split[rows].tolist() for rows in torn]
        seen = sum(each.count("test") for each in parts if "train" in each)
        yield Finding(
            "copies",
            f"copies of {counted(len(torn), thing)} lie in more than one split, and {seen:,} of "
            f"{counted(len(dataset.rows('test')), 'test image')} are also in training: "
            + _named(dataset, torn, dataset.split, " = "),
        )
    if disputed := [rows for rows in sets if len(set(dataset.labels[rows])) > 1]:
        classes = np.array(dataset.classes, dtype=object)[dataset.labels]
        yield Finding(
            "copies",
            f"copies of {counted(len(disputed), thing)} differ in their class: "
            + _named(dataset, disputed, classes, " = "),
        )


def near_copy_findings(
    dataset: ConceptDataset,
    near: Sequence[Sequence[int]],
    equal: Sequence[Sequence[int]],
    what: str,
) -> Iterator[Finding]:
    """Test rows with a near copy in training, apart from those that have an equal one there."""

    def with_training_row(sets: Sequence[Sequence[int]]) -> dict[int, int]:
        found: dict[int, int] = {}
        for rows in sets:
            if trained := [row for row in rows if dataset.split[row] == "train"]:
                found |= {row: trained[0] for row in rows if dataset.split[row] == "test"}
        return found

    named = with_training_row(equal)
    leaks = with_training_row([rows for rows in near if len(rows) < _CROWD])
    if pairs := [[other, row] for row, other in sorted(leaks.items()) if row not in named]:
        thing = "test picture" if dataset.embeddings is None else "test embedding"
        text = f"{counted(len(pairs), thing)} may be {what}"
        yield Finding("copies", f"{text}: {_named(dataset, pairs, dataset.split, ' ~ ')}")
