"""Named, versioned set-ups, which make runs on different machines comparable."""

from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from benchmark._common import InputError, MissingDataError, read_toml, suggestion
from benchmark.datasets import SPLITS, ConceptDataset

_FOLDER = Path(__file__).with_name("assets")
_NEVER_WITH_A_SUITE = ("quick", "budgets", "max_images", "folds", "positive")


class OtherLabelsError(MissingDataError):
    """The images and their split are the suite's, and the labels are not."""


class UnsuitedError(MissingDataError):
    """The run's options do not go with one of the suite's datasets, which is left out."""


class SuiteDataset(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    """As `--dataset` and the tables have it."""
    loader: str
    """The registered dataset that reads it."""
    max_images: int | None = None
    shift: str = ""
    folds: int | None = None
    sizes: tuple[int, int, int]
    """These and the hashes are of the dataset before its shift or its folds."""
    split_hash: str = ""
    labels_hash: str = ""
    has_every_method: bool = True
    """Otherwise a method that needs more than the backbone runs only if it is named."""

    def check(self, dataset: ConceptDataset) -> None:
        """Before hours of encoding, and before any track changes the data."""
        sizes = tuple(len(dataset.rows(split)) for split in SPLITS)
        if sizes != self.sizes:
            found, wanted = (" / ".join(f"{n:,}" for n in each) for each in (sizes, self.sizes))
            raise MissingDataError(f"its splits have {found} images, and the suite's {wanted}")
        if self.split_hash not in ("", dataset.split_hash):
            raise MissingDataError("its ids or their split are not the suite's")
        if self.labels_hash not in ("", dataset.labels_hash):
            raise OtherLabelsError("its labels are not the suite's")


class Suite(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    """With its version, as `core-1`."""
    options: dict[str, Any]
    """Those of `run` that it fixes."""
    datasets: tuple[SuiteDataset, ...]

    def datasets_called(self, name: Any) -> list[SuiteDataset]:
        """The plain one first, and then those with a planted shift."""
        found = [each for each in self.datasets if name in (each.name, each.loader)]
        if not found:
            hint = suggestion(str(name), dict.fromkeys(each.name for each in self.datasets))
            raise InputError(f"the suite {self.name} has no dataset {str(name)!r}; {hint}")
        return found

    def refuse_changes(self, given: dict[str, Any]) -> None:
        """`given` holds checked values. Fewer seeds are the suite's first ones, and pass."""
        for key, value in given.items():
            fixed = self.options.get(key)
            fixed = tuple(fixed) if isinstance(fixed, list) else fixed
            is_changed = value > fixed if key == "seeds" else fixed not in (None, value)
            if is_changed or (key in _NEVER_WITH_A_SUITE and value):
                flag = key.replace("_", "-").replace("backbones", "backbone")
                raise InputError(
                    f"--{flag} would change what the suite {self.name} fixes; leave out one of them"
                )


def suite_names() -> list[str]:
    """By name, and then by version."""
    parts = (path.stem.rpartition("-") for path in _FOLDER.glob("*.toml"))
    return [f"{name}-{version}" for name, version in sorted((n, int(v)) for n, _, v in parts)]


@cache
def find_suite(name: str) -> Suite:
    """`core-1`, or `core` for its newest version."""
    known = suite_names()
    versions = [each for each in known if name in (each, each.rpartition("-")[0])]
    if not versions:
        raise InputError(f"no suite {name!r}; {suggestion(name, known)}")
    return Suite(name=versions[-1], **read_toml(_FOLDER / f"{versions[-1]}.toml"))
