"""Review: the queue, its images by id, and their corrections."""

from typing import Any

from flask import Blueprint, Response, abort, request

from attnjax.data.images import limits
from attnjax.data.images.store import is_intact
from attnjax.data.records import Record
from attnjax.errors import InputError
from attnjax.model.clicks import Click, propose
from attnjax.model.core import Answer
from attnjax.model.scorer import Scorer
from attnjax.review import corrections, manifest, queue
from attnjax.review.collection import Case, Filter
from attnjax.review.corrections import UNTOUCHED, Correction, Verdict
from attnjax.web import messages, pictures
from attnjax.web.session import OWN, Session

_PAGE = 40
_MOST_BOXES, _MOST_CLICKS = 1000, 100
_LONGEST_NAME = 100


def routes(session: Session) -> Blueprint:
    api, journal = Blueprint("review", __name__), session.space.journal

    def find(which: str, key: str) -> Case:
        found = session.collection(which).get(key)
        return found or abort(404, "This image is not among those that are open.")

    def score(scorer: Scorer, record: Record) -> Answer:
        _check_intact(record)
        pixels = session.scorer.images.pixels(record)
        ((_, answer),) = scorer.score([(record, pixels)], lambda r: r.metadata)
        return answer

    @api.get("/images")
    def listing(which: str) -> dict[str, Any]:
        images, latest = session.collection(which), journal.latest()
        wanted = Filter(*(request.args.get(name, "") for name in Filter._fields))
        after = request.args.get("after", "")
        cases, count, more = images.page(wanted, images.verdicts(latest), after, _PAGE)
        listed = [_listed(case, latest.get(case.record.digest, UNTOUCHED)) for case in cases]
        return {"images": listed, "count": count, "more": more}

    @api.get("/columns")
    def columns(which: str) -> dict[str, list[str]]:
        return session.collection(which).columns()

    @api.get("/images/<key>")
    def details(which: str, key: str) -> dict[str, Any]:
        _, record, prediction, reasons = case = find(which, key)
        found = _listed(case, journal.latest().get(record.digest, UNTOUCHED)) | {
            "size": (record.width, record.height),
            "boxes": record.boxes,
            "metadata": record.metadata,
            "why": [(reason, queue.explained(reason, record, prediction)) for reason in reasons],
        }
        try:
            answer = score(session.scorer, record)
            found["heat"] = pictures.heat(answer.reading.attention)
            marked = session.scorer.images.outline(record)
            found["mask"] = None if marked is None else pictures.outline(marked)
        except InputError as error:  # It can still be left out.
            return found | {"error": str(error)}
        now = dict(
            zip(session.model.labels.classes, answer.decisions.probabilities.tolist(), strict=True)
        )
        return found | {"probabilities": prediction.probabilities if prediction else now}

    @api.get("/images/<key>/picture")
    def picture(which: str, key: str) -> Response:
        _check_intact(record := find(which, key).record)
        with limits.naming(record.name):
            content = pictures.original(record.path, session.model.decoding)
        return Response(content, mimetype="image/jpeg")

    @api.get("/images/<key>/heat")
    def heat(which: str, key: str) -> dict[str, str]:
        if (name := request.args.get("model", "")) and name not in session.comparisons():
            abort(404, "There is no such run.")
        answer = score(Scorer(session.space.model(name)), find(which, key).record)
        return {"heat": pictures.heat(answer.reading.attention)}

    @api.post("/images/<key>/outline")
    def outline(which: str, key: str) -> dict[str, Any]:
        _check_intact(record := find(which, key).record)
        if not session.model.architecture.is_solved:
            raise InputError("Only a model of the recipe fast or best can propose outlines.")
        clicks = _clicks(messages.field("clicks", list), size := (record.width, record.height))
        found = propose(session.scorer, session.scorer.images.image(record), clicks)
        return {"outlines": pictures.rings(found, size)}

    @api.put("/images/<key>")
    def correct(which: str, key: str) -> tuple[dict[str, Any], int]:
        record, said = find(which, key).record, messages.field("verdict", dict | None)
        verdict = None if said is None else _checked(said, record, session.model.labels.classes)
        reviewer, edit = " ".join(messages.field("reviewer").split()), messages.field("edit")
        if not (0 < len(reviewer) <= _LONGEST_NAME and 0 < len(edit) <= _LONGEST_NAME):
            raise InputError(f"Give your name as the reviewer, in up to {_LONGEST_NAME} letters.")
        try:
            seen = messages.field("seen", int)
            made = journal.append(record, verdict, reviewer=reviewer, edit=edit, seen=seen)
        except corrections.ConflictError:
            return _described(journal.latest().get(record.digest, UNTOUCHED)), 409
        return _described(made), 200

    @api.get("/manifest.csv")
    def export(which: str) -> Response:
        images, latest = session.collection(which), journal.latest()
        records, split = sorted((c.record for c in images.cases()), key=lambda r: r.name), {}
        if which == OWN and session.data:
            records, split = (
                session.data.development + session.data.part("test"),
                dict(session.data.split),
            )
        own = {(d := case.record.digest): latest.get(d, UNTOUCHED) for case in images.cases()}
        negative = session.model.labels.negative_classes
        if not (rows := list(manifest.rows(records, split, own, negative, session.space.folder))):
            raise InputError("No image has a label yet. Give some in Review.")
        header = list(dict.fromkeys(name for row in rows for name in row))
        return messages.table("manifest.csv", header, rows)

    return api


def _listed(case: Case, correction: Correction) -> dict[str, Any]:
    return {
        "id": case.id,
        "digest": case.record.digest,
        "name": case.record.name,
        "label": case.record.label,
        "reasons": list(case.reasons),
        "correction": _described(correction),
    }


def _described(correction: Correction) -> dict[str, Any]:
    verdict = correction.verdict
    return correction._asdict() | {"verdict": verdict._asdict() if verdict else None}


def _check_intact(record: Record) -> None:
    if not is_intact(record):
        raise InputError(f"{record.name} is missing or changed. Put it back, or leave it out.")


def _clicks(said: list[Any], size: tuple[int, int]) -> list[Click]:
    try:
        clicks = [Click(float(x) / size[0], float(y) / size[1], bool(adds)) for x, y, adds in said]
    except (ValueError, TypeError, OverflowError):
        clicks = []
    if not (0 < len(clicks) <= _MOST_CLICKS and all(0 <= v <= 1 for c in clicks for v in c)):
        raise InputError(f"An outline takes 1 to {_MOST_CLICKS} clicks, all within the image.")
    return clicks


def _checked(said: dict[str, Any], record: Record, classes: tuple[str, ...]) -> Verdict:
    try:
        verdict = corrections.read_verdict(said)
    except (ValueError, KeyError, TypeError, OverflowError):
        raise InputError("A verdict needs a label, boxes of four numbers, and left_out.") from None
    if verdict.label not in classes and not (verdict.left_out and not verdict.label):
        raise InputError("Choose a label, or leave the image out.")
    if len(verdict.boxes) > _MOST_BOXES:
        raise InputError(f"An image can have up to {_MOST_BOXES} boxes.")
    for left, top, right, bottom in manifest.corrected(record, verdict, ()).boxes:
        if not (0 <= left < right <= record.width and 0 <= top < bottom <= record.height):
            raise InputError(
                f"A box or an outline must have an area, and lie within {record.name}."
            )
    return verdict
