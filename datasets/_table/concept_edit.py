"""Changing one concept in `concepts.txt`, for `annotate --rename`."""

from collections.abc import Callable
from pathlib import Path

from benchmark._common import InputError, atomic_path, open_text
from benchmark.datasets._names import file_named
from benchmark.datasets._schema import Concept
from benchmark.datasets._table.concept_list import read_concept_list, with_concept_restated
from benchmark.datasets._table.description import ConceptEntry
from benchmark.datasets._table.source import read_source


def plan_restatement(dataset: Path, name: str, concept: Concept | None) -> Callable[[], Path]:
    """The step that puts `concept`, or nothing, in place of `name`. Any refusal comes before it."""
    source = read_source(dataset)
    given = source.proposal.given
    path = file_named(source.folder.iterdir(), "concepts.txt")
    remedy = "make the change there, and run this again for the answers"
    if given.entries is not None:
        raise InputError(f"{source.proposal.file}: declares {name!r}; {remedy}")
    if path is None or name not in source.listed or (not source.paths and name in source.sheet):
        raise InputError(f"{source.sheet.path}: has a column for {name!r}; {remedy}")
    line = None
    wanted = {own: entry for own, entry in source.listed.items() if own != name}
    if concept:
        values = None if concept.is_binary else concept.values
        line = f"{concept.name}: {', '.join(values)}" if values else concept.name
        wanted[concept.name] = ConceptEntry(values=values)
    with open_text(path, given.encoding) as file:
        text = with_concept_restated(path, file.read(), name, line)
        newline = "\r\n" if file.newlines == "\r\n" else "\n"
    if read_concept_list(path, text, []) != wanted:
        raise InputError(f"{path}: would not read {line!r} as it is meant; {remedy}")
    try:
        content = text.replace("\n", newline).encode(given.encoding or "utf-8")
    except UnicodeEncodeError as error:
        raise InputError(f"{path}: its encoding cannot hold {line!r}; save it as UTF-8") from error

    def write() -> Path:
        with atomic_path(path.resolve()) as scratch:
            scratch.write_bytes(content)
        return path

    return write
