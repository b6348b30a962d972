"""The annotation page in a browser."""

from pathlib import Path

import pytest
from expert_support import JOURNAL, OWN, QUESTIONS, TOPPED, Tab, annotating, serving
from playwright.sync_api import expect
from support import write_csv

from benchmark._answers.journal import Journal

expect.set_options(timeout=60_000)
KEYS = {"yes": "y", "no": "n", "red": "1", "green": "2", "blue": "3", None: "?"}


def visit(page, address, name=""):
    page.goto(address)
    expect(page.locator("#progress")).to_contain_text("saved")
    if name:
        page.get_by_label("Your name").fill(name)
        page.keyboard.press("Enter")


def start_round(page):
    page.get_by_role("button", name="Start round").click()
    page.wait_for_selector("#single:visible")


def question(page):
    page.wait_for_selector("#single:visible")
    return tuple(page.get_attribute("#single", f"data-{part}") for part in ("image", "concept"))


def saved(page, count):
    page.wait_for_selector(f'#progress[data-answers="{count}"]')


def answer(page, value_of):
    """One question, by key. Returns it."""
    asked = image, concept = question(page)
    page.keyboard.type(KEYS[value_of(image, concept)])
    page.wait_for_function(
        "([image, concept]) => single.hidden"
        " || single.dataset.image !== image || single.dataset.concept !== concept",
        arg=asked,
    )
    return asked


@pytest.fixture
def true(lab):
    return lambda image, concept: lab.truth[image][concept]


def test_a_kill_loses_nothing_and_the_old_tab_says_what_to_do(lab, true, page):
    with annotating(*OWN) as address:
        visit(page, address)
        page.keyboard.press("Enter")
        first, _ = question(page)
        page.keyboard.type("2?1")  # The third key is typed before the next picture is there.
        saved(page, 2)
        answer(page, true)
        assert list(lab.stored.items())[:2] == [
            ((first, "colour"), "green"),
            ((first, TOPPED), None),
        ]
        assert "No estimate of quality yet" in lab.annotate("--status")[1]
        waiting, before = question(page), lab.stored
    page.keyboard.type("y1")
    expect(page.locator("#error")).to_contain_text("Start annotate again")
    assert lab.stored == before

    with serving(lab.app()) as address:
        page.goto(address.replace("secret", "earlier"))
        assert "Open the address that annotate printed" in page.inner_text("body")
        visit(page, address)
        assert question(page) == waiting
        saved(page, len(before))


def test_two_people_at_once(lab, true, page):
    ann, bob = page, page.context.new_page()
    with serving(lab.app(size=3, overlap=1, audit_share=0)) as address:
        visit(ann, address, "Ann")
        start_round(ann)
        visit(bob, address, "Bob")
        assert question(ann)[0] != question(bob)[0]

        by_ann, by_bob = answer(ann, true), answer(bob, true)
        ann.keyboard.type("u")
        expect(ann.locator("#latest")).to_contain_text(f"Undone: “{true(*by_ann)}” for colour")
        ann.keyboard.type("u")
        expect(ann.locator("#latest")).to_have_text("You have no answer to undo.")
        assert list(lab.stored) == [by_bob]

        while ann.is_visible("#single"):
            answer(ann, true)
        expect(ann.locator("#waiting")).to_contain_text("with Bob")
        while bob.is_visible("#single"):
            answer(bob, lambda *asked: lab.wrong(*asked) if asked == by_ann else true(*asked))
        assert lab.stored[by_ann] is None

        bob.keyboard.type("q")
        expect(bob.locator("#tables")).to_contain_text("agree on 1 of 2")
        bob.get_by_role("button", name="1 to decide").click()
        conflict = bob.locator("#answers .tile").first
        expect(conflict).to_contain_text(f"Ann: {true(*by_ann)}; Bob: {lab.wrong(*by_ann)}")
        conflict.get_by_role("button", name=true(*by_ann)).click()
        expect(bob.locator("#conflicts")).to_be_hidden()
        assert lab.stored[by_ann] == true(*by_ann)


def test_an_old_slip_is_found_and_corrected_in_place(lab, true, page):
    app, slips = lab.app(), []

    def with_a_slip(*asked):
        slips.append(asked)
        return lab.wrong(*asked) if len(slips) == 5 else true(*asked)

    Tab(app, "script").finish_round(with_a_slip)
    (image, concept), before = slips[4], lab.stored
    with serving(app) as address:
        visit(page, address)
        page.keyboard.type("r")
        first = page.locator("#answers .tile").first
        expect(first).to_contain_text(image)
        expect(first).to_contain_text(f"Similar pictures suggest {true(image, concept)}")
        first.get_by_role("button", name=true(image, concept)).click()
        expect(first).to_contain_text("Checked")
        assert lab.stored == before | {(image, concept): true(image, concept)}

        page.get_by_label("Concept", exact=False).first.select_option(label=TOPPED)
        page.select_option("#filter-value", label="yes")
        wanted = sum(c == TOPPED and value == "yes" for (_, c), value in lab.stored.items())
        expect(page.locator("#answers .tile")).to_have_count(wanted)


def test_a_double_click_is_one_answer_and_hidden_questions_take_no_keys(lab, page):
    Path("photos/concepts.txt").write_text("a\nb\nc\nd: " + ", ".join(f"v{n}" for n in range(12)))
    example = next(iter(lab.truth))
    Path("photos/guide.toml").write_text(
        f'[A]\ndescription = "<i>Is it?"\nexamples.Yes = ["{example}"]'
    )
    with serving(lab.app()) as address:
        visit(page, address)
        start_round(page)
        expect(page.locator("#guide")).to_contain_text("<i>Is it?")
        expect(page.locator("#guide img")).to_have_js_property("naturalWidth", 16)
        page.locator("#choices button").first.dblclick(delay=120)
        page.keyboard.type("z")
        expect(page.locator("#zoomed")).to_have_js_property("naturalWidth", 16)
        page.keyboard.type("y+")
        assert "scale(1.4)" in page.get_attribute("#zoomed", "style")
        page.keyboard.type("zq")
        expect(page.locator("#advice")).to_contain_text("Go on")
        page.keyboard.type("yq")
        assert question(page)[1] == "b"
        assert len(lab.stored) == 1

        page.keyboard.type("nn")
        expect(page.locator("#choices button")).to_have_count(13)
        for button in page.locator("#choices button").all():
            expect(button).to_be_in_viewport(ratio=1)
        page.keyboard.press("ArrowUp")
        page.keyboard.press("ArrowUp")
        page.keyboard.press("Enter")
        saved(page, 4)
        assert list(lab.stored.values()) == ["yes", "no", "no", "v11"]


def test_the_grid_confirms_guesses_and_a_round_ends_with_a_pause(lab, true, page):
    app = lab.app(overlap=0)
    Tab(app, "script").finish_round(true)
    with serving(app) as address:
        visit(page, address)
        expect(page.locator("#paused")).to_contain_text("Round 1 is finished")
        expect(page.locator("#paused-advice")).to_contain_text("Go on")
        page.fill("#size", "6")
        page.locator("#chosen-concepts").click()
        page.get_by_role("checkbox", name="colour").uncheck()
        start_round(page)
        page.keyboard.type("g")
        expect(page.locator("#grid-help")).to_contain_text("guesses are filled in")
        images = page.eval_on_selector_all("#tiles .tile", "all => all.map(t => t.dataset.image)")
        guesses = page.locator("#tiles [aria-pressed=true]").all_inner_texts()
        page.keyboard.type("?")
        page.keyboard.press("Enter")
        saved(page, 100 + len(images))
        assert [lab.stored[image, TOPPED] for image in images] == [None, *guesses[1:]]

        expect(page.locator("#grid-help")).to_contain_text("Answer each picture")
        assert page.locator("#tiles [aria-pressed=true]").count() == 0
        assert page.locator("#tiles .tile").count() == 2
        assert all(q.audit and not q.guesses for q in Journal(JOURNAL).rounds[1][-2:])
        page.locator("#fill").get_by_role("button", name="no").click()
        page.keyboard.press("Enter")
        expect(page.locator("#paused")).to_contain_text("Round 2 is finished")
        page.keyboard.type("u")
        expect(page.locator("#latest")).to_contain_text("Undone: 2 answers")
        expect(page.locator("#progress")).to_contain_text(f"2 of {len(images) + 2} pictures left")


def test_undoing_an_imported_correction_is_shown(lab, true, page):
    image = lab.answer_round("1.csv").image[0]
    write_csv("correction.csv", [QUESTIONS, [image, "colour", lab.wrong(image, "colour")]])
    lab.annotate("--import", "correction.csv")
    with serving(lab.app()) as address:
        visit(page, address)
        page.keyboard.type("u")
        said = (
            f"“{lab.wrong(image, 'colour')}” for colour of {image}. It is “{true(image, 'colour')}”"
        )
        expect(page.locator("#latest")).to_contain_text(said)
