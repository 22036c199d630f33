import dataclasses
import types

import pytest

import attnjax
from attnjax.config import recipes
from attnjax.config.flags import overridden
from attnjax.config.resolution import resolve
from attnjax.model import saved
from attnjax.nn import factory, precision
from attnjax.nn.backbones.base import Backbone
from attnjax.workflows import train
from tests import samples


def chosen(folder, **changes):
    config = overridden(attnjax.get_config("fast"), changes.items())
    config = overridden(config, train._begun_with(config, folder).items())
    backbone = factory.backbone_of(config)
    return factory.configured(backbone, resolve(config, backbone).architecture).dtype


@pytest.mark.parametrize(
    ("is_fast", "changes", "expected"),
    [
        (True, {}, "bfloat16"),
        (False, {}, "float32"),
        (True, {"model.dtype": "float32"}, "float32"),
        (True, {"model.frozen": "6"}, "float32"),
        (True, {"model.backbone": "resnet18", "model.frozen": "4"}, "float32"),
    ],
)
def test_only_stored_features_are_rounded(tmp_path, monkeypatch, is_fast, changes, expected):
    monkeypatch.setattr(precision, "_multiplies_bfloat16", lambda: is_fast)
    assert chosen(tmp_path, **changes) == expected


@pytest.mark.parametrize(
    ("platform", "features", "expected"),
    [
        ("cpu", "flags : avx2 avx512f avx512_vnni", False),
        ("cpu", "flags : avx512f avx512_bf16", True),
        ("cpu", "flags : amx_bf16 amx_tile", True),
        ("cpu", "Features : asimd bf16 i8mm", True),
        ("gpu", "7.5", False),
        ("gpu", "12.0", True),
        ("tpu", "", True),
    ],
)
def test_the_hardware_decides(tmp_path, monkeypatch, platform, features, expected):
    device = types.SimpleNamespace(platform=platform, compute_capability=features)
    monkeypatch.setattr("jax.local_devices", lambda: [device])
    monkeypatch.setattr(precision, "Path", lambda _: samples.write(tmp_path / "cpuinfo", features))
    assert precision._multiplies_bfloat16.__wrapped__() is expected


def test_a_run_of_an_earlier_release_keeps_its_precision(tmp_path, monkeypatch):
    begun = overridden(attnjax.get_config("fast"), [("model.dtype", "float32")])
    recipes.write_config(begun, tmp_path / "config.json")
    monkeypatch.setattr(precision, "_multiplies_bfloat16", lambda: True)
    assert chosen(tmp_path) == "float32"


def test_a_model_takes_the_precision_of_where_it_runs(cv_run, tmp_path, monkeypatch):
    model = saved.read(cv_run.workdir)
    monkeypatch.setattr(precision, "VisionTransformer", Backbone)  # This one is a tiny VGG.
    monkeypatch.setattr(precision, "_multiplies_bfloat16", lambda: True)
    architecture = dataclasses.replace(model.architecture, dtype="auto")
    saved.write(dataclasses.replace(model, architecture=architecture), tmp_path / "auto")
    assert saved.read(tmp_path / "auto").backbone.dtype == "bfloat16"
    monkeypatch.setattr(precision, "_multiplies_bfloat16", lambda: False)
    assert saved.read(tmp_path / "auto").backbone.dtype == "float32"
