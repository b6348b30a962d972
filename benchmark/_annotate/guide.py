"""`guide.toml`: what each concept means, in words and example pictures."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict, TypeAdapter

from benchmark._common import InputError, raise_problems, read_toml, reading
from benchmark._model import concept_column
from benchmark.datasets import UNKNOWN, Concept, ImageFiles, Schema, file_named, value_index

_REMEDY = "give each concept a table with `description` and `examples`"


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid")

    description: str = ""
    examples: dict[str, list[str] | str] = {}


@dataclass(frozen=True)
class Guide:
    description: str = ""
    values: tuple[str, ...] = ()
    """The value that each of `pictures` shows."""
    pictures: tuple[Path, ...] = ()


def _guide(entry: _Entry, concept: Concept, folder: Path) -> Guide:
    values, pictures = [], []
    for word, files in entry.examples.items():
        index = value_index(concept, word)
        if index is None or index == UNKNOWN:
            raise InputError(f"{word!r} is no value of {concept.name!r}")
        for file in [files] if isinstance(files, str) else files:
            values.append(concept.values[index])
            pictures.append(folder / file.replace("\\", "/"))
    return Guide(entry.description, tuple(values), tuple(pictures))


def read_guides(folder: Path, schema: Schema) -> list[Guide]:
    """One for each concept, empty where the folder's guide.toml says nothing."""
    guides = [Guide()] * len(schema)
    problems = []
    path = file_named(folder.iterdir(), "guide.toml")
    if path is None:
        return guides
    with reading(path, _REMEDY):
        entries = TypeAdapter(dict[str, _Entry]).validate_python(read_toml(path))
    for name, entry in entries.items():
        try:
            column = concept_column(schema, name)
            guides[column] = _guide(entry, schema.concepts[column], folder)
        except InputError as error:
            problems.append(str(error))
    problems += ImageFiles([picture for guide in guides for picture in guide.pictures]).faults()
    raise_problems(path, problems)
    return guides
