"""CUB-200-2011 with the 112 class-level concepts of Koh et al. (2020)."""

import json
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmark._common import Array, InputError, MissingDataError, read_text, reading
from benchmark.datasets._dataset import (
    ConceptDataset,
    DatasetSpec,
    Download,
    Extent,
    partial_label,
    require,
)
from benchmark.datasets._names import fold
from benchmark.datasets._official.cub_parts import (
    CubParts,
    are_cropped,
    fit_their_boxes,
    read_boxes,
)
from benchmark.datasets._pictures.images import CroppedImages, ImageFiles, Images
from benchmark.datasets._schema import Concept, Schema, readable
from benchmark.datasets._splits import shuffled
from benchmark.datasets._table.cells import value_indices
from benchmark.datasets._table.sheet import SheetColumn, read_sheet

_OFFICIAL_IMAGES = 11_788
_NOT_VISIBLE = 1
_REMEDY = "unpack CUB_200_2011.tgz again"
# fmt: off
ATTRIBUTE_IDS = (
    2, 5, 7, 8, 11, 15, 16, 21, 22, 24, 26, 30, 31, 36, 37, 39, 41, 45, 46, 51, 52, 54, 55, 57,
    58, 60, 64, 65, 70, 71, 73, 76, 81, 85, 91, 92, 94, 100, 102, 107, 111, 112, 117, 118, 120,
    126, 127, 132, 133, 135, 146, 150, 152, 153, 154, 158, 159, 164, 165, 169, 173, 179, 180, 182,
    184, 188, 189, 194, 195, 197, 199, 203, 204, 209, 210, 212, 213, 214, 219, 221, 222, 226, 236,
    237, 239, 240, 241, 243, 244, 245, 250, 254, 255, 260, 261, 263, 269, 275, 278, 284, 290, 293,
    294, 295, 299, 300, 305, 306, 309, 310, 311, 312,
)
# fmt: on
_CQA = (
    "https://raw.githubusercontent.com/debryu/CQA/1b58dc6e36ea72129b876aa993be273872b0f8fa"
    "/CQA/data_concepts/cub"
)
KOHS_LABELS = (
    Download(
        "cub_per_class.json",
        f"{_CQA}/cub_per_class.json",
        "sha256:501ce3dc6ff5128ed45b435ee1c93955d5d69fbb06942ef3c6f09e45603691cb",
    ),
    Download(
        "cub_preprocess.txt",
        f"{_CQA}/cub_preprocess.txt",
        "sha256:f2c22bf25479e454c704d10a84dc6a349a16a6971835fe54a361fbb345495019",
    ),
)
"""As the VH-CBM paper's authors publish them. Koh's vote left out a random fifth of the images."""


def _prompt(attribute: str) -> str:
    """has_wing_color::brown becomes "brown wing"."""
    aspect, _, raw = attribute.removeprefix("has_").partition("::")
    value = readable(re.sub(r"_\(.*\)|-wings$", "", raw))
    if aspect == "bill_length":
        return f"bill {value}"
    if aspect in ("size", "shape", "primary_color"):
        return f"{value} bird"
    part = readable(re.sub(r"_(color|shape|pattern)$", "", aspect))
    return value if part in value else f"{value} {part}"


def _index(path: Path) -> dict[int, str]:
    """An `id value` file."""
    require(path)
    entries = {}
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        fields = line.split(maxsplit=1)
        if len(fields) == 2 and fields[0].isdigit():
            entries[int(fields[0])] = fields[1].strip()
        elif fields:
            raise InputError(f"{path}, line {number}: not an id and a value; {_REMEDY}")
    return entries


def _look_up(path: Path, keys: list[int], allowed: set[str] | None = None) -> list[str]:
    entries = _index(path)
    for key in keys:
        if key not in entries or (allowed is not None and entries[key] not in allowed):
            raise InputError(
                f"{path}: no valid entry for id {key}; it may be cut off, so {_REMEDY}"
            )
    return [entries[key] for key in keys]


def _tabled_concepts(path: Path, classes: list[str], schema: Schema) -> Array:
    sheet = read_sheet(path, ["class"])
    is_signs = not any("0" in column.texts for column in sheet.columns)
    position = {fold(name): row for row, name in enumerate(sheet.column("class"))}
    table = np.empty((len(sheet), len(schema)), dtype=np.int16)
    for index, concept in enumerate(schema.concepts):
        cells = sheet.coded(concept.name)
        if is_signs:
            cells = SheetColumn(
                ["0" if text == "-1" else text for text in cells.texts], cells.codes
            )
        try:
            table[:, index] = value_indices(concept, cells, sheet.lines)
        except InputError as error:
            raise InputError(f"{path}: the column {concept.name!r} {error}") from error
    for name in classes:
        if fold(name) not in position:
            raise InputError(f"{path}: no row for the class {name}; add it, or remove the file")
    return table[[position[fold(name)] for name in classes]]


def _listed_concepts(folder: Path, classes: list[str]) -> Array:
    """From each species' list of phrases, and the phrases in the order of `ATTRIBUTE_IDS`."""
    lists, phrases = (folder / each.filename for each in KOHS_LABELS)
    order = [line.strip() for line in read_text(require(phrases)).splitlines()]
    with reading(lists, f"delete it and {phrases.name}"):
        by_species = json.loads(read_text(lists))
        table = np.zeros((len(classes), len(ATTRIBUTE_IDS)), dtype=np.int16)
        for row, name in zip(table, classes, strict=True):
            own = by_species[name.partition(".")[2].replace("_", " ")]
            row[[order.index(phrase.strip()) for phrase in own]] = 1
    return table


def _voted_concepts(path: Path, voters: dict[int, int], class_count: int) -> Array:
    """Koh's vote. `voters` maps each official training image to its class."""
    with reading(require(path), _REMEDY):
        # Some rows have a stray sixth field, so only the first four are read.
        votes = pd.read_csv(path, sep=r"\s+", header=None, usecols=range(4), dtype=np.int32)
    votes.columns = pd.Index(["image", "attribute", "present", "certainty"])
    votes = votes[votes.image.isin(voters) & votes.attribute.isin(ATTRIBUTE_IDS)]
    if len(votes) != len(voters) * len(ATTRIBUTE_IDS):
        raise InputError(
            f"{path}: some training images lack attributes; it is cut off, so {_REMEDY}"
        )
    votes = votes[(votes.present == 1) | (votes.certainty != _NOT_VISIBLE)]
    margin = np.zeros((class_count, len(ATTRIBUTE_IDS)), dtype=np.int64)
    cells = (votes.image.map(voters).to_numpy(), np.searchsorted(ATTRIBUTE_IDS, votes.attribute))
    np.add.at(margin, cells, 2 * votes.present.to_numpy() - 1)
    return (margin >= 0).astype(np.int16)


def class_concepts(
    folder: Path, species: list[str], image_ids: list[int], labels: Array, *further: Path
) -> tuple[Schema, Array]:
    """The concepts, and their (species, concepts) values. `labels` index `species`.

    `KOHS_LABELS` may also lie in the `further` folders.
    """
    root = folder / "CUB_200_2011"
    # The archive has it beside CUB_200_2011, so people move it, or lose it.
    places = [place / "attributes.txt" for place in (root / "attributes", root, folder)]
    names = _look_up(next(filter(Path.exists, places), places[-1]), list(ATTRIBUTE_IDS))
    schema = Schema(tuple(Concept.binary(name, _prompt(name)) for name in names))
    if (folder / "class_concepts.csv").exists():
        return schema, _tabled_concepts(folder / "class_concepts.csv", species, schema)
    for place in (folder, *further):
        if (place / KOHS_LABELS[0].filename).exists():
            return schema, _listed_concepts(place, species)
    rows = np.flatnonzero(_is_training(root, image_ids))
    voters = {image_ids[row]: int(labels[row]) for row in rows}
    votes = root / "attributes" / "image_attribute_labels.txt"
    return schema, _voted_concepts(votes, voters, len(species))


def _is_training(root: Path, image_ids: list[int]) -> Array:
    return np.asarray(
        np.array(_look_up(root / "train_test_split.txt", image_ids, {"0", "1"})) == "1"
    )


def _images(root: Path, image_ids: list[int], paths: list[Path], crop: bool) -> tuple[Images, bool]:
    """And whether they are cropped to the boxes, here or by whoever made the copy."""
    files = ImageFiles(paths)
    if not (crop or (root / "bounding_boxes.txt").exists()):
        return files, False
    boxes = read_boxes(root, image_ids)
    if are_cropped(paths, boxes):
        return files, True
    if not crop:
        return files, False
    corners = boxes[:, :2]
    if not fit_their_boxes(paths, boxes):
        raise InputError(f"{root / 'images'}: the pictures are smaller than the boxes; {_REMEDY}")
    return CroppedImages(files, np.hstack([corners, corners + boxes[:, 2:]]).astype(int)), True


def _load(folder: Path, cache: Path, crop: bool = False) -> ConceptDataset:
    root = folder / "CUB_200_2011"
    listed = _index(root / "images.txt")
    image_ids = [key for key, name in listed.items() if (root / "images" / name).is_file()]
    if not image_ids:
        raise MissingDataError(f"{root / 'images'} holds none of the listed images")
    class_names = _index(root / "classes.txt")
    class_ids = _look_up(root / "image_class_labels.txt", image_ids, set(map(str, class_names)))
    present, labels = np.unique(np.array(class_ids, dtype=int), return_inverse=True)
    classes = [class_names[key] for key in present]
    training = _is_training(root, image_ids)
    schema, by_class = class_concepts(folder, classes, image_ids, labels)

    ids = tuple(listed[key] for key in image_ids)
    paths = [root / "images" / name for name in ids]
    split = np.where(training, "train", "test")
    order = shuffled(ids, "validation")
    split[order[training[order]][: training.sum() // 5]] = "val"
    images, is_cropped = _images(root, image_ids, paths, crop)
    parts = CubParts.read(root, image_ids, paths)
    marks = "cropped" * is_cropped, partial_label(len(ids), _OFFICIAL_IMAGES)
    return ConceptDataset(
        name="cub",
        variant=", ".join(filter(None, marks)),
        schema=schema,
        classes=tuple(classes),
        ids=ids,
        labels=labels,
        concepts=by_class[labels],
        split=split,
        images=images,
        locations=parts and replace(parts, is_cropped=is_cropped),
    )


CUB = DatasetSpec(
    name="cub",
    extent=Extent(4_796, 1_198, 5_794, 112, 200),
    citation="Wah et al., 2011, with the concepts of Koh et al., 2020",
    licence="non-commercial research only",
    source="https://data.caltech.edu/records/65de6-vp158",
    load=_load,
    suite_labels=KOHS_LABELS,
    how_to_get=(
        "unpack CUB_200_2011.tgz (1.2 GB, non-commercial research only) from "
        "https://data.caltech.edu/records/65de6-vp158 into the dataset's folder"
    ),
    downloads=(
        Download(
            "CUB_200_2011.tgz",
            "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz?download=1",
            "md5:97eceeb196236b17998738112f37df78",
            unpack=True,
        ),
    ),
)
CUB_CROPPED = replace(
    CUB, name="cub-cropped", folder="cub", load=partial(_load, crop=True), presets=()
)
