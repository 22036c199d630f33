"""Review: the queue, its images and exams by id, and their corrections.

An exam's image has its `number` in the route. Without one, the key image is meant.
"""

from collections.abc import Sequence
from typing import Any

from flask import Blueprint, Response, abort, request

from attnjax.data import findings
from attnjax.data.images import decode, limits
from attnjax.data.records import Record, exams
from attnjax.data.store import is_intact
from attnjax.decisions.labels import Labels
from attnjax.errors import InputError
from attnjax.model.clicks import Click, propose
from attnjax.model.core import Answer
from attnjax.model.scorer import Scorer
from attnjax.review import corrections, manifest, predictions, queue
from attnjax.review.collection import Case, Filter
from attnjax.review.corrections import Verdict, as_one, of_exam
from attnjax.review.workspace import OWN
from attnjax.web import messages, pictures, strips
from attnjax.web.messages import field, session

_PAGE = 40
_MOST_BOXES = 1000
_MOST_CLICKS = 100
_LONGEST_NAME = 100

api = Blueprint("review", __name__, url_prefix=f"/api/{messages.WHICH}")


@api.get("/images")
def listing(which: str) -> dict[str, Any]:
    images = session.collection(which)
    verdicts = images.verdicts(session.space.journal.latest())
    wanted = Filter(*(request.args.get(name, "") for name in Filter._fields))
    cases, count, more = images.page(wanted, verdicts, request.args.get("after", ""), _PAGE)
    return {"images": list(map(_listed, cases)), "count": count, "more": more}


@api.get("/columns")
def columns(which: str) -> dict[str, list[str]]:
    return session.collection(which).columns()


@api.get("/images/<key>")
def details(which: str, key: str) -> dict[str, Any]:
    case = _case(which, key)
    _, record, images, prediction, reasons = case
    found = _listed(case) | {
        "size": (record.width, record.height),
        "boxes": record.boxes,
        "metadata": record.metadata,
        "why": [(reason, queue.explained(reason, record, prediction)) for reason in reasons],
    }
    shown = record
    if len(images) > 1:
        prediction = _of_exam(case)
        shown = images[prediction.key if prediction else 0]
        exam = _strip(images, shown.place, prediction)
        found |= {"size": (shown.width, shown.height), "boxes": (), "exam": exam}
    found |= _maps(shown)
    return found | _opinion(prediction) if prediction else found


@api.get("/images/<key>/<int:number>")
def maps(which: str, key: str, number: int) -> dict[str, Any]:
    return _maps(_image(which, key, number))


@api.get("/images/<key>/picture")
@api.get("/images/<key>/<int:number>/picture")
def picture(which: str, key: str, number: int | None = None) -> Response:
    record = _image(which, key, number)
    _check_intact(record)
    if record.frame is None:
        with limits.naming(record.name):
            content = pictures.original(record.path, session.model.decoding)
    else:
        whole = session.scorer.images.full_picture(record)
        content = pictures.jpeg(decode.shrink(whole, pictures.LONGEST_SIDE))
    return Response(content, mimetype="image/jpeg")


@api.get("/images/<key>/heat")
@api.get("/images/<key>/<int:number>/heat")
def heat(which: str, key: str, number: int | None = None) -> dict[str, pictures.Heat]:
    name = request.args.get("model", "")
    if name and name not in session.space.comparisons():
        abort(404, "There is no such run.")
    answer = _answer(Scorer(session.space.model(name)), _image(which, key, number))
    return {"heat": pictures.heat(answer.reading)}


@api.post("/images/<key>/outline")
@api.post("/images/<key>/<int:number>/outline")
def outline(which: str, key: str, number: int | None = None) -> dict[str, Any]:
    record = _image(which, key, number)
    _check_intact(record)
    if not session.model.architecture.is_solved:
        raise InputError("Only a model of the recipe fast or best can propose outlines.")
    size = record.width, record.height
    clicks = _clicks(field("clicks", list), size)
    found = propose(session.scorer, session.scorer.images.image(record), clicks)
    return {"outlines": pictures.rings(found, size)}


@api.put("/images/<key>")
def correct(which: str, key: str) -> tuple[dict[str, Any], int]:
    _, record, images, *_ = _case(which, key)
    said = field("verdict", dict | None)
    verdict = None if said is None else _checked(said, images, session.model.labels)
    reviewer = " ".join(field("reviewer").split())
    edit = field("edit")
    if not (0 < len(reviewer) <= _LONGEST_NAME and 0 < len(edit) <= _LONGEST_NAME):
        raise InputError(f"Give your name as the reviewer, in up to {_LONGEST_NAME} letters.")
    journal = session.space.journal
    try:
        made = journal.append(
            record, verdict, reviewer=reviewer, edit=edit, seen=field("seen", int)
        )
    except corrections.ConflictError:
        return journal.of(record).as_json(), 409
    return made.as_json(), 200


@api.get("/manifest.csv")
def export(which: str) -> Response:
    records = sorted(session.collection(which).records(), key=lambda record: record.name)
    latest = session.space.journal.latest()
    # A test image is never corrected, even if it was reviewed in another folder.
    own = {as_one(exam).digest: of_exam(exam, latest) for exam in exams(records)}
    split = {}
    if which == OWN and session.data:
        records = session.data.development + session.data.part("test")
        split = dict(session.data.split)
    negative = session.model.labels.negative_classes
    rows = list(manifest.rows(records, split, own, negative, session.space.folder))
    if not rows:
        raise InputError("No image has a label yet. Give some in Review.")
    header = list(dict.fromkeys(name for row in rows for name in row))
    return messages.table("manifest.csv", header, rows)


def _case(which: str, key: str) -> Case:
    found = session.collection(which).get(key)
    return found or abort(404, "This image is not among those that are open.")


def _image(which: str, key: str, number: int | None = None) -> Record:
    case = _case(which, key)
    images = case.images
    if number is None:
        prediction = _of_exam(case) if len(images) > 1 else None
        number = prediction.key if prediction else 0
    return images[number] if number < len(images) else abort(404, "The exam has no such image.")


def _of_exam(case: Case) -> queue.ImagePrediction | None:
    """An exam that the last retraining left out has no stored prediction."""
    try:
        return case.prediction or predictions.of_exam(case.images, session.scorer)
    except InputError:  # The image that cannot be read says so when it is shown.
        return None


def _strip(
    exam: Sequence[Record], key: int, prediction: queue.ImagePrediction | None
) -> dict[str, Any]:
    probabilities = prediction.of_images if prediction and not prediction.unfamiliar else None
    sizes = [(record.width, record.height) for record in exam]
    marked = [record.is_localized for record in exam]
    strip = strips.described(session.model.labels, key, probabilities, sizes, marked)
    for image, record in zip(strip["images"], exam, strict=True):
        image["boxes"] = record.boxes
    return strip


def _maps(record: Record) -> dict[str, Any]:
    try:
        answer = _answer(session.scorer, record)
        marked = pictures.marked(record)
    except InputError as error:  # It can still be left out.
        return {"error": str(error)}
    made = answer.decisions
    size = record.width, record.height
    is_outlined = made.has_lesion and not made.doubts.unfamiliar
    return {
        "heat": pictures.heat(answer.reading),
        "mask": marked,
        "predicted": pictures.predicted(answer.reading, size) if is_outlined else [],
        **_opinion(queue.ImagePrediction.of(session.model.labels, made)),
    }


def _opinion(prediction: queue.ImagePrediction) -> dict[str, Any]:
    """The probabilities of an unfamiliar image mean nothing."""
    probabilities = None if prediction.unfamiliar else prediction.probabilities
    return {"probabilities": probabilities, "is_unfamiliar": prediction.unfamiliar}


def _answer(scorer: Scorer, record: Record) -> Answer:
    _check_intact(record)
    pixels = session.scorer.images.pixels(record)
    ((_, answer),) = scorer.score([(record, pixels)], lambda _: record.metadata)
    return answer


def _listed(case: Case) -> dict[str, Any]:
    return {
        "id": case.id,
        "digest": case.record.digest,
        "name": case.record.name,
        "label": case.record.label,
        "images": len(case.images),
        "reasons": list(case.reasons),
    }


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


def _checked(said: dict[str, Any], exam: Sequence[Record], labels: Labels) -> Verdict:
    try:
        verdict = corrections.read_verdict(said)
    except (ValueError, KeyError, TypeError, OverflowError):
        raise InputError("A verdict needs a label, boxes of four numbers, and left_out.") from None
    if labels.findings and verdict.label:
        verdict = verdict._replace(label=findings.united([verdict.label], *labels.negative_classes))
    if not (labels.knows(verdict.label) or (verdict.left_out and not verdict.label)):
        raise InputError("Choose a label, or leave the image out.")
    places = [marks.place for marks in verdict.images]
    if len(exam) > 1 and (verdict.boxes or verdict.outlines):
        raise InputError("Each of an exam's marks must name the image that it is on.")
    if len(set(places) & set(range(len(exam)))) < len(places) or (places and len(exam) == 1):
        raise InputError("These marks are not on the exam's images.")
    if max([len(verdict.boxes), *(len(marks.boxes) for marks in verdict.images)]) > _MOST_BOXES:
        raise InputError(f"An image can have up to {_MOST_BOXES} boxes.")
    for record in manifest.corrected(exam, verdict, ()):
        for left, top, right, bottom in record.boxes:
            if not (0 <= left < right <= record.width and 0 <= top < bottom <= record.height):
                raise InputError(
                    f"A box or an outline must have an area, and lie within {record.name}."
                )
    return verdict
