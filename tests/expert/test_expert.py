"""annotate, fit and predict on one's own images."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browser_expert import annotating, answer_until, press, saved
from PIL import Image
from support import HOSTILE, OTHERS, start, write_csv, write_photos

import benchmark
from benchmark._expert import audit
from benchmark._expert.desk import Desk
from benchmark._expert.journal import Answered, Journal, Undone
from benchmark._expert.project import Project
from benchmark._expert.server import make_app

OWN = ("photos", "--backbone", OTHERS)
JOURNAL = Path("photos/cbm-answers/answers.jsonl")
QUESTIONS = ["image", "concept", "answer"]


@pytest.fixture
def truth(tmp_path):
    return write_photos(tmp_path / "photos", 220)


@pytest.fixture
def answer_round(cli, truth):
    def answer(name):
        assert cli("annotate", *OWN, "--export", name)[0] == 0
        sheet = pd.read_csv(name)
        sheet["answer"] = [
            truth[i][c].upper() for i, c in zip(sheet.image, sheet.concept, strict=True)
        ]
        sheet.to_csv(name, sep=";", index=False)
        assert f"Saved {len(sheet)} " in cli("annotate", *OWN, "--import", name)[1]
        return sheet

    return answer


def test_the_page_through_a_kill_and_a_resume(cli, truth, page):
    with annotating(page, *OWN):
        first = page.get_attribute("#desk", "data-image")
        press(page, "2?", 2)
        assert Journal(JOURNAL).answers == {(first, "colour"): "green", (first, HOSTILE[0]): None}
        press(page, "u", 1)
        assert (
            page.inner_text("#question") == "<b>50% & x |y?"
            and page.get_attribute("#desk", "data-image") == first
        )
        press(page, "u", 0)
        answer_until(page, lambda state: state["answers"] >= 30, lambda i, c: truth[i][c])
        waiting = page.get_attribute("#desk", "data-image")
    page.keyboard.type("1")
    page.get_by_text("The server has stopped").wait_for()
    with annotating(page, *OWN):
        assert (saved(page), page.get_attribute("#desk", "data-image")) == (30, waiting)
        answer_until(page, lambda state: state["round"] == 2, lambda i, c: truth[i][c])
        page.keyboard.type("q")
        page.get_by_text("From 10 audit images").wait_for()
        assert "another process" in cli("annotate", *OWN, "--status")[1]
    assert (
        Journal(JOURNAL).answers.items()
        <= {(i, c): v for i in truth for c, v in truth[i].items()}.items()
    )
    assert "from 80 concept labels" in cli("fit", *OWN)[1]


def test_other_sites_cannot_read_or_answer(truth):
    client = make_app(
        Desk(Project.open(Path("photos"), backbone=str(OTHERS)), 0.2), "secret"
    ).test_client()
    answer = {"image": next(iter(truth)), "concept": "colour", "value": "red"}
    refused = [
        client.post("/guess/answer", json=answer),
        client.post("/secret/answer", json=answer, headers={"Origin": "http://other.example"}),
        client.post("/secret/answer", data=answer),
        client.post("/secret/answer", json=answer | {"value": "mauve"}),
        client.get("/secret/image/0", headers={"Host": "other.example"}),
        client.get("/secret/image/999"),
        client.get("/"),
    ]
    assert (
        all(400 <= response.status_code < 500 for response in refused)
        and not Journal(JOURNAL).answers
    )
    assert client.get("/secret/image/0").mimetype == "image/jpeg"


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


def test_rounds_by_csv_with_corrections(cli, answer_round):
    first, second = answer_round("1.csv"), answer_round("2.csv")
    assert (len(first), len(second)) == (2 * (40 + 10), 2 * (60 + 15))
    assert "From 25 audit images" in cli("annotate", *OWN, "--status")[1]
    assert (
        cli("annotate", *OWN, "--export", "1.csv")[0] == 2
        and len(pd.read_csv("1.csv", sep=";")) == 100
    )
    image = first.image[0]
    write_csv(
        "wrong.csv",
        [QUESTIONS, [image, "colour", "?"], ["x.png", "colour", "red"], [image, "color", "red"]],
    )
    code, printed = cli("annotate", *OWN, "--import", "wrong.csv")
    assert code == 2 and "line 3" in printed and "did you mean 'colour'" in printed
    assert Journal(JOURNAL).answers[image, "colour"] is not None
    write_csv("correction.csv", [QUESTIONS, [image, "Colour", "?"]])
    cli("annotate", *OWN, "--import", "correction.csv")
    assert Journal(JOURNAL).answers[image, "colour"] is None


def test_audit_images_never_train_even_after_images_are_added(answer_round):
    answer_round("1.csv")
    for n in range(40):
        Image.new("RGB", (16, 16), (200, n, 0)).save(f"photos/warm/new{n}.png")
    project = Project.open(Path("photos"), backbone=str(OTHERS))
    splits = {
        (q.audit, project.dataset.split[project.row_of[q.image]]) for q in project.journal.rounds[0]
    }
    assert splits == {(True, "test"), (False, "train")}


def test_the_audit_is_honest_about_thin_evidence():
    truth = np.resize([1.0, 0], (60, 1))
    assert audit._concept_quality("c", truth[:8, 0], truth[:8, 0]).f1 == "too few to tell"
    assert audit.f1_interval(truth[:10, 0], truth[:10, 0])[0] < 0.8
    vague, sharp = 0.4 + 0.2 * truth, 0.1 + 0.8 * truth
    assert "still help" in audit.trend(truth, vague, sharp) and "stopped" in audit.trend(
        truth, sharp, sharp
    )
    assert "Too early" in audit.trend(truth[:10], vague[:10], sharp[:10])


def test_a_saved_model_predicts_explains_and_takes_corrections(cli, truth, answer_round, page):
    assert "run `annotate`" in cli("fit", *OWN)[1]
    answer_round("1.csv")
    model = benchmark.fit("photos", backbone=str(OTHERS))
    model.save("model")
    assert sorted(path.suffix for path in Path("model").iterdir()) == [".json", ".safetensors"]
    Image.fromarray(np.indices((16, 16, 3)).sum(0).astype(np.uint8) // 4 % 2 * 255).save("=odd.png")
    images = [f"photos/{name}" for name in list(truth)[:30]] + ["=odd.png"]
    printed = start("predict", "model", *images).communicate()[0]
    stored, direct = pd.read_csv("predictions/predictions.csv"), model.predict(images)
    assert stored.image[30] == "'=odd.png", printed
    np.testing.assert_allclose(
        stored.select_dtypes(float), direct.select_dtypes("floating"), atol=1e-3
    )
    assert (
        stored["value:colour"][:30].tolist()
        == [answers["colour"] for answers in truth.values()][:30]
    )
    assert stored.unfamiliar[30] and stored.unfamiliar[:30].sum() <= 2
    assert (stored["contribution:colour"] > stored[f"contribution:{HOSTILE[0]}"].abs())[:30].all()

    cool = next(image for image in images if "cool" in image)
    corrected = benchmark.load_model("model").predict(cool, corrections={"colour": "red"}).iloc[0]
    assert (corrected.label_before_correction, corrected.label) == ("cool", "warm")
    assert cli("predict", "model", cool, "--set", f"{HOSTILE[0]}=yes")[0] == 0
    page.goto(Path("predictions/predictions.html").resolve().as_uri())
    assert page.locator("td").all_inner_texts()[:3] == [HOSTILE[0], "yes", "set by you"]
    assert page.evaluate("document.images[0].naturalWidth") == 16

    assert (
        "choose from red, green, blue" in cli("predict", "model", cool, "--set", "colour=pink")[1]
    )
    Path("mine").mkdir()
    for name, command in (
        ("predictions.csv", ("predict", "model", cool)),
        ("model.json", ("fit", *OWN)),
    ):
        Path("mine", name).write_text("mine")
        assert cli(*command, "--out", "mine")[0] == 2 and Path("mine", name).read_text() == "mine"
    tensors = next(shutil.copytree("model", Path("damaged")).glob("*.safetensors"))
    tensors.write_bytes(tensors.read_bytes()[:-1] + b"?")
    assert "checksum" in cli("predict", "damaged", cool)[1]
