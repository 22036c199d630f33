"""Gathers what a new run's card says while the run is made."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from attnjax import runs
from attnjax.data.records import Catalogue, Record
from attnjax.data.store import is_intact
from attnjax.errors import InputError
from attnjax.model.scorer import Scorer
from attnjax.review import comparison, differences, lessons, places
from attnjax.review.comparison import Comparison
from attnjax.review.differences import Place
from attnjax.review.lessons import Lesson
from attnjax.review.places import Rival
from attnjax.review.workspace import NEW, OWN, Workspace

_UNMEASURED_SITE = "Without labels, nothing measures whether this helps there. Label about 50."
_UNMEASURED = "The run has no test images, so nothing can compare the two on its own images."
_UNREADABLE = "Some test images are missing or changed, so the two were not compared on them."


class Card:
    """It keeps the choices and the corrections of the moment at which Retrain was pressed."""

    def __init__(self, space: Workspace, reviewable: Sequence[Record] = ()) -> None:
        self._space = space
        self.against = space.choices.model
        self.new_images = space.choices.new_images
        self.corrections = space.journal.latest()
        self.in_use = self._rival(self.against)
        self.test = _test_images(space)
        self.lessons: dict[Path, Lesson] = {}  # By the run that learned them from labels.
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.omissions: list[dict[str, Any]] = []
        if reviewable:
            self.omissions += lessons.out_of_reach(self.corrections, reviewable)

    def of_run(
        self, folder: Path, scorer: Scorer | None = None, adapted_from: str | None = None
    ) -> Comparison:
        """`scorer` stands in for a model that is not stored yet."""
        new = Rival(scorer, folder) if scorer else self._rival(folder.name)
        before = self.in_use.scorer.model
        after = new.scorer.model
        notes = [differences.thresholds(before, after)]
        omissions = []
        learned: dict[str, Catalogue] = {}
        for run, lesson in self.lessons.items():
            if run.is_dir():
                data = learned[lesson.which] = runs.read_records(run)
                notes += _of_lesson(lesson, data)
                omissions += lesson.omissions(data, new.scorer.images)
        if adapted_from is not None:
            # An adaptation's own account compares it with the model that it began from.
            if adapted_from == self.against:
                notes += after.provenance.adaptations[len(before.provenance.adaptations) :]
            notes += ["It is adapted to the new folder, which moves no map and no outline."]
            notes += [_UNMEASURED_SITE] * (NEW not in learned)
        home, why_not = self._at_home(new, learned.get(OWN))
        site = self._at_the_site(new, learned.get(NEW))
        found = [place for place in (site, home) if place]
        warnings = [
            *(warning for place in found for warning in place.more_missed()),
            *differences.looser(before, after, site),
            *self.warnings,
        ]
        if adapted_from is None and self._space.unadapted(self.against) != self.against:
            warnings.append("The model in use is adapted to a new folder, and this one is not.")
        return Comparison(
            base=adapted_from or "",
            is_adapted=adapted_from is not None,
            time=comparison.now(),
            notes=[note for note in (*notes, *self.notes, why_not) if note],
            rows=[row for place in found for row in place.rows()],
            against=self.against,
            warnings=warnings,
            places=[place.described() for place in found],
            omissions=[*omissions, *self.omissions],
        )

    def _rival(self, name: str) -> Rival:
        return Rival(Scorer(self._space.model(name), self._space.caching), self._space.path(name))

    def _at_home(self, new: Rival, learned: Catalogue | None) -> tuple[Place | None, str]:
        """Or why there is no such comparison."""
        if not self.test:
            place = places.out_of_fold(self.in_use, new, learned) if learned else None
            return place, "" if place or not self._space.config else _UNMEASURED
        if not all(map(is_intact, self.test)):
            return None, _UNREADABLE
        return places.on_test_images(self.in_use, new, self.test), ""

    def _at_the_site(self, new: Rival, learned: Catalogue | None) -> Place | None:
        """On the labels that the new model learned from or, if none, those of the one in use."""
        is_adapted = self._space.unadapted(self.against) != self.against
        if not learned and is_adapted and (self.in_use.folder / "records.json").is_file():
            earlier = runs.read_records(self.in_use.folder)
            learned = earlier if all(map(is_intact, earlier.development)) else None
        return places.at_the_site(self.in_use, new, learned) if learned else None


def _test_images(space: Workspace) -> list[Record]:
    try:
        return space.records().part("test")
    except InputError:  # A model came without its run.
        return []


def _of_lesson(lesson: Lesson, learned: Catalogue) -> list[str]:
    if lesson.which == OWN:
        return [lesson.changes(learned)]
    cautions = (notice.message for notice in learned.notices if notice.severity != "info")
    return [f"In the new folder: {lesson.changes(learned)}", *(f"Warning: {m}" for m in cautions)]
