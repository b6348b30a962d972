"""Rows that hold the same picture or embedding, and keeping them in one split."""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from benchmark._common import Array
from benchmark.datasets._embeddings import blocks

# A larger set would not fit into validation. It is a blank or a coarse feature, not a picture.
_LARGEST_SHARE_TIED = 0.1


def equal_rows(keys: Iterable[Hashable]) -> list[list[int]]:
    """The sets of two or more rows that share a key."""
    first_row: dict[Hashable, int] = {}
    later_rows: dict[int, list[int]] = defaultdict(list)
    for row, key in enumerate(keys):
        if (first := first_row.setdefault(key, row)) != row:
            later_rows[first].append(row)
    return [[first, *later] for first, later in sorted(later_rows.items())]


def equal_embeddings(embeddings: Array) -> list[list[int]]:
    # A fast checksum finds the candidates, and a hash that does not collide confirms them.
    checksums = (zlib.crc32(row) for block in blocks(embeddings) for row in block)
    candidates = sorted(row for rows in equal_rows(checksums) for row in rows)
    hashes = (hashlib.sha256(np.asarray(embeddings[row]).tobytes()).digest() for row in candidates)
    return [[candidates[position] for position in found] for found in equal_rows(hashes)]


def tie_copies(groups: Sequence[str], copies: Iterable[Sequence[int]]) -> tuple[str, ...]:
    """`groups`, with those that share a picture joined under the first of their names."""
    joined_to: dict[str, str] = {}

    def root(group: str) -> str:
        while group in joined_to:
            group = joined_to[group]
        return group

    for rows in copies:
        if len(rows) <= max(3, _LARGEST_SHARE_TIED * len(groups)):
            first, *others = sorted({root(groups[row]) for row in rows})
            joined_to |= dict.fromkeys(others, first)
    return tuple(map(root, groups))
