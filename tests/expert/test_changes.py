"""A project that changes: renamings, merges, and files that are edited while the page is open."""

import time
from pathlib import Path

import pytest
from expert_support import JOURNAL, QUESTIONS, TOPPED, Tab, renumber, written
from support import edit, write_csv

CONCEPTS = Path("photos/concepts.txt")


def test_a_value_and_a_concept_are_renamed_in_one_step(lab):
    lab.answer_round("1.csv")
    before = lab.labels
    CONCEPTS.write_bytes(
        f"# mine\r\n- colour:  # hue\r\n  - red\r\n  - green\r\n  - blue\r\n- {TOPPED}\r\n".encode()
    )
    example = next(iter(lab.truth))
    Path("photos/guide.toml").write_text(f'[colour]\nexamples.red = "{example}"')
    code, printed = lab.annotate("--rename", "Colour=RED", "crimson", "--rename", "colour", "hue")
    assert code == 0
    assert "'colour' is 'hue' now, in photos/concepts.txt and 50 answers" in printed
    assert (
        CONCEPTS.read_bytes()
        == f"# mine\r\n- hue: crimson, green, blue  # hue\r\n- {TOPPED}\r\n".encode()
    )
    words = {"colour": "hue", "red": "crimson"}
    wanted = {(i, words.get(c, c)): words.get(value, value) for (i, c), value in before.items()}
    assert lab.labels == wanted
    assert lab.app().test_client().get("/secret/concepts").json[0]["examples"] == ["crimson"]
    assert "Saved 0 " in lab.annotate("--import", "1.csv")[1]

    lab.annotate("--rename", "hue=green", "blue")
    assert lab.labels == {p: "blue" if value == "green" else value for p, value in wanted.items()}


def test_a_change_that_was_made_by_hand_names_the_command_that_completes_it(lab):
    lab.answer_round("1.csv")
    edit(CONCEPTS, "red", "deep red")
    code, printed = lab.annotate("--status")
    assert code == 2
    assert "--rename colour=red NEW" in printed
    assert JOURNAL.name not in printed
    edit(CONCEPTS, TOPPED, "topped")
    assert lab.annotate("--rename", "colour=red", "Deep Red")[0] == 0
    assert "--rename '<b>50%" in lab.annotate("--status")[1]
    assert lab.annotate("--rename", TOPPED, "topped")[0] == 0
    assert len(lab.labels) == 100


def test_merged_concepts_conflict_where_they_differ_even_after_a_further_renaming(lab):
    CONCEPTS.write_text("hooked\ncurved\n")
    same, differing, alone = list(lab.truth)[:3]
    rows = [[same, "yes", "yes"], [differing, "no", "no"], [alone, "", "no"]]
    write_csv("in.csv", [["image", "hooked", "curved"], *rows])
    write_csv("correction.csv", [QUESTIONS, [differing, "curved", "yes"]])
    lab.annotate("--import", "in.csv")
    lab.annotate("--import", "correction.csv")
    lab.annotate("--rename", "curved", "hooked", "--rename", "hooked", "bent")
    assert CONCEPTS.read_text() == "bent\n"
    assert lab.labels == {(same, "bent"): "yes", (alone, "bent"): "no"}
    tab = Tab(lab.app(), "a")
    assert tab.decide(tab.send("review")["items"][0], "no")["conflicts"] == 0
    assert lab.labels[differing, "bent"] == "no"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("color", "hue", "did you mean 'colour'"),
        ("colour=pink", "red", "has no value 'pink'"),
        ("colour", TOPPED, "has no value 'red'"),
        ("colour=red", "red, or so", "would not read"),
        ("colour=red", " ", "is empty"),
        (f"{TOPPED}=yes", "no", "would have one value"),
    ],
)
def test_a_renaming_that_cannot_work_changes_nothing(lab, old, new, cause):
    before = CONCEPTS.read_bytes()
    code, printed = lab.annotate("--rename", old, new)
    assert code == 2
    assert cause in printed
    assert CONCEPTS.read_bytes() == before
    assert not JOURNAL.exists()


def test_a_tables_column_is_not_rewritten(cli, table):
    assert "has a column for 'round'" in cli("annotate", table, "--rename", "round", "oval")[1]


def soon(tab, condition):
    """The first reply that meets the condition. The server looks at its files now and then."""
    for _ in range(1_000):
        if condition(reply := tab.post("state")):
            return reply
        time.sleep(0.02)
    pytest.fail(reply.text)


def test_the_server_follows_its_files(lab):
    tab = Tab(lab.app(), "a", mode="grid")
    sheet = tab.send("round")["items"]
    tab.send("answer", **written(sheet[:1], "red"))
    new = renumber(lab)
    assert "has changed" in tab.post("answer", **written(sheet[1:], "blue")).text
    shown = tab.send("state")["items"]
    names = {item["picture"]: item["image"] for item in shown}
    assert all(names.get(i["picture"], new[i["image"]]) == new[i["image"]] for i in sheet)
    assert lab.labels == {(new[sheet[0]["image"]], "colour"): "red"}

    edit(CONCEPTS, "red", "rose")
    assert "--rename colour=red NEW" in soon(tab, lambda reply: reply.status_code == 400).text
    assert tab.post("answer", **written(shown, "blue")).status_code == 400
    lab.annotate("--rename", "colour=red", "rose")
    assert tab.send("undo")["reversal"]["items"][0]["value"] == "rose"
