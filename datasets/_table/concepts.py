"""The concepts of a described sheet, and their values."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

import numpy as np

from benchmark._common import Array, InputError
from benchmark.datasets._names import fold, listing
from benchmark.datasets._schema import UNKNOWN, Concept, Schema, readable
from benchmark.datasets._table.cells import (
    MAX_CATEGORIES,
    categories,
    is_missing,
    is_yes_or_no,
    known_cells,
    placeholders,
    token,
    value_indices,
)
from benchmark.datasets._table.description import (
    CONCEPT,
    ConceptEntry,
    Description,
    Recoding,
    declared_concept,
)
from benchmark.datasets._table.recoding import merged, split_tags
from benchmark.datasets._table.sheet import Sheet, SheetColumn, column_key


def merged_spellings(column: str, cells: Iterable[str]) -> list[str]:
    """A note if words that differ in case or spaces are read as one value."""
    spellings = defaultdict(list)
    for cell in sorted(cells):
        spellings[token(cell)].append(repr(cell))
    equal = [" = ".join(each) for each in spellings.values() if len(each) > 1]
    return [f"in {column!r}, spellings are merged: {listing(equal)}"] if equal else []


def _entries(
    sheet: Sheet, description: Description, listed: Mapping[str, ConceptEntry], notes: list[str]
) -> dict[str, ConceptEntry]:
    roles = {column_key(name): role for name, role in description.roles.items()}
    roles |= {column_key(name): role for role, name in description.columns.model_dump().items()}
    entries = {}
    for name, entry in listed.items():
        role = roles.get(column_key(name), CONCEPT)
        if entry.column is None and name in sheet and role != CONCEPT:
            notes.append(f"{name!r} is left out of the concepts: it is the {role} column")
        else:
            entries[name] = entry
    others = sheet.other_columns(entry.column or name for name, entry in entries.items())
    return {n: ConceptEntry() for n in others if roles.get(column_key(n)) == CONCEPT} | entries


def _inferred(name: str, known: Mapping[str, int]) -> Concept:
    words = set(map(token, known))
    if is_yes_or_no(words - {"-1"}):
        return Concept.binary(name)
    if not 2 <= len(words) <= MAX_CATEGORIES:
        raise InputError(
            f"has {len(words):,} different values, and needs 2 to {MAX_CATEGORIES}; "
            "list its `values`, or `merge` them, in dataset.toml"
        )
    return Concept.categorical(name, categories(known))


def _tag_concepts(
    name: str, column: SheetColumn, recoding: Recoding, missing: Collection[str], notes: list[str]
) -> Iterator[tuple[Concept, Array]]:
    """A yes/no concept for each tag. A cell that is unknown is so for all of them."""
    known = known_cells(column.counts(), missing)
    tags = {t: [merged(tag, recoding) for tag in split_tags(t, recoding.tags)] for t in known}
    found = categories(Counter(tag for each in tags.values() for tag in each))
    wanted = recoding.values or found
    if len(wanted) > MAX_CATEGORIES:
        raise InputError(
            f"has {len(wanted):,} tags, over the limit of {MAX_CATEGORIES}; list some as `values`"
        )
    if others := [tag for tag in found if token(tag) not in map(token, wanted)]:
        notes.append(f"in {name!r}, tags that `values` does not list: {listing(others)}")
    words = [set(map(token, tags[text])) if text in tags else None for text in column.texts]
    for tag in wanted:
        word = token(tag)
        values = np.array([UNKNOWN if each is None else word in each for each in words], np.int16)
        yield Concept.binary(f"{name}::{tag}", readable(f"{tag} {name}")), values[column.codes]


def _concepts(
    sheet: Sheet, name: str, entry: ConceptEntry, description: Description, notes: list[str]
) -> Iterator[tuple[Concept, Array]]:
    if entry.column is not None or name in sheet:
        column = sheet.coded(entry.column or name)
    else:
        column = SheetColumn([""], np.zeros(len(sheet), dtype=np.uint8))
    recoding = description.recoding(entry.column or name)
    if recoding.tags:
        if entry.values or entry.prompt or entry.prompts:
            raise InputError("has `tags`, so it takes no `values` or prompts under `concepts`")
        yield from _tag_concepts(name, column, recoding, description.missing, notes)
        return
    counts = column.counts()
    known = known_cells(counts, description.missing)
    values = entry.values or recoding.values or recoding.ranges
    concept = entry.with_prompts(
        declared_concept(name, values) if values else _inferred(name, known)
    )
    yield concept, value_indices(concept, column, sheet.lines, description.missing)
    stand_ins = [word for word in placeholders(counts) if not is_missing(word, description.missing)]
    if stand_ins and not values:
        notes.append(
            f"in {name!r}, {listing(stand_ins)} is read as unknown; "
            "if it is a value, list the concept's `values` in dataset.toml"
        )
    if not concept.is_binary:
        notes += merged_spellings(name, known)
    if errors := sum(n for c, n in counts.items() if is_missing(c) and fold(c)[-1:] == "!"):
        notes.append(f"in {name!r}, spreadsheet errors are read as unknown: {errors:,}")


def read_concepts(
    sheet: Sheet,
    description: Description,
    listed: Mapping[str, ConceptEntry],
    problems: list[str],
    notes: list[str],
) -> tuple[Schema, Array]:
    """The schema, and (rows, concepts) value indices."""
    entries = _entries(sheet, description, listed, notes)
    found: list[tuple[Concept, Array]] = []
    earlier_problems = len(problems)
    for name, entry in entries.items():
        try:
            found += _concepts(sheet, name, entry, description, notes)
        except InputError as error:
            problems.append(f"the concept {name!r} {error}")
    if not found and len(problems) == earlier_problems:
        remedy = "no concepts; add a column for each, or list them in concepts.txt"
        problems.append(". Note: ".join([remedy, *notes]))
    values = np.empty((len(sheet), len(found)), dtype=np.int16)
    for position, (_, indices) in enumerate(found):
        values[:, position] = indices
    return Schema(tuple(concept for concept, _ in found)), values
