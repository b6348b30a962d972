"""Folders of pictures, as people arrange them."""

import os
import sys
from pathlib import Path

import pytest
from painting import paint, painted

from benchmark.datasets import InputError, load_table

posix_names = pytest.mark.skipif(sys.platform != "linux", reason="needs names of any bytes")


def arrange(folders, toml=None):
    for n, folder in enumerate(folders):
        for k in range(2):
            paint(Path("pets", folder, f"{k}.png"), 2 * n + k)
    Path("pets/concepts.txt").write_text("striped\n")
    if toml:
        Path("pets/dataset.toml").write_text(toml)


def load(folders=(), toml=None):
    arrange(folders, toml)
    return load_table(Path("pets"), Path("cache"))


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train/{}", "test/{}"),
        ("training_set/{}", "test_set/{}"),
        ("Train Images/{}", "TestImages/{}"),
        ("seg_train/seg_train/{}", "seg_test/seg_test/{}"),
        ("data/train2017/{}", "data/test2017/{}"),
        ("train/images/{}", "test/images/{}"),
        ("{}/train", "{}/test"),
    ],
)
def test_split_folders(train, test):
    pets = load([form.format(name) for form in (train, test) for name in ("cat", "dog")])
    numbers = painted(pets)
    assert pets.classes == ("cat", "dog")
    assert (pets.labels == numbers // 2 % 2).all()
    assert ((pets.split == "test") == (numbers >= 4)).all()


@pytest.mark.parametrize(
    "classes", [("bus", "car", "train"), ("control", "test"), ("flask", "test tube", "train")]
)
def test_classes_with_the_names_of_splits(classes):
    assert load(classes).classes == classes


@pytest.mark.parametrize(
    ("folders", "named"),
    [
        ("train/cat train/dog test/cat test/dog extra", "'extra'"),
        ("train/cat train/dog extra", "'extra'"),
        ("train test extra", "'extra'"),
        ("training_set test_set", "pictures of no class"),
        ("train/cat train/dog test", "'test' looks like a split"),
        ("cat dog test", "'test'"),
        ("cat dog unsorted", "'unsorted' looks like no class"),
        ("cat dog results/figures", "'results' looks like no class"),
    ],
)
def test_a_folder_that_may_be_no_class_is_named(folders, named):
    with pytest.raises(InputError, match=named):
        load(folders.split())


def test_listing_the_classes_settles_it():
    folders = ["train/cat", "train/results", "test/cat", "test/results", "extra"]
    pets = load(folders, 'classes = ["cat", "results"]')
    assert pets.classes == ("cat", "results")
    assert len(pets.rows("test")) == 4
    assert "2 pictures of no class: extra/0.png" in pets.notes[0]


@pytest.mark.parametrize("marks", [".cbm-benchmark", "run.json cells", "predictions.html"])
def test_our_own_output_is_no_class(marks):
    arrange(["cat", "dog", "monday/figures"])
    for mark in marks.split():
        Path("pets/monday", mark).touch()
        Path("pets/cat", mark).touch()
    pets = load()
    assert pets.classes == ("cat", "dog")
    assert "own output: monday" in pets.notes[-1]


def test_what_is_passed_over_is_counted():
    arrange(["cat", "dog", "."])
    Path("pets/bird").mkdir()
    for name in ("bird/a.cr2", "bird/b.cr2", "cat/c.pdf", "cat/Thumbs.db", "labels.txt"):
        Path("pets", name).write_text("cat\ndog\n")
    assert load().notes == (
        "files that are not read: labels.txt",
        "passed over 2 pictures of no class: 0.png, 1.png",
        "passed over 3 files (2 .cr2, 1 .pdf) in no picture format: "
        "bird/a.cr2, bird/b.cr2, cat/c.pdf",
        "folders that give no picture: bird",
    )


@pytest.mark.parametrize(
    ("link", "target"), [("cat/loop", "."), ("cat/loop", ".."), ("a", "dog"), ("cat/up", "../..")]
)
def test_links_repeat_no_picture(link, target):
    arrange(["cat", "dog"])
    Path("pets", link).symlink_to(target, target_is_directory=True)
    pets = load()
    assert pets.ids == ("cat/0.png", "cat/1.png", "dog/0.png", "dog/1.png")
    assert pets.notes == (f"passed over links that would repeat pictures: {link}",)


def test_a_leading_space_makes_no_other_class():
    pets = load([" cat", "dog", " dog"])
    assert pets.classes == ("cat", "dog")
    assert pets.ids[pets.find("Cat\\0.png")] == " cat/0.png"
    assert pets.ids[pets.find("dog/0.png")] == "dog/0.png"
    assert pets.find("DOG/0.png") is None


@posix_names
def test_names_that_a_windows_zip_left():
    pets = load([os.fsdecode("café".encode("cp1252")), "dog"])
    assert pets.classes == ("café", "dog")
    assert pets.ids[0] == "café/0.png"
    assert painted(pets).tolist() == [0, 1, 2, 3]
    assert pets.split_hash


@posix_names
def test_a_table_that_spells_paths_as_windows_allows():
    arrange([os.fsdecode(b"caf\xe9"), " Dog"])
    table = "image,label\ncafé\\0.PNG,a\ncafé/1.png,a\ndog/1.png,b\n"
    Path("pets/labels.csv").write_text(table, "utf-8")
    pets = load()
    assert painted(pets).tolist() == [0, 1, 3]
    assert pets.notes == ("passed over 1 picture without a row: 0.png",)
