"""Answers: how they are stored, shared between tabs, imported and exported."""

import json
from pathlib import Path

import pandas as pd
import pytest
from expert_support import JOURNAL, OWN, TOPPED, Tab, renumber, standing, written
from PIL import Image
from support import OTHERS, results, write_csv

from benchmark._answers.events import Answered, Asked, Question, Undone
from benchmark._answers.journal import Journal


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

    items = tab.send("state")["items"]
    broken = JOURNAL.read_bytes().replace(b'"answers": [', b'"answers": ', 1)
    JOURNAL.write_bytes(broken)
    refusal = tab.post("answer", **written(items, None))
    assert "line 3" in refusal.text
    assert JOURNAL.read_bytes() == broken


def test_two_tabs_without_names_lose_nothing_and_undo_their_own(lab):
    app = lab.app()
    one, two = Tab(app, "one"), Tab(app, "two")
    asked = one.send("round")["items"][0]
    pair = asked["image"], asked["concept"]
    two.send("take-over")
    one.send("answer", **written([asked], "red"))
    refusal = two.post("answer", **written([asked], "blue"))
    assert refusal.status_code == 400
    assert "is “red”, answered by someone" in refusal.text
    assert two.send("undo")["reversal"] is None
    assert lab.stored == {pair: "red"}


def test_other_sites_cannot_read_or_answer(lab):
    tab = Tab(lab.app(), "a")
    client, item = tab.client, tab.send("round")["items"][0]
    sound = {"caller": tab.caller} | written([item], "red")
    refused = [
        client.post("/guess/answer", json=sound),
        client.post("/secret/answer", json=sound, headers={"Origin": "http://other.example"}),
        client.post("/secret/answer", data=json.dumps(sound)),
        client.post("/secret/answer", json=sound | written([item], "mauve")),
        client.get(f"/secret/image/{item['picture']}", headers={"Host": "other.example"}),
        client.get("/secret/image/999"),
        client.get("/secret/example/9/0"),
        client.get("/"),
    ]
    assert all(400 <= response.status_code < 500 for response in refused)
    assert not lab.stored
    # Through an SSH tunnel, the port is another.
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert client.post("/secret/answer", json=sound, headers=tunnel).status_code == 200


def test_answers_follow_their_pictures(lab):
    image = lab.answer_round("1.csv").image[0]
    Path("photos/warm").rename("photos/hot")
    for n in range(40):
        Image.new("RGB", (16, 16), (200, n, 0)).save(f"photos/hot/new{n}.png")
    answers = lab.project().answers
    split = answers.snapshot().dataset.split
    roles = {(q.audit, split[answers.row_of[q.image]]) for q in answers.journal.rounds[0]}
    assert roles == {(True, "test"), (False, "train")}
    assert "and 100 concept labels" in lab.cli("fit", *OWN)[1]

    Image.new("RGB", (16, 16), "grey").save(f"photos/{image.replace('warm', 'hot')}")
    printed = lab.cli("fit", *OWN)[1]
    assert "and 98 concept labels" in printed
    assert "kept, not used" in printed


def test_an_edited_picture_loses_its_answers_until_that_is_accepted(lab):
    image = lab.answer_round("1.csv").image[0]
    Image.open(f"photos/{image}").rotate(180).save(f"photos/{image}")
    assert "--accept-edited" in lab.annotate("--status")[1]
    assert "about 1 edited" in lab.annotate("--accept-edited", "--status")[1]
    assert "and 100 concept labels" in lab.cli("fit", *OWN)[1]


def test_run_uses_the_answers(lab, run):
    lab.answer_round("1.csv")
    code, printed = run("--dataset", "photos", "--method", "lp-budget", "--backbone", OTHERS)
    assert code == 0, printed
    row = results().iloc[-1]
    assert row.budget == 40
    assert row.f1_concept > 0.8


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


def test_a_spoilt_last_line_is_kept_aside_and_said(lab):
    lab.answer_round("1.csv")
    *earlier, last = JOURNAL.read_bytes().splitlines()
    spoilt = last.replace(b'"answers": [', b'"answers": ')
    JOURNAL.write_bytes(b"\n".join([*earlier, spoilt]))
    assert "last line of photos/cbm-answers/answers.jsonl cannot" in lab.annotate("--status")[1]
    tab = Tab(lab.app(), "a")
    (note,) = tab.answer(lab.true)["notes"]
    (kept,) = JOURNAL.parent.glob("unreadable-*")
    assert str(kept) in note
    assert kept.read_bytes() == spoilt


def two_opinions(lab, first="Ann", second="Bob"):
    """Two tabs that have answered one question differently, and that question."""
    app = lab.app(overlap=0)
    one, two = Tab(app, "one", first), Tab(app, "two", second)
    item = one.send("round")["items"][0]
    one.send("answer", **written([item], "red"))
    return one, two, item, two.post("answer", **written([item], "blue"))


def test_a_name_is_one_person_in_any_letter_case(lab):
    _, two, item, reply = two_opinions(lab, "Anna Smith", " anna  smith")
    assert "is “red”, answered by Anna Smith" in reply.text
    assert two.send("undo")["reversal"]["items"][0]["image"] == item["image"]
    assert not lab.stored


def test_a_write_from_a_stale_view_is_refused_with_the_newer_decision(lab):
    ann, bob, item, _ = two_opinions(lab)
    pair = item["image"], item["concept"]
    (seen,) = ann.send("review")["items"]
    assert not bob.decide(seen, "blue")["is_stale"]
    refusal = ann.decide(seen, "red")
    assert refusal["is_stale"]
    assert refusal["standing"]["given"] == [["Bob", "blue"]]
    late = Tab(ann.client.application, "three", "Cy").post("answer", **written([item], "green"))
    assert "“blue”, decided by Bob" in late.text
    assert standing(pair) == {"Bob": "blue"}

    ann.decide(seen | refusal, "red")
    ann.send("undo")
    bob.decide(bob.send("review")["items"][0], "green")
    assert "“green”, decided by Bob" in ann.post("redo").text
    assert standing(pair) == {"Bob": "green"}


def test_marks_are_no_answers_and_wait_for_their_person(lab):
    app = lab.app(overlap=0)
    ann, bob = Tab(app, "one", mode="grid"), Tab(app, "two", "Bob", "grid")
    sheet = ann.send("round")["items"]
    ann.send("mark", **written(sheet[:3], "green"))
    ann.caller["annotator"] = "Ann"
    assert ann.send("state")["marks"] == 3
    assert not lab.stored

    new = renumber(lab)
    app = lab.app()
    ann, bob = Tab(app, "three", "ann", "grid"), Tab(app, "four", "Bob", "grid")
    marked = {new[item["image"]] for item in sheet[:3]}
    assert marked.isdisjoint(item["image"] for item in bob.send("state")["items"])
    shown = ann.send("state")["items"]
    assert {item["image"] for item in shown if item["value"] == "green"} == marked


def with_a_table(lab, colours):
    rows = [[image, image.split("/")[0], colours.get(image, "")] for image in lab.truth]
    write_csv("photos/labels.csv", [["image", "label", "colour"], *rows])


def test_the_table_fills_a_cannot_tell_and_conflicts_with_an_answer(lab):
    with_a_table(lab, {})
    tab = Tab(lab.app(), "a", mode="grid")
    unsure, agreed, opposed, still_open = tab.send("round")["items"][:4]
    tab.send("answer", **written([unsure], None))
    tab.send("answer", **written([agreed, opposed], "red"))
    images = [item["image"] for item in (unsure, agreed, opposed, still_open)]
    with_a_table(lab, dict(zip(images, ["green", "red", "blue", "blue"], strict=True)))
    tab = Tab(lab.app(), "a", mode="grid")
    view = tab.send("state")
    assert view["conflicts"] == 1
    assert still_open not in view["items"]
    assert [lab.labels.get((image, "colour")) for image in images] == ["green", "red", None, "blue"]

    conflict = tab.send("review")["items"][0]
    assert (conflict["image"], conflict["standing"]["in_table"]) == (images[2], "blue")
    assert tab.decide(conflict, "red")["conflicts"] == 0
    lab.annotate("--export-labels", "all")
    exported = pd.read_csv("all/labels.csv", index_col="image").loc[images]
    assert exported.colour.tolist() == ["green", "red", "red", "blue"]
    assert exported["source:colour"].tolist() == ["table", "person", "person", "table"]
    assert tab.send("undo")["conflicts"] == 1
    assert tab.send("redo")["conflicts"] == 0

    with_a_table(lab, {images[2]: "green"})
    assert lab.project().answers.conflicts == 1


def test_a_concept_without_answers_has_no_guess_anywhere(lab):
    lab.answer_round("1.csv")
    with Path("photos/concepts.txt").open("a") as file:
        file.write("shiny\n")
    lab.annotate("--export-labels", "all")
    assert pd.read_csv("all/labels.csv").filter(like="shiny").isna().all(axis=None)
    lab.cli("fit", *OWN)
    lab.cli("predict", "model", "photos/warm")
    predicted = pd.read_csv("predictions/predictions.csv")
    assert predicted.filter(regex="(value|probability|uncertainty):shiny").isna().all(axis=None)
    assert predicted["value:colour"].notna().all()

    lab.annotate("--export", "2.csv", "--overlap", 0, "--acquisition", "random")
    questions = [question for question in Journal(JOURNAL).rounds[1] if not question.audit]
    assert any("shiny" in question.concepts for question in questions)
    assert {name for question in questions for name in question.guesses} == {"colour", TOPPED}


def test_a_guess_that_an_earlier_journal_holds_for_such_a_concept_is_not_offered(lab):
    image = next(iter(lab.truth))
    question = Question(image=image, concepts=["colour"], guesses={"colour": "red"})
    Journal(JOURNAL).append(Asked(questions=[question]))
    (item,) = Tab(lab.app(), "a", mode="grid").send("state")["items"]
    assert (item["value"], item["source"]) == (None, "nobody")


def test_a_confirmed_guess_never_counts_in_the_audit(lab):
    def write_table(test):
        rows = [[i, i.split("/")[0], "test" if i in test else "train"] for i in lab.truth]
        write_csv("photos/labels.csv", [["image", "label", "split"], *rows])

    test = set(list(lab.truth)[:50])
    write_table(test)
    tab = Tab(lab.app(overlap=0), "a", mode="grid")
    tab.finish_round(lab.true)
    tab.finish_round(lab.true)
    first, second = Journal(JOURNAL).rounds
    guessed = {q.image for q in second if q.guesses} - {q.image for q in first}
    write_table(test | set(sorted(guessed)[:10]))
    assert "From 25 audit pictures" in lab.annotate("--status")[1]


def test_accepting_an_edit_gives_no_picture_the_answers_of_another(lab):
    first, second = lab.answer_round("1.csv").image.unique()[:2]
    before = lab.labels
    Path("photos", second).replace(Path("photos", first))
    assert "about 0 edited" in lab.annotate("--accept-edited", "--status")[1]
    assert lab.labels[first, "colour"] == before[second, "colour"]
    assert lab.project().answers.conflicts == 0
