import dataclasses
import shutil
from typing import NamedTuple

import pytest

import attnjax
from attnjax.config import recipes
from attnjax.config.flags import overridden
from attnjax.model import saved
from attnjax.nn import factory, precision
from attnjax.nn.backbones.base import Backbone
from tests import samples


class Device(NamedTuple):
    platform: str
    compute_capability: str


def chosen(**changes):
    settings, backbone = factory.settle(overridden(attnjax.get_config("fast"), changes.items()))
    return factory.configured(backbone, settings.architecture).dtype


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
def test_only_stored_features_are_rounded(monkeypatch, is_fast, changes, expected):
    monkeypatch.setattr(precision, "multiplies_bfloat16", lambda _: is_fast)
    assert chosen(**changes) == expected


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
def test_the_hardware_decides(tmp_path, platform, features, expected):
    cpuinfo = samples.write(tmp_path / "cpuinfo", features)
    assert precision.multiplies_bfloat16(Device(platform, features), cpuinfo) is expected


def test_a_begun_run_keeps_its_precision(cv_run, tmp_path, monkeypatch):
    monkeypatch.setattr(precision, "VisionTransformer", Backbone)  # This one is a tiny VGG.
    monkeypatch.setattr(precision, "multiplies_bfloat16", lambda _: True)
    workdir = shutil.copytree(cv_run.workdir, tmp_path / "run")
    config = attnjax.get_config(workdir / "config.json")
    config.model.dtype = "float32"
    recipes.write_config(config, workdir / "config.json")
    config.model.dtype = "auto"
    attnjax.train(config, workdir)
    assert attnjax.get_config(workdir / "config.json").model.dtype == "float32"


def test_a_model_takes_the_precision_of_where_it_runs(cv_run, tmp_path, monkeypatch):
    model = saved.read(cv_run.workdir)
    monkeypatch.setattr(precision, "VisionTransformer", Backbone)  # This one is a tiny VGG.
    monkeypatch.setattr(precision, "multiplies_bfloat16", lambda _: True)
    architecture = dataclasses.replace(model.architecture, dtype="auto")
    saved.write(dataclasses.replace(model, architecture=architecture), tmp_path / "auto")
    assert saved.read(tmp_path / "auto").backbone.dtype == "bfloat16"
    monkeypatch.setattr(precision, "multiplies_bfloat16", lambda _: False)
    assert saved.read(tmp_path / "auto").backbone.dtype == "float32"
