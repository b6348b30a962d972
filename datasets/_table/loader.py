"""The table dataset: `labels.csv` with images or embeddings, or a folder per class."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmark._common import Array, InputError, raise_problems, reading
from benchmark.datasets._copies import equal_embeddings, equal_rows, tie_copies
from benchmark.datasets._dataset import ConceptDataset
from benchmark.datasets._embeddings import read_embeddings
from benchmark.datasets._names import counted, file_named, fold, listing, printable
from benchmark.datasets._pictures.folders import locate, unlisted_pictures
from benchmark.datasets._pictures.images import ImageFiles
from benchmark.datasets._splits import carve_validation, split_by_group
from benchmark.datasets._table import roles
from benchmark.datasets._table.class_folders import read_class_folders
from benchmark.datasets._table.concepts import read_concepts
from benchmark.datasets._table.description import Description, read_description
from benchmark.datasets._table.records import WORKBOOK_SUFFIXES
from benchmark.datasets._table.sheet import Sheet, read_sheet

_TABLE_SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES)
_DATA_SUFFIXES = (*_TABLE_SUFFIXES, ".npy", ".npz", ".pt", ".parquet", ".numbers")
_STEMS = ("label", "concept", "dataset", "embedding")


@dataclass
class _TopFiles:
    """The files at the top of a dataset's folder. Taking one strikes it from those passed over."""

    folder: Path
    left: list[Path]

    def take(self, *names: str) -> Path | None:
        """The file of exactly the first name, or else `file_named`'s."""
        exact = [path for path in self.left if path.name == names[0]]
        found = file_named(exact or self.left, *names)
        self.left = [path for path in self.left if path != found]
        return found

    def notes(self) -> list[str]:
        names = [
            path.name
            for path in self.left
            if path.suffix.lower() in _DATA_SUFFIXES or fold(path.name).startswith(_STEMS)
        ]
        return [f"files that are not read: {listing(names)}"] if names else []


def _top_files(folder: Path) -> _TopFiles:
    with reading(folder, "check the path"):
        shown = (path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
        return _TopFiles(folder, sorted(path for path in shown if not path.is_dir()))


def _read_table(files: _TopFiles, description: Description) -> Sheet | None:
    required = [description.columns.image, description.columns.label]
    if description.table is not None:
        (table,) = locate([files.folder / description.table.replace("\\", "/")])
        files.left = [path for path in files.left if path != table]
        return read_sheet(table, required)
    if found := files.take(*(f"labels{suffix}" for suffix in _TABLE_SUFFIXES), "labels.csv.csv"):
        return read_sheet(found, required)
    # Excel's "Unicode text" has this name, but so has many a plain list of the classes.
    if found := files.take("labels.txt"):
        try:
            return read_sheet(found, required)
        except InputError as error:
            if "no header row" not in str(error):
                raise
            files.left.append(found)
    return None


def _our_split(given: Array | None, keys: Sequence[str], labels: Array, notes: list[str]) -> Array:
    if given is None:
        notes.append("no split is given, so a fixed 70/10/20 is drawn by class")
        return split_by_group(keys, labels)
    notes.append("no validation split is given, so an eighth of training is taken")
    return carve_validation(given, keys, labels)


def load_table(path: Path, cache: Path) -> ConceptDataset:
    """Read the folder at `path`, or what a TOML file there describes, listing all its faults."""
    if path.is_file() and path.suffix.lower() != ".toml":
        raise InputError(f"{path}: name the folder that holds labels.csv, or a dataset.toml")
    folder = path.parent if path.is_file() else path
    files = _top_files(folder)
    files.left = [file for file in files.left if file != path]
    description = read_description(path if path.is_file() else files.take("dataset.toml"))
    whole = _read_table(files, description)
    paths = None
    stored, concept_list = files.take("embeddings.npy"), files.take("concepts.txt")
    problems: list[str] = []
    notes = files.notes()
    if whole is None:
        whole, paths = read_class_folders(folder, description, notes)
    columns = description.columns
    for role in columns.model_fields_set:
        whole.coded(getattr(columns, role))

    # A folder's name is never a missing value.
    kept = None if paths else roles.labelled_rows(whole, description, notes)
    sheet = whole if kept is None or len(kept) == len(whole) else whole.select(kept)
    ids = roles.read_ids(sheet, columns.image, problems)
    classes, labels = roles.read_labels(sheet, description, problems, notes)
    schema, concepts = read_concepts(sheet, description, concept_list, problems, notes)
    groups = roles.read_groups(sheet, description, ids, notes)
    split = roles.read_split(sheet, columns.split, groups, problems)

    images, embeddings = None, None
    if stored:
        embeddings = read_embeddings(stored)
        if len(embeddings) != len(whole):
            problems.append(
                f"{len(whole):,} rows, but {stored.name} has {len(embeddings):,}; make them match"
            )
        elif sheet is not whole:
            embeddings = embeddings[kept]
    else:
        named = (folder / description.images.replace("{}", image) for image in ids)
        images = ImageFiles(paths or locate(list(named)))
        survey = images.survey(cache)
        problems += survey.faults
        images = images.with_levels(survey)
    raise_problems(sheet.path, problems)
    if images and not paths and (unlisted := unlisted_pictures(images.paths)):
        names = listing([picture.name for picture in unlisted])
        notes.append(f"passed over {counted(len(unlisted), 'picture')} without a row: {names}")

    read = ["class folders" if paths else f"{sheet.path.name} ({sheet.saved_as})"]
    read += [file.name for file in (concept_list, stored) if file]
    if split is None or "val" not in split:
        if embeddings is None:
            copies = equal_rows(survey.pixel_hashes.tolist())
        else:
            copies = equal_embeddings(embeddings)
        tied = tie_copies(groups or ids, copies)
        if split is None and tied != (groups or ids):
            groups = tied
        split = _our_split(split, tied, labels, read)
    return ConceptDataset(
        name=description.name or printable(folder.resolve().name),
        schema=schema,
        classes=classes,
        ids=ids,
        labels=labels,
        concepts=concepts,
        split=split,
        groups=groups,
        images=images,
        embeddings=embeddings,
        backbone=description.backbone,
        dci_depth=description.dci_depth,
        source="; ".join(read),
        notes=tuple(notes),
    )
