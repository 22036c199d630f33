"""Try's list. An upload stays on the disk while it is listed, for another model to score."""

import shutil
import tempfile
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import filelock

from attnjax.data.images import limits
from attnjax.errors import InputError
from attnjax.model.scorer import Scorer
from attnjax.runtime import cache, storage
from attnjax.web.jobs import Job
from attnjax.web.trial import Trial, score
from attnjax.web.uploads import Drop, Upload

MAX_BYTES = limits.MAX_BYTES
MAX_FILES = 500
_MOST_HELD_BYTES = 2**30  # Of all pictures, in memory.
_MOST_KEPT_BYTES = 2**33  # Of all uploads, on the disk.
_MAKE_ROOM = "Download the results, then clear them."


class Trials:
    """They are scored one at a time, in the order in which they came."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._by_id: dict[str, Trial] = {}
        self._drops: dict[str, Drop] = {}
        self._queue = ThreadPoolExecutor(1)
        self._lock = threading.RLock()
        uploads = cache.folder("uploads")
        _clear_abandoned(uploads)
        self.folder = Path(tempfile.mkdtemp(dir=uploads))
        self._claim = storage.lock(self.folder)
        self._claim.acquire()

    def all(self) -> list[Trial]:
        with self._lock:
            return list(self._by_id.values())

    def get(self, key: str) -> Trial | None:
        return self._by_id.get(key)

    def add(self, upload: Upload, cells: Mapping[str, str]) -> Trial:
        """A file that is listed already takes the place of its earlier result."""
        try:
            key = upload.identity()
            with self._lock:
                self._check_room(upload, [t.upload for t in self.all() if t.id != key])
                earlier = self._by_id.get(key)
                trial = self._start(key, upload, cells)
        except InputError as error:
            upload.delete()
            raise InputError(upload.renamed(str(error))) from None
        if earlier:
            earlier.upload.delete()
        return trial

    def score_again(self, key: str, cells: Mapping[str, str]) -> None:
        with self._lock:
            if trial := self.get(key):
                self._start(key, trial.upload, cells)

    def use(self, scorer: Scorer) -> None:
        """No result of the earlier model stays."""
        with self._lock:
            self._scorer = scorer
            for trial in self.all():
                self._start(trial.id, trial.upload, trial.cells)

    def hold(self, key: str, upload: Upload) -> None:
        with self._lock:
            if key not in self._drops:
                self._drops[key] = Drop(self.folder)
            self._drops[key].hold(upload)

    def release(self, key: str, cells: Mapping[str, str]) -> None:
        """Scores each series and each other file that was held."""
        drop = self._drops.get(key)
        if not drop:
            raise InputError("The server no longer holds these files. Drop them again.")
        try:
            for upload in drop.uploads():
                self.add(upload, cells)
        finally:
            self.abandon(key)

    def abandon(self, key: str) -> None:
        if drop := self._drops.pop(key, None):
            drop.delete()

    def remove(self, key: str) -> None:
        with self._lock:
            trial = self._by_id.pop(key, None)
        if trial:
            trial.job.cancel()
            trial.upload.delete()

    def close(self) -> None:
        for trial in self.all():
            self.remove(trial.id)
        self._queue.shutdown()
        self._claim.release()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _start(self, key: str, upload: Upload, cells: Mapping[str, str]) -> Trial:
        if earlier := self.get(key):
            earlier.job.cancel()
        trial = Trial(key, upload, cells)
        trial.job = Job(self._score, trial, self._scorer, queue=self._queue)
        self._by_id[key] = trial
        return trial

    def _score(self, trial: Trial, scorer: Scorer) -> None:
        if sum(view.bytes_held for each in self.all() for view in each.views) >= _MOST_HELD_BYTES:
            raise InputError(
                f"The page holds {_MOST_HELD_BYTES >> 30} GB of pictures. {_MAKE_ROOM}"
            )
        score(trial, scorer)

    def _check_room(self, upload: Upload, others: list[Upload]) -> None:
        kept = upload.size + sum(each.size for each in others)
        if len(others) >= MAX_FILES or kept > _MOST_KEPT_BYTES:
            raise InputError(
                f"The page holds {MAX_FILES} results, or {_MOST_KEPT_BYTES >> 30} GB of files. "
                f"{_MAKE_ROOM}"
            )


def _clear_abandoned(uploads: Path) -> None:
    """What a killed server held. A living one holds its folder's lock."""
    for marker in uploads.glob("*/.lock"):
        try:
            filelock.FileLock(marker).acquire(blocking=False).lock.release()
        except filelock.Timeout:
            continue
        shutil.rmtree(marker.parent, ignore_errors=True)
