"""The annotation page's server: loopback only, and closed to other sites."""

import io
import logging
import secrets
import webbrowser
from pathlib import Path

from flask import Flask, Response, abort, jsonify, request, send_file
from PIL import Image
from pydantic import BaseModel, ValidationError
from werkzeug.serving import make_server

from benchmark._common import InputError
from benchmark._expert.desk import Desk
from benchmark._runner import describe_error
from benchmark.leaderboard import ASSETS as REPORT_ASSETS

ASSETS = Path(__file__).with_name("assets")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class _Answer(BaseModel):
    image: str
    concept: str
    value: str | None


def jpeg(image: Image.Image, longest_side: int) -> bytes:
    image.thumbnail((longest_side, longest_side))
    image.save(buffer := io.BytesIO(), "JPEG", quality=90)
    return buffer.getvalue()


def make_app(desk: Desk, token: str) -> Flask:
    """Every path starts with the secret token, which another site or user cannot know."""
    app, images = (
        Flask(__name__, static_folder=ASSETS, static_url_path=f"/{token}"),
        desk.project.dataset.images,
    )
    assert images is not None
    # A foreign name that resolves to this machine is refused, which stops DNS rebinding.
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=2**16)

    @app.before_request
    def refuse_other_sites() -> None:
        if request.origin not in (None, request.host_url.rstrip("/")):
            abort(403)

    @app.after_request
    def lock_down(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(InputError)
    @app.errorhandler(ValidationError)
    @app.errorhandler(OSError)
    def explain(error: Exception) -> tuple[Response, int]:
        return jsonify(error=describe_error(error)), 400

    @app.post(f"/{token}/answer")
    def answer() -> Response:
        desk.answer(**_Answer.model_validate(request.get_json()).model_dump())
        return jsonify(desk.state())

    @app.post(f"/{token}/undo")
    def undo() -> Response:
        desk.undo()
        return jsonify(desk.state())

    @app.get(f"/{token}/image/<int:row>")
    def image(row: int) -> Response:
        if row >= len(images):
            abort(404)
        return Response(jpeg(images.open(row), 1_600), mimetype="image/jpeg")

    app.add_url_rule(f"/{token}/", "page", lambda: send_file(ASSETS / "annotate.html"))
    app.add_url_rule(f"/{token}/page.css", "style", lambda: send_file(REPORT_ASSETS / "page.css"))
    app.add_url_rule(f"/{token}/state", "state", lambda: jsonify(desk.state()))
    app.add_url_rule(f"/{token}/quality", "quality", lambda: jsonify(desk.quality()))
    return app


def serve(desk: Desk, port: int, browser: bool) -> None:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    token = secrets.token_urlsafe(16)
    try:
        server = make_server("127.0.0.1", port, make_app(desk, token), threaded=True)
    except (SystemExit, OverflowError) as error:
        raise InputError(
            f"port {port} cannot be used; choose another, or leave out --port"
        ) from error
    address = f"http://127.0.0.1:{server.port}/{token}/"
    desk.state()
    print(
        f"Annotate at {address}\nAnswers go to {desk.project.journal.path}. Ctrl-C stops.",
        flush=True,
    )
    if browser:
        webbrowser.open(address)
    server.serve_forever()
