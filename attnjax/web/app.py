"""The page, the state that it shows, and the routes that start and stop long work."""

import mimetypes
from typing import Any

from flask import Blueprint, Flask, Response, abort, jsonify, render_template, request
from werkzeug.exceptions import HTTPException

from attnjax.errors import InputError
from attnjax.model.core import FINDING, Model
from attnjax.review.collection import DISAGREES, Collection
from attnjax.review.queue import Reason
from attnjax.web import guard, jobs, review_routes, trial_routes, trials
from attnjax.web.messages import WHICH, field, session
from attnjax.web.session import Session

_MOST_JSON_BYTES = 2**22  # One correction may outline every slice of a volume.

home = Blueprint("home", __name__)


def create(served: Session, token: str) -> Flask:
    # Windows' registry may give other types, and a browser then refuses the files.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    app = Flask(__name__)
    app.extensions["session"] = served
    app.config["MAX_CONTENT_LENGTH"] = _MOST_JSON_BYTES
    app.json.sort_keys = False  # type: ignore[attr-defined]  # Classes keep their order.
    guard.protect(app, token)
    for routes in (home, trial_routes.api, review_routes.api):
        app.register_blueprint(routes)
    app.register_error_handler(Exception, _failure)
    return app


@home.before_app_request
def refuse_other_runs() -> None:
    """Another run may be served on the port that an open tab still talks to."""
    if request.headers.get("Attnjax-Workspace", session.space.key) != session.space.key:
        abort(421, "Another run is served here now. Serve this tab's run again, or reload.")


@home.get("/")
def page() -> str:
    limits = {"megabytes": trials.MAX_BYTES >> 20, "files": trials.MAX_FILES}
    return render_template("index.html", reasons=[*Reason, DISAGREES], **limits)


@home.put("/api/model")
def use() -> dict[str, Any]:
    session.use(field("name"))
    return state()


@home.put(f"/api/{WHICH}/folder")
def locate(which: str) -> dict[str, Any]:
    session.locate(which, field("path"))
    return state()


@home.delete("/api/new/folder")
def close_folder() -> dict[str, Any]:
    session.close_folder()
    return state()


@home.post(f"/api/{WHICH}/scoring")
def score_again(which: str) -> dict[str, Any]:
    session.open(which)
    return state()


@home.post("/api/training")
def train() -> dict[str, Any]:
    session.train()
    return state()


@home.delete("/api/jobs/<name>")
def cancel(name: str) -> dict[str, Any]:
    if job := session.jobs.get(name):
        job.cancel()
    return state()


@home.get("/api/spares/<workspace>")
def spares(workspace: str) -> dict[str, str]:
    """Hands back the cookies in which tabs keep unsaved work. Only this path is sent them."""
    return {name: value for name, value in request.cookies.items() if name.startswith("spare-")}


@home.get("/api/state")
def state() -> dict[str, Any]:
    with session.lock:
        return _state()


def _state() -> dict[str, Any]:
    space = session.space
    model = session.model
    # In this order: a job that ends meanwhile is then called running once more, and not missed.
    running = {name: job.described() for name, job in dict(session.jobs).items()}
    unfinished = dict(session.unfinished)
    finished = space.comparisons()
    return {
        "workspace": space.key,
        "session": session.id,
        "corrections": _news(),
        "trials": [trial.listed() for trial in session.trials.all()],
        "synthetic": session.is_synthetic,
        "served": space.title,
        "model": space.choices.model,
        "classes": model.labels.classes,
        "kind": model.labels.kind,
        "findings": model.labels.findings,
        "negative": model.labels.negative_classes,
        "severe": model.labels.severe_classes,
        "rules_out": _ruled_out(model),
        "is_rough": model.is_rough,
        "can_outline": model.architecture.is_solved,
        "threshold": model.policy.threshold,
        "inputs": [{"name": c.name, "kind": c.kind, "values": c.categories} for c in model.inputs],
        "targets": [target.column for target in model.targets],
        "has_records": session.data is not None,
        "lacking": session.lacking,
        "max_bytes": trials.MAX_BYTES,
        "jobs": running,
        "collections": {which: _counted(each) for which, each in dict(session.collections).items()},
        "runs": [
            made._asdict()
            | {"name": name, "path": str(space.path(name)), "ready": name in finished}
            for name, made in (unfinished | finished).items()
        ],
    }


def _news() -> dict[str, dict[str, Any]]:
    """By digest, the corrections after the journal's line that a tab has seen in this session."""
    is_same = request.args.get("session") == session.id
    seen = request.args.get("line", 0, int) if is_same else 0
    latest = session.space.journal.latest()
    return {digest: each.as_json() for digest, each in latest.items() if each.line > seen}


def _ruled_out(model: Model) -> list[str]:
    """The severe classes that must be unlikely before a milder one is decided."""
    labels = model.labels
    return [
        name
        for name in labels.severe_classes
        if (model.policy_of(FINDING + name) if labels.findings else model.policy).rules_out
    ]


def _counted(images: Collection) -> dict[str, Any]:
    verdicts = images.verdicts(session.space.journal.latest())
    return {
        "root": str(images.root),
        "images": len(images),
        "unit": images.unit,
        "reviewed": len(verdicts),
        "left_out": sum(verdict.left_out for verdict in verdicts.values()),
        "notes": images.notes,
    }


def _failure(error: Exception) -> tuple[Response, int]:
    if isinstance(error, HTTPException):
        message = error.description or error.name
        status = error.code or 500
    else:
        message = jobs.in_words(error)
        status = (
            400 if isinstance(error, InputError) else 507 if isinstance(error, OSError) else 500
        )
    if request.path.startswith("/api/"):
        return jsonify(error=message), status
    return Response(message, mimetype="text/plain"), status
