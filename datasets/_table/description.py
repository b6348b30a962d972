"""`dataset.toml`: the optional description of a table dataset."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from benchmark._common import InputError, read_toml, reading
from benchmark.datasets._schema import BINARY_VALUES, Concept
from benchmark.datasets._table.cells import MAX_CATEGORIES, token


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class Columns(_Strict):
    image: str = "image"
    label: str = "label"
    split: str = "split"
    group: str = "group"


class ConceptEntry(_Strict):
    column: str | None = None
    values: tuple[str, ...] | None = Field(default=None, min_length=2, max_length=MAX_CATEGORIES)
    prompt: str | None = None
    prompts: tuple[str, ...] | None = None

    def declared(self, name: str) -> Concept | None:
        """The concept, if the entry lists its values."""
        if self.values is None:
            return None
        words = [token(value) for value in self.values]
        if len(set(words)) < len(words):
            raise InputError("lists a value twice in dataset.toml")
        if set(words) == set(BINARY_VALUES):
            return Concept.binary(name)
        return Concept.categorical(name, self.values)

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


class Description(_Strict):
    name: str | None = None
    backbone: str = "precomputed"
    table: str | None = None
    images: str = "{}"
    classes: tuple[str, ...] | None = None
    missing: tuple[str, ...] = ()
    dci_depth: int = Field(default=3, ge=1, le=16)
    columns: Columns = Columns()
    concepts: dict[str, ConceptEntry] | tuple[str, ...] | None = None

    @property
    def entries(self) -> dict[str, ConceptEntry] | None:
        if isinstance(self.concepts, tuple):
            return dict.fromkeys(self.concepts, ConceptEntry())
        return self.concepts


def read_description(path: Path | None) -> Description:
    if path is None:
        return Description()
    with reading(path, "docs/datasets.md lists the settings"):
        return Description.model_validate(read_toml(path))
