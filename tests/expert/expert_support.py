"""A folder of photographs with known answers, and scripted experts who give them."""

import logging
import re
import threading
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from support import HOSTILE, OTHERS, start, write_photos
from werkzeug.serving import make_server

from benchmark._annotate.rounds import RoundSettings
from benchmark._annotate.server import make_app
from benchmark._annotate.session import Session
from benchmark._answers.journal import Journal
from benchmark._model.project import Project

OWN = ("photos", "--backbone", OTHERS)
JOURNAL = Path("photos/cbm-answers/answers.jsonl")
TOPPED = HOSTILE[0]
QUESTIONS = ["image", "concept", "answer"]


class Lab:
    def __init__(self, cli):
        self.cli, self.truth = cli, write_photos(Path("photos"), 220)

    def annotate(self, *arguments):
        return self.cli("annotate", *OWN, *arguments)

    def answer_round(self, name, *arguments):
        """Export a round, fill it in as a spreadsheet would save it, and import it."""
        code, printed = self.annotate("--export", name, *arguments)
        assert code == 0, printed
        sheet = pd.read_csv(name)
        pairs = zip(sheet.image, sheet.concept, strict=True)
        sheet["answer"] = [self.truth[image][concept].upper() for image, concept in pairs]
        sheet.to_csv(name, sep=";", index=False)
        assert f"Saved {len(sheet)} " in self.annotate("--import", name)[1]
        return sheet

    def true(self, image, concept):
        return self.truth[image][concept]

    def wrong(self, image, concept):
        return {"yes": "no", "no": "yes", "red": "blue"}.get(self.truth[image][concept], "red")

    @property
    def stored(self):
        return Journal(JOURNAL).answers

    @property
    def labels(self):
        """What `fit` would use, by the pictures' present names."""
        dataset = self.project().answers.snapshot().dataset
        return {
            (image, concept.name): concept.values[index]
            for image, row in zip(dataset.ids, dataset.concepts, strict=True)
            for concept, index in zip(dataset.schema.concepts, row, strict=True)
            if index >= 0
        }

    def project(self, **options):
        return Project.open(Path("photos"), backbone=OTHERS, **options)

    def app(self, **rounds):
        return app_of(self.project(), **rounds)


def app_of(project, **rounds):
    session = Session(project, RoundSettings(**rounds), "cbm-benchmark fit photos")
    session.prepare()
    return make_app(session, "secret")


def written(items, value_of):
    """The body of a write. `value_of` is a function of image and concept, or one value for all."""
    value = value_of if callable(value_of) else lambda *_: value_of
    return {
        "values": [[i["image"], i["concept"], value(i["image"], i["concept"])] for i in items],
        "pictures": {item["image"]: item["picture"] for item in items},
    }


def standing(pair, path=JOURNAL):
    return {answer.annotator: answer.value for answer in Journal(path).tally.standing(pair)}


def renumber(lab):
    """Each picture takes the name of the next in its class. Returns the new names by the old."""
    new = {}
    for folder in ("warm", "cool"):
        names = [name for name in lab.truth if name.startswith(folder)]
        new |= dict(zip(names, [*names[1:], names[0]], strict=True))
    contents = {name: Path("photos", name).read_bytes() for name in new}
    for name, content in contents.items():
        Path("photos", new[name]).write_bytes(content)
    lab.truth = {new[name]: values for name, values in lab.truth.items()}
    return new


class Tab:
    """A browser tab, as the server sees it."""

    def __init__(self, app, tab, annotator="", mode="single"):
        self.client = app.test_client()
        self.caller = {"tab": tab, "browser": tab, "annotator": annotator, "mode": mode}

    def post(self, route, **body):
        return self.client.post(f"/secret/{route}", json={"caller": self.caller, **body})

    def send(self, route, **body):
        reply = self.post(route, **body)
        assert reply.status_code == 200, reply.text
        return reply.json

    def quality(self):
        return self.client.get("/secret/quality").json

    def answer(self, value_of, view=None):
        """All the questions that the tab holds."""
        items = (view or self.send("state"))["items"]
        return self.send("answer", **written(items, value_of))

    def decide(self, item, value):
        """`item` is of Review."""
        return self.send("decide", **written([item], value), revision=item["standing"]["revision"])

    def finish_round(self, value_of):
        view = self.send("round")
        while view["phase"] == "asking":
            view = self.answer(value_of, view)
        return view


@contextmanager
def serving(app):
    """The page's address, served from a thread of this process."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.port}/secret/"
    finally:
        server.shutdown()
        server.server_close()


@contextmanager
def annotating(*arguments):
    """The address of a new `annotate` process, which is killed on the way out."""
    with start("annotate", "--no-browser", *arguments) as process:
        try:
            yield next(
                found[0] for line in process.stdout if (found := re.search(r"http\S+", line))
            )
        finally:
            process.kill()
