import pytest

import attnjax
from attnjax.config import recipes
from attnjax.config.flags import overridden
from attnjax.nn import building
from attnjax.workflows import train


def chosen(folder, **changes):
    config = overridden(attnjax.get_config("fast"), changes.items())
    config = overridden(config, train._begun_with(config, folder).items())
    fields = train._precision(config, building.backbone_of(config))
    return fields.get("model.dtype", config.model.dtype)


@pytest.mark.parametrize(
    ("has_amx", "changes", "expected"),
    [
        (True, {}, "bfloat16"),
        (False, {}, "float32"),
        (True, {"model.dtype": "float32"}, "float32"),
        (True, {"model.frozen": "6"}, "float32"),
        (True, {"model.backbone": "resnet18", "model.frozen": "4"}, "float32"),
    ],
)
def test_only_stored_features_are_rounded(tmp_path, monkeypatch, has_amx, changes, expected):
    monkeypatch.setattr("attnjax.nn.precision._has_matrix_units", lambda: has_amx)
    assert chosen(tmp_path, **changes) == expected


def test_a_run_keeps_its_precision_on_another_machine(tmp_path, monkeypatch):
    begun = overridden(attnjax.get_config("fast"), [("model.dtype", "float32")])
    recipes.write_config(begun, tmp_path / "config.json")
    monkeypatch.setattr("attnjax.nn.precision._has_matrix_units", lambda: True)
    assert chosen(tmp_path) == "float32"
