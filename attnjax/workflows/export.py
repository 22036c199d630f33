"""`attnjax export`: a run's model as one ONNX file."""

from pathlib import Path

import numpy as np

from attnjax import runs
from attnjax.data.columns import clinical
from attnjax.data.images.store import ImageStore, is_intact
from attnjax.data.records import Record
from attnjax.errors import InputError
from attnjax.model import int8, saved
from attnjax.model.export import to_onnx
from attnjax.model.features import NO_CACHING
from attnjax.model.predictor import Predictor
from attnjax.nn.backbones.vit import VisionTransformer
from attnjax.runtime import console, storage

_MOST_CHECKED = 500


def export(run: str, out: Path, *, as_int8: bool = False) -> None:
    model = saved.read(run)
    if as_int8 and not isinstance(model.backbone, VisionTransformer):
        raise InputError(f"--int8 needs a transformer, as fast and best have, and {run} has none.")
    records = _to_check(Path(run).expanduser()) if as_int8 else []
    console.say("Converting. A large network takes a minute or two.")
    content, difference = to_onnx(model, out)
    storage.write_bytes(out, _rounded(content, model, records, out) if as_int8 else content)
    console.say(
        f"Wrote {out}. On test inputs, onnxruntime and JAX differ by {difference:.1e}"
        + (" in float32." if as_int8 else ".")
    )


def _to_check(workdir: Path) -> list[Record]:
    """Unseen images first: on its own lessons a model is too sure for rounding to show."""
    records = []
    if (workdir / "records.json").is_file() and (config := runs.read_config(workdir)):
        data = runs.read_own_records(workdir, config)
        ranked = sorted(data.records, key=lambda r: (data.split[r.name] != "test", r.digest))
        records = list(filter(is_intact, ranked[:_MOST_CHECKED]))
    if len({record.label for record in records}) < 2:
        raise InputError(
            f"--int8 is checked on the run's own images, and {workdir} does not lead to them. "
            "Name the run folder, with its data where it was."
        )
    return records


def _rounded(content: bytes, model: Predictor, records: list[Record], out: Path) -> bytes:
    store = ImageStore(model.image_size, NO_CACHING, model.decoding)
    examples = [{"images": store.image(record)[None]} for record in records]
    if model.joint:
        for example, record in zip(examples, records, strict=True):
            example["inputs"] = clinical.of_records(model.inputs, [record])
    labels = np.array([model.task.classes.index(record.label) for record in records])
    console.say(f"Checking int8 against float32, on {len(records)} of the run's images.")
    rounded = int8.quantised(content)
    exact, found = (int8.results(each, examples) for each in (content, rounded))
    agreement = int8.agreement(exact, found, labels)
    console.say(f"int8, {len(rounded) / 1e6:.0f} MB: {agreement}.")
    if agreement.holds:
        return rounded
    raise InputError(
        f"{out} was not written: int8 must keep {int8.SAME_DECISIONS:.0%} of the decisions, and "
        f"the AUC within {int8.AUC_SHIFT}. Export without --int8."
    )
