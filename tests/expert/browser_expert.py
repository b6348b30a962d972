"""An expert at the annotation page, who answers by keyboard from known labels."""

import re
from contextlib import contextmanager

from support import start


@contextmanager
def annotating(page, *arguments):
    """Open the page of a new `annotate` process, which is killed on the way out."""
    with start("annotate", "--no-browser", *arguments) as process:
        try:
            page.goto(
                next(found[0] for line in process.stdout if (found := re.search(r"http\S+", line)))
            )
            page.wait_for_selector("#desk:visible")
            yield
        finally:
            process.kill()


def saved(page):
    return int(page.get_attribute("#progress", "data-answers"))


def press(page, keys, expected):
    page.keyboard.type(keys)
    page.wait_for_selector(f'#progress[data-answers="{expected}"]', state="attached")


def answer_until(page, done, truth):
    """Answer an image at a time until `done(state)`. `truth(image, concept)` gives a value."""
    while True:
        page.wait_for_selector("#desk:visible")
        state = page.evaluate("state")
        if done(state):
            return
        asked = [question for question in state["questions"] if not question["answered"]]
        values = [truth(state["image"], question["concept"]) for question in asked]
        keys = (
            v[0] if q["prompt"] else str(q["values"].index(v) + 1)
            for q, v in zip(asked, values, strict=True)
        )
        press(page, "".join(keys), state["answers"] + len(asked))
