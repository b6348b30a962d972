"""The names that people give to splits."""

import re
from collections.abc import Collection

from benchmark.datasets._names import fold

_SPLIT_OF = {
    **dict.fromkeys(("train", "training", "trainset", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "valset", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "testset"), "test"),
}
_FILLERS = frozenset({"set", "data", "dataset", "images", "imgs", "photos", "split"})


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def split_named(name: str) -> str | None:
    """The split that "Training", "test_set" or "val2017" is. "test tube" is none."""
    words = [word for word in _words(name) if word not in _FILLERS]
    return _SPLIT_OF.get(words[0]) if len(words) == 1 else None


def split_in(name: str) -> str | None:
    """The split that any word of the name is, as in "seg_train"."""
    return next((_SPLIT_OF[word] for word in _words(name) if word in _SPLIT_OF), None)


def likely_splits(values: Collection[str]) -> dict[str, list[str]]:
    """A guess at what the values that are no split's name stand for, such as 0, 1 and 2."""
    parts = ["train", "test"] if len(values) == 2 else ["train", "val", "test"]
    unused = iter([part for part in parts if part not in map(split_in, values)])
    guess: dict[str, list[str]] = {}
    for value in sorted(value for value in values if not split_named(value)):
        guess.setdefault(split_in(value) or next(unused, "test"), []).append(value)
    return guess
