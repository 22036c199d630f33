import dataclasses
import json
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

from attnjax.inference import saved
from attnjax.inference.model import Model
from tests import samples

# In a process of its own, since jax2onnx leaves JAX patched. The DenseNet has one layer a block.
SCRIPT = """
import sys
from attnjax import cli
from attnjax.models.backbones import densenet
densenet._LAYERS = (1, 1, 1, 1)
sys.exit(max(cli.main(["export", run, f"--out={run}.onnx"]) for run in sys.argv[1:]))
"""


@pytest.mark.usefixtures("shallow_densenet")
def test_onnxruntime_matches_jax_at_any_batch_size(cv_run, tmp_path):
    trained = saved.read(cv_run.workdir)
    correction = {"bias": np.float32([0, 1, 2]), "zoom": np.full((128, 3), 0.1, np.float32)}
    cases = {
        tmp_path / "tala": samples.untrained(64, backbone="densenet", head="tala"),
        tmp_path / "guided": samples.untrained(64, backbone="resnet18", attention_layers=(1, 2)),
        tmp_path / "plain": samples.untrained(64, backbone="densenet", head="plain"),
        tmp_path / "dinov2": samples.untrained(
            70,
            backbone="dinov2_small",
            attention_layers=(1,),
            smooth_scores=True,
            centring=0.75,
            mirror=True,
        ),
        tmp_path / "ensemble": dataclasses.replace(trained, correction=correction),
    }
    for folder, model in cases.items():
        saved.write(model, folder)
    subprocess.run([sys.executable, "-c", SCRIPT, *cases], check=True)
    blocks = np.stack([samples.noise(n, (9, 9)).repeat(8, 0).repeat(8, 1) for n in range(5)])
    for folder, model in cases.items():
        images = blocks[:, : model.image_size, : model.image_size]
        if model.familiarity:
            images = np.stack(
                [*images[:3], *(samples.noise(n, (32, 32)) // 2 + 45 for n in (0, 1))]
            )
        session, expected = (
            onnxruntime.InferenceSession(f"{folder}.onnx"),
            Model(model).predict(images),
        )
        classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
        assert tuple(classes) == expected.classes
        for count in (1, 5):
            found = session.run(
                ["probabilities", "attention", "decision"], {"images": images[:count]}
            )
            np.testing.assert_allclose(found[0], expected.probabilities[:count], atol=1e-4)
            np.testing.assert_allclose(found[1], expected.attention[:count], atol=1e-4)
            names = [*model.task.classes, "review"]
            assert [names[index] for index in found[2]] == expected.decision[:count]
        if model.familiarity:
            (flags,) = session.run(["unfamiliar"], {"images": images})
            assert flags.tolist() == expected.unfamiliar
