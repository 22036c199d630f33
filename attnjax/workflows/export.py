"""`attnjax.export`: a run's model as ONNX."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from attnjax import runs
from attnjax.data.columns import clinical
from attnjax.data.records import Record, exams
from attnjax.data.store import ImageStore, is_intact
from attnjax.errors import InputError
from attnjax.model import int8 as quantisation
from attnjax.model import onnx_file, saved
from attnjax.model.core import Model
from attnjax.model.export import to_onnx
from attnjax.model.features import NO_CACHING
from attnjax.nn.backbones.vit import VisionTransformer
from attnjax.runtime import console, storage

_MOST_CHECKED = 500
_MOST_SLICES = 5000  # Once the checked exams have that many images, no further one is taken.


def export(
    run: str | os.PathLike[str] | runs.Run,
    out: str | os.PathLike[str] = "model.onnx",
    *,
    int8: bool = False,
    most_weight_bytes: int = onnx_file.MOST_WEIGHT_BYTES,
) -> Path:
    """Writes a model as ONNX, and returns the file's path. It needs the `export` extra.

    Args:
        run: A run folder, or its model/ folder alone.
        out: The file to write.
        int8: Round the weights to 8 bits, if the results on the run's own images stay put.
        most_weight_bytes: Larger weights go into a second file, beside the first.
    """
    run = runs.folder_of(run)
    out = Path(out).expanduser()
    model = saved.read(run)
    if int8 and not isinstance(model.backbone, VisionTransformer):
        raise InputError(f"--int8 needs a transformer, as fast and best have, and {run} has none.")
    cases = _to_check(run, model) if int8 else []
    console.say("Converting. A large network takes a minute or two.")
    storage.make_folder(out.parent)
    with tempfile.TemporaryDirectory(prefix=".", dir=out.parent) as drafts:
        draft = Path(drafts, "float32", out.name)
        difference = to_onnx(model, draft, most_weight_bytes)
        if int8:
            rounded = Path(drafts, "int8", out.name)
            onnx_file.save(quantisation.quantised(draft), rounded, most_weight_bytes)
            _check_rounding(draft, rounded, model, cases)
            draft = rounded
        storage.make_private(draft.parent)
        for weights in set(draft.parent.iterdir()) - {draft}:
            weights.replace(out.with_name(weights.name))
            console.say(f"The weights are too large for one file. Keep {weights.name} beside it.")
        draft.replace(out)
    console.say(
        f"Wrote {out}. On test inputs, onnxruntime and JAX differ by {difference:.1e}"
        + (" in float32." if int8 else ".")
    )
    return out


def _to_check(workdir: Path, model: Model) -> list[list[Record]]:
    """The images of each case. Unseen ones come first: on the others, a model is too sure."""
    cases = []
    if (workdir / "records.json").is_file() and (config := runs.read_config(workdir)):
        data = runs.read_own_records(workdir, config)
        ranked = exams(data.records) if model.exam_pooling else [[each] for each in data.records]
        ranked.sort(key=lambda case: (data.split[case[0].name] != "test", case[0].digest))
        slices = 0
        for case in ranked[:_MOST_CHECKED]:
            if slices < _MOST_SLICES and all(map(is_intact, case)):
                cases.append(case)
                slices += len(case)
    if len({case[0].label for case in cases}) < 2:
        raise InputError(
            f"--int8 is checked on the run's own images, and {workdir} does not lead to them. "
            "Name the run folder, with its data where it was."
        )
    return cases


def _check_rounding(exact: Path, rounded: Path, model: Model, cases: list[list[Record]]) -> None:
    store = ImageStore(model.image_size, NO_CACHING, model.decoding, model.window)

    def examples() -> Iterator[dict[str, np.ndarray]]:
        for case in cases:
            example = {"images": np.stack(list(map(store.image, case)))}
            if model.fusion:
                cells = [(case[0].name, case[0].metadata)]
                example["inputs"] = clinical.encode(model.inputs, cells)
            yield example

    labels = model.labels.indices(case[0].label for case in cases)
    unit = "exams" if model.exam_pooling else "images"
    console.say(f"Checking int8 against float32, on {len(cases)} of the run's {unit}.")
    agreement = quantisation.agreement(
        quantisation.results(exact, examples()), quantisation.results(rounded, examples()), labels
    )
    size = sum(file.stat().st_size for file in rounded.parent.iterdir())
    console.say(f"int8, {size / 1e6:.0f} MB: {agreement}.")
    if not agreement.holds:
        raise InputError(
            f"{rounded.name} was not written: int8 must keep {quantisation.SAME_DECISIONS:.0%} of "
            f"the decisions, and the AUC within {quantisation.AUC_SHIFT}. Export without --int8."
        )
