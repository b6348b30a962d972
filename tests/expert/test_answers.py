"""Answers: how they are stored, shared between tabs, imported and exported."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from expert_support import JOURNAL, OWN, QUESTIONS, TOPPED, Tab
from PIL import Image
from support import OTHERS, results, write_csv

from benchmark._answers.events import Answered, Undone
from benchmark._answers.journal import Journal
from benchmark.datasets import load_table


def test_a_line_torn_by_a_kill_loses_nothing_confirmed(tmp_path):
    path = tmp_path / "answers.jsonl"
    for value in ("yes", "no"):
        Journal(path).append(Answered(answers=[("a", "c", value)]))
        path.write_bytes(path.read_bytes() + b'{"event":"answers","answers":[["a",')
        assert Journal(path).answers == {("a", "c"): value}
    Journal(path).append(Undone())
    path.write_bytes(path.read_bytes().rstrip())
    Journal(path).append(Answered(answers=[("b", "c", None)]))
    assert Journal(path).answers == {("a", "c"): "yes", ("b", "c"): None}


def test_editing_the_file_while_the_page_is_open(lab):
    tab = Tab(lab.app(), "a")
    tab.send("round")
    for _ in range(3):
        tab.answer(lab.wrong)
    lines = JOURNAL.read_text().splitlines()
    JOURNAL.write_text("\r\n".join(lines[:-2]), encoding="utf-8-sig")
    assert tab.answer(lab.wrong)["answers"] == len(lab.stored) == 4

    broken = JOURNAL.read_bytes().replace(b'"answers": [', b'"answers": ', 1)
    JOURNAL.write_bytes(broken)
    refusal = tab.post("answer", answers=[[next(iter(lab.truth)), "colour", "red"]], final=True)
    assert "line 3" in refusal.text
    assert JOURNAL.read_bytes() == broken


def test_two_tabs_without_names_lose_nothing_and_undo_their_own(lab):
    app = lab.app()
    one, two = Tab(app, "one"), Tab(app, "two")
    asked = one.send("round")["items"][0]
    pair = asked["image"], asked["concept"]
    two.send("take-over")
    one.send("answer", answers=[[*pair, "red"]])
    refusal = two.post("answer", answers=[[*pair, "blue"]])
    assert refusal.status_code == 400
    assert "answered already, with “red”" in refusal.text
    assert two.send("undo")["undone"] == []
    assert lab.stored == {pair: "red"}


def test_other_sites_cannot_read_or_answer(lab):
    client, image = lab.app().test_client(), next(iter(lab.truth))
    sound = {"caller": {"tab": "a"}, "answers": [[image, "colour", "red"]]}
    refused = [
        client.post("/guess/answer", json=sound),
        client.post("/secret/answer", json=sound, headers={"Origin": "http://other.example"}),
        client.post("/secret/answer", data=json.dumps(sound)),
        client.post("/secret/answer", json=sound | {"answers": [[image, "colour", "mauve"]]}),
        client.get("/secret/image/0", headers={"Host": "other.example"}),
        client.get("/secret/image/999"),
        client.get("/secret/example/9/0"),
        client.get("/"),
    ]
    assert all(400 <= response.status_code < 500 for response in refused)
    assert not lab.stored
    # Through an SSH tunnel, the port is another.
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert client.post("/secret/answer", json=sound, headers=tunnel).status_code == 200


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
        assert Journal(JOURNAL).tally.standing((two, "colour")) == {"1": "green", "2": "blue"}
        assert "Saved 0 " in lab.annotate("--import", name)[1]

    Image.new("RGB", (16, 16)).save(
        f"photos/{'warm' if 'cool' in one else 'cool'}/{Path(one).name}"
    )
    assert "give its folder too" in lab.annotate("--import", "full.json")[1]
    Path("cut.json").write_text(json.dumps(full)[:-9])
    assert "cut.json: cannot be read" in lab.annotate("--import", "cut.json")[1]


def test_answers_follow_their_pictures(lab):
    image = lab.answer_round("1.csv").image[0]
    Path("photos/warm").rename("photos/hot")
    for n in range(40):
        Image.new("RGB", (16, 16), (200, n, 0)).save(f"photos/hot/new{n}.png")
    answers = lab.project().answers
    split = answers.snapshot().dataset.split
    roles = {(q.audit, split[answers.row_of[q.image]]) for q in answers.journal.rounds[0]}
    assert roles == {(True, "test"), (False, "train")}
    assert "from 80 concept labels" in lab.cli("fit", *OWN)[1]

    Image.new("RGB", (16, 16), "grey").save(f"photos/{image.replace('warm', 'hot')}")
    printed = lab.cli("fit", *OWN)[1]
    assert "from 78 concept labels" in printed
    assert "kept, not used" in printed


def test_an_edited_picture_loses_its_answers_until_that_is_accepted(lab):
    image = lab.answer_round("1.csv").image[0]
    Image.open(f"photos/{image}").rotate(180).save(f"photos/{image}")
    assert "--accept-edited" in lab.annotate("--status")[1]
    assert "about 1 edited" in lab.annotate("--accept-edited", "--status")[1]
    assert "from 80 concept labels" in lab.cli("fit", *OWN)[1]


def test_run_uses_the_answers(lab, run):
    lab.answer_round("1.csv")
    code, printed = run("--dataset", "photos", "--method", "lp-budget", "--backbone", OTHERS)
    assert code == 0, printed
    row = results().iloc[-1]
    assert row.budget == 40
    assert row.f1_concept > 0.8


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


@pytest.mark.parametrize(
    ("guide", "cause"),
    [
        ('[color]\ndescription = ""', "did you mean 'colour'"),
        ('colour.examples.pink = ["a.png"]', "'pink' is no value"),
        ('colour.examples.red = ["a.png"]', "a.png: no such image"),
        ('colour = "what it is"', "a table with `description`"),
    ],
)
def test_a_faulty_guide_is_named(lab, guide, cause):
    Path("photos/Guide.TOML").write_text(guide)
    code, printed = lab.annotate("--no-browser")
    assert code == 2
    assert "Guide.TOML" in printed
    assert cause in printed
