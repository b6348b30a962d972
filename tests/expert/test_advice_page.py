"""Each state of the stopping advice, reached by answering, and read in a browser."""

import random
import re

import pytest
from expert_support import Tab, serving, written
from page_support import press, visit
from playwright.sync_api import expect


@pytest.mark.parametrize(
    ("rounds", "audit_share", "said"),
    [
        ([(8, 0)], 0.3, "Go on with all concepts, .* it takes 20 audit pictures"),
        ([(4, 1), (60, 0)], 0.3, "Go on with .* not yet good, and still improving"),
        ([(10, 0.3), (10, 0.3)], 0.5, "Go on with .* too early to tell"),
        ([(40, 0.5), (40, 0.5)], 0.3, "Stop and fit: doubling the answers no longer made"),
        ([(40, 0), (40, 0)], 0.3, "Stop and fit: every concept is good"),
        ([(200, 0)], 0.3, "Stop and fit: every training picture is labelled"),
    ],
)
def test_the_pause_and_the_quality_screen_give_the_advice(lab, page, rounds, audit_share, said):
    """Each round has a size, and a share of wrong answers."""
    chance = random.Random(0)
    for size, wrong in rounds:
        app = lab.app(size=size, audit_share=audit_share)
        Tab(app, "script").finish_round(
            lambda *asked, wrong=wrong: (lab.wrong if chance.random() < wrong else lab.true)(*asked)
        )
    with serving(app) as address:
        visit(page, address)
        expect(page.locator("#paused-advice")).not_to_contain_text("Measuring")
        advice = page.inner_text("#paused-advice")
        assert re.match(said, advice)
        stops = said.startswith("Stop")
        assert ("run cbm-benchmark fit photos" in page.inner_text("#paused-next")) == stops
        assert ("anyway" in page.inner_text("#start")) == stops
        press(page, "Enter", "Enter")
        expect(page.locator("#paused")).to_be_visible()
        press(page, "q")
        expect(page.locator("#advice")).to_have_text(advice)


def test_open_conflicts_come_before_the_fit(lab, page):
    app = lab.app(size=80, audit_share=0.3)
    ann, bob = Tab(app, "a", "Ann"), Tab(app, "b", "Bob")
    ann.finish_round(lab.true)
    bob.send("answer", **written(bob.send("state")["items"][:1], lab.wrong))
    with serving(app) as address:
        visit(page, address, "Ann")
        expect(page.locator("#paused-advice")).to_contain_text("Decide the conflicts, then stop")
        steps = "Next, decide 1 conflict under Review, and then run cbm-benchmark fit photos"
        expect(page.locator("#paused-next")).to_have_text(steps)
        press(page, "s")
        expect(page.locator("#progress")).to_contain_text("Round 2")
