"""The roles of columns and folders, and the proposal that `check-dataset --write` saves."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from painting import paint, painted
from PIL import Image
from tables import FOLDER, cells, load_columns, read, refusal, settling_lines, write_columns

from benchmark._answers import with_answers
from benchmark._cli import main
from benchmark.datasets import InputError, check_health, read_source

HEADER = json.dumps({"format_version": 2})
SPLIT = ["train"] * 12 + ["val"] * 4 + ["test"] * 4


def check(*flags):
    return main(["check-dataset", str(FOLDER), "--cache-dir", "cache", *flags])


def draw_mask(path, number=0):
    mask = Image.new("L", (64, 64))
    mask.paste(255, (8, 8, 24 + number % 16, 40))
    path.parent.mkdir(parents=True, exist_ok=True)
    mask.save(path)


def photograph(path, number):
    path.parent.mkdir(parents=True, exist_ok=True)
    colours = np.random.RandomState(number).randint(256, size=(6, 6, 3), dtype=np.uint8)
    Image.fromarray(colours).resize((96, 96), Image.Resampling.BICUBIC).save(path)


@pytest.mark.parametrize("name", ["set", "subset", "partition", "fold", "Verwendung"])
def test_the_split_is_known_by_its_values(name):
    pets = load_columns(**{name: SPLIT})
    assert pets.split.tolist() == SPLIT
    assert pets.schema.activation_names == ("striped",)


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("partition", [0] * 12 + [1] * 4 + [2] * 4),
        ("set", ["train"] * 16 + ["holdout"] * 4),
        ("Usage", ["Training"] * 16 + ["PublicTest", "PrivateTest"] * 2),
        ("is_train", [True] * 16 + [False] * 4),
        ("test", [0] * 16 + [1] * 4),
    ],
)
def test_a_split_in_codes_is_asked_about(name, column):
    write_columns(**{name: column})
    as_split, as_concept = settling_lines(refusal())
    assert read(as_split).rows("test").tolist() == [16, 17, 18, 19]
    assert len(read(as_concept).schema) == 2


def test_reserved_columns_are_never_concepts():
    files = [f"m{n}.png" for n in range(20)]
    columns = {"fold": [1, 2, 3, 4] * 5, "subgroup": ["a", "b"] * 10, "mask:striped": files}
    assert load_columns(**columns, mask=files).schema.activation_names == ("striped",)
    description = read_source(FOLDER).proposal.description
    assert description.roles == {
        "mask": "mask",
        "mask:striped": "mask:striped",
        "striped": "concept",
    }
    assert description.columns.subgroup == "subgroup"
    assert len(load_columns(mask=[0, 1] * 10).schema) == 2


@pytest.mark.parametrize("name", ["patient_id", "Subject"])
def test_a_group_is_known_by_a_label_that_is_constant_in_it(name):
    groups = [f"p{n // 6 * 2 + n % 2}" for n in range(90)]
    pets = load_columns(**{name: groups})
    assert pets.groups == tuple(groups)
    assert len(set(zip(groups, pets.split, strict=True))) == 30


def test_an_id_that_repeats_is_asked_about():
    write_columns(PatientID=[n // 9 for n in range(90)])
    as_group, left_out = settling_lines(refusal())
    assert len(set(read(as_group).groups)) == 10
    assert read(left_out).groups is None


def test_the_users_split_wins_and_its_leak_is_named():
    pets = load_columns(split=SPLIT, patient_id=list(range(10)) * 2)
    assert pets.split.tolist() == SPLIT
    assert "'patient_id' is left out: it looks like a group" in pets.notes[0]


def test_a_flag_for_bad_rows():
    write_columns(**{"Do not consider this image": [0, 0, 0, 0, 1] * 4})
    pets = read(settling_lines(refusal())[0])
    assert len(pets) == 16
    assert pets.schema.activation_names == ("striped",)


def test_a_measurement_is_left_out_or_cut():
    write_columns(age=[20 + n % 30 + n // 30 % 2 for n in range(120)])
    left_out, cut = settling_lines(refusal())
    assert len(read(left_out).schema) == 1
    assert set(cells(read(cut), "age")) == {"under 35", "35 or more"}


def test_redcap_and_label_studio_bookkeeping():
    pets = load_columns(
        record_id=range(20),
        redcap_event_name=["baseline_arm_1", "visit_arm_1"] * 10,
        signs___1=[0, 1] * 10,
        skin_complete=[0, 2] * 10,
        annotator=[1, 2] * 10,
        annotation_id=range(20),
        lead_time=[1.5, 2.5] * 10,
    )
    assert pets.schema.activation_names == ("striped", "signs___1")


def test_a_roboflow_export():
    for start, split in enumerate(["train", "valid", "test"]):
        rows = [f"{n}.png, {1 - n % 2}, {n % 2}" for n in range(4)]
        for n in range(4):
            paint(FOLDER / split / f"{n}.png", 4 * start + n)
        (FOLDER / split / "_classes.csv").write_text("\n".join(["filename, cat, dog", *rows]))
    (FOLDER / "concepts.txt").write_text("striped")
    pets = read(settling_lines(refusal())[0])
    assert painted(pets).tolist() == [8, 9, 10, 11, *range(8)]
    assert pets.split.tolist() == ["test"] * 4 + ["train"] * 4 + ["val"] * 4
    assert [pets.classes[label] for label in pets.labels] == ["cat", "dog"] * 6


def test_pictures_are_found_in_several_folders():
    for n in range(8):
        paint(FOLDER / f"part_{n // 4}" / f"IMG_{n}.png", n)
    rows = [f"IMG_{n},{'ab'[n % 2]},{n // 4}" for n in range(8)]
    (FOLDER / "metadata.csv").write_text("\n".join(["My study", "image_id,label,big", *rows]))
    assert painted(read()).tolist() == list(range(8))


def test_a_raw_workbook_takes_one_edit_of_the_proposal(capsys):
    book = openpyxl.Workbook()
    book.active.append(["CaseID", "Image_filename", "Mask_filename", "Margin", "Classification"])
    margins = ["smooth", "rough - angular&blurred", "rough - angular", "not applicable"]
    for n in range(24):
        photograph(FOLDER / "scans" / f"case{n}.png", n)
        draw_mask(FOLDER / "scans" / f"case{n}_tumor.png", n)
        book.active.append([n, f"case{n}.png", f"case{n}_tumor.png", margins[n % 4], "ab"[n % 2]])
    book.create_sheet("Dictionary").append(["Column", "Meaning"])
    book.save(FOLDER / "clinical data.xlsx")
    assert check() == 2
    assert "Image_filename: id, since its cells name the pictures" in capsys.readouterr().out
    assert check("--write") == 0
    written = (FOLDER / "dataset.toml").read_text()
    assert 'columns.label = "Classification"' in refusal()
    scans = read(written.replace("# columns.label", "columns.label"))
    assert scans.ids[0] == "case0.png"
    assert len(scans.schema) == 4
    assert cells(scans, "Margin::angular") == ["no", "yes", "yes", None] * 6


def test_a_written_proposal_reads_the_same_and_is_never_replaced(capsys):
    odd = 'a "b"\n.c = 1'
    before = load_columns(**{odd: [1, -1] * 10}, striped=[-1, 1] * 10, set=SPLIT, notes="x" * 20)
    assert check("--write") == 0
    written = (FOLDER / "dataset.toml").read_bytes()
    after = read()
    assert (after.data_hash, after.split_hash) == (before.data_hash, before.split_hash)
    assert check("--write") == 2
    assert "exists already" in capsys.readouterr().err
    assert (FOLDER / "dataset.toml").read_bytes() == written


@pytest.mark.parametrize(
    "mask",
    [
        "{0}/{1}_mask.png",
        "{0}/{1}_mask_1.png",
        "{0}/{1}-outline.jpg",
        "{0}/mask_{1}.png",
        "{0}/masks/{1}.png",
        "masks/{1}.png",
    ],
)
def test_masks_are_not_pictures(mask):
    for n in range(12):
        photograph(FOLDER / "ab"[n % 2] / f"scan ({n}).png", n)
        draw_mask(FOLDER / mask.format("ab"[n % 2], f"scan ({n})"), n)
    (FOLDER / "concepts.txt").write_text("striped")
    scans = read()
    assert len(scans) == 12
    assert "12 masks" in scans.notes[0]
    assert check("--write") == 0
    assert read().ids == scans.ids


def test_photographs_of_face_masks_are_pictures():
    for n in range(8):
        photograph(FOLDER / ("mask", "bare")[n % 2] / f"{n // 2}.png", n)
    (FOLDER / "concepts.txt").write_text("striped")
    assert len(read()) == 8
    photograph(FOLDER / "bare/0_mask.png", 9)
    as_masks, as_pictures = settling_lines(refusal())
    assert len(read(as_masks)) == 8
    assert len(read(as_pictures)) == 9


def test_pictures_that_were_saved_again_stay_in_one_split():
    for n in range(50):
        path = FOLDER / "ab"[n % 2] / f"{n}.png"
        photograph(path, n)
        with Image.open(path) as picture:
            picture.resize((80, 80)).save(path.with_suffix(".jpg"), quality=80)
    (FOLDER / "concepts.txt").write_text("striped")
    pets = read()
    assert (pets.split[::2] == pets.split[1::2]).all()
    assert len(pets.rows("test")) == 20


@pytest.mark.parametrize("rounded", [lambda x: x + 1e-6, lambda x: x.astype(np.float16)])
def test_embeddings_that_differ_by_rounding_stay_in_one_split(rounded):
    write_columns(c=[0, 1] * 100)
    points = np.random.RandomState(0).randn(100, 32).astype(np.float32)
    np.save(FOLDER / "embeddings.npy", np.concatenate([points, rounded(points)]))
    pets = read()
    assert (pets.split[:100] == pets.split[100:]).all()
    assert len(set(pets.groups)) == 100
    write_columns(split=["train"] * 100 + ["val", "test"] * 50)
    np.save(FOLDER / "embeddings.npy", np.concatenate([points, rounded(points)]))
    assert "50 test embeddings may be a training one" in str(check_health(read(), Path("cache")))


def test_a_near_copy_moves_no_other_row():
    write_columns(c=[0, 1] * 100)
    points = np.random.RandomState(0).randn(200, 32)
    np.save(FOLDER / "embeddings.npy", points)
    before = read().split
    pair = [np.flatnonzero(before == part)[0] for part in ("train", "test")]
    points[pair[0]] = points[pair[1]] + 1e-5
    np.save(FOLDER / "embeddings.npy", points)
    after = read().split
    assert after[pair[0]] == after[pair[1]]
    assert (np.delete(after, pair) == np.delete(before, pair)).all()


def ask(train, audit):
    questions = [{"image": i, "concepts": ["striped"], "audit": i in audit} for i in train + audit]
    (FOLDER / "cbm-answers").mkdir()
    line = json.dumps({"event": "round", "questions": questions})
    (FOLDER / "cbm-answers/answers.jsonl").write_text(f"{HEADER}\n{line}\n")


def test_answers_keep_their_part_of_a_drawn_split_and_never_move_the_users():
    write_columns(c=[0, 1] * 10)
    points = np.random.RandomState(0).randn(20, 32)
    points[19] = points[0] + 1e-6
    np.save(FOLDER / "embeddings.npy", points)
    ask(["i18", "i19"], ["i0", "i1"])
    split = with_answers(read(), FOLDER).split
    assert split[[18, 19, 0, 1]].tolist() == ["train", "train", "test", "test"]
    assert with_answers(load_columns(split=SPLIT), FOLDER).split.tolist() == SPLIT


def test_a_class_with_one_test_image_is_named():
    pets = load_columns(split=SPLIT, label=["cat", "dog"] * 8 + ["cat"] * 3 + ["dog"])
    assert "'dog' (1). Task F1 weighs all classes alike" in str(check_health(pets, Path("cache")))


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
@pytest.mark.parametrize(
    ("place", "content", "said"),
    [("XFD1048576", "x", "column XFD and row 1048576"), ("A1048576", " ", "20 embeddings")],
)
def test_a_stray_cell_far_away_under_a_memory_cap(place, content, said):
    write_columns(c=[0, 1] * 10)
    book = openpyxl.Workbook()
    for line in (FOLDER / "labels.csv").read_text().splitlines():
        book.active.append(line.split(","))
    book.active[place] = content
    book.save(FOLDER / "labels.xlsx")
    (FOLDER / "labels.csv").unlink()
    command = f'ulimit -v {2 * 2**20}; "$0" -m benchmark check-dataset pets --cache-dir cache'
    done = subprocess.run(
        ["sh", "-c", command, sys.executable],
        capture_output=True,
        text=True,
        check=False,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )
    assert said in done.stdout + done.stderr


@pytest.mark.parametrize(
    "text",
    [
        "colour: red, green and blue",
        "colour: red, green, and blue",
        "colour (red/green/blue)",
        "colour:\n  - red\n  - green\n  - blue",
        "colour:\n- red\n- green\n- blue",
        "colour\n\tred\n\tgreen\n\tblue",
        "Concepts:\n  - colour\n    - red\n    - green\n    - blue",
    ],
)
def test_three_values_in_a_concept_list(text):
    write_columns(c=[0, 1] * 6)
    (FOLDER / "concepts.txt").write_text(text)
    assert [(c.name, c.values) for c in read().schema.concepts[2:]] == [
        ("colour", ("red", "green", "blue"))
    ]


def test_a_line_of_a_concept_list_past_the_limit():
    write_columns(c=[0, 1] * 6)
    (FOLDER / "concepts.txt").write_text("a\nb" + " " * 30_000 + "c")
    with pytest.raises(InputError, match=r"concepts\.txt, line 2: longer than"):
        read()


def test_a_concept_of_many_numbers_is_not_taken_for_a_group():
    digits = [n % 10 for n in range(60)]
    write_columns(digit=digits)
    assert len(read(settling_lines(refusal())[1]).schema) == 2
    (FOLDER / "dataset.toml").unlink()
    assert len(load_columns(digit=digits, split=SPLIT * 3).schema) == 2


def test_columns_that_repeat_the_label_are_left_out():
    pets = load_columns(cat=[1, 0] * 10, dog=[0, 1] * 10, class_name=["Felis", "Canis"] * 10)
    assert pets.schema.activation_names == ("striped",)


@pytest.mark.parametrize(
    "labels",
    [["TRUE", "0", "1", "FALSE"] * 5, [n + 0.5 for n in range(20)], ["a", "b", "a|b", "a"] * 5],
)
def test_labels_that_may_be_no_classes(labels):
    write_columns(label=labels)
    assert len(read(settling_lines(refusal())[0]).classes) == 2


def test_a_proposal_without_a_label_still_keeps_the_group():
    write_columns(dx=["a", "a", "b", "b"] * 15, lesion_id=[n // 2 for n in range(60)], label=None)
    assert check("--write") == 0
    written = (FOLDER / "dataset.toml").read_text()
    assert len(set(read(written.replace("# columns.label", "columns.label")).groups)) == 30
