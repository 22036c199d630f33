import dataclasses
import json
import subprocess
import sys
import tarfile

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image
from sklearn.metrics import accuracy_score, roc_auc_score

from attnjax import InputError
from attnjax.data.images import decode
from attnjax.decisions.policy import Policy
from attnjax.model import int8, onnx_file, saved
from attnjax.model.public import Model
from attnjax.workflows import export
from tests import samples
from tests.model.test_exams_in_python import stacks_of_every_length

# In a process of its own, since jax2onnx leaves JAX patched. The DenseNet has one layer a block.
SCRIPT = """
import sys
from attnjax import cli
from attnjax.nn.backbones import densenet
densenet.LAYERS = (1, 1, 1, 1)
sys.exit(max(cli.main(["export", run, f"--out={run}.onnx"]) for run in sys.argv[1:]))
"""


def exported(models):
    for folder, model in models.items():
        saved.write(model, folder)
    subprocess.run([sys.executable, "-c", SCRIPT, *models], check=True)
    return [onnxruntime.InferenceSession(f"{folder}.onnx") for folder in models]


def assert_matches_jax_at_any_batch_size(cases):
    """Returns the last model's session and images."""
    blocks = np.stack([samples.noise(n, (9, 9)).repeat(8, 0).repeat(8, 1) for n in range(5)])
    for model, session in zip(cases.values(), exported(cases), strict=True):
        images = blocks[:, : model.image_size, : model.image_size]
        expected = Model(model).predict(images)
        described = session.get_modelmeta().custom_metadata_map
        assert tuple(json.loads(described["classes"])) == model.labels.classes
        for count in (1, 5):
            found = session.run(
                ["probabilities", "attention", "decision"], {"images": images[:count]}
            )
            np.testing.assert_allclose(found[0], expected.probabilities[:count], atol=1e-4)
            np.testing.assert_allclose(found[1], expected.attention[:count], atol=1e-3)
            names = (*model.labels.classes, "review")
            assert [names[index] for index in found[2]] == expected.decision[:count]
    return session, images


@pytest.mark.slow
@pytest.mark.usefixtures("shallow_densenet")
def test_the_densenets_are_exported(tmp_path):
    heads = ("tala", "plain")
    assert_matches_jax_at_any_batch_size(
        {tmp_path / head: samples.untrained(64, backbone="densenet", head=head) for head in heads}
    )


@pytest.mark.slow
def test_guided_solved_and_release_2s_models_are_exported(tmp_path, data):
    with tarfile.open(samples.ROOT / "tests/fixtures/release-2/runs.tar.xz") as archive:
        archive.extractall(tmp_path / "old", filter="data")
    guided = samples.untrained(64, backbone="resnet18", attention_layers=(1, 2), mirror=True)
    model = samples.ensemble(70, backbone="dinov2_small", attention_layers=(1,))
    session, images = assert_matches_jax_at_any_batch_size(
        {
            tmp_path / "guided": guided,
            tmp_path / "adapted": saved.read(tmp_path / "old/adapted"),
            tmp_path / "dinov2": model,
        }
    )
    wide = model.apply(model.variables, images, aspect=np.float32(2)).decisions.probabilities
    (found,) = session.run(["probabilities"], {"images": images, "aspect": np.float32([2])})
    np.testing.assert_allclose(found, wide, atol=1e-4)
    records = samples.read(data).records[:12]
    assert_can_be_fused_and_quantised(model, tmp_path / "dinov2.onnx", records)


def assert_can_be_fused_and_quantised(model, file, records):
    content = file.read_bytes()
    operators = {node.op_type for node in onnx.load_from_string(content).graph.node}
    assert {"LayerNormalization", "Gelu", "Softmax"} <= operators
    images = [{"images": samples.store(70).image(record)[None]} for record in records]
    rounded = file.parent / "int8" / file.name
    onnx_file.save(int8.quantised(file), rounded)
    # Of its one block's weights, three bytes in four are saved.
    assert len(content) - rounded.stat().st_size > 0.9 * 3 * 12 * 384**2
    exact, found = (int8.results(each, images).probabilities for each in (file, rounded))
    assert 0 < np.abs(found - exact).max() < 0.1
    together = {"images": np.concatenate([example["images"] for example in images])}
    np.testing.assert_allclose(int8.results(rounded, [together]).probabilities, found, atol=1e-4)

    records = [[dataclasses.replace(r, label="ab"[n % 2])] for n, r in enumerate(records)]
    with pytest.MonkeyPatch.context() as patch:
        export._check_rounding(file, file, model, records)
        patch.setattr(int8, "SAME_DECISIONS", 1.01)
        with pytest.raises(InputError, match="was not written"):
            export._check_rounding(file, file, model, records)


@pytest.mark.slow
def test_a_model_over_the_limit_is_exported_with_external_data_again_and_again(tmp_path):
    saved.write(model := samples.untrained(backbone="vgg19", attention_layers=(2,)), tmp_path / "m")
    script = "import pathlib, attnjax.workflows.export as e; "
    script += "e.export('m', pathlib.Path('m.onnx'), most_weight_bytes=1000)"
    for _ in range(2):
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert {file.name for file in tmp_path.iterdir()} == {"m", "m.onnx", "m.onnx.data"}
    images = samples.noise(0, (32, 32))[None]
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    (found,) = session.run(["probabilities"], {"images": images})
    np.testing.assert_allclose(found, Model(model).predict(images).probabilities, atol=1e-4)


@pytest.mark.slow
def test_an_exam_of_any_length_gets_the_answer_of_predict(exam_run, case_run, tmp_path):
    fusion = saved.read(case_run.workdir).fusion
    model = dataclasses.replace(saved.read(exam_run.workdir), fusion=fusion)
    cells = {"smoker": 1, "age": 40, "ward": "east"}
    inputs = np.float32([[1, 40, 1, 0]])
    (session,) = exported({tmp_path / "m": model})
    names = ["probabilities", "decision", "key_image", "unfamiliar", "attention", "masks"]
    for images in stacks_of_every_length(model):
        expected = Model(model).predict(images, cells, exams=["one"] * len(images))
        outputs = session.run(names, {"images": images, "inputs": inputs})
        found = dict(zip(names, outputs, strict=True))
        np.testing.assert_allclose(found["probabilities"], expected.probabilities, atol=1e-3)
        assert [
            (*model.labels.classes, "review")[n] for n in found["decision"]
        ] == expected.decision
        assert found["key_image"].tolist() == expected.key_image
        assert found["unfamiliar"].tolist() == expected.unfamiliar
        attention = found["attention"][expected.key_image]
        np.testing.assert_allclose(attention, expected.attention, atol=1e-2)
        outlined = expected.masks[0].any(axis=(1, 2))
        np.testing.assert_array_equal(found["masks"].any(axis=(1, 2)), outlined)
    cases = export._to_check(exam_run.workdir, model)
    assert len(cases) == 48 and {len(case) for case in cases} == {4, 5, 6, 7}
    export._check_rounding(tmp_path / "m.onnx", tmp_path / "m.onnx", model, cases[:6])


def test_agreement_counts_decisions_and_the_shift_in_auc():
    random, labels = np.random.default_rng(0), np.arange(60) % 3
    exact, rounded = (int8.Results(p, p.argmax(1)) for p in random.dirichlet([1] * 3, (2, 60)))
    before, after = (roc_auc_score(labels, r[0], multi_class="ovr") for r in (exact, rounded))
    same = accuracy_score(exact.decisions, rounded.decisions)
    assert int8.agreement(exact, rounded, labels) == pytest.approx((60, same, after - before))


def test_int8_needs_a_transformer_and_its_images(cv_run, tmp_path, capsys):
    saved.write(samples.untrained(42, backbone="dinov2_small", attention_layers=(1,)), tmp_path)
    for run, cause in (cv_run.workdir, "needs a transformer"), (tmp_path, "run's own images"):
        assert samples.command("export", run, "--int8", f"--out={tmp_path / 'm.onnx'}") == 2
        assert cause in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_inputs_targets_doubt_and_adapting_are_in_the_file(case_run, cases, tmp_path):
    model = saved.read(case_run.workdir)
    correction = {
        "bias": np.float32([0.5, 0]),
        "attended": np.full((3 * 128, 2), [0.01, 0], np.float32),
    }
    # An image with no lesion is cleared with all its inputs, or with all but its age.
    rules_out = Policy(rule_out=0.5)
    strict = Policy(rule_out=0)
    others = {"image_only": strict, "without/ward": strict, "without/age": rules_out}
    model = dataclasses.replace(
        model,
        labels=dataclasses.replace(model.labels, severe_classes=("ill",)),
        corrections={"main": correction},
        other_policies=model.other_policies | others,
    )
    files = [cases / f"00{n}.png" for n in (0, 1, 2, 3, 4, 4, 4, 4, 4)]
    images = np.stack([decode.square(Image.open(file), 32) for file in files])
    images[0] = 0
    smoker = [0, None, 1, 1, 0, 0, 0, None, 0]
    age = [40, None, None, 60, 40, None, 40, None, 4000]
    ward = ["east", "", "east;west", "", "east", "east", "", "", "east"]
    wards = ([name in each if each else None for each in ward] for name in ("east", "west"))
    values = np.array([smoker, age, *wards], np.float32).T
    cells = {"smoker": smoker, "age": age, "ward": ward}
    # The less sure of two familiar images becomes a close call.
    band = Model(model).predict(images, cells).probabilities[2:4].max(axis=1).mean()
    policy = dataclasses.replace(model.policy, review_below=float(band), rule_out=0.5)
    model = dataclasses.replace(model, policy=policy)
    expected = Model(model).predict(images, cells)
    assert expected.decision[4:] == ["normal", "normal", "review", "review", "review"]
    assert expected.reason[6:8] == ["ill is not ruled out"] * 2 and "range" in expected.reason[8]
    assert "close call" in expected.reason

    (session,) = exported({tmp_path / "m": model})
    slots = json.loads(session.get_modelmeta().custom_metadata_map["inputs"])
    assert slots == ["smoker", "age", "ward=east", "ward=west"]
    names = ["probabilities", "decision", "unfamiliar", "target/bar/probabilities", "masks"]
    found = session.run(names, {"images": images, "inputs": values})
    np.testing.assert_allclose(found[0], expected.probabilities, atol=1e-3)
    assert [("ill", "normal", "review")[index] for index in found[1]] == expected.decision
    assert found[2].tolist() == expected.unfamiliar == [True] + [False] * 8
    np.testing.assert_allclose(found[3][:, 1], expected.targets["bar"]["yes"], atol=1e-3)
    assert [mask.any() for mask in found[4]] == [mask.any() for mask in expected.masks]
    assert found[4].any() and (found[4] == np.stack(expected.masks)).mean() > 0.95


def test_each_finding_is_in_the_file(findings_run, tmp_path):
    model = saved.read(findings_run.workdir).with_policies({"finding/Mass": Policy(rule_out=0)})
    pictures = (Image.fromarray(samples.with_findings(seed)[0]) for seed in range(800, 808))
    images = np.stack([decode.square(each, 32) for each in pictures])
    expected = Model(model).predict(images)
    (session,) = exported({tmp_path / "m": model})
    names = ["probabilities", "findings", "decision", "finding/Nodule/attention"]
    probabilities, answers, decisions, maps = session.run(names, {"images": images})
    np.testing.assert_allclose(probabilities, expected.probabilities, atol=1e-3)
    np.testing.assert_allclose(maps, expected.maps["finding/Nodule"], atol=1e-2)
    listed = json.loads(session.get_modelmeta().custom_metadata_map["findings"])
    words = np.array(["no", "yes", "review"])[answers.T].tolist()
    assert dict(zip(listed, words, strict=True)) == expected.findings
    assert decisions.tolist() == [-1, model.labels.classes.index("Mass")] * 4
