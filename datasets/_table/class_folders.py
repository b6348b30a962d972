"""A folder per class, perhaps inside or around a folder per split, as a table."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmark._common import InputError
from benchmark.datasets._names import counted, fold, listing, printable
from benchmark.datasets._pictures.folders import Found, by_suffix, search
from benchmark.datasets._pictures.masks import find_masks, matching
from benchmark.datasets._table.cells import token
from benchmark.datasets._table.description import LEFT_OUT
from benchmark.datasets._table.proposal import Doubt, Proposal
from benchmark.datasets._table.sheet import MAX_ROWS, Sheet, SheetColumn
from benchmark.datasets._table.split_names import split_in, split_named

_WRAPPERS = frozenset({"images", "imgs", "pictures", "photos", "data"})
_NO_CLASS = re.compile(
    r"results?|outputs?|thumb(nail)?s|cache|backups?|te?mp|(new|untitled) folder.*"
    r"|un(sorted|labell?ed|classified)|to[ _-]?(sort|label|do)|.+ (- )?copy( \(?\d\)?)?"
)

Folders = tuple[str, ...]


class NoClassFoldersError(InputError):
    """The folder is not arranged by class. It may have a table instead."""


class _UnclearError(Exception):
    """Some folder may be no class."""


@dataclass(frozen=True)
class _Place:
    label: str
    split: str | None = None


def _top_splits(folders: Collection[Folders]) -> dict[str, str]:
    """The top folders that are splits: none, or all. "train" beside "car" and "bus" is a class."""
    tops = sorted({parts[0] for parts in folders})
    nested = {parts[0] for parts in folders if len(parts) > 1}
    splits = {top: s for top in tops if (s := (split_in if top in nested else split_named)(top))}
    holds_classes = any(map(split_named, nested))
    # "control" and "test" are two classes, but beside two classes "test" is a split.
    beside_classes = len(tops) > 2 and any(split_named(top) in ("val", "test") for top in tops)
    if not (len(set(splits.values())) > 1 or holds_classes or beside_classes):
        return {}
    if strays := [repr(top) for top in tops if top not in splits]:
        raise _UnclearError(
            f"{listing(list(map(repr, splits)))} look like splits, but "
            f"{listing(strays)} beside them do not"
        )
    return splits


def _inside_split(parts: Folders, split: str) -> _Place:
    inner = list(parts[1:])
    # An archive often unpacks to training_set/training_set/cats.
    while len(inner) > 1 and (fold(inner[0]) == fold(parts[0]) or fold(inner[0]) in _WRAPPERS):
        inner.pop(0)
    if not inner:
        raise _UnclearError(f"{parts[0]!r} looks like a split, and holds pictures of no class")
    return _Place(inner[0], split)


def _guess_places(folders: Collection[Folders], notes: list[str]) -> dict[Folders, _Place]:
    tops = {parts[0] for parts in folders}
    if len(tops) == 1 and not split_named(top := min(tops)) and min(map(len, folders)) > 1:
        inner = _guess_places([parts[1:] for parts in folders], notes)
        return {(top, *parts): place for parts, place in inner.items()}
    if splits := _top_splits(folders):
        places = {parts: _inside_split(parts, splits[parts[0]]) for parts in folders}
    elif all(len(parts) > 1 and split_named(parts[1]) for parts in folders):
        places = {parts: _Place(parts[0], split_named(parts[1])) for parts in folders}
    else:
        places = {parts: _Place(parts[0]) for parts in folders}
        if deeper := sorted({"/".join(parts[:2]) for parts in folders if len(parts) > 1}):
            notes.append(f"the top folders are the classes, not their subfolders {listing(deeper)}")
    labels = sorted({place.label for place in places.values()})
    if strays := [repr(label) for label in labels if _NO_CLASS.fullmatch(fold(label))]:
        raise _UnclearError(f"{listing(strays)} looks like no class")
    return places


def _listed_places(folders: Collection[Folders], classes: Sequence[str]) -> dict[Folders, _Place]:
    """Each folder that lies in one of `classes`. Any other part of its path may name the split."""
    wanted = set(map(token, classes))
    places = {}
    for parts in folders:
        if labels := [part for part in parts if token(part) in wanted]:
            others = list(parts)
            others.remove(labels[-1])
            places[parts] = _Place(labels[-1], next(filter(None, map(split_in, others)), None))
    return places


def _passed_over(root: Path, found: Found, used: Collection[Path]) -> list[str]:
    def names(paths: Sequence[Path]) -> str:
        return listing([path.relative_to(root).as_posix() for path in sorted(paths)])

    notes = []
    if loose := [path for path in found.pictures if path not in used]:
        notes.append(f"passed over {counted(len(loose), 'picture')} of no class: {names(loose)}")
    if others := [path for path in found.other_files if path.parent != root]:
        notes.append(f"passed over {by_suffix(others)} in no picture format: {names(others)}")
    holding = {
        folder for parent in {path.parent for path in used} for folder in (parent, *parent.parents)
    }
    if empty := [f for f in found.folders if f not in holding and f.parent in holding]:
        notes.append(f"folders that give no picture: {names(empty)}")
    if outputs := [folder for folder in found.outputs if search(folder).pictures]:
        notes.append(f"passed over this program's own output: {names(outputs)}")
    if found.repeated:
        notes.append(f"passed over links that would repeat pictures: {names(found.repeated)}")
    return notes


def _likely_classes(folders: Collection[Folders]) -> list[str]:
    in_splits = [parts[1:] for parts in folders if split_in(parts[0]) and len(parts) > 1]
    names = {parts[0] for parts in in_splits or folders}
    return sorted(n for n in names if not (split_named(n) or _NO_CLASS.fullmatch(fold(n))))


def _places(root: Path, folders: Collection[Folders], proposal: Proposal) -> dict[Folders, _Place]:
    if proposal.given.classes or not folders:
        return _listed_places(folders, proposal.given.classes or ())
    try:
        places = _guess_places(folders, proposal.notes)
    except _UnclearError as error:
        classes = _likely_classes(folders)
        if len(classes) < 2:
            raise NoClassFoldersError(
                f"{root}: {error}; make a folder for each of two classes, add labels.csv, "
                "or list the `classes` in dataset.toml"
            ) from error
        text = f"{error}. To read only these folders as classes"
        proposal.doubts.append(Doubt(text, {("classes",): classes}))
        return _listed_places(folders, classes)
    classes = sorted({place.label for place in places.values()})
    if len(classes) > 1 and _listed_places(folders, classes) == places:
        proposal.choose(("classes",), classes, "the folders that hold pictures")
    return places


def _masks(root: Path, pictures: Sequence[Path], proposal: Proposal) -> set[Path]:
    relative = [path.relative_to(root) for path in pictures]
    patterns: Sequence[str] | None = proposal.given.masks
    if patterns is None:
        found = find_masks(root, relative)
        patterns = found.sure
        if found.doubtful:
            text = f"files like {listing(found.doubtful)} pair up with pictures. If they are masks"
            both = [*found.sure, *found.doubtful]
            proposal.doubts.append(Doubt(text, {("masks",): both}, {("masks",): found.sure}))
        elif found.sure:
            proposal.choose(("masks",), found.sure, "they pair up with pictures, and are flat")
    masks = {root / path for path in matching(relative, patterns)}
    if masks:
        proposal.notes.append(f"{counted(len(masks), 'mask')} passed over: {listing(patterns)}")
    return masks


def _record_roles(
    folders: Collection[Folders], places: Mapping[Folders, _Place], proposal: Proposal
) -> None:
    source = "dataset.toml lists it" if proposal.given.classes else "it holds pictures"
    for parts in sorted(folders):
        if place := places.get(parts):
            role = f"label {place.label!r}" + (f" and split {place.split}" if place.split else "")
            proposal.record("/".join(parts) + "/", role, source)
        else:
            proposal.record("/".join(parts) + "/", LEFT_OUT, "it is in no class")


def read_class_folders(root: Path, proposal: Proposal) -> tuple[Sheet, list[Path]]:
    """The table that the folders stand for, and each row's file."""
    found = search(root)
    if len(found.pictures) > MAX_ROWS:
        raise InputError(f"{root}: more than the limit of {MAX_ROWS:,} images")
    masks = _masks(root, found.pictures, proposal)
    parts_of = {
        path: tuple(map(printable, path.relative_to(root).parts))
        for path in found.pictures
        if path not in masks
    }
    folders = {parts[:-1] for parts in parts_of.values()} - {()}
    places = _places(root, folders, proposal)
    paths = [path for path, parts in parts_of.items() if parts[:-1] in places]
    passed_over = _passed_over(root, found, {*paths, *masks})
    if len({token(place.label) for place in places.values()}) < 2:
        lack = f"{root}: holds neither labels.csv nor a folder of images for each of two classes"
        raise NoClassFoldersError(". Note: ".join([lack, *proposal.notes, *passed_over]))
    proposal.notes += passed_over
    _record_roles(folders, places, proposal)
    chosen = [places[parts_of[path][:-1]] for path in paths]
    columns = {
        "image": ["/".join(parts_of[path]) for path in paths],
        "label": [place.label.strip() for place in chosen],
    }
    if any(place.split for place in chosen):
        if unplaced := sorted("/".join(parts) for parts in places if not places[parts].split):
            raise InputError(f"{root}: {listing(unplaced)} lie in no split's folder; move them")
        columns["split"] = [place.split or "" for place in chosen]
    lines = range(1, len(paths) + 1)
    return Sheet(root, list(columns), list(map(SheetColumn.of, columns.values())), lines), paths
