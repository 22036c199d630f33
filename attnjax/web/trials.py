"""Files that were dropped on the page. An upload is on disk only while it is being scored."""

import dataclasses
import functools
import re
import shutil
import tempfile
import uuid
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import filelock

from attnjax.data.columns import clinical
from attnjax.data.files import given
from attnjax.data.images import decode, limits
from attnjax.data.records import Outline
from attnjax.data.splitting import groups
from attnjax.decisions import rule
from attnjax.decisions.labels import Labels
from attnjax.decisions.patients import Patient
from attnjax.decisions.rule import Decisions
from attnjax.errors import InputError
from attnjax.model import batching, rows, video
from attnjax.model.core import Answer, Model
from attnjax.model.scorer import Scorer
from attnjax.runtime import cache, console, storage
from attnjax.web import pictures
from attnjax.web.jobs import Job

MAX_BYTES = limits.MAX_BYTES
MAX_FILES = 500
_LONGEST_SIDE = 2048  # Of the pictures, which are held in memory.
_MOST_STRETCHES = 12  # Of a video, to show.


class View(NamedTuple):
    """An image, or one of a video's frames."""

    row: rows.Row
    size: tuple[int, int]
    picture: bytes
    heat: str
    outlines: list[Outline]

    @classmethod
    def of(cls, item: rows.Item, answer: Answer, row: rows.Row, picture: bytes) -> "View":
        outlines = pictures.rings(item.outlined.mask, item.size) if item.outlined else []
        return cls(row, item.size, picture, pictures.heat(answer.reading.attention), outlines)


@dataclasses.dataclass
class Trial:
    name: str
    cells: Mapping[str, str]
    id: str = dataclasses.field(default_factory=lambda: uuid.uuid4().hex)
    table: list[rows.Row] = dataclasses.field(default_factory=list)
    views: list[View] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    is_clip: bool = False
    headline: rows.Row | None = None  # Of a clip: what groups.csv would say of it.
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
            "group": None if self.group == self.name else self.group,
            "headline": self.headline,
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

    def start(self, scorer: Scorer, name: str, cells: Mapping[str, str], body: IO[bytes]) -> Trial:
        if len(self.by_id) >= MAX_FILES:
            raise InputError(f"The page holds {MAX_FILES} results. Download them, then clear them.")
        trial = Trial(name, cells)
        surprises = clinical.surprises(scorer.model.inputs, [(name, cells)])
        trial.notes += [each.message for each in surprises]
        suffix = re.search(r"\.[A-Za-z0-9]{1,10}\Z", name)  # All that a name may decide.
        file = self._folder / f"{trial.id}{suffix[0] if suffix else ''}"

        def work() -> None:
            try:
                _score(trial, file, scorer)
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


def _score(trial: Trial, file: Path, scorer: Scorer) -> None:
    model = scorer.model
    sources = given.gather([str(file)])._replace(cells={file: trial.cells})
    trial.is_clip = bool(sources.clips)
    group = groups.of_given_files(sources).get(file)
    trial.group = trial.name if group == str(file) else group
    clip = _Clip(trial.name, model)
    scored = rows.scored_rows(scorer, sources)
    for item, answer, row in console.track(scored, None, "Scoring frames"):
        row |= {"image": trial.name, "group": trial.group}
        trial.table.append(row)
        if item.error:
            row["error"] = item.error.replace(str(file), trial.name)
            clip.patient.add_unreadable()
        elif item.time is None:
            picture = pictures.original(file, model.decoding, _LONGEST_SIDE)
            trial.views.append(View.of(item, answer, row, picture))
            trial.severity = _severity(model.labels, answer.decisions)
        else:
            clip.add(item, answer, row)
    if clip.patient.images:
        clip.conclude(trial)


class _Clip:
    """One video's frames, gathered as they stream by."""

    def __init__(self, name: str, model: Model) -> None:
        self.patient = Patient(model.labels, model.pooling)
        self._labels = model.labels
        self._review = video.Review(name, model.labels)
        self._closest: tuple[float, Callable[[], View]] | None = None

    def add(self, item: rows.Item, answer: Answer, row: rows.Row) -> None:
        draw = functools.partial(_frame, item, answer, row)
        self.patient.add(answer.decisions)
        self._review.add(item.time or 0, answer.decisions, draw)
        probabilities = answer.decisions.probabilities
        score = self._review.scores[-1] if self._labels.can_clear else probabilities.max()
        if not self._closest or score > self._closest[0]:
            self._closest = score, draw

    def conclude(self, trial: Trial) -> None:
        assert self._closest
        made = batching.rows(self.patient.decided(), 0)
        trial.headline = rule.cells(self._labels, made)
        trial.severity = _severity(self._labels, made)
        stretches = self._review.stretches
        shown = [self._review.pictures[each.frame] for each in stretches[:_MOST_STRETCHES]]
        trial.views += shown or [self._closest[1]()]
        if not self._labels.can_clear:
            note = "Shown is the frame of which the model is surest. The CSV has every frame."
        elif not stretches:
            note = "No frame is flagged. Shown is the one that came closest."
        else:
            note = (
                f"Flagged stretches: {len(stretches)}. Shown is the most severe frame of the top "
                f"{len(shown)}."
            )
        trial.notes.append(note)


def _severity(labels: Labels, made: Decisions) -> float:
    """By the decision's class, and then by the score. A review comes just after the most severe."""
    rank = labels.ranks[made.decision] if made.decision >= 0 else labels.ranks.max() - 0.5
    return float(2 * rank + labels.suspicion(made.probabilities) / 2)


def _frame(item: rows.Item, answer: Answer, row: rows.Row) -> View:
    assert item.picture is not None
    picture = pictures.jpeg(decode.shrink(item.picture, _LONGEST_SIDE))
    return View.of(item, answer, row, picture)
