"""Files that were dropped on the page. An upload is on disk only while it is being scored."""

import dataclasses
import functools
import re
import shutil
import tempfile
import uuid
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import filelock

from attnjax.data.columns import clinical
from attnjax.data.files import inputs
from attnjax.data.images import decode, limits
from attnjax.data.records import Outline
from attnjax.data.splitting import groups
from attnjax.errors import InputError
from attnjax.metrics.classification import Task
from attnjax.model import rows, video
from attnjax.model.predictor import Predictor, Scored
from attnjax.runtime import cache, console, storage
from attnjax.web import pictures
from attnjax.web.jobs import Job

MAX_BYTES = limits.MAX_BYTES
MAX_FILES = 500
_LONGEST_SIDE = 2048  # Of the pictures, which are held in memory.
_MOST_FINDINGS = 12  # Of a video, to show.
_SUREST = "Shown is the frame of which the model is surest. The CSV has every frame."


class View(NamedTuple):
    """An image, or one of a video's frames."""

    row: rows.Row
    size: tuple[int, int]
    picture: bytes
    heat: str
    outlines: list[Outline]

    @classmethod
    def of(cls, item: rows.Item, scored: Scored, row: rows.Row, picture: bytes) -> "View":
        outlines = pictures.rings(item.outlined.mask, item.size) if item.outlined else []
        return cls(row, item.size, picture, pictures.heat(scored.attention), outlines)


@dataclasses.dataclass
class Trial:
    name: str
    cells: Mapping[str, str]
    id: str = dataclasses.field(default_factory=lambda: uuid.uuid4().hex)
    table: list[rows.Row] = dataclasses.field(default_factory=list)
    views: list[View] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    is_clip: bool = False
    group: str | None = None
    severity: float | None = None  # Of its worst result. It only orders the list.
    job: Job = dataclasses.field(init=False)

    def described(self) -> dict[str, Any]:
        job = self.job.described()
        table = self.table if job["state"] == "done" else []
        return {
            "id": self.id,
            "name": self.name,
            "inputs": self.cells,
            "job": job,
            "notes": self.notes,
            "severity": self.severity,
            "group": None if self.is_clip else self.group,
            "error": table[-1].get("error", "") if table else "",
            "decisions": Counter(row["decision"] for row in table if "decision" in row),
            "views": [
                {"row": view.row, "size": view.size, "outlines": view.outlines}
                for view in self.views
            ],
        }


class Trials:
    def __init__(self) -> None:
        self.by_id: dict[str, Trial] = {}
        uploads = cache.folder("uploads")
        _clear_abandoned(uploads)
        self._folder = Path(tempfile.mkdtemp(dir=uploads))
        self._lock = storage.lock(self._folder)
        self._lock.acquire()

    def start(
        self, model: Predictor, name: str, cells: Mapping[str, str], body: IO[bytes]
    ) -> Trial:
        if len(self.by_id) >= MAX_FILES:
            raise InputError(f"The page holds {MAX_FILES} results. Download them, then clear them.")
        trial = Trial(name, cells)
        trial.notes += [each.message for each in clinical.surprises(model.inputs, [(name, cells)])]
        suffix = re.search(r"\.[A-Za-z0-9]{1,10}\Z", name)  # All that a name may decide.
        file = self._folder / f"{trial.id}{suffix[0] if suffix else ''}"

        def work() -> None:
            try:
                _score(trial, file, model)
            finally:
                file.unlink(missing_ok=True)

        try:
            with open(file, "wb", opener=storage.private_opener) as stream:
                shutil.copyfileobj(body, stream)
        except OSError:
            file.unlink(missing_ok=True)
            raise
        trial.job = Job(work)
        self.by_id[trial.id] = trial
        return trial

    def remove(self, *keys: str) -> None:
        for trial in [self.by_id.pop(key) for key in keys if key in self.by_id]:
            trial.job.cancel()
            trial.job.wait()

    def close(self) -> None:
        self.remove(*self.by_id)
        self._lock.release()
        shutil.rmtree(self._folder, ignore_errors=True)


def _clear_abandoned(uploads: Path) -> None:
    """What a killed server was scoring. A living one holds its folder's lock."""
    for marker in uploads.glob("*/.lock"):
        try:
            filelock.FileLock(marker).acquire(blocking=False).lock.release()
        except filelock.Timeout:
            continue
        shutil.rmtree(marker.parent, ignore_errors=True)


def _score(trial: Trial, file: Path, model: Predictor) -> None:
    sources = inputs.gather([str(file)])._replace(cells={file: trial.cells})
    trial.is_clip = bool(sources.clips)
    group = groups.of_inputs(sources).get(file)
    trial.group = trial.name if group == str(file) else group
    stream = console.track(rows.scored_rows(model, sources), None, "Scoring frames")
    has_findings = bool(model.task.negative_classes)
    review = video.Review(trial.name, model.task.threshold if has_findings else 0)
    highest: tuple[float, Any] = -1, None
    for item, scored, row in stream:
        row["image"], row["group"] = trial.name, trial.group
        trial.table.append(row)
        if item.picture is not None:
            trial.severity = max(trial.severity or 0, _severity(model.task, row, scored))
        if item.picture is None:
            row["error"] = item.error.replace(str(file), trial.name)
        elif item.time is None:
            picture = pictures.original(file, model.decoding, _LONGEST_SIDE)
            trial.views.append(View.of(item, scored, row, picture))
        else:
            score, frame = row.get("finding_score", scored.probabilities.max()), (item, scored, row)
            severity = model.task.ranks[model.likeliest_finding(scored)]
            review.add(item.time, score, "", "", functools.partial(_frame, *frame), int(severity))
            highest = max(highest, (score, frame), key=lambda pair: pair[0])
    if highest[1]:
        found = review.findings
        shown = [review.pictures[finding.frame] for finding in found[:_MOST_FINDINGS]]
        trial.views += shown or [_frame(*highest[1])]
        trial.notes.append(_video_note(len(found), len(shown)) if has_findings else _SUREST)


def _severity(task: Task, row: rows.Row, scored: Scored) -> float:
    """By the decision's class, and then by the score. A review comes just after the most severe."""
    is_class = row["decision"] in task.classes
    rank = task.ranks[task.classes.index(row["decision"])] if is_class else task.ranks.max() - 0.5
    return float(2 * rank + task.suspicion(scored.probabilities) / 2)


def _video_note(found: int, shown: int) -> str:
    if not found:
        return "No frame is flagged. Shown is the one that came closest."
    return f"Flagged stretches: {found}. Shown is the strongest frame of the top {shown}."


def _frame(item: rows.Item, scored: Scored, row: rows.Row) -> View:
    assert item.picture is not None
    picture = pictures.jpeg(decode.shrink(item.picture, _LONGEST_SIDE))
    return View.of(item, scored, row, picture)
