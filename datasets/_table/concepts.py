"""Which columns of a table are concepts, and their values."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from benchmark._common import Array, InputError
from benchmark.datasets._names import fold, listing
from benchmark.datasets._schema import UNKNOWN, Schema
from benchmark.datasets._table.bookkeeping import bookkeeping
from benchmark.datasets._table.cells import (
    infer_concept,
    is_missing,
    placeholders,
    token,
    value_indices,
)
from benchmark.datasets._table.concept_list import read_concept_list
from benchmark.datasets._table.description import ConceptEntry, Description
from benchmark.datasets._table.sheet import Sheet, SheetColumn, column_key


def merged_spellings(column: str, cells: Iterable[str]) -> list[str]:
    """A note if words that differ in case or spaces are read as one value."""
    spellings = defaultdict(list)
    for cell in sorted(cells):
        spellings[token(cell)].append(repr(cell))
    merged = [" = ".join(each) for each in spellings.values() if len(each) > 1]
    return [f"in {column!r}, spellings are merged: {listing(merged)}"] if merged else []


def _entries(
    sheet: Sheet, description: Description, concept_list: Path | None, notes: list[str]
) -> dict[str, ConceptEntry]:
    roles = {column_key(name): role for role, name in description.columns.model_dump().items()}
    listed = description.entries
    if listed is not None and concept_list:
        notes.append(f"{concept_list.name} is not read, since dataset.toml lists the concepts")
    elif concept_list:
        listed = read_concept_list(concept_list, notes)
    entries = {}
    for name, entry in (listed or {}).items():
        if entry.column is None and name in sheet and column_key(name) in roles:
            role = roles[column_key(name)]
            notes.append(f"{name!r} is left out of the concepts: it is the {role} column")
        else:
            entries[name] = entry
    others = sheet.other_columns([*roles, *(e.column or name for name, e in entries.items())])
    if description.entries is not None:
        if others:
            notes.append(f"columns that dataset.toml does not list: {listing(others, 10)}")
        return entries
    found = {}
    for name in others:
        if reason := bookkeeping(name, sheet.coded(name).counts()):
            notes.append(
                f"the column {name!r} is left out of the concepts: {reason}; "
                "dataset.toml can list it as a concept, or name it as the group"
            )
        else:
            found[name] = ConceptEntry()
    return found | entries


def read_concepts(
    sheet: Sheet,
    description: Description,
    concept_list: Path | None,
    problems: list[str],
    notes: list[str],
) -> tuple[Schema, Array]:
    """The schema, and (rows, concepts) value indices."""
    left_out: list[str] = []
    entries = _entries(sheet, description, concept_list, left_out)
    notes += left_out
    if not entries:
        remedy = "no concepts; add a column for each, or list them in concepts.txt"
        problems.append(". Note: ".join([remedy, *left_out]))
    concepts = []
    values = np.full((len(sheet), len(entries)), UNKNOWN, dtype=np.int16)
    blank = SheetColumn([""], np.zeros(len(sheet), dtype=np.uint8))
    for position, (name, entry) in enumerate(entries.items()):
        tabled = entry.column is not None or name in sheet
        column = sheet.coded(entry.column or name) if tabled else blank
        counts = column.counts()
        missing = list(description.missing)
        stand_ins = [word for word in placeholders(counts) if not is_missing(word, missing)]
        if stand_ins and entry.values is None:
            missing += stand_ins
            notes.append(
                f"in {name!r}, {listing(stand_ins)} is read as unknown; "
                "if it is a value, list the concept's `values` in dataset.toml"
            )
        try:
            concept = entry.declared(name) or infer_concept(name, counts, missing)
            concepts.append(entry.with_prompts(concept))
            values[:, position] = value_indices(concept, column, sheet.lines, missing)
        except InputError as error:
            problems.append(f"the concept {name!r} {error}")
            continue
        if not concept.is_binary:
            notes += merged_spellings(name, (c for c in counts if not is_missing(c, missing)))
        if errors := sum(n for c, n in counts.items() if is_missing(c) and fold(c)[-1:] == "!"):
            notes.append(f"in {name!r}, spreadsheet errors are read as unknown: {errors:,}")
    return Schema(tuple(concepts)), values
