"""Waterbirds and CUB's parts, on small generated files in the official layouts."""

import shutil

import numpy as np
import pytest
from PIL import Image
from support import write_csv

from benchmark._plugins import DATASETS
from benchmark._results import truth_of_test_split
from benchmark._results.predictions import evaluation, places_of
from benchmark.datasets import InputError, check_health
from benchmark.datasets._official.cub import ATTRIBUTE_IDS
from benchmark.metrics import BUILT_IN

SPECIES = [f"00{n}.Bird_{n}" for n in range(1, 5)]
ASPECTS = ("bill_shape", "wing_color", "size")
IMAGES = 48


@pytest.fixture
def data(tmp_path):
    """The beak is at (20, 10) of 80 by 40 pixels, and the right wing at (60, 30)."""
    root, cub = (
        tmp_path / "waterbirds/waterbird_complete95_forest2water2",
        tmp_path / "cub/CUB_200_2011",
    )
    (cub / "parts").mkdir(parents=True)
    rows = [["img_id", "img_filename", "y", "split", "place", "place_filename"]]
    for n in range(IMAGES):
        name = f"{SPECIES[n % 4]}/{n}.jpg"
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (80, 40), (5 * n, 0, 0)).save(root / name)
        rows.append([n + 1, name, n % 4 // 2, n // 16, n // 4 % 2, "/o/ocean/1.jpg"])
    write_csv(root / "metadata.csv", rows)
    names = [f"has_{ASPECTS[n % 3]}::value_{n}" for n in range(len(ATTRIBUTE_IDS))]
    (cub.parent / "attributes.txt").write_text(
        "".join(f"{k} {n}\n" for k, n in zip(ATTRIBUTE_IDS, names, strict=True))
    )
    values = np.random.RandomState(0).randint(2, size=(4, len(names))).tolist()
    write_csv(
        cub.parent / "class_concepts.csv",
        [["class", *names], *([s, *v] for s, v in zip(SPECIES, values, strict=True))],
    )
    visible = {2: "20.0 10.0 1", 13: "60.0 30.0 1"}
    ids = range(1, IMAGES + 1)
    lines = (f"{n} {part} {visible.get(part, '0.0 0.0 0')}\n" for n in ids for part in range(1, 16))
    (cub / "parts/part_locs.txt").write_text("".join(lines))
    (cub / "bounding_boxes.txt").write_text("".join(f"{n} 10.0 5.0 60.0 30.0\n" for n in ids))
    return tmp_path


def load(data):
    return DATASETS.resolve("waterbirds").load().load(data / "waterbirds", data / "cache")


def test_classes_subgroups_and_concepts(data):
    birds = load(data)
    assert birds.classes == ("landbird", "waterbird")
    assert birds.labels[:4].tolist() == [0, 0, 1, 1]
    assert birds.subgroups[[0, 4]].tolist() == ["land", "water"]
    assert birds.split[::16].tolist() == ["train", "val", "test"]
    assert (birds.concepts[0] == birds.concepts[4]).all()
    assert (birds.concepts[0] != birds.concepts[1]).any()


def test_neither_the_health_report_nor_within_class_auc_takes_species_for_concepts(data):
    birds = load(data)
    assert any(
        "the finer class (one of 4) alone gives the training concepts a macro F1 of 1.00" in line
        for line in check_health(birds, data / "cache").lines()
    )
    truth = truth_of_test_split(birds)
    perfect = dict.fromkeys(
        ("concept_scores", "concept_decisions", "concept_probabilities"), truth["concepts"]
    )
    metric = next(each for each in BUILT_IN if each.name == "within_class_auc")
    test = evaluation(truth, perfect, 3)
    assert np.isnan(metric.compute(test)).all()
    assert "species" in metric.why_undefined(test)


def hits(data, position):
    places = places_of(truth_of_test_split(load(data)))
    return places.contain(np.tile(position, (16, len(ATTRIBUTE_IDS), 1)))[0, :3]


def resize_all(data, size):
    for path in data.glob("waterbirds/*/*/*.jpg"):
        Image.new("RGB", size).save(path)


def test_an_attribute_lies_at_its_part_also_in_a_cropped_copy(data):
    np.testing.assert_array_equal(hits(data, (0.25, 0.25)), [1, 0, np.nan])
    np.testing.assert_array_equal(hits(data, (0.75, 0.75)), [0, 1, np.nan])
    resize_all(data, (60, 30))
    np.testing.assert_array_equal(hits(data, (0.08, 0.16)), [1, 0, np.nan])
    resize_all(data, (40, 20))
    with pytest.raises(InputError, match="smaller than CUB's part locations"):
        hits(data, (0.5, 0.5))


def test_missing_or_cut_files_are_named(data, cli):
    parts = data / "cub/CUB_200_2011/parts/part_locs.txt"
    parts.write_text("".join(parts.read_text().splitlines(keepends=True)[:100]))
    with pytest.raises(InputError, match=r"part_locs\.txt: lacks"):
        load(data)
    shutil.rmtree(data / "cub")
    code, printed = cli("check-dataset", "waterbirds", "--data-dir", data)
    assert code == 2
    assert "CUB_200_2011 is missing" in printed
