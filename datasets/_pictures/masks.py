"""Telling masks from pictures: a mask pairs up with a picture, and is made of flat areas."""

import glob
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from benchmark._common import InputError
from benchmark.datasets._names import printable
from benchmark.datasets._pictures.decoding import Deep, as_rgb, decode

_MASK_WORD = re.compile(r"(?<![a-z])(masks?|seg(mentation)?s?|gt|ground.?truth|labels?)(?![a-z])")
_PAIRS_LOOKED_AT = 6
_MOST_COLOURS = 32
# JPEG blurs a mask's edge, and leaves the rest near black or white.
_JPEG_SHADES = 24
_FLAT_SHARE = 0.97


@dataclass
class Masks:
    """Patterns of relative paths, as `masks` in dataset.toml takes them."""

    sure: list[str] = field(default_factory=list)
    doubtful: list[str] = field(default_factory=list)
    """Named and paired as masks are, but the pixels do not bear it out."""


def matching(paths: Sequence[Path], patterns: Sequence[str]) -> set[Path]:
    def matches(path: Path) -> bool:
        text = printable(path.as_posix())
        return any(fnmatchcase(text, p) or fnmatchcase(text, f"*/{p}") for p in patterns)

    return set(filter(matches, paths)) if patterns else set()


def _is_flat(path: Path) -> bool:
    try:
        content = decode(path).content
    except InputError:  # The survey reports it.
        return False
    if isinstance(content, Deep):
        return len(np.unique(content.samples)) <= _MOST_COLOURS
    picture = as_rgb(content)
    shades = np.array(picture.convert("L").histogram())
    extremes = shades[:_JPEG_SHADES].sum() + shades[-_JPEG_SHADES:].sum()
    is_blurred_mask = shades[-_JPEG_SHADES:].any() and extremes >= _FLAT_SHARE * shades.sum()
    return bool(picture.getcolors(_MOST_COLOURS) or is_blurred_mask)


def _affixes(stem: str) -> Iterator[tuple[str, str]]:
    """Each (shorter name, pattern) from which a mark at its end or start makes `stem`."""
    for mark in re.finditer(r"[_\-. ]", stem):
        head = stem[: mark.start()]
        tail = stem[mark.end() :]
        if added := re.match(r"[^\W\d_]+", tail):
            yield head, f"*{mark[0]}{added[0]}{'.*' if added[0] == tail else '*'}"
        if head.isalpha():
            yield tail, f"{head}{mark[0]}*"


def _names_masks(folder: str) -> bool:
    """A folder such as "seg_train" is a split, and "train_masks" is not."""
    words = re.findall(r"[a-z]+", folder.lower())
    return any(map(_MASK_WORD.fullmatch, [*words[-1:], "".join(words[-2:])]))


def _pairs(paths: Sequence[Path]) -> dict[str, list[tuple[Path, Path]]]:
    """For each pattern, the files that fit it with the pictures that they may belong to."""
    by_stem: dict[str, list[Path]] = defaultdict(list)
    for path in paths:
        by_stem[path.stem].append(path)
    pairs: dict[str, list[tuple[Path, Path]]] = defaultdict(list)
    for path in paths:
        for stem, pattern in _affixes(path.stem):
            if stem in by_stem:
                pairs[pattern].append((path, by_stem[stem][0]))
        # Classes often number their pictures alike, so a folder must also be named for masks.
        for folder in filter(_names_masks, path.parent.parts):
            if other := next((p for p in by_stem[path.stem] if folder not in p.parts), None):
                pairs[f"{glob.escape(printable(folder))}/*"].append((path, other))
    return pairs


def find_masks(root: Path, paths: Sequence[Path]) -> Masks:
    """`paths` are relative to `root`."""
    masks = Masks()
    for pattern, pairs in sorted(_pairs(paths).items()):
        is_folder = pattern.endswith("/*")
        is_named_file = not is_folder and bool(_MASK_WORD.search(pattern.lower()))
        sample = pairs[:: max(1, len(pairs) // _PAIRS_LOOKED_AT)]
        if not all(_is_flat(root / mask) for mask, _ in sample):
            masks.doubtful += [pattern] * is_named_file
        elif is_named_file or not any(_is_flat(root / picture) for _, picture in sample):
            # A pattern that also fits pictures without a partner would lose them.
            strays = matching(paths, [pattern]) - {mask for mask, _ in pairs}
            is_sure = all(_is_flat(root / path) for path in sorted(strays)[:_PAIRS_LOOKED_AT])
            (masks.sure if is_sure else masks.doubtful).append(pattern)
        elif is_folder:
            masks.doubtful.append(pattern)
    return masks
