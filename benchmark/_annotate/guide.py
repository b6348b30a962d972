"""`guide.toml`: what each concept means, in words and example pictures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import BaseModel, ConfigDict, TypeAdapter

from benchmark._answers import Answers, Renamed, dataset_folder, renamed
from benchmark._common import InputError, raise_problems, read_toml, reading
from benchmark._model import concept_column
from benchmark.datasets import UNKNOWN, Concept, ImageFiles, file_named, fold, value_index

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


def _guide(entry: _Entry, concept: Concept, folder: Path, rename: Callable[[str], str]) -> Guide:
    values, pictures = [], []
    for word, files in entry.examples.items():
        index = value_index(concept, word)
        if index is None:
            index = value_index(concept, rename(word))
        if index is None or index == UNKNOWN:
            raise InputError(f"{word!r} is no value of {concept.name!r}")
        for file in [files] if isinstance(files, str) else files:
            values.append(concept.values[index])
            pictures.append(folder / file.replace("\\", "/"))
    return Guide(entry.description, tuple(values), tuple(pictures))


def _new_value(concept: str, renamings: Sequence[Renamed], value: str) -> str:
    return renamed(concept, value, renamings).value or value


def read_guides(dataset: Path, answers: Answers) -> list[Guide]:
    """One for each concept, empty where guide.toml says nothing. It may keep former names."""
    folder = dataset_folder(dataset)
    schema = answers.table.schema
    renamings = answers.journal.replay.renamings
    spellings = {fold(change.concept): change.concept for change in renamings}
    guides = [Guide()] * len(schema)
    problems = []
    path = file_named(folder.iterdir(), "guide.toml")
    if path is None:
        return guides
    with reading(path, _REMEDY):
        entries = TypeAdapter(dict[str, _Entry]).validate_python(read_toml(path))
    for name, entry in entries.items():
        try:
            former = spellings.get(fold(name), name)
            is_listed = former in answers.column_of
            present = former if is_listed else renamed(former, None, renamings).concept
            column = concept_column(schema, present)
            if is_listed or guides[column] == Guide():
                rename = partial(_new_value, former, renamings)
                guides[column] = _guide(entry, schema.concepts[column], folder, rename)
        except InputError as error:
            problems.append(str(error))
    problems += ImageFiles([picture for guide in guides for picture in guide.pictures]).faults()
    raise_problems(path, problems)
    return guides
