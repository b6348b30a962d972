"""Two people use the page at random, and the journal is compared with a plain reference."""

import os
import random
from collections import Counter, defaultdict
from contextlib import ExitStack

import pytest
from expert_support import JOURNAL, TOPPED, Tab, serving
from page_support import KEYS, press, question, save_sheet, settle, sheet, visit

from benchmark._answers.journal import Journal

STEPS = 70
SEEDS = range(int(os.environ.get("CBM_PAGE_SEEDS", "1")))
VALUES = {"colour": ["red", "green", "blue", None], TOPPED: ["yes", "no", None]}


class Reference:
    """What should be stored. An action is its kind and {question: value}."""

    def __init__(self, history):
        self.history = defaultdict(list, history)
        self.done, self.undone = defaultdict(list), defaultdict(list)

    def may_answer(self, name, pair):
        return not any(who == name or final for who, _, final in self.history[pair])

    def marks(self, name):
        latest = {p: (kind, value) for kind, told in self.done[name] for p, value in told.items()}
        return {pair: value for pair, (kind, value) in latest.items() if kind == "mark"}

    def act(self, name, kind, told):
        self.undone[name].clear()
        self._add(name, kind, told)

    def _add(self, name, kind, told):
        self.done[name].append((kind, dict(told)))
        for pair, value in {} if kind == "mark" else told.items():
            self.history[pair].append((name, value, kind == "decision"))

    def undo(self, name, on_screen):
        done = self.done[name]
        last_of = {pair: place for place, (_, told) in enumerate(done) for pair in told}
        if not last_of:
            return False
        marked = [last_of[pair] for pair in on_screen if pair in self.marks(name)]
        place = max(marked or last_of.values())
        kind, told = done[place]
        taken = {pair: told.pop(pair) for pair in list(told) if last_of[pair] == place}
        for pair in () if kind == "mark" else taken:
            own = [n for n, (who, _, _) in enumerate(self.history[pair]) if who == name]
            del self.history[pair][own[-1]]
        self.undone[name].append((kind, taken, {pair: list(self.history[pair]) for pair in taken}))
        return True

    def redo(self, name):
        if not self.undone[name]:
            return False
        kind, told, then = self.undone[name][-1]
        if kind == "decision":
            is_allowed = all(self.history[pair] == then[pair] for pair in told)
        else:
            is_allowed = all(self.may_answer(name, pair) for pair in told)
        if is_allowed:
            self.undone[name].pop()
            self._add(name, kind, told)
        return is_allowed


def stored_history():
    history = Journal(JOURNAL).tally.history
    return {p: [(a.annotator, a.value, a.final) for a in own] for p, own in history.items()}


class Annotator:
    def __init__(self, name, page, reference, chance):
        self.name, self.page, self.reference, self.chance = name, page, reference, chance

    def section(self):
        shown = self.page.locator("main > :is(section, form):not([hidden])")
        return shown.get_attribute("id")

    def refresh(self):
        """Now, so that no later poll moves the questions between a look and a key."""
        self.page.evaluate("import('./connection.js').then(c => c.inTurn(c.refresh))")

    def click(self, locator):
        locator.click()
        settle(self.page)

    def button(self, within, value):
        buttons = within.get_by_role("button").filter(has_text=value or "can't tell")
        return buttons.last

    def answer(self):
        pair = question(self.page)
        value = self.chance.choice(VALUES[pair[1]])
        if self.chance.random() < 0.7:
            press(self.page, KEYS[value])
        else:
            self.click(self.button(self.page.locator("#choices"), value))
        self.reference.act(self.name, "answer", {pair: value})

    def mark(self):
        pairs = list(sheet(self.page))
        value = self.chance.choice(VALUES[pairs[0][1]])
        if self.chance.random() < 0.6:
            press(self.page, *self.chance.choice([[], ["ArrowLeft"], ["ArrowRight"]]))
            pair = self.page.get_attribute(".tile.current", "data-image"), pairs[0][1]
            press(self.page, KEYS[value])
        else:
            pair = self.chance.choice(pairs)
            self.click(
                self.button(self.page.locator("#tiles .values").nth(pairs.index(pair)), value)
            )
        self.reference.act(self.name, "mark", {pair: value})

    def fill(self):
        if blank := [pair for pair, (source, _) in sheet(self.page).items() if source == "nobody"]:
            value = self.chance.choice(VALUES[blank[0][1]])
            self.click(self.button(self.page.locator("#fill"), value))
            self.reference.act(self.name, "mark", dict.fromkeys(blank, value))

    def save(self):
        told = {p: value for p, (source, value) in sheet(self.page).items() if source != "nobody"}
        save_sheet(self.page)
        if told:
            self.reference.act(self.name, "answer", told)

    def zoom(self):
        self.click(self.page.locator("#picture:visible, #tiles .picture:visible").first)
        press(self.page, "y", "1", "u", self.chance.choice(["z", "Escape"]))

    def undo(self):
        on_screen = sheet(self.page) if self.section() == "grid" else ()
        way = self.chance.choice(["u", "Backspace", "Control+z", None])
        press(self.page, way) if way else self.click(self.page.locator("#undo"))
        said = "Undone" if self.reference.undo(self.name, on_screen) else "nothing to undo"
        assert said in self.page.inner_text("#latest")

    def redo(self):
        if self.page.is_enabled("#redo") and self.chance.random() < 0.5:
            self.click(self.page.locator("#redo"))
        else:
            press(self.page, "i")
        if self.reference.redo(self.name):
            assert "Redone" in self.page.inner_text("#latest")

    def switch(self):
        screen = self.chance.choice(["single", "grid", "grid"])
        if self.chance.random() < 0.5:
            press(self.page, {"single": "a", "grid": "g"}[screen])
        else:
            self.click(self.page.locator(f"[data-screen={screen}]"))

    def review(self):
        press(self.page, "r")
        self.page.select_option("#filter-order", "recent")
        self.page.wait_for_selector("#answers[aria-busy=false]")
        tile = self.page.locator("#answers .tile").nth(self.chance.randrange(2))
        pair = tile.get_attribute("data-image"), tile.get_attribute("data-concept")
        value = self.chance.choice(VALUES[pair[1]])
        self.click(self.button(tile.locator(".values"), value))
        self.reference.act(self.name, "decision", {pair: value})
        press(self.page, "r")

    def reload(self):
        visit(self.page, self.page.url)

    def take_over(self):
        self.click(self.page.locator("#take-over"))

    def check_sheet(self):
        """The person's own marks, and otherwise the round's guess or nothing."""
        marks = self.reference.marks(self.name)
        guesses = {
            (asked.image, concept): ("model", value)
            for asked in Journal(JOURNAL).rounds[-1]
            for concept, value in asked.guesses.items()
        }
        for pair, shown in sheet(self.page).items():
            other = guesses.get(pair, ("nobody", None))
            assert shown == (("person", marks[pair]) if pair in marks else other)


WEIGHTS = {
    "anywhere": {"undo": 4, "redo": 3, "switch": 2, "review": 1, "reload": 1, "restart": 0.7},
    "single": {"answer": 6, "zoom": 0.5},
    "grid": {"mark": 8, "fill": 1, "save": 2.5, "zoom": 1},
    "waiting": {"take_over": 4},
}


@pytest.mark.parametrize("seed", SEEDS)
def test_the_journal_holds_what_two_people_did(lab, browser, seed):
    chance = random.Random(f"{seed} {browser.browser_type.name}")
    script = Tab(lab.app(size=8), "script", "Script")
    script.finish_round(lab.true)
    Tab(lab.app(size=30, overlap=0.3), "script").send("round")
    reference, counts, errors = Reference(stored_history()), Counter(), []
    with ExitStack() as contexts, ExitStack() as server:
        address = server.enter_context(serving(lab.app()))
        people = []
        for name in ("Ann", "Bob" if seed % 2 else ""):
            context = contexts.enter_context(
                browser.new_context(viewport={"width": 1300, "height": 1100})
            )
            people.append(Annotator(name, context.new_page(), reference, chance))
            people[-1].page.on("pageerror", lambda error: errors.append(error))
            visit(people[-1].page, address, name)
        press(people[0].page, "g")
        person = people[0]
        for _ in range(STEPS):
            person = chance.choice([person, person, *people])
            person.refresh()
            weights = WEIGHTS["anywhere"] | WEIGHTS.get(person.section(), {})
            (action,) = chance.choices(list(weights), list(weights.values()))
            counts[action] += 1
            if action == "restart":
                server.close()
                address = server.enter_context(serving(lab.app()))
                for each in people:
                    visit(each.page, address)
            else:
                getattr(person, action)()
            assert stored_history() == {p: own for p, own in reference.history.items() if own}
            for each in people:
                own = Journal(JOURNAL).replay.people.items()
                marks = [actions.marks for key, actions in own if key[0] == each.name.lower()]
                found = {pair: mark.value for own in marks for pair, mark in own.items()}
                assert found == reference.marks(each.name)
            if person.section() == "grid":
                person.check_sheet()
    assert not errors
    assert counts.keys() >= {"mark", "undo", "redo", "switch"}
