"""Proposing a role for every column that the description leaves open."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from benchmark._common import InputError
from benchmark.datasets._names import listing
from benchmark.datasets._table.concept_roles import ask_about_cells, propose_concept
from benchmark.datasets._table.description import CONCEPT, LEFT_OUT, ConceptEntry
from benchmark.datasets._table.evidence import Evidence
from benchmark.datasets._table.picture_columns import PictureFinder
from benchmark.datasets._table.proposal import Doubt, Proposal, role_setting
from benchmark.datasets._table.provenance import is_provenance
from benchmark.datasets._table.sheet import Sheet
from benchmark.datasets._table.split_roles import (
    ask_if_too_few_groups,
    propose_group,
    propose_split,
)
from benchmark.datasets._table.table_roles import LABEL_NAME, TableRoles


def _take_declared(table: TableRoles) -> None:
    single = [(name, role) for role, name in table.given.columns.model_dump().items() if name]
    # `concepts` and `columns` overrule `roles`, so that one line can amend a written proposal.
    shared = table.given.roles.items()
    if table.given.entries is not None:
        shared = {name: role for name, role in shared if role != CONCEPT}.items()
    for name, role in (*shared, *single):
        table.proposal.assign(table.sheet.spelling(name), role, "dataset.toml says so")


def _take_by_name(table: TableRoles, *roles: str) -> None:
    for role in roles:
        is_open = role in table.sheet and not (table.proposal.role_of(role) or table.holder(role))
        # Skin may have a "fold".
        if is_open and not (role == "fold" and table.evidence(role).is_binary):
            table.proposal.assign(table.sheet.spelling(role), role, "it has that name")


def _ask_image(table: TableRoles, names: list[str]) -> None:
    if not names:
        raise InputError(
            f"{table.sheet.path}: no column is called 'image', and none of "
            f"{listing(table.sheet.header, 10)} differs in every row; add one"
        )
    text = f"no column is called 'image'; {listing(names, 10)} may be it. If it is {names[0]!r}"
    table.proposal.ask_role(names[0], Doubt(text, role_setting(names[0], "image")))


def _propose_image(table: TableRoles, finder: PictureFinder | None) -> None:
    if name := table.holder("image"):
        is_open = finder and "images" not in table.given.model_fields_set
        patterns = {name: finder.pattern(table.sheet.column(name))} if finder and is_open else {}
    else:
        distinct = [c for c in table.free() if len(c.words) == len(table.sheet)]
        found = {c.name: finder and finder.pattern(c.column.cells()) for c in distinct}
        patterns = {name: pattern for name, pattern in found.items() if pattern}
        if len(patterns) == 1:
            table.proposal.assign(min(patterns), "image", "its cells name the pictures")
        else:
            _ask_image(table, list(patterns or found))
    for pattern in patterns.values():
        if pattern not in (None, "{}") and len(patterns) == 1:
            table.proposal.choose(("images",), pattern, "the pictures lie there")


def _ask_label(table: TableRoles) -> None:
    columns = [c for c in table.free() if 1 < len(c.words) < c.rows and not c.names_splits]
    if not columns:
        raise InputError(f"{table.sheet.path}: no column is called 'label'; add one")
    flags = [c for c in columns if c.words == {"0", "1"} and c.rows == len(table.sheet)]
    if len(flags) > 1 and (np.sum([c.codes for c in flags], axis=0) == 1).all():
        names = [c.name for c in flags]
        text = f"each row has a 1 in exactly one of {listing(names)}. If these are the classes"
        table.proposal.ask_roles(names, Doubt(text, {("one_hot",): names}))
        return
    columns.sort(key=lambda c: (not LABEL_NAME.fullmatch(c.key), len(c.words)))
    names = [c.name for c in columns]
    text = f"no column is called 'label'; {listing(names, 8)} may be it. If it is {names[0]!r}"
    doubt = Doubt(text, role_setting(names[0], "label"), is_likely=False)
    table.proposal.ask_role(names[0], doubt)


def _propose_mask(table: TableRoles, column: Evidence) -> None:
    if column.is_file_names and "mask" in column.key:
        concept = column.name.partition(":")[2].strip()
        role = f"mask:{concept}" if concept and column.key.startswith("mask") else "mask"
        table.proposal.assign(column.name, role, "it names the files of masks")


def propose_roles(
    sheet: Sheet, proposal: Proposal, listed: Mapping[str, ConceptEntry], pictures: Path | None
) -> None:
    """`listed` are the concepts that the user names, and `pictures` the folder that has any."""
    table = TableRoles(sheet, proposal)
    _take_declared(table)
    _take_by_name(table, "image", "label", "split", "group")
    for name, entry in listed.items():
        if (column := entry.column or name) in sheet and not proposal.role_of(column):
            proposal.assign(sheet.spelling(column), CONCEPT, "it is listed as one")
    for name in sheet.header:
        if not proposal.role_of(name) and is_provenance(name, sheet):
            proposal.assign(name, LEFT_OUT, "it says where a value or a picture came from")
    for evidence in table.free():
        _propose_mask(table, evidence)
    _propose_image(table, PictureFinder(pictures, proposal.given.masks) if pictures else None)
    if not table.holder("split"):
        propose_split(table)
    _take_by_name(table, "fold", "subgroup")
    if not table.holder("label"):
        _ask_label(table)
    if not (group := table.holder("group")):
        propose_group(table)
    elif not table.holder("split"):
        ask_if_too_few_groups(table, table.evidence(group))
    if proposal.given.entries is None:
        for evidence in table.free():
            propose_concept(table, evidence)
    elif others := [evidence.name for evidence in table.free()]:
        proposal.notes.append(f"columns that dataset.toml does not list: {listing(others, 10)}")
        for name in others:
            proposal.assign(name, LEFT_OUT, "dataset.toml does not list it among the concepts")
    ask_about_cells(table, listed)
