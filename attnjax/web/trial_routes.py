"""Try: files in, and the model's results out."""

from typing import Any

from flask import Blueprint, Response, abort, request

from attnjax.model import rows
from attnjax.web import messages, trials
from attnjax.web.messages import session
from attnjax.web.uploads import Upload

_PATIENCE = 0.5  # Seconds that an answer waits for its job, so that a photo needs no second ask.

api = Blueprint("trials", __name__, url_prefix="/api/trials")


@api.post("")
def upload() -> dict[str, Any]:
    return _started(_received())


@api.post("/drops/<key>/<int:number>")
def upload_among_others(key: str, number: int) -> dict[str, Any]:
    """What may be a slice waits for the rest of its drop, and gets an empty answer."""
    received = _received()
    if not received.may_be_a_slice:
        return _started(received)
    session.trials.hold(key, received, number)
    return {}


@api.post("/drops/<key>")
def score_next(key: str) -> dict[str, Any]:
    """One series or file of those that waited. The answer is empty once none is left."""
    drop = session.trials.drops.get(key)
    waiting = next(drop.uploads, None) if drop else None
    return _started(waiting) if waiting else {}


@api.delete("/drops/<key>")
def abandon(key: str) -> dict[str, Any]:
    session.trials.abandon(key)
    return {}


@api.get("")
def listing() -> list[dict[str, Any]]:
    return [trial.described() for trial in list(session.trials.by_id.values())]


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


@api.delete("")
def clear() -> dict[str, Any]:
    session.trials.clear()
    return {}


@api.delete("/<key>")
def remove(key: str) -> dict[str, Any]:
    session.trials.remove(key)
    return {}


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


def _received() -> Upload:
    request.max_content_length = trials.MAX_BYTES
    name = request.args.get("name", "")[:255] or "upload"
    return Upload.received(name, request.stream, session.trials.folder)


def _started(received: Upload) -> dict[str, Any]:
    cells = {c.name: request.args.get(f"input/{c.name}", "") for c in session.model.inputs}
    return progress(session.trials.start(session.uploads, received, cells).id)


def _done() -> list[trials.Trial]:
    return [trial for trial in list(session.trials.by_id.values()) if trial.job.state == "done"]


def _trial(key: str) -> trials.Trial:
    found = session.trials.by_id.get(key)
    return found or abort(404, "This result was cleared. Drop the file again.")


def _view(key: str, number: int) -> trials.View:
    views = _trial(key).views
    return views[number] if number < len(views) else abort(404)
