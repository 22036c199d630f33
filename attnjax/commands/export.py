"""`attnjax export`: a run's model as one ONNX file."""

from pathlib import Path

from attnjax.inference import saved
from attnjax.inference.export import export_onnx
from attnjax.runtime import console


def export(run: str, out: Path) -> None:
    model = saved.read(run)
    console.say("Converting. A large network takes a minute or two.")
    difference = export_onnx(model, out)
    console.say(f"Wrote {out}. On test inputs, onnxruntime and JAX differ by {difference:.1e}.")
