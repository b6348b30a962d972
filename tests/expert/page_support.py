"""Using the annotation page as a person does."""

from playwright.sync_api import expect

expect.set_options(timeout=60_000)
KEYS = {"yes": "y", "no": "n", "red": "1", "green": "2", "blue": "3", None: "?"}
_TILES = """all => all.map(tile => [
    tile.dataset.image, tile.dataset.source, tile.querySelector("[aria-pressed=true]")?.textContent
])"""


def settle(page):
    """Wait until the page has done all that it was told."""
    page.wait_for_selector("body[aria-busy=false]", state="attached")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


def visit(page, address, name=""):
    page.goto(address)
    expect(page.locator("#progress")).to_contain_text("saved")
    settle(page)
    if name:
        page.get_by_label("Your name").fill(name)
        press(page, "Enter")


def start_round(page):
    page.get_by_role("button", name="Start round").click()
    page.wait_for_selector("#single:visible, #grid:visible")
    settle(page)


def question(page):
    page.wait_for_selector("#single:visible")
    return tuple(page.get_attribute("#single", f"data-{part}") for part in ("image", "concept"))


def sheet(page):
    """For each tile's question, whose value it shows, and that value."""
    concept = page.get_attribute("#grid", "data-concept")
    return {
        (image, concept): (source, None if text == "can't tell" else text)
        for image, source, text in page.eval_on_selector_all("#tiles .tile", _TILES)
    }


def saved(page, count):
    page.wait_for_selector(f'#progress[data-answers="{count}"]')


def answer(page, value_of):
    """One question, by key. Returns it."""
    asked = question(page)
    press(page, KEYS[value_of(*asked)])
    return asked


def save_sheet(page):
    """Press Enter until the page has no more pictures to show first."""
    press(page, "Enter")
    while "Not saved yet" in page.inner_text("#latest"):
        page.wait_for_timeout(750)
        press(page, "Enter")
