"""The description of a table dataset. `dataset.toml` fills it, and a `Proposal` the rest."""

import codecs
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat, field_validator

from benchmark._common import InputError, read_toml, reading
from benchmark.datasets._schema import BINARY_VALUES, Concept
from benchmark.datasets._table.cells import MAX_CATEGORIES, token
from benchmark.datasets._table.sheet import column_key

CONCEPT = "concept"
LEFT_OUT = "left out"


def _as_list(value: Any) -> Any:
    """One value stands for a list of one. TOML's true is a cell's "true"."""
    values = value if isinstance(value, list | tuple) else [value]
    return [str(each).lower() if isinstance(each, bool) else each for each in values]


Words = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
Values = Annotated[Words, Field(min_length=2, max_length=MAX_CATEGORIES)]
SharedRole = Annotated[str, Field(pattern=r"^(concept|left out|mask|mask:.+)$")]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class Columns(_Strict):
    """The roles that at most one column has."""

    image: str = ""
    label: str = ""
    split: str = ""
    group: str = ""
    fold: str = ""
    subgroup: str = ""


class Recoding(_Strict):
    """What is done to a column's cells, in this order."""

    leave_out: Words = ()
    missing: Words = ()
    merge: dict[str, Words] = {}
    thresholds: Annotated[tuple[FiniteFloat, ...], BeforeValidator(_as_list)] = ()
    tags: Annotated[tuple[Annotated[str, Field(min_length=1)], ...], BeforeValidator(_as_list)] = ()
    values: Annotated[Words, Field(max_length=MAX_CATEGORIES)] = ()

    @field_validator("merge")
    @classmethod
    def _one_place_each(cls, merge: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
        place: dict[str, str] = {}
        for new, olds in merge.items():
            for old in olds:
                if place.setdefault(token(old), new) != new:
                    raise ValueError(f"{old!r} is merged into two values")
        return merge

    @property
    def ranges(self) -> tuple[str, ...]:
        """The names of the values between the `thresholds`, from the lowest."""
        cuts = [f"{cut:.12g}" for cut in sorted(set(self.thresholds))]
        between = [f"{low} to under {high}" for low, high in pairwise(cuts)]
        return (f"under {cuts[0]}", *between, f"{cuts[-1]} or more") if cuts else ()


class ConceptEntry(_Strict):
    column: str | None = None
    values: Values | None = None
    prompt: str | None = None
    prompts: tuple[str, ...] | None = None

    def with_prompts(self, concept: Concept) -> Concept:
        prompts = self.prompts or ((self.prompt,) if self.prompt else concept.prompts)
        if len(prompts) != concept.width or (
            concept.width > 1 and self.prompts and not self.values
        ):
            raise InputError(
                "needs one `prompt` if it is binary, or else `values` with as many `prompts`, "
                "in dataset.toml"
            )
        return Concept(concept.name, concept.values, prompts)


def declared_concept(name: str, values: tuple[str, ...]) -> Concept:
    words = [token(value) for value in values]
    if len(set(words)) < max(len(words), 2):
        raise InputError("needs two or more values in dataset.toml, and each only once")
    if set(words) == set(BINARY_VALUES):
        return Concept.binary(name)
    return Concept.categorical(name, values)


class Description(_Strict):
    name: str | None = None
    backbone: str = "precomputed"
    table: Words = ()
    sheet: str | None = None
    encoding: str | None = None
    images: str = "{}"
    masks: Words | None = None
    classes: tuple[str, ...] | None = None
    positive: str = ""
    one_hot: tuple[str, ...] = ()
    missing: Words = ()
    dci_depth: int = Field(default=3, ge=1, le=16)
    columns: Columns = Columns()
    roles: dict[str, SharedRole] = {}
    recode: dict[str, Recoding] = {}
    concepts: dict[str, ConceptEntry] | tuple[str, ...] | None = None

    @field_validator("recode", "roles")
    @classmethod
    def _each_column_once(cls, by_column: dict[str, Any]) -> dict[str, Any]:
        spelling: dict[str, str] = {}
        for name in by_column:
            if (first := spelling.setdefault(column_key(name), name)) != name:
                raise ValueError(f"{first!r} and {name!r} are one column; spell it one way")
        return by_column

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        return codecs.lookup(name).name

    @property
    def entries(self) -> dict[str, ConceptEntry] | None:
        if isinstance(self.concepts, tuple):
            return dict.fromkeys(self.concepts, ConceptEntry())
        return self.concepts

    @cached_property
    def _recoded_names(self) -> dict[str, str]:
        return {column_key(name): name for name in self.recode}

    def _recoded_as(self, column: str) -> str:
        """The column's name as `recode` spells it."""
        return self._recoded_names.get(column_key(column), column)

    def recoding_key(self, column: str, setting: str) -> tuple[str, ...]:
        """The dotted key of a setting of the column's `Recoding`."""
        return "recode", self._recoded_as(column), setting

    def recoding(self, column: str) -> Recoding:
        return self.recode.get(self._recoded_as(column), Recoding())


def read_description(path: Path | None) -> Description:
    if path is None:
        return Description()
    with reading(path, "docs/datasets.md lists the settings"):
        return Description.model_validate(read_toml(path))
