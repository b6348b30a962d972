"""A dataset's folder as a sheet and a proposal. No picture is surveyed, and no doubt raised."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from benchmark._common import InputError, open_text, reading
from benchmark.datasets._table import table_files
from benchmark.datasets._table.class_folders import NoClassFoldersError, read_class_folders
from benchmark.datasets._table.column_roles import propose_roles
from benchmark.datasets._table.concept_list import read_concept_list
from benchmark.datasets._table.description import ConceptEntry
from benchmark.datasets._table.proposal import Proposal
from benchmark.datasets._table.recoding import recode
from benchmark.datasets._table.sheet import Sheet

_GUESSED_ENCODING = "cp1252"
_SETTINGS_OF_TABLES = frozenset({"columns", "roles", "one_hot", "sheet"})


@dataclass(frozen=True)
class Source:
    folder: Path
    proposal: Proposal
    sheet: Sheet
    """Before any recoding."""
    paths: list[Path] | None
    """Each row's picture, if the sheet stands for class folders."""
    listed: Mapping[str, ConceptEntry]
    """The concepts of dataset.toml or concepts.txt."""
    embeddings: Path | None
    read: list[str]


def _listed(file: Path | None, proposal: Proposal) -> dict[str, ConceptEntry]:
    given = proposal.given
    if file is None or given.entries is not None:
        if file:
            proposal.notes.append(f"{file.name} is not read, since dataset.toml lists the concepts")
        return given.entries or {}
    with open_text(file, given.encoding) as text_file, reading(file, "save it as UTF-8"):
        entries = read_concept_list(file, text_file.read(), proposal.notes)
    if text_file.encoding == _GUESSED_ENCODING and not given.encoding:
        texts = [text for name, entry in entries.items() for text in (name, *(entry.values or ()))]
        table_files.check_code_page(file, texts, proposal)
    return entries


def _sheet(
    files: table_files.TopFiles, proposal: Proposal, has_concepts: bool
) -> tuple[Sheet, list[Path] | None]:
    if (sheet := table_files.named_table(files, proposal.given)) is not None:
        return sheet, None
    tables = table_files.other_tables(files)
    # Class folders need a list of concepts, so without one a table is the only reading.
    if of_tables := sorted(proposal.given.model_fields_set & _SETTINGS_OF_TABLES):
        if not tables:
            raise InputError(
                f"{proposal.file}: sets `{of_tables[0]}`, but there is no table; add one"
            )
    elif has_concepts or not tables:
        try:
            return read_class_folders(files.folder, proposal)
        except NoClassFoldersError:
            if not tables:
                raise
    return table_files.propose_table(files, tables, proposal), None


def read_source(path: Path) -> Source:
    """`path` is a folder, or a TOML file that describes the one it lies in."""
    if path.is_file() and path.suffix.lower() != ".toml":
        raise InputError(f"{path}: name the folder that holds labels.csv, or a dataset.toml")
    folder = path.parent if path.is_file() else path
    files = table_files.TopFiles.of(folder)
    files.strike(path)
    proposal = Proposal(path if path.is_file() else files.take("dataset.toml"))
    given = proposal.given
    stored = files.take("embeddings.npy")
    concept_list = files.take("concepts.txt")
    listed = _listed(concept_list, proposal)
    sheet, paths = _sheet(files, proposal, bool(listed or given.classes))
    proposal.notes[:0] = files.notes()
    if paths is None:
        if sheet.saved_as == _GUESSED_ENCODING and not given.encoding:
            texts = (text for column in sheet.columns for text in column.texts)
            table_files.check_code_page(sheet.path, [*sheet.header, *texts], proposal)
        if given.one_hot:
            sheet = table_files.with_one_label(sheet, given.one_hot)
        propose_roles(recode(sheet, given, [])[0], proposal, listed, None if stored else folder)
    tables = ", ".join(proposal.description.table) if sheet.path == folder else sheet.path.name
    read = ["class folders" if paths else f"{tables} ({sheet.saved_as})"]
    read += [file.name for file in (concept_list, stored) if file]
    return Source(folder, proposal, sheet, paths, listed, stored, read)
