"""Try: files in, and the model's results out."""

from typing import Any

from flask import Blueprint, Response, abort, request

from attnjax.errors import InputError
from attnjax.model import rows
from attnjax.web import messages, trials
from attnjax.web.messages import session
from attnjax.web.trial import Trial, View
from attnjax.web.uploads import Upload

_PATIENCE = 0.5  # Seconds that an answer waits for its job, so that a photo needs no second ask.

api = Blueprint("trials", __name__, url_prefix="/api/trials")


@api.post("")
def upload() -> dict[str, Any]:
    """With a `drop`, what may be a slice waits for the rest, and gets an empty answer."""
    request.max_content_length = trials.MAX_BYTES
    name = request.args.get("name", "")[:255] or "upload"
    ticket = request.args.get("ticket", "")[:64]
    received = Upload.received(name, ticket, request.stream, session.trials.folder)
    if (drop := request.args.get("drop")) and received.may_be_a_slice:
        session.trials.hold(drop, received)
        return {}
    is_next = not any(trial.job.is_running for trial in session.trials.all())
    trial = session.trials.add(received, _cells())
    trial.job.wait(_PATIENCE if is_next else 0)
    return trial.described()


@api.post("/drops/<key>")
def release(key: str) -> dict[str, Any]:
    session.trials.release(key, _cells())
    return {}


@api.delete("/drops/<key>")
def abandon(key: str) -> dict[str, Any]:
    session.trials.abandon(key)
    return {}


@api.get("")
def listing() -> list[dict[str, Any]]:
    return [trial.described() for trial in _named()]


@api.delete("")
def remove() -> dict[str, Any]:
    for trial in _named():
        session.trials.remove(trial.id)
    return {}


@api.delete("/scoring")
def cancel() -> dict[str, Any]:
    for trial in _named():
        trial.job.cancel()
    return {}


@api.post("/<key>/scoring")
def score_again(key: str) -> dict[str, Any]:
    session.trials.score_again(_trial(key).id, _cells())
    return {}


@api.get("/<key>")
def progress(key: str) -> dict[str, Any]:
    trial = _trial(key)
    trial.job.wait(_PATIENCE)
    return trial.described()


@api.get("/<key>/<int:number>/picture")
def picture(key: str, number: int) -> Response:
    return Response(_view(key, number).picture, mimetype="image/jpeg")


@api.get("/<key>/<int:number>")
def details(key: str, number: int) -> dict[str, Any]:
    view = _view(key, number)
    return view.described(number) | {"heat": view.heat}


@api.get("/predictions.csv")
def download() -> Response:
    done = _done()
    has_exams = any(trial.is_exam for trial in done)
    header = rows.header(session.model, exams=has_exams, clips=any(t.is_clip for t in done))
    return messages.table("predictions.csv", header, (row for each in done for row in each.table))


@api.get("/exams.csv")
def download_exams() -> Response:
    found = (trial.exam_row for trial in _done())
    return messages.table("exams.csv", rows.exam_header(session.model), found)


def _cells() -> dict[str, str]:
    return {c.name: request.args.get(f"input/{c.name}", "") for c in session.model.inputs}


def _ids() -> list[str] | None:
    """A tab names the results that it shows, so that it acts on no others."""
    return request.args["ids"].split(",") if "ids" in request.args else None


def _named() -> list[Trial]:
    ids = _ids()
    return [trial for trial in session.trials.all() if ids is None or trial.id in ids]


def _done() -> list[Trial]:
    """A download holds every result that was asked for, or it is refused."""
    done = [trial for trial in _named() if trial.job.state == "done"]
    if len(done) < len(_ids() or ()):
        raise InputError("Some of these results are gone, or are being scored again.")
    if not done:
        raise InputError("There is no result to download.")
    return done


def _trial(key: str) -> Trial:
    return session.trials.get(key) or abort(404, "This result is gone. Drop the file again.")


def _view(key: str, number: int) -> View:
    views = _trial(key).views
    return views[number] if number < len(views) else abort(404, "This result is not ready.")
