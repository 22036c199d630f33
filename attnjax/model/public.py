"""The public face of a trained model: `attnjax.load`, and what it returns."""

import functools
import itertools
import os
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from attnjax.data.columns import clinical
from attnjax.errors import InputError, some
from attnjax.model import arguments, batching, core, exam_masks, rows, saved, stacks
from attnjax.model.scorer import Scorer
from attnjax.nn.checks import expect_shape
from attnjax.runtime import storage


class Estimate(NamedTuple):
    """One figure in `Model.cv`.

    Attributes:
        value: None if these images cannot give it.
        low: The lower end of its 95% interval, or None if it has none.
        high: The upper end.
        reason: Why the value or the interval is missing, or how a threshold was set. Else empty.
    """

    value: float | None
    low: float | None
    high: float | None
    reason: str = ""


@dataclass(frozen=True)
class Prediction:
    """What `Model.predict` returns for n exams. Each list has one entry for each exam.

    A single image is an exam of one.

    Attributes:
        exams: Each exam's id, or else its path, or else its place, such as "images[3]".
        key_image: The index, within its exam, of the image that shows the finding best.
        classes: The names of the columns of `probabilities`.
        probabilities: [n, classes], calibrated. Those of several findings do not add up to 1.
        predicted: The most probable class, the median grade, or the findings, as in "Mass|Nodule".
        expected_grade: The mean of the grades, weighted by their probabilities. Else None.
        findings: For each of several findings, its n decisions: "yes", "no" or "review".
        decision: What to act on: a class, a grade or the findings, or else "review".
        reason: Why the decision is "review", and else an empty string.
        severe_score: The probability of the severe classes, or None if there is none.
        finding: Whether the finding score reaches the threshold. None with no negative class.
        finding_score: One less the probability of the negative classes, or None if there is none.
        unfamiliar: Whether the image is unlike the training images. None if the model cannot tell.
        other_site: Whether it is unlike each known site's images. None if the model cannot tell.
        attention: [n, S, S] from 0 to 1, over the whole upright key image: the mean of the maps.
        maps: Each map of the key image by its name, as [n, h, w] with a peak of 1. A plain model
            has Grad-CAM, and each of several findings has "finding/<name>".
        masks: A boolean [height, width] array at the upright original's size. It is true on the
            lesions, and empty if the decision is no finding. A volume, a clip or images that are
            given `exams` have [images, height, width], or a list if their sizes differ. It is
            empty on each image that shows no finding.
        diameter_px: The longest diameter of any lesion in that mask, or None if it is empty.
        diameter_mm: The same in millimetres, if a DICOM file or a volume gives its pixels' size.
        volume_ml: The volume of all lesions, for a volume's file or a series. None if it has none.
        size_note: Says if that size is at an X-ray's detector, or why it is withheld. Else empty.
        rough: Whether the masks were only cut from the attention map.
        targets: For each further column and each of its classes, [n] probabilities.
    """

    classes: tuple[str, ...]
    probabilities: np.ndarray
    attention: np.ndarray
    maps: dict[str, np.ndarray]
    decision: list[str]
    unfamiliar: list[bool | None]
    finding: list[bool | None]
    finding_score: list[float | None]
    targets: dict[str, dict[str, np.ndarray]]
    other_site: list[bool | None]
    masks: list[Any]
    diameter_px: list[float | None]
    diameter_mm: list[float | None]
    rough: bool
    reason: list[str]
    severe_score: list[float | None]
    size_note: list[str]
    exams: list[str]
    key_image: list[int]
    volume_ml: list[float | None]
    predicted: list[str]
    expected_grade: list[float | None]
    findings: dict[str, list[str]]


class Model:
    """A trained model. Open one with `attnjax.load`, or make one with `attnjax.fit`.

    Attributes:
        classes: The names of the classes, in the order of the probabilities.
        kind: "classes", "grades" or "findings". Grades are in order, from the mildest.
        negative_classes: Those that mean "no finding".
        severe_classes: Those that must not be missed.
        rule_out: The severe probability below which an image may be decided as a milder class.
        image_size: The side of the square that the model stretches each image to.
        temperature: What the logits are divided by, to calibrate the probabilities.
        threshold: The finding score from which an image counts as having a finding.
        thresholds: For each of several findings, the probability from which it is there. Then
            `rule_out`, `temperature` and `threshold` mean nothing.
        variables: The network's weights, as a pytree of JAX arrays for `apply`.
        cv: After `attnjax.fit`, an `Estimate` for each key that a run's metrics.json has under
            `cv`, but for those that plan a study. None if the model was loaded, or was not
            cross-validated: only `fast` and `best` are, and only with two or more groups.
    """

    def __init__(self, model: core.Model, cv: Mapping[str, Any] | None = None) -> None:
        self.cv = {name: Estimate(**each) for name, each in cv.items()} if cv else None
        self._model = model
        self._scorer = Scorer(model)

    def __repr__(self) -> str:
        shown = ("classes", "negative_classes", "image_size", "temperature", "threshold")
        return f"Model({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    @property
    def classes(self) -> tuple[str, ...]:
        return self._model.labels.classes

    @property
    def kind(self) -> str:
        return self._model.labels.kind

    @property
    def negative_classes(self) -> tuple[str, ...]:
        return self._model.labels.negative_classes

    @property
    def severe_classes(self) -> tuple[str, ...]:
        return self._model.labels.severe_classes

    @property
    def rule_out(self) -> float:
        return self._model.policy.rule_out

    @property
    def image_size(self) -> int:
        return self._model.image_size

    @property
    def temperature(self) -> float:
        return self._model.policy.temperature

    @property
    def threshold(self) -> float:
        return self._model.policy.threshold

    @property
    def thresholds(self) -> dict[str, float]:
        model = self._model
        return {n: model.policy_of(core.FINDING + n).threshold for n in model.labels.findings}

    @functools.cached_property
    def variables(self) -> dict[str, Any]:
        """The network's weights, as a pytree of JAX arrays."""
        with jax.ensure_compile_time_eval():  # It may first be asked for under jit.
            return jax.tree.map(jnp.asarray, self._model.variables)

    def apply(
        self, variables: dict[str, Any], images: Any, inputs: Any = None, aspect: Any = 1.0
    ) -> Array:
        """The probabilities of `predict`, as a pure function: jit, vmap and grad work on it.

            probabilities = softmax(log(mean of the branches' probabilities) / temperature)

        Args:
            variables: `model.variables`, or a pytree like it.
            images: [batch, S, S, 3] or one [S, S, 3], where S is `image_size`. They are uint8 or
                floats, from 0 to 255. Floats have a gradient.
            inputs: For a model with `data.inputs`: [batch, slots] numbers, as its ONNX file takes
                them. Without any, it goes by the image alone.
            aspect: The originals' width over their height, as one number or [batch]. `best` uses
                it to zoom in on a region that is square in the original.

        Returns:
            [batch, classes], or [classes] for one image.
        """
        if is_one := np.ndim(images) == 3:
            images = images[None]
            inputs = None if inputs is None else inputs[None]
        expect_shape("images", images, "batch", self.image_size, self.image_size, 3)
        self._expect_inputs(inputs, images.shape[0])
        found = self._model.apply(variables, images, inputs, aspect).decisions.probabilities
        return found[0] if is_one else found

    def apply_exam(
        self, variables: dict[str, Any], images: Any, inputs: Any = None, aspect: Any = 1.0
    ) -> Array:
        """The probabilities that `predict` gives one exam, as a pure function like `apply`.

        Args:
            variables: `model.variables`, or a pytree like it.
            images: The exam's [slices, S, S, 3], from 0 to 255.
            inputs: For a model with `data.inputs`: the exam's [slots] numbers.
            aspect: As for `apply`.

        Returns:
            [classes]
        """
        expect_shape("images", images, "slices", self.image_size, self.image_size, 3)
        self._expect_inputs(inputs)
        row = None if inputs is None else inputs[None]
        answer = stacks.apply(self._model, variables, images, row, aspect).exam
        return answer.decisions.probabilities[0]

    def predict(self, images: Any, inputs: Any = None, exams: Any = None) -> Prediction:
        """Scores one image or exam, or many.

        Args:
            images: Paths, PIL images, or arrays of shape [h, w] or [h, w, 3]. An item may be a
                whole exam: the path of a volume, a series' folder or a clip, or an array of
                [slices, h, w]. Put such an array in a list: alone, it is a batch of single images.
            inputs: For a model with `data.inputs`: each column's value or list of values, or a
                list with a mapping for each item. Without any, it goes by the image alone.
            exams: An id for each item. Those that share one are one exam, in their given order.
        """
        images = arguments.listed(images)
        if not images:
            raise InputError("predict needs at least one image.")
        model = self._model
        given = arguments.grouped(images, exams)
        scored = []
        masks = []
        for items in self._scored(given, self._cells(inputs, len(images))):
            assert items[-1].exam
            scored.append(items[-1].exam)
            masks.append(exam_masks.joined(items, items[-1].exam.key, stacked=exams is not None))
        table = [exam.row for exam in scored]
        reading, decisions, targets = batching.stacked([exam.answer for exam in scored])

        def flags(name: str) -> list[bool | None]:
            return [None if row.get(name) is None else bool(row[name]) for row in table]

        return Prediction(
            self.classes,
            decisions.probabilities,
            reading.attention,
            reading.maps,
            exams=[exam.name for exam in given],
            key_image=[exam.key for exam in scored],
            predicted=[row["predicted"] for row in table],
            expected_grade=[row.get("expected_grade") for row in table],
            findings={
                name: [row[f"decision_{name}"] for row in table] for name in model.labels.findings
            },
            decision=[row["decision"] for row in table],
            unfamiliar=flags("unfamiliar"),
            other_site=flags("other_site"),
            finding=flags("finding"),
            finding_score=[row.get("finding_score") for row in table],
            masks=[each.mask for each in masks],
            diameter_px=[each.diameter_px for each in masks],
            diameter_mm=[each.diameter_mm for each in masks],
            volume_ml=[each.volume_ml for each in masks],
            size_note=[each.size_note for each in masks],
            reason=[row["reason"] for row in table],
            severe_score=[row["severe_score"] for row in table],
            rough=model.is_rough,
            targets={
                column: dict(zip(classes, targets[f"target/{column}"].probabilities.T, strict=True))
                for column, classes in model.targets
            },
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model to a folder, which `attnjax.load` and every command open.

        Args:
            path: A new or empty folder, or one that holds a model which was saved before.
        """
        folder = Path(path).expanduser().resolve()
        if folder.name == "model" and (folder.parent / "records.json").is_file():
            raise InputError(f"{path} belongs to the run in {folder.parent}. Save it elsewhere.")
        if (folder / "model.json").is_file():  # Raises if it is another program's.
            storage.read_versioned(folder / "model.json", saved.FORMAT_VERSION)
        elif folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{path} is neither a model nor an empty folder. Save it elsewhere.")
        saved.write(self._model, folder)

    def _require_inputs(self) -> None:
        if not self._model.inputs:
            raise InputError(
                "This model reads no inputs: it was trained without config.data.inputs."
            )

    def _expect_inputs(self, inputs: Any, *batch: int) -> None:
        if inputs is not None:
            self._require_inputs()
            slots = sum(len(column.slots) for column in self._model.inputs)
            expect_shape("inputs", inputs, *batch, slots)

    def _cells(self, inputs: Any, count: int) -> list[dict[str, str]]:
        if inputs is not None:
            self._require_inputs()
        given = [{} for _ in range(count)] if inputs is None else _rows(inputs, count)
        if len(given) != count:
            raise InputError(f"predict got {count} images, and inputs for {len(given)}.")
        cells = [{str(name): _text(value) for name, value in row.items()} for row in given]
        named = [(f"image {index}", row) for index, row in enumerate(cells)]
        for finding in clinical.surprises(self._model.inputs, named):
            warnings.warn(" ".join([finding.message, some(finding.details)]).strip(), stacklevel=3)
        return cells

    def _scored(
        self, exams: list[arguments.GivenExam], cells: list[dict[str, str]]
    ) -> Iterator[list[rows.Item]]:
        """Each exam's items, without their pictures. They are scored as `attnjax predict` does."""
        model = self._model
        # As in a table, an exam has the first cell that is filled in each column.
        filled = [
            {
                name: text
                for place in reversed(exam.images)
                for name, text in cells[place].items()
                if text
            }
            for exam in exams
        ]
        squares = (
            ((number, item), rows.pixels(item, model))
            for number, exam in enumerate(exams)
            for item in arguments.items(exam, model)
        )
        stream = self._scorer.score(squares, lambda tag: filled[tag[0]])
        for number, own in itertools.groupby(stream, lambda pair: pair[0][0]):
            pairs = ((item, answer) for (_, item), answer in own)
            yield _concluded(model, exams[number].name, filled[number], pairs)


def _concluded(
    model: core.Model,
    name: str,
    cells: dict[str, str],
    pairs: Iterator[tuple[rows.Item, core.Answer]],
) -> list[rows.Item]:
    scored = rows.ExamRows(model, name, lambda _: cells).of(pairs)
    return [item._replace(picture=None) for item, _, _ in scored]


def _rows(inputs: Any, count: int) -> list[Any]:
    if not hasattr(inputs, "keys"):
        return list(inputs)
    columns = {name: [v] * count if np.ndim(v) == 0 else list(v) for name, v in inputs.items()}
    if uneven := [name for name, values in columns.items() if len(values) != count]:
        raise InputError(f"predict got {count} images, and another number of {uneven[0]} values.")
    return [{name: values[row] for name, values in columns.items()} for row in range(count)]


def _text(value: Any) -> str:
    if isinstance(value, list | tuple | set):
        return "&".join(map(str, value))
    return "" if value is None else str(value)


def load(path: str | os.PathLike[str]) -> Model:
    """Opens a run folder, or its model/ folder alone."""
    return Model(saved.read(path))
