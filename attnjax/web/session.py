"""All that one server holds: the model in use, the images under review, and the running jobs."""

import dataclasses
import os
import threading
import uuid
from pathlib import Path

import numpy as np

from attnjax.data import synthetic
from attnjax.data.images.decode import Pixels
from attnjax.data.records import Catalogue, Record, exams
from attnjax.data.store import ImageStore
from attnjax.errors import InputError
from attnjax.model.clicks import Click, propose
from attnjax.model.scorer import Scorer
from attnjax.review import predictions, workspace
from attnjax.review.collection import Collection
from attnjax.review.comparison import Comparison
from attnjax.review.corrections import as_one
from attnjax.review.workspace import NEW, OWN, Workspace
from attnjax.web.jobs import Job
from attnjax.web.trials import Trials
from attnjax.workflows import retraining

TRAINING = "training"  # A job. Each collection has one too, under its own name.
_IN_SAMPLE = (
    "This run was not cross-validated, so the model has seen these labels, and will miss most "
    "wrong ones. A run of the recipe fast or best finds more."
)


class Session:
    def __init__(self, space: Workspace) -> None:
        self.space = space
        self.id = uuid.uuid4().hex  # It tells a tab that the server has started again.
        self.collections: dict[str, Collection] = {}
        self.jobs: dict[str, Job] = {}
        self.data: Catalogue | None = None
        self.lacking = ""  # Why the run's own images cannot be reviewed.
        self.unfinished: dict[str, Comparison] = {}
        self.lock = threading.RLock()  # Held while the model or a collection is replaced.
        self._take_up_model()
        # It compiles now, and not for the first image.
        blank = np.zeros((self.model.image_size,) * 2 + (3,), np.uint8)
        uploads = Scorer(self.model)  # It leaves no features of them in the cache.
        list(uploads.score([(None, Pixels(blank))]))
        if self.model.architecture.is_solved:
            propose(self.scorer, blank, [Click(0.5, 0.5, True)])
        self.trials = Trials(uploads)
        self._open_all()

    @property
    def is_synthetic(self) -> bool:
        return self.data is not None and self.data.layout == synthetic.LAYOUT

    def use(self, name: str) -> None:
        if name and name not in self.space.comparisons():
            raise InputError("There is no such run.")
        with self.lock:
            self.space.model(name)  # A damaged one must not become the choice.
            self.space.choose(model=name)
            self._take_up_model()
            self.trials.use(Scorer(self.model))
            self._open_all()

    def locate(self, which: str, typed: str) -> None:
        """Says where the run's images lie now, or opens a new folder."""
        place = Path(os.path.abspath(os.path.expanduser(typed.strip().strip("\"'"))))
        if not (typed.strip() and os.path.isdir(place)):
            raise InputError(f"{typed} is no folder on the computer that runs attnjax.")
        with self.lock:
            if which == NEW:
                self.space.choose(new_images=str(place))
            else:
                data = self.space.records(str(place))
                if not workspace.is_there(data):
                    name = data.records[0].name
                    raise InputError(f"{place} does not hold the run's images, such as {name}.")
                self.space.choose(data=str(place))
            self.open(which)

    def close_folder(self) -> None:
        """Its corrections stay in the journal, and count again when it is opened again."""
        with self.lock:
            self.space.choose(new_images="")
            self.open(NEW)

    def open(self, which: str) -> None:
        """Builds a collection afresh. Whatever needs scoring is scored in a job."""
        with self.lock:
            self._stop(which)
            self.collections.pop(which, None)
            if which == OWN:
                self._open_own()
            elif place := self.space.choices.new_images:
                images = Collection(Path(place), self.model.labels)
                self.collections[NEW] = images
                self.jobs[NEW] = Job(
                    predictions.read_folder_into, images, self.scorer, self._tested
                )

    def train(self) -> None:
        with self.lock:
            if TRAINING in self.jobs and self.jobs[TRAINING].is_running:
                raise InputError("A retraining is running already. Wait for it, or cancel it.")
            if NEW in self.jobs and self.jobs[NEW].is_running:
                raise InputError("The new folder is still being read. Wait for it, or stop it.")
            records = {which: images.records() for which, images in self.collections.items()}
            self.jobs[TRAINING] = Job(self._learn, records.get(OWN, []), records.get(NEW, []))

    def collection(self, which: str) -> Collection:
        found = self.collections.get(which)
        if found is None:
            raise InputError(self.lacking if which == OWN else "Open a folder of images first.")
        return found

    def close(self) -> None:
        self.trials.close()
        for name in list(self.jobs):
            self._stop(name)

    @property
    def _tested(self) -> set[str]:
        """The test images' digests. A copy of a test image is one too."""
        return {record.digest for record in self.data.part("test")} if self.data else set()

    def _learn(self, own: list[Record], new: list[Record]) -> None:
        try:
            retraining.learn(self.space, own, new, self.unfinished.__setitem__)
        finally:
            self.unfinished.clear()

    def _stop(self, name: str) -> None:
        if job := self.jobs.pop(name, None):
            job.cancel()
            job.wait()

    def _take_up_model(self) -> None:
        self.model = self.space.model(self.space.choices.model)
        caching = dataclasses.replace(self.space.caching, memory_cache_mb=256)
        images = ImageStore(self.model.image_size, caching, self.model.decoding, self.model.window)
        self.scorer = Scorer(self.model, self.space.caching, images=images)

    def _open_all(self) -> None:
        for which in (OWN, NEW):
            self.open(which)

    def _open_own(self) -> None:
        try:
            data = self.space.records()
        except InputError as error:
            self.lacking = str(error)
            return
        self.data = data
        if not workspace.is_there(data):
            self.lacking = f"The run's images are no longer in {data.root}."
            return
        teacher = self.space.path(self.space.unadapted(self.space.choices.model))
        stored = predictions.out_of_fold(teacher, self.model.labels)
        images = Collection(data.root, self.model.labels)
        tested = self._tested
        found = [e for e in exams(data.development) if not predictions.is_tested(e, tested)]
        for exam in found:
            images.put(exam, stored.get(as_one(exam).digest))
        self.collections[OWN] = images
        self.lacking = ""
        if not stored:
            images.notes.append(_IN_SAMPLE)
            self.jobs[OWN] = Job(predictions.score_into, images, found, len(found), self.scorer)
