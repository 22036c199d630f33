"""Try: files in, and the model's results out."""

from typing import Any

from flask import Blueprint, Response, abort, request

from attnjax.model import rows
from attnjax.web import messages, trials
from attnjax.web.session import Session

_PATIENCE = 0.5  # Seconds that an answer waits for its job, so that a photo needs no second ask.


def routes(session: Session) -> Blueprint:
    api, held = Blueprint("trials", __name__), session.trials

    def find(key: str) -> trials.Trial:
        return held.by_id.get(key) or abort(404, "This result was cleared. Drop the file again.")

    def view(key: str, number: int) -> trials.View:
        views = find(key).views
        return views[number] if number < len(views) else abort(404)

    @api.post("")
    def upload() -> dict[str, Any]:
        request.max_content_length = trials.MAX_BYTES
        cells = {c.name: request.args.get(f"input/{c.name}", "") for c in session.model.inputs}
        name = request.args.get("name", "")[:255] or "upload"
        return progress(held.start(session.uploads, name, cells, request.stream).id)

    @api.get("")
    def listing() -> list[dict[str, Any]]:
        return [trial.described() for trial in list(held.by_id.values())]

    @api.get("/<key>")
    def progress(key: str) -> dict[str, Any]:
        (trial := find(key)).job.wait(_PATIENCE)
        return trial.described()

    @api.get("/<key>/<int:number>/picture")
    def picture(key: str, number: int) -> Response:
        return Response(view(key, number).picture, mimetype="image/jpeg")

    @api.get("/<key>/<int:number>/heat")
    def heat(key: str, number: int) -> dict[str, str]:
        return {"heat": view(key, number).heat}

    @api.delete("")
    @api.delete("/<key>")
    def remove(key: str = "") -> dict[str, Any]:
        held.remove(*([key] if key else held.by_id))
        return {}

    @api.get("/predictions.csv")
    def download() -> Response:
        done = [trial for trial in list(held.by_id.values()) if trial.job.state == "done"]
        header = rows.header(session.model, clips=any(trial.is_clip for trial in done))
        return messages.table("predictions.csv", header, (r for t in done for r in t.table))

    return api
