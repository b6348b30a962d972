"""The columns that only scoring reads: the fold, the subgroup and the masks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmark._common import Array, suggestion
from benchmark.datasets._locations import MaskFiles
from benchmark.datasets._names import counted, fold
from benchmark.datasets._pictures.folders import locate
from benchmark.datasets._schema import Schema
from benchmark.datasets._table.cells import is_missing, placeholders, token
from benchmark.datasets._table.description import Description
from benchmark.datasets._table.picture_columns import PictureFinder
from benchmark.datasets._table.sheet import Sheet


def read_subgroups(sheet: Sheet, description: Description, notes: list[str]) -> Array | None:
    if description.columns.subgroup not in sheet:
        return None
    column = sheet.coded(description.columns.subgroup)
    unknown = {*map(token, description.missing), *placeholders(set(column.texts))}
    names = ["" if is_missing(t) or token(t) in unknown else token(t) for t in column.texts]
    subgroups = np.array(names)[column.codes]
    if count := int((subgroups == "").sum()):
        notes.append(f"the subgroup is unknown in {counted(count, 'row')}, which no group counts")
    return subgroups if count < len(subgroups) else None


def read_folds(sheet: Sheet, description: Description) -> Array | None:
    if description.columns.fold not in sheet:
        return None
    column = sheet.coded(description.columns.fold)
    names = ["" if is_missing(text) else token(text) for text in column.texts]
    return np.asarray(np.array(names)[column.codes])


def _mask_paths(cells: Sequence[str], folder: Path, pictures: Sequence[Path]) -> list[Path | None]:
    """A cell's path starts at the dataset's folder, beside its picture, or in one other folder."""
    named = {row: cell.replace("\\", "/") for row, cell in enumerate(cells) if not is_missing(cell)}
    paths = locate([folder / name for name in named.values()])
    if not any(map(Path.is_file, paths)):
        paths = locate([pictures[row].parent / name for row, name in named.items()])
    if named and not any(map(Path.is_file, paths)):
        others = PictureFinder(folder, masks=(), besides=pictures)
        paths = others.files("**/{}", list(named.values()))
    found = dict(zip(named, paths, strict=True))
    return [found.get(row) for row in range(len(cells))]


def read_masks(
    sheet: Sheet,
    description: Description,
    schema: Schema,
    folder: Path,
    pictures: Sequence[Path],
    problems: list[str],
) -> MaskFiles | None:
    names = [concept.name for concept in schema.concepts]
    spelling = {fold(each): each for name in names for each in (name.partition("::")[0], name)}
    paths: dict[str, list[Path | None]] = {}
    for column, role in description.roles.items():
        kind, _, concept = role.partition(":")
        if kind != "mask":
            continue
        if (key := spelling.get(fold(concept), concept)) in paths:
            problems.append(
                f"two columns have the role {role!r}; give {column!r} another in dataset.toml"
            )
        elif concept and fold(concept) not in spelling:
            problems.append(f"{column!r} has the masks of no concept; {suggestion(concept, names)}")
        else:
            paths[key] = _mask_paths(sheet.column(column), folder, pictures)
    return MaskFiles(paths) if any(map(any, paths.values())) else None
