"""Try: files in, and the model's results out."""

from typing import Any

from flask import Blueprint, Response, abort, request

from attnjax.model import rows
from attnjax.web import messages, trials
from attnjax.web.messages import session

_PATIENCE = 0.5  # Seconds that an answer waits for its job, so that a photo needs no second ask.

api = Blueprint("trials", __name__, url_prefix="/api/trials")


@api.post("")
def upload() -> dict[str, Any]:
    request.max_content_length = trials.MAX_BYTES
    cells = {c.name: request.args.get(f"input/{c.name}", "") for c in session.model.inputs}
    name = request.args.get("name", "")[:255] or "upload"
    trial = session.trials.start(session.uploads, name, cells, request.stream)
    return progress(trial.id)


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


@api.get("/<key>/<int:number>/heat")
def heat(key: str, number: int) -> dict[str, str]:
    return {"heat": _view(key, number).heat}


@api.delete("")
@api.delete("/<key>")
def remove(key: str = "") -> dict[str, Any]:
    session.trials.remove(*([key] if key else session.trials.by_id))
    return {}


@api.get("/predictions.csv")
def download() -> Response:
    done = [trial for trial in list(session.trials.by_id.values()) if trial.job.state == "done"]
    header = rows.header(session.model, exams=False, clips=any(trial.is_clip for trial in done))
    return messages.table("predictions.csv", header, (row for each in done for row in each.table))


def _trial(key: str) -> trials.Trial:
    found = session.trials.by_id.get(key)
    return found or abort(404, "This result was cleared. Drop the file again.")


def _view(key: str, number: int) -> trials.View:
    views = _trial(key).views
    return views[number] if number < len(views) else abort(404)
