"""Questions and labels out, and answers back in."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from expert_support import JOURNAL, OWN, QUESTIONS, TOPPED, Tab, renumber, standing
from PIL import Image
from support import OTHERS, python, write_csv

from benchmark.datasets import load_table


def test_rounds_by_csv_with_corrections(lab):
    first, second = lab.answer_round("1.csv"), lab.answer_round("2.csv")
    assert (len(first), len(second)) == (2 * (40 + 10), 2 * (60 + 15))
    assert lab.annotate("--export", "1.csv")[0] == 2
    assert len(pd.read_csv("1.csv", sep=";")) == 100
    image, before = first.image[0], lab.stored
    rows = [[image, "colour", "?"], ["x.png", "colour", "red"], [image, "color", "red"]]
    write_csv("wrong.csv", [QUESTIONS, *rows])
    code, printed = lab.annotate("--import", "wrong.csv")
    assert code == 2
    assert "line 3" in printed
    assert "did you mean 'colour'" in printed
    assert lab.stored == before
    write_csv("correction.csv", [QUESTIONS, [image, "Colour", "?"]])
    assert "Saved 1 " in lab.annotate("--import", "correction.csv")[1]
    assert lab.stored == before | {(image, "colour"): None}


@pytest.mark.parametrize("word", ["NA", "n/a", "<NA>", "#N/A", "NaN", "-", "-1"])
def test_a_word_for_missing_is_no_answer(lab, word):
    one, two = list(lab.truth)[:2]
    write_csv("in.csv", [QUESTIONS, [one, "colour", word], [two, "colour", "Can't tell"]])
    assert f"such as {word!r} on line 2, hold no answer" in lab.annotate("--import", "in.csv")[1]
    assert lab.stored == {(two, "colour"): None}


def test_label_studios_exports(lab):
    one, two = list(lab.truth)[:2]
    uploaded = f"/data/upload/3/0a1b2c3d-{Path(one).name}"
    local = f"/data/local-files/?d=study/photos/{two.replace('/', '%2F')}"

    def annotation(user, value, **more):
        choice = {"from_name": "Colour", "type": "choices", "value": {"choices": [value]}}
        remark = {"from_name": "remarks", "type": "textarea", "value": {"text": ["blurred"]}}
        return {"completed_by": user, "result": [choice, remark], **more}

    full = [
        {"id": 1, "data": {"image": uploaded}, "annotations": [annotation(1, "red")]},
        {"id": 2, "data": {"photo": local}, "annotations": [annotation(1, "green")]},
    ]
    full[0]["annotations"].append(annotation(2, "blue", was_cancelled=True))
    full[1]["annotations"].append(annotation({"id": 2}, "blue"))
    flat = [
        {"id": 1, "image": uploaded, "annotator": 1, "Colour": "red", "remarks": "blurred"},
        {"id": 2, "image": local, "annotator": 1, "Colour": "green"},
        {"id": 2, "image": local, "annotator": 2, "Colour": "blue"},
    ]
    Path("full.json").write_text(json.dumps(full))
    Path("flat.json").write_text(json.dumps(flat))
    pd.DataFrame(flat).astype({"annotator": float}).to_csv("flat.csv", index=False)
    for name in ("full.json", "flat.json", "flat.csv"):
        JOURNAL.unlink(missing_ok=True)
        printed = lab.annotate("--import", name)[1]
        assert "Saved 3 " in printed
        assert "'remarks' is no concept" in printed
        assert "disagree: 1." in printed
        assert lab.stored[one, "colour"] == "red"
        assert standing((two, "colour")) == {"1": "green", "2": "blue"}
        assert "Saved 0 " in lab.annotate("--import", name)[1]

    Image.new("RGB", (16, 16)).save(
        f"photos/{'warm' if 'cool' in one else 'cool'}/{Path(one).name}"
    )
    assert "give its folder too" in lab.annotate("--import", "full.json")[1]
    Path("cut.json").write_text(json.dumps(full)[:-9])
    assert "cut.json: cannot be read" in lab.annotate("--import", "cut.json")[1]


def test_the_label_table_tells_people_from_the_model_and_loads_again(lab, tmp_path):
    lab.answer_round("1.csv")
    assert "100 given labels and 340 of the model's" in lab.annotate("--export-labels", "all")[1]
    table = pd.read_csv("all/labels.csv").set_index("image")
    by_people = table.index[table[f"source:{TOPPED}"] == "person"]
    assert set(by_people) == {image for image, _ in lab.stored}
    assert set(table["source:colour"]) == {"person", "model"}
    assert table["probability:colour"].between(0.34, 1).all()

    again = load_table(Path("all"), tmp_path / "cache")
    assert again.schema == lab.project().schema
    colours = np.array(again.schema.concepts[0].values)[again.concepts[:, 0]]
    assert colours.tolist() == [lab.truth[image]["colour"] for image in again.ids]
    assert lab.annotate("--export-labels", "all")[0] == 2


def filled_in(lab, name, **columns):
    sheet = pd.read_csv(name).assign(**columns)
    sheet["answer"] = [lab.true(*pair) for pair in zip(sheet.image, sheet.concept, strict=True)]
    return sheet


def test_importing_the_label_table_adds_nothing_and_reverts_nothing(lab):
    image = lab.answer_round("1.csv").image[0]
    lab.annotate("--export-labels", "all")
    write_csv("correction.csv", [QUESTIONS, [image, "colour", lab.wrong(image, "colour")]])
    assert "Replaced 1 stored answer" in lab.annotate("--import", "correction.csv")[1]
    before = lab.stored
    printed = lab.annotate("--import", "all/labels.csv")[1]
    assert "Saved 0 " in printed
    assert "340 values whose source is 'model'" in printed
    assert "Did not save 1 answer" in printed
    assert "no concept" not in printed
    table = pd.read_csv("all/labels.csv")
    table.drop(columns=table.filter(like="source:").columns).to_csv("bare.csv", index=False)
    assert "Saved 0 " in lab.annotate("--import", "bare.csv")[1]
    assert lab.stored == before

    JOURNAL.unlink()
    renumber(lab)
    assert "Saved 100 " in lab.annotate("--import", "all/labels.csv")[1]
    assert all(value == lab.true(*pair) for pair, value in lab.labels.items())


def test_the_label_table_as_a_dataset_has_no_audit_of_fill_ins(lab):
    lab.answer_round("1.csv")
    lab.annotate("--export-labels", "all")
    shutil.copy("all/labels.csv", "photos")
    JOURNAL.unlink()
    for folder in ("all", "photos"):
        printed = lab.cli("fit", folder, "--backbone", OTHERS)[1]
        assert "From 10 audit pictures" in printed
        assert "and 80 concept labels" in printed
    renumber(lab)
    assert "renumbered or edited since" in lab.cli("check-dataset", "all")[1]


@pytest.mark.parametrize("columns", [[*QUESTIONS, "picture_hash"], QUESTIONS])
def test_an_exported_round_follows_renumbered_pictures(lab, columns):
    lab.annotate("--export", "1.csv")
    filled_in(lab, "1.csv")[columns].to_csv("1.csv", index=False)
    renumber(lab)
    assert "Saved 100 " in lab.annotate("--import", "1.csv")[1]
    assert len(lab.labels) == 100
    assert all(value == lab.true(*pair) for pair, value in lab.labels.items())


def test_a_short_file_must_say_which_names_it_uses(lab):
    image = lab.answer_round("1.csv").image[0]
    new = renumber(lab)
    write_csv("one.csv", [QUESTIONS, [image, "colour", "?"]])
    assert "add --names now or --names asked" in lab.annotate("--import", "one.csv")[1]
    lab.annotate("--import", "one.csv", "--names", "asked")
    assert (new[image], "colour") not in lab.labels
    write_csv("one.csv", [QUESTIONS, [image, "colour", lab.wrong(image, "colour")]])
    lab.annotate("--import", "one.csv", "--names", "now")
    assert lab.labels[image, "colour"] == lab.wrong(image, "colour")


def test_an_exported_round_does_not_overwrite_what_the_page_got_since(lab):
    lab.annotate("--export", "1.csv")
    Tab(lab.app(), "a", "Ann").answer(lab.wrong)
    by_ann = lab.stored
    filled_in(lab, "1.csv").to_csv("1.csv", index=False)
    printed = lab.annotate("--import", "1.csv")[1]
    assert "Saved 98 " in printed
    assert "answered by Ann" in printed
    assert by_ann.items() <= lab.stored.items()
    filled_in(lab, "1.csv", annotator="Bob").to_csv("1.csv", index=False)
    assert "disagree: 2." in lab.annotate("--import", "1.csv")[1]


@pytest.mark.parametrize("column", ["annotator", "rater", "Reader ID", "annotated_by"])
def test_a_column_of_people_keeps_their_answers_apart(lab, column):
    image = next(iter(lab.truth))
    for name, value in (("Anna Smith", "red"), ("Bo", "blue"), ("anna smith", "green")):
        write_csv("in.csv", [[*QUESTIONS, column], [image, "colour", value, name]])
        lab.annotate("--import", "in.csv")
    assert standing((image, "colour")) == {"Bo": "blue", "anna smith": "green"}


def test_a_further_column_is_named(lab):
    write_csv("in.csv", [[*QUESTIONS, "who"], [next(iter(lab.truth)), "colour", "red", "Bo"]])
    assert "'who' is no concept, and was passed over" in lab.annotate("--import", "in.csv")[1]


@pytest.mark.parametrize("form", ["json", "csv", "task"])
def test_label_studios_odd_corners(lab, form):
    one, two, three = list(lab.truth)[:3]
    windows = f"/data/local-files/?d=photos%5C{two.replace('/', '%5C')}"
    signed = {"annotator": 1, "annotation_id": 7, "site": "north"}
    tasks = [
        {"id": 1, "scan": f"upload/1/0a1b2c3d-{Path(one).name}", "colour": "red", **signed},
        {"id": 2, "scan": windows, "colour": "blue", **signed},
        {"id": 3, "scan": f"/data/upload/1/0a1b2c3d-{Path(three).name}", "colour": "green"},
    ]
    wanted = {(one, "colour"): "red", (two, "colour"): "blue"}
    path = Path("in.csv" if form == "csv" else "in.json")
    if form == "task":
        result = {"from_name": "colour", "value": {"choices": ["blue"]}}
        data = {"scan": windows, "site": "north", "colour": "green"}
        tasks = {"id": 2, "data": data, "annotations": [{"result": [result]}]}
        del wanted[one, "colour"]
    path.write_text(pd.DataFrame(tasks).to_csv(index=False) if form == "csv" else json.dumps(tasks))
    printed = lab.annotate("--import", path)[1]
    assert lab.stored == wanted, printed
    assert form == "task" or "Skipped 1 task that nobody annotated" in printed


def test_a_kill_during_the_export_of_labels_leaves_nothing_in_the_way(lab):
    lab.answer_round("1.csv")
    Path("all").mkdir()
    python(
        "import os\nfrom benchmark._annotate.exchange import label_table\n"
        "from benchmark._cli import main\nlabel_table._description = lambda *_: os._exit(0)\n"
        f"main(['annotate', *{list(map(os.fspath, OWN))}, '--export-labels', 'all'])"
    )
    assert list(Path().glob(".*.partial/labels.csv"))
    assert lab.annotate("--export-labels", "all")[0] == 0
    assert sorted(path.name for path in Path("all").iterdir()) == ["dataset.toml", "labels.csv"]
    assert not list(Path().glob(".*.partial"))
