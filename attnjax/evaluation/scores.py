"""Runs a model over records, and measures it."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import cv2
import jax
import numpy as np

from attnjax.data.columns.cells import cell
from attnjax.data.images import pixel_size
from attnjax.data.images.store import ImageStore
from attnjax.data.records import Record
from attnjax.decisions import rule
from attnjax.decisions.calibration import soften
from attnjax.decisions.rule import Decisions, decide
from attnjax.evaluation import outlines
from attnjax.metrics import classification, clinical, intervals, localization, severe
from attnjax.metrics.classification import Metric, Task
from attnjax.model.predictor import Predictor, stacked
from attnjax.runtime import console

DOUBTS = ("unfamiliar", "unlike_training_site")
_UNMARKED = "no image has a box or a mask"
_SHARES = ("pointing", "pointing_centre", *DOUBTS)

Columns = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Assessment:
    """The table of scores. Each image is scored once, and all else reads this."""

    records: list[Record]
    labels: np.ndarray
    probabilities: np.ndarray
    per_image: Mapping[str, np.ndarray]  # NaN where a measure does not apply.
    branches: Columns = field(default_factory=dict)  # Empty for a model with one.
    peaks: np.ndarray | None = None  # [images, 2]: the row and column where attention is strongest.
    vectors: Columns = field(default_factory=dict)  # Empty unless they were asked for.
    targets: Columns = field(default_factory=dict)  # This and the next stack those of `Scored`.
    parts: Columns = field(default_factory=dict)
    maps: Columns = field(default_factory=dict)  # name -> float16 [images, h, w]
    # This and the next are empty for images whose outlines the model learned from.
    outlines: Columns = field(default_factory=dict)  # "logits" -> float16 [images, side, side]
    sizes: Columns = field(default_factory=dict)  # Each of `outlines.KEYS`.
    # Where the task's cuts were fitted on these images: for each, the one fitted without it.
    cuts: Columns = field(default_factory=dict)

    @classmethod
    def joined(cls, tables: Sequence[Self]) -> Self:
        columns = jax.tree.map(lambda *each: np.concatenate(each), *(t.arrays for t in tables))
        return cls([record for table in tables for record in table.records], *columns)

    def restricted(self, records: Sequence[Record]) -> Self:
        """The rows of these records, in the order that `assess` would give them."""
        places = {record.name: row for row, record in enumerate(self.records)}
        rows = [places[r.name] for r in sorted(records, key=lambda record: record.identity)]
        columns = jax.tree.map(lambda column: column[rows], self.arrays)
        return type(self)([self.records[row] for row in rows], *columns)

    def softened(self, temperature: float) -> Self:
        return dataclasses.replace(self, probabilities=soften(self.probabilities, temperature))

    def task(self, task: Task, rows: Any = slice(None)) -> Task:
        """The task by which these rows are judged."""
        own: dict[str, Any] = {name: values[rows] for name, values in self.cuts.items()}
        return task._replace(**own)

    def decided(self, task: Task) -> Decisions:
        return decide(self.task(task), self.probabilities, self.unfamiliar, self.other_site)

    def cells(self, task: Task, row: int) -> dict[str, Any]:
        """One row's probabilities and decision, as the tables name them."""
        flags = (self.per_image[key][row] for key in DOUBTS)
        unfamiliar, other_site = (None if np.isnan(flag) else bool(flag) for flag in flags)
        return rule.cells(self.task(task, row), self.probabilities[row], unfamiliar, other_site)

    def attention(self, row: int, size: int) -> np.ndarray:
        """[size, size]: the mean of an image's maps, but for those of further targets."""
        own = (maps[row] for name, maps in self.maps.items() if not name.startswith("target/"))
        return np.mean([cv2.resize(each.astype(np.float32), (size, size)) for each in own], axis=0)

    @property
    def arrays(self) -> list[Any]:
        return [value for name, value in vars(self).items() if name != "records"]

    @property
    def groups(self) -> np.ndarray:
        return np.array([record.cluster for record in self.records])

    @property
    def unfamiliar(self) -> np.ndarray:
        """False where the model cannot tell."""
        return self.per_image["unfamiliar"] == 1

    @property
    def other_site(self) -> np.ndarray:
        return self.per_image["unlike_training_site"] == 1


def assess(
    model: Predictor,
    records: Sequence[Record],
    store: ImageStore,
    *,
    with_vectors: bool = False,
    with_outlines: bool = True,
) -> Assessment:
    records = sorted(records, key=lambda record: record.identity)
    per_image = {key: np.full(len(records), np.nan) for key in (*localization.KEYS, *DOUBTS)}
    probabilities, branches, peaks, vectors, targets, parts, maps = [], [], [], [], [], [], []
    logits, sizes = list[Any](), list[Any]()
    stream = model.score(enumerate(map(store.pixels, records)), lambda row: records[row].metadata)
    for row, scored in console.track(stream, len(records), "Evaluating"):
        probabilities.append(scored.probabilities)
        branches.append(scored.branches)
        peaks.append(divmod(int(scored.attention.argmax()), store.size))
        vectors.append(scored.vectors if with_vectors else {})
        targets.append(scored.targets)
        parts.append(scored.parts)
        maps.append({name: each.astype(np.float16) for name, each in scored.maps.items()})
        logits.append({"logits": scored.outline.astype(np.float16)} if with_outlines else {})
        sizes.append(outlines.measured(scored.outline, records[row]) if with_outlines else {})
        if model.familiarity:
            per_image["unfamiliar"][row] = scored.unfamiliar
            per_image["unlike_training_site"][row] = scored.other_site
        if records[row].is_localized:
            lesion = store.mask(records[row]) > 0
            for key, value in localization.localization(scored.attention, lesion).items():
                per_image[key][row] = value
    names = branches[0] if len(branches[0]) > 1 else ()
    return Assessment(
        records,
        np.array([model.task.classes.index(record.label) for record in records]),
        np.array(probabilities),
        per_image,
        {name: np.array([row[name] for row in branches]) for name in names},
        np.array(peaks),
        *map(stacked, (vectors, targets, parts, maps, logits, sizes)),
    )


def rejudged(
    result: Assessment, model: Predictor, probabilities: np.ndarray, cuts: Columns
) -> Assessment:
    """With other probabilities, and this model's doubts. `result` must have its vectors."""
    per_image = dict(result.per_image)
    if known := model.familiarity:
        doubts = known.is_unfamiliar(result.vectors), known.is_other_site(result.vectors)
        per_image |= {key: flags.astype(float) for key, flags in zip(DOUBTS, doubts, strict=True)}
    return dataclasses.replace(result, probabilities=probabilities, per_image=per_image, cuts=cuts)


def summary(result: Assessment, model: Predictor) -> dict[str, intervals.Estimate]:
    """One split's part of metrics.json."""
    records, task = result.records, model.task
    threshold = task.threshold if task.negative_classes else None
    made = result.decided(task)
    counts = severe.counts(result.labels, made.cleared(task), made.decision < 0, task)
    rule_out = task.rule_out if task.rule_out <= 1 else None
    return estimates(result, model, np.arange(len(records)), brief=False) | {
        **{key: intervals.exact(count) for key, count in counts.items()},
        "rule_out": intervals.exact(rule_out, model.unfitted.get("rule_out")),
        "images": intervals.exact(len(records)),
        "groups": intervals.exact(len({record.cluster for record in records})),
        "images_with_boxes": intervals.exact(sum(record.is_localized for record in records)),
        "temperature": intervals.exact(model.temperature, model.unfitted.get("temperature")),
        "threshold": intervals.exact(threshold, model.unfitted.get("threshold")),
        "review_below": intervals.exact(task.review_below, model.unfitted.get("review_below")),
    }


def estimates(
    result: Assessment, model: Predictor, rows: np.ndarray, *, brief: bool = True
) -> dict[str, intervals.Estimate]:
    """The metrics on these rows, with intervals. `brief` leaves out the slowest."""
    labels, probabilities = result.labels[rows], result.probabilities[rows]
    task = result.task(model.task, rows)
    made = result.decided(model.task)
    decisions, cleared = made.decision[rows], made.cleared(task)[rows]
    sizes = {k: v[rows] for k, v in outlines.as_decided(result.sizes, made.has_lesion).items()}

    def measure(weights: np.ndarray) -> dict[str, Metric]:
        metrics = severe.severe(labels, made.severe_score[rows], cleared, weights, task)
        metrics |= classification.classification(labels, probabilities, weights, task)
        for key, values in result.per_image.items():
            kind = classification.share if key in _SHARES else classification.mean
            why = "the model cannot tell" if key in DOUBTS else _UNMARKED
            metrics[key] = kind(values[rows], weights, why)
        metrics["review"] = classification.share((decisions < 0).astype(float), weights)
        if brief:
            return metrics
        wrong = np.where(decisions < 0, np.nan, decisions != labels)
        metrics["decision_error"] = classification.share(wrong, weights, "all images go to review")
        metrics |= outlines.metrics(sizes, weights)
        metrics |= clinical.calibration_line(labels, probabilities, weights, task)
        for name, branch in result.branches.items():
            # The threshold was fitted on the softened mean, so a branch is softened alike.
            own = classification.classification(
                labels, soften(branch[rows], model.temperature), weights, task
            )
            metrics |= {f"branch/{name}/{key}": metric for key, metric in own.items()}
        return metrics

    return intervals.estimate(measure, labels, result.groups[rows])


def compared(
    result: Assessment, task: Task, other: Assessment, its_task: Task
) -> dict[str, intervals.Estimate]:
    """The other's figures on the same records, and the paired differences from them."""

    def measured(each: Assessment, own: Task, weights: np.ndarray) -> dict[str, Metric]:
        made = each.decided(own)
        # Both answer this model's question, whichever classes the other takes for severe.
        scores, cleared = task.severe_score(each.probabilities), made.cleared(task)
        return (
            severe.severe(each.labels, scores, cleared, weights, task)
            | classification.classification(
                each.labels, each.probabilities, weights, each.task(own)
            )
            | {"review": classification.share((made.decision < 0).astype(float), weights)}
            | {"pointing": classification.share(each.per_image["pointing"], weights, _UNMARKED)}
        )

    def measure(weights: np.ndarray) -> dict[str, Metric]:
        ours, theirs = measured(result, task, weights), measured(other, its_task, weights)
        gaps = {
            f"difference/{key}": Metric(ours[key].values - metric.values, metric.if_undefined)
            for key, metric in theirs.items()
        }
        return {f"against/{key}": metric for key, metric in theirs.items()} | gaps

    return intervals.estimate(measure, result.labels, result.groups)


def confusion_rows(result: Assessment, model: Predictor) -> list[dict[str, Any]]:
    return [
        {"branch": branch, "label": label}
        | {f"predicted_{name}": int(n) for name, n in zip(model.task.classes, row, strict=True)}
        for branch, probabilities in {"all": result.probabilities, **result.branches}.items()
        for label, row in zip(
            model.task.classes,
            classification.confusion_matrix(result.labels, probabilities),
            strict=True,
        )
    ]


def prediction_rows(result: Assessment, model: Predictor) -> list[dict[str, object]]:
    rows, has_lesion = [], result.decided(model.task).has_lesion
    for place, record in enumerate(result.records):
        row: dict[str, Any] = {"image": record.name, "label": record.label}
        row |= result.cells(model.task, place)
        row |= {f"target/{t.column}/label": cell(record.metadata, t.column) for t in model.targets}
        row |= model.target_columns({name: each[place] for name, each in result.targets.items()})
        row["group"] = record.group
        for key in ("diameter_px", "diameter_mm") if result.sizes else ():
            size = result.sizes[key][place]
            row[key] = float(size) if has_lesion[place] and np.isfinite(size) else None
        if result.sizes:
            row["size_note"] = pixel_size.of_record(record).note if has_lesion[place] else ""
        rows.append(row)
    return sorted(rows, key=lambda row: row["image"])
