"""The health report: each fault is planted in a sound dataset, and must be named."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, PngImagePlugin
from sklearn.metrics import f1_score
from support import write_csv, write_table

from benchmark._runner.dataset_ref import find_dataset
from benchmark._runner.options import resolve_options
from benchmark.datasets import (
    Concept,
    InputError,
    Schema,
    check_embeddings,
    check_health,
    load_table,
)
from benchmark.datasets._splits import split_by_group

CACHE = Path("cache")


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    folder = write_table(tmp_path_factory.mktemp("health") / "toy", noise=1.0)
    return load_table(folder, CACHE)


def findings(dataset, **options):
    return " | ".join(finding.text for finding in check_health(dataset, CACHE, **options).findings)


def changed(array, rows, value):
    array = np.array(array)
    array[rows] = value
    return array


def with_concept(toy, name, values, codes):
    schema = Schema((*toy.schema.concepts, Concept.categorical(name, tuple(values))))
    return replace(toy, schema=schema, concepts=np.column_stack([toy.concepts, codes]))


def test_a_sound_dataset_has_counts_and_no_finding(toy):
    report, train = check_health(toy, CACHE), toy.rows("train")
    assert not report.findings
    assert not check_embeddings(toy, toy.embeddings).lines()
    assert "300 embeddings (180 train, 30 val, 90 test), 2 classes, 3 concepts" in report.lines()
    assert report.classes[0].test == (toy.labels[toy.rows("test")] == 0).sum()
    colours, labels = toy.concepts[train, 2], toy.labels[train]
    assert [value.train for value in report.concepts[2].values] == np.bincount(colours).tolist()
    usual = np.array([np.bincount(colours[labels == label]).argmax() for label in (0, 1)])
    expected = f1_score(colours, usual[labels], average="macro")
    assert report.concepts[2].class_only_f1 == pytest.approx(expected)


def with_embeddings(toy, rows, factor):
    return replace(toy, embeddings=changed(toy.embeddings, rows, toy.embeddings[rows] * factor))


ROWS = np.arange(300)
NOTES = {
    "1 wild embedding.*i3 \\(row 4\\)": lambda toy: with_embeddings(toy, 3, 10_000),
    "1 empty embedding.*i7 \\(row 8\\)": lambda toy: with_embeddings(toy, 7, 0),
    "one model made both": lambda toy: with_embeddings(toy, toy.rows("test"), 0.1),
    "order of the table's rows": lambda toy: replace(toy, embeddings=toy.embeddings[::-1]),
    "1 of 90 test images are also in training: i0 \\(train\\) = i9 \\(test\\)": lambda toy: replace(
        toy, embeddings=changed(toy.embeddings, 9, toy.embeddings[0])
    ),
    "no training image has the class 'pear', 'plum'": lambda toy: replace(
        toy, classes=(*toy.classes, "pear", "plum"), labels=changed(toy.labels, [8, 9], [2, 3])
    ),
    "no test image has the class 'appel'.*'appel' for 'apple'": lambda toy: replace(
        toy, classes=(*toy.classes, "appel"), labels=changed(toy.labels, 0, 2)
    ),
    "^no image is in the test split[^|]*$": lambda toy: toy.select(toy.rows("train")),
    "only 9 test images": lambda toy: toy.select(ROWS[:30]),
    "'Cats' and 'cat' are kept apart": lambda toy: replace(toy, classes=("Cats", "cat")),
    "'eye=light blue' and 'eye=light_blue'.*share a prompt": lambda toy: with_concept(
        toy, "eye", ["light blue", "light_blue"], ROWS % 2
    ),
    "test images have eye=b, but no training": lambda toy: with_concept(
        toy, "eye", "ab", ROWS == 9
    ),
    "kind is the task label": lambda toy: with_concept(toy, "kind", "ab", 1 - toy.labels),
    "patient has few images": lambda toy: with_concept(toy, "patient", map(str, ROWS), ROWS // 3),
    "no test image has a label for striped": lambda toy: replace(
        toy, concepts=changed(toy.concepts, (toy.rows("test"), 0), -1)
    ),
    "no concept varies": lambda toy: replace(toy, concepts=0 * toy.concepts),
    "1 group in more than one split: i0": lambda toy: replace(toy, groups=(*toy.ids[:-1], "i0")),
}


@pytest.mark.parametrize("expected", NOTES)
def test_notes(toy, expected):
    spoilt = NOTES[expected](toy)
    assert re.search(expected, findings(spoilt))
    check_health(spoilt, CACHE).raise_if_refused()


REFUSALS = {
    "every training image has the class 'apple'": lambda toy: replace(
        toy, labels=changed(toy.labels, toy.rows("train"), 0)
    ),
    "no test image can be classified": lambda toy: replace(
        toy, classes=(*toy.classes, "pear"), labels=changed(toy.labels, toy.rows("test"), 2)
    ),
    "every row has the same embedding": lambda toy: replace(toy, embeddings=np.zeros((300, 9))),
}


@pytest.mark.parametrize("expected", REFUSALS)
def test_refusals(toy, expected):
    with pytest.raises(InputError, match=expected):
        check_health(REFUSALS[expected](toy), CACHE).raise_if_refused()


def test_annotating_needs_no_test_split_and_no_concept_labels(toy):
    unlabelled = replace(toy, concepts=0 * toy.concepts - 1).select(toy.rows("train"))
    assert not findings(unlabelled, scored=False)


def test_what_an_encoder_made(toy):
    zeroed = check_embeddings(toy, np.ones((300, 16)))
    assert zeroed.lines() == ["note: every image has the same embedding, so it carries nothing"]
    with pytest.raises(InputError, match=r"NaN or overflow in 1 embedding: i5"):
        check_embeddings(toy, changed(toy.embeddings, 5, np.nan)).raise_if_refused()


def write_pictures(count=30):
    """Smooth random pictures, and a table's rows for them."""
    random = np.random.RandomState(0)
    for n in range(count):
        coarse = Image.fromarray(random.randint(256, size=(4, 4, 3), dtype=np.uint8))
        coarse.resize((64, 64), Image.Resampling.BICUBIC).save(f"{n}.png")
    return [[f"{n}.png", "ab"[n % 2], n // 2 % 2] for n in range(count)]


def load_pictures(rows, *columns):
    write_csv("labels.csv", [["image", "label", "striped", *columns], *rows])
    return load_table(Path(), CACHE)


def test_copies_stay_in_one_split_of_ours():
    rows = write_pictures()
    alone = load_pictures(rows)
    assert (alone.split == split_by_group(alone.ids, alone.labels)).all()
    assert not alone.groups
    remark = PngImagePlugin.PngInfo()
    remark.add_text("Comment", "saved again")
    for n, (name, *labels) in enumerate(rows[:]):
        shutil.copy(name, f"copy{n}.png")
        Image.open(name).save(f"again{n}.png", pnginfo=remark)
        rows += [[f"copy{n}.png", *labels], [f"again{n}.png", *labels]]
    tripled = load_pictures(rows)
    assert (
        len(set(zip(tripled.images.survey(CACHE).pixel_hashes, tripled.split, strict=True))) == 30
    )
    assert len(set(tripled.groups)) == 30
    assert len(tripled.rows("test")) == 18
    theirs = load_pictures(
        [[*row, "train" if row[0][0] != "c" else "test"] for row in rows], "split"
    )
    assert "copies of 30 pictures lie in more than one split" in findings(theirs)
    assert (theirs.split[:30] == theirs.split[31::2]).all()
    assert "val" in theirs.split


def test_copied_embeddings_join_their_groups():
    rows = [[f"i{n}", "ab"[n // 2 % 2], n % 2, f"g{n // 2}"] for n in range(80)]
    np.save("embeddings.npy", np.eye(80)[[n % 40 if n % 2 else n for n in range(80)]])
    data = load_pictures(rows, "group")
    assert len(set(data.groups)) == 20
    assert (data.split[:40] == data.split[40:]).all()


def test_coarse_features_are_not_taken_for_one_picture():
    np.save("embeddings.npy", np.eye(2)[np.arange(80) % 2])
    data = load_pictures([[f"i{n}", "ab"[n % 2], n % 2] for n in range(80)])
    assert len(data.rows("test")) == 16
    assert "16 of 16 test images" in findings(data)


def test_blank_disputed_and_resaved_pictures():
    rows = [[*row, "train" if n < 20 else "test"] for n, row in enumerate(write_pictures(50))]
    assert not findings(load_pictures(rows, "split"))
    Image.new("RGB", (64, 64), "navy").save("2.png")
    shutil.copy("0.png", "1.png")
    for n in (4, 6, 8):
        Image.open(f"{n}.png").resize((96, 96)).save(f"{n + 20}.png", "JPEG", quality=90)
    found = findings(load_pictures(rows, "split"))
    assert "1 picture of one colour, or nearly: 2.png" in found
    assert "differ in their class: 0.png (a) = 1.png (b)" in found
    assert "(train) ~ 26.png (test)" in found


def test_drawings_that_all_look_alike_are_no_copies():
    rows, random = write_pictures(60), np.random.RandomState(0)
    layouts = [np.asarray(Image.open(f"{n}.png")) for n in range(2)]
    for n in range(60):
        noisy = layouts[n % 2] + random.normal(0, 3, (64, 64, 3))
        Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(f"{n}.png")
    assert "saved again" not in findings(load_pictures(rows))


def test_shapes_mini_is_sound():
    assert not findings(find_dataset("shapes-mini", resolve_options()).load())


@pytest.mark.skipif("CBM_REAL_DATA" not in os.environ, reason="needs the real WBCAtt")
def test_wbcatts_six_pairs_of_copies():
    options = resolve_options(data_dir=os.environ["CBM_REAL_DATA"])
    across, disputed = check_health(find_dataset("wbcatt", options).load(), CACHE).findings
    assert "copies of 6 pictures" in across.text
    assert "EO_225902.jpg" in disputed.text
