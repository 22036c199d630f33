"""A flag either has an effect, or is refused."""

import pytest

import attnjax
from attnjax.config.flags import overridden
from attnjax.config.resolution import resolve
from attnjax.nn.backbones import REGISTRY
from tests import samples


@pytest.fixture
def train(monkeypatch):
    """The exit code of the command, which stops where the work would start."""
    monkeypatch.setattr(attnjax, "train", lambda *_: None)
    return lambda recipe, flags, *more: samples.command(
        "train", f"--config={recipe}", *(f"--config.{flag}" for flag in flags.split()), *more
    )


@pytest.mark.parametrize("recipe", ["fast", "best"])
@pytest.mark.parametrize(
    "flags",
    [
        "model.frozen=10",
        "model.frozen=4 model.attention_layers=2,4",
        "train.map_weight=2",
        "data.flips=both",
        "model.mirror=true data.flips=none",
        "real.image_size=140 data.image_size=70",
        "synthetic.image_size=70 data.path=mine",
    ],
)
def test_what_solving_would_ignore_is_refused(train, recipe, flags, capsys):
    assert train(recipe, flags) == 2
    assert f"config.{flags.split('=')[0]} would have no effect" in capsys.readouterr().err


@pytest.mark.parametrize(
    "flags",
    [
        "model.frozen=6 train.epochs=3 data.flips=both",
        "model.members= train.epochs=3",
        "model.frozen=12",
        "model.backbone=resnet18 train.epochs=3",
        "model.backbone=resnet18 model.frozen=4",
        "model.weights=random model.frozen=10",
        "train.map_weight=0",
    ],
)
def test_what_has_an_effect_is_accepted(train, flags):
    assert train("best", flags) == 0


def test_a_begun_run_resumes_by_its_own_command(train, tmp_path):
    samples.write(tmp_path / "config.json", {})
    assert train("fast", "model.frozen=10", f"--workdir={tmp_path}") == 0


def settings(**fields):
    config = overridden(attnjax.get_config("best"), fields.items())
    return resolve(config, REGISTRY["dinov2_small"])


def test_python_cannot_drop_a_block_either_but_a_stored_config_keeps_its_layers():
    with pytest.raises(attnjax.InputError, match="frozen would have no effect"):
        settings(**{"model.frozen": "10"})
    stored = {"model.frozen": "10", "model.attention_layers": "6,8,10", "model.context_layers": "3"}
    assert settings(**stored).architecture.context_layers == (3,)


def test_with_no_tolerated_miss_nothing_is_ruled_out(kinds, tmp_path):
    config = samples.ensemble_config(kinds, data__severe_classes="red", train__tolerated_miss=0)
    model = attnjax.load(attnjax.train(config, tmp_path).workdir)
    assert model.rule_out > 1
    assert "cleared only if" not in (tmp_path / "model-card.md").read_text()
