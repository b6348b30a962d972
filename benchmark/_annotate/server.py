"""The annotation page's server: loopback only, and closed to other sites."""

import logging
import mimetypes
import secrets
import webbrowser
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, Literal

from flask import Blueprint, Flask, Response, abort, jsonify, request, send_file
from pydantic import BaseModel, Field, ValidationError
from werkzeug.exceptions import HTTPException
from werkzeug.serving import make_server

from benchmark._annotate.quality.report import current_quality
from benchmark._annotate.review import ReviewItem, Standing, review_items
from benchmark._annotate.session import Session
from benchmark._annotate.tabs import Caller
from benchmark._annotate.writing import StaleError
from benchmark._answers import Told
from benchmark._common import InputError, one_line
from benchmark._model import SHARED_ASSETS, describe, jpeg
from benchmark.datasets import ImageFiles, Images, fold

_ASSETS = Path(__file__).with_name("assets")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_WRONG_ADDRESS = (
    "This address is from an earlier start of annotate, or is mistyped. Answers and marks are "
    "kept. Open the address that annotate printed when it last started."
)
_SIDES = {"small": 480, "medium": 1_600, "full": 8_000}
_REVIEW_PAGE = 48
_log = logging.getLogger("benchmark")


class _Request(BaseModel):
    caller: Caller


class _WriteRequest(_Request):
    values: list[Told] = Field(min_length=1)
    pictures: dict[str, str]
    """The hash of the picture that the person saw under each name."""
    revision: str = ""


class _RoundRequest(_Request):
    size: int | None = None
    concepts: list[str] | None = Field(None, min_length=1)


class _ReviewRequest(BaseModel):
    concept: str | None = None
    values: list[str | None] | None = None
    annotator: str | None = None
    search: str = ""
    order: Literal["suspicion", "recent"] = "suspicion"
    count: int = Field(_REVIEW_PAGE, ge=1)

    def wants(self, item: ReviewItem) -> bool:
        names = (fold(name) for name, _ in item.standing.given)
        return (
            self.concept in (None, item.concept)
            and (self.values is None or item.standing.value in self.values)
            and (self.annotator is None or fold(self.annotator) in names)
            and self.search.casefold() in item.image.casefold()
        )


def _picture(images: Images | None, row: int) -> Response:
    side = _SIDES.get(request.args.get("size", "medium"))
    if images is None or row >= len(images) or side is None:
        abort(404)
    return Response(jpeg(images.open(row), side), mimetype="image/jpeg")


def _routes(session: Session) -> Blueprint:
    routes = Blueprint("page", __name__)
    reviewed: dict[str, list[ReviewItem]] = {}

    def view(caller: Caller, **more: Any) -> Response:
        return jsonify(asdict(session.view(caller)) | more)

    def posted_caller() -> Caller:
        return _Request.model_validate(request.get_json()).caller

    def posted_write() -> _WriteRequest:
        posted = _WriteRequest.model_validate(request.get_json())
        session.check_pictures({own: posted.pictures.get(own, "") for own, _, _ in posted.values})
        return posted

    @routes.get("/")
    def page() -> Response:
        return send_file(_ASSETS / "annotate.html")

    @routes.get("/concepts")
    def described_concepts() -> Response:
        concepts = session.current().schema.concepts
        return jsonify(
            [
                describe(concept) | {"description": guide.description, "examples": guide.values}
                for concept, guide in zip(concepts, session.guides, strict=True)
            ]
        )

    @routes.get("/image/<picture>")
    def image(picture: str) -> Response:
        answers = session.current().answers
        name = answers.journal.pictures.present_id("", picture)
        if name not in answers.row_of:
            abort(404)
        session.check_pictures({name: picture})
        return _picture(answers.table.images, answers.row_of[name])

    @routes.get("/example/<int:column>/<int:row>")
    def example(column: int, row: int) -> Response:
        guides = session.guides
        return _picture(ImageFiles(guides[column].pictures) if column < len(guides) else None, row)

    @routes.post("/state")
    def state() -> Response:
        return view(posted_caller())

    @routes.post("/<any(mark, answer):action>")
    def tell(action: str) -> Response:
        posted = posted_write()
        with session.writer(posted.caller) as writer:
            (writer.mark if action == "mark" else writer.answer)(posted.values)
        return view(posted.caller)

    @routes.post("/decide")
    def decide() -> Response:
        posted = posted_write()
        told = posted.values[0]
        with session.writer(posted.caller) as writer:
            is_stale = False
            try:
                writer.decide(told, posted.revision)
            except StaleError:
                is_stale = True
            standing = asdict(Standing.of(writer.answers, told[:2]))
        return view(posted.caller, standing=standing, is_stale=is_stale)

    @routes.post("/<any(undo, redo):action>")
    def reverse(action: str) -> Response:
        after, reversal = (session.undo if action == "undo" else session.redo)(posted_caller())
        return jsonify(asdict(after) | {"reversal": reversal and asdict(reversal)})

    @routes.post("/take-over")
    def take_over() -> Response:
        session.take_over(caller := posted_caller())
        return view(caller)

    @routes.post("/leave")
    def leave() -> Response:
        session.leave(posted_caller())
        return jsonify({})

    @routes.post("/round")
    def start_round() -> Response:
        posted = _RoundRequest.model_validate(request.get_json())
        session.start_round(posted.size, posted.concepts)
        return view(posted.caller)

    @routes.get("/quality")
    def quality() -> Response:
        return jsonify(asdict(current_quality(session.current(), session.fit_command)))

    @routes.post("/review")
    def review() -> Response:
        posted = _ReviewRequest.model_validate(request.get_json())
        project = session.current()
        version = session.version
        items = reviewed.get(version)
        if items is None:
            items = review_items(project)
            reviewed.clear()
            reviewed[version] = items
        wanted = [item for item in items if posted.wants(item)]
        if posted.order == "recent":
            wanted.sort(key=lambda item: -item.step)
        names = {fold(name): name for item in items for name, _ in item.standing.given}
        return jsonify(
            items=[asdict(item) for item in wanted[: posted.count]],
            total=len(wanted),
            annotators=sorted(names.values()),
        )

    return routes


def make_app(session: Session, token: str) -> Flask:
    """Every path starts with the secret token, which another site or user cannot know."""
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may call it plain text.
    app = Flask(__name__, static_folder=_ASSETS, static_url_path=f"/{token}")
    app.register_blueprint(_routes(session), url_prefix=f"/{token}")
    for name in ("base.css", "dom.js"):  # The page of `predict` has them too.
        app.add_url_rule(f"/{token}/{name}", name, partial(send_file, SHARED_ASSETS / name))
    # A foreign name that resolves to this machine is refused, which stops DNS rebinding.
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=2**20)

    @app.before_request
    def refuse_other_sites() -> None:
        if request.origin not in (None, request.host_url.rstrip("/")):
            abort(403)

    @app.after_request
    def lock_down(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(404)
    def wrong_address(error: Exception) -> Response:
        return Response(_WRONG_ADDRESS, 404, mimetype="text/plain")

    @app.errorhandler(Exception)
    def explain(error: Exception) -> Response | HTTPException:
        if isinstance(error, HTTPException):
            return error
        is_expected = isinstance(error, InputError | ValidationError | OSError)
        if not is_expected:
            _log.exception("%s failed", request.endpoint)
        return Response(one_line(error), 400 if is_expected else 500, mimetype="text/plain")

    return app


def serve(session: Session, port: int, browser: bool) -> None:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    token = secrets.token_urlsafe(16)
    try:
        server = make_server("127.0.0.1", port, make_app(session, token), threaded=True)
    except (SystemExit, OverflowError) as error:
        raise InputError(
            f"port {port} cannot be used; choose another, or leave out --port"
        ) from error
    session.prepare()  # Only now that the port is known to be free: it may encode for minutes.
    address = f"http://127.0.0.1:{server.port}/{token}/"
    place = session.project.answers.journal.path
    print(f"Annotate at {address}\nAnswers go to {place}. Ctrl-C stops.", flush=True)
    if browser:
        webbrowser.open(address)
    server.serve_forever()
