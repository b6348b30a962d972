"""The annotation page in a browser."""

import time
from pathlib import Path

import pytest
from expert_support import JOURNAL, OWN, TOPPED, Tab, annotating, serving, standing
from page_support import (
    answer,
    press,
    question,
    save_sheet,
    saved,
    settle,
    sheet,
    start_round,
    visit,
)
from playwright.sync_api import expect
from support import edit

from benchmark._answers.journal import Journal


@pytest.fixture
def true(lab):
    return lab.true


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
        expect(ann.locator("#latest")).to_have_text("You have nothing to undo.")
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
        press(page, "?")
        save_sheet(page)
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


def test_no_key_depends_on_the_last_click(lab, page):
    with serving(lab.app()) as address:
        visit(page, address)
        press(page, "g", "Enter", *"111", "Enter", *"22", "Enter")
        page.get_by_role("button", name="Undo").click()
        expect(page.locator("#latest")).to_have_text("Undone: 2 answers about colour.")
        assert [value for _, value in sheet(page).values()][:3] == ["green", "green", None]
        press(page, "3", "Enter")
        assert list(lab.stored.values()) == [*["red"] * 3, "green", "green", "blue"]

        for close in (lambda: press(page, "Escape"), page.locator("#zoom-close").click):
            before = len(lab.stored)
            page.locator("#tiles .picture").first.click()
            close()
            press(page, "1", "Enter")
            assert len(lab.stored) == before + 1
            expect(page.locator("#zoom")).to_be_hidden()

        press(page, "1", "2", "Backspace")
        expect(page.locator("#latest")).to_contain_text("Undone: your mark “green” for colour of")
        press(page, "3")
        assert [value for _, value in sheet(page).values()][:3] == ["red", "blue", None]
        assert len(lab.stored) == 8
        digit = "button => getComputedStyle(button, '::before').content"
        assert page.locator("#tiles .values button").first.evaluate(digit) != "none"


def test_a_guess_is_saved_only_once_it_has_been_on_screen(lab, true, page):
    app = lab.app(overlap=0)
    script = Tab(app, "script")
    script.finish_round(true)
    script.send("round")
    script.send("leave")
    with serving(app) as address:
        page.set_viewport_size({"width": 500, "height": 700})
        visit(page, address)
        press(page, "g", "?", "Enter")
        expect(page.locator("#latest")).to_contain_text("look at these pictures too")
        assert len(lab.stored) == 100
        save_sheet(page)
        assert len(lab.stored) == 112

        page.set_viewport_size({"width": 1300, "height": 1200})
        press(page, "?")
        page.clock.install()
        page.clock.pause_at(time.time() + 60)
        press(page, "Enter", "Enter")
        expect(page.locator("#latest")).to_contain_text("only just appeared")
        assert len(lab.stored) == 124


def test_undo_in_a_scrolled_review_is_seen_and_can_be_redone(lab, true, page):
    app = lab.app()
    Tab(app, "script", "Ann").finish_round(true)
    with serving(app) as address:
        visit(page, address, "Ann")
        press(page, "r")
        page.locator("#answers .tile").nth(30).scroll_into_view_if_needed()
        before = lab.stored
        press(page, "Backspace")
        expect(page.locator("#latest")).to_contain_text("Undone: 2 answers")
        expect(page.locator("#latest")).to_be_in_viewport(ratio=1)
        page.get_by_role("button", name="Redo").click()
        expect(page.locator("#latest")).to_contain_text("Redone: 2 answers")
        assert lab.stored == before


def test_a_name_outlasts_the_port_and_a_shared_browser_asks(lab, true, page):
    with serving(lab.app()) as address:
        visit(page, address, "Ann")
        start_round(page)
        by_ann = answer(page, true)
    with serving(lab.app()) as address:
        visit(page, address)
        expect(page.get_by_label("Your name")).to_have_value("Ann")
        visit(page, address, "Bob")
        by_bob = answer(page, true)
    with serving(lab.app()) as address:
        visit(page, address)
        press(page, "u")
        assert set(lab.stored) == {by_ann, by_bob}
        page.get_by_role("button", name="Ann").click()
        settle(page)
        press(page, "u")
        assert list(lab.stored) == [by_bob]


def test_a_stale_decision_is_refused_on_the_page(lab, true, page):
    app = lab.app(size=1, audit_share=0)
    bob = Tab(app, "script", "Bob")
    bob.finish_round(true)
    with serving(app) as address:
        visit(page, address, "Ann")
        press(page, "r")
        tile = page.locator("#answers .tile[data-concept=colour]")
        expect(tile).to_contain_text("By Bob")
        (item,) = bob.send("review", concept="colour")["items"]
        bob.decide(item, "green")
        tile.get_by_role("button", name="blue").click()
        expect(page.locator("#error")).to_contain_text("Bob: green")
        assert standing((item["image"], "colour")) == {"Bob": "green"}
        tile.get_by_role("button", name="blue").click()
        expect(tile).to_contain_text("Checked by Ann")


def test_the_page_notices_a_renaming_and_a_broken_file(lab, page):
    with serving(lab.app()) as address:
        visit(page, address)
        press(page, "g", "Enter", "1")
        lab.annotate("--rename", "colour=red", "rose")
        expect(page.locator("#tiles [aria-pressed=true]")).to_have_text("rose")
        edit("photos/concepts.txt", "green", "blue")
        expect(page.locator("#error")).to_contain_text("lists a value twice")
        edit("photos/concepts.txt", "blue", "green")
        expect(page.locator("#error")).to_be_hidden()
        press(page, "Enter")
        assert list(lab.stored.values()) == ["rose"]
