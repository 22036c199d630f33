"""The page, the state that it shows, and the routes that start and stop long work."""

import mimetypes
from typing import Any

from flask import Flask, Response, jsonify, render_template, request
from werkzeug.exceptions import HTTPException

from attnjax.errors import InputError
from attnjax.review.collection import DISAGREES
from attnjax.review.queue import Reason
from attnjax.web import guard, jobs, review_routes, trial_routes, trials
from attnjax.web.messages import WHICH, field
from attnjax.web.session import Session

_MOST_JSON_BYTES = 2**18


def create(session: Session, token: str) -> Flask:
    # Windows' registry may give other types, and a browser then refuses the files.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = _MOST_JSON_BYTES
    app.json.sort_keys = False  # type: ignore[attr-defined]  # Classes keep their order.
    guard.protect(app, token)
    app.register_blueprint(trial_routes.routes(session), url_prefix="/api/trials")
    app.register_blueprint(review_routes.routes(session), url_prefix=f"/api/{WHICH}")
    app.register_error_handler(Exception, _failure)

    @app.get("/")
    def page() -> str:
        limits = {"megabytes": trials.MAX_BYTES >> 20, "files": trials.MAX_FILES}
        return render_template("index.html", reasons=[*Reason, DISAGREES], **limits)

    @app.get("/api/state")
    def state() -> dict[str, Any]:
        return _state(session)

    @app.put("/api/model")
    def use() -> dict[str, Any]:
        session.use(field("name"))
        return _state(session)

    @app.put(f"/api/{WHICH}/folder")
    def locate(which: str) -> dict[str, Any]:
        session.locate(which, field("path"))
        return _state(session)

    @app.post(f"/api/{WHICH}/scoring")
    def score_again(which: str) -> dict[str, Any]:
        session.open(which)
        return _state(session)

    @app.post("/api/training")
    def train() -> dict[str, Any]:
        session.train()
        return _state(session)

    @app.delete("/api/jobs/<name>")
    def cancel(name: str) -> dict[str, Any]:
        if job := session.jobs.get(name):
            job.cancel()
        return _state(session)

    return app


def _state(session: Session) -> dict[str, Any]:
    space, model, corrections = session.space, session.model, session.space.journal.latest()
    # In this order: a job that ends meanwhile is then called running once more, and not missed.
    running = {name: job.described() for name, job in dict(session.jobs).items()}
    unfinished, finished = dict(session.unfinished), session.comparisons()
    return {
        "workspace": space.key,
        "synthetic": session.is_synthetic,
        "served": space.title(""),
        "model": space.choices.model,
        "classes": model.labels.classes,
        "negative": model.labels.negative_classes,
        "severe": model.labels.severe_classes,
        "is_rough": model.is_rough,
        "can_outline": model.architecture.is_solved,
        "threshold": model.policy.threshold,
        "inputs": [{"name": c.name, "kind": c.kind, "values": c.categories} for c in model.inputs],
        "targets": [target.column for target in model.targets],
        "has_records": session.data is not None,
        "lacking": session.lacking,
        "max_bytes": trials.MAX_BYTES,
        "jobs": running,
        "collections": {
            which: {
                "root": str(images.root),
                "images": len(images),
                "reviewed": len(verdicts := images.verdicts(corrections)),
                "left_out": sum(verdict.left_out for verdict in verdicts.values()),
                "notes": images.notes,
            }
            for which, images in dict(session.collections).items()
        },
        "runs": [
            made._asdict()
            | {"name": name, "path": str(space.path(name)), "ready": name in finished}
            for name, made in (unfinished | finished).items()
        ],
    }


def _failure(error: Exception) -> tuple[Response, int]:
    if isinstance(error, HTTPException):
        message, status = error.description or error.name, error.code or 500
    elif isinstance(error, InputError):
        message, status = str(error), 400
    else:
        message, status = jobs.in_words(error), 507 if isinstance(error, OSError) else 500
    if request.path.startswith("/api/"):
        return jsonify(error=message), status
    return Response(message, mimetype="text/plain"), status
