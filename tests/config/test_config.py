import dataclasses

import pytest

import attnjax
from attnjax.config import recipes
from attnjax.config.flags import overridden
from attnjax.config.schema import flatten
from attnjax.errors import require
from attnjax.nn.factory import settle
from attnjax.workflows.announcing import announce
from tests.samples import ROOT, command


@pytest.mark.parametrize(
    ("recipe", "expected"), [("tala", (128, 60, 8)), ("guided", (224, 100, 128))]
)
def test_real_data_gets_the_papers_settings(recipe, expected):
    config = attnjax.get_config(recipe)
    config.data.path = "somewhere"
    settings, _ = settle(config)
    size, training = settings.architecture.image_size, settings.training
    assert (size, training.epochs, training.batch_size) == expected


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("data.field_of_view", "full", ("horizontal", 14)),
        ("data.field_of_view", "circle", ("both", 180)),
        ("data.flips", "both", ("both", 180)),
        ("data.rotation", "0", ("horizontal", 0)),
    ],
)
def test_only_images_without_an_up_are_turned_upside_down(name, text, expected):
    found = settle(overridden(attnjax.get_config("tala"), [(name, text)]))[0].data.augmentation
    assert (found.flips, found.rotation) == expected


def test_images_that_must_not_be_flipped_are_not_mirrored():
    config = attnjax.get_config("best")
    config.model.mirror = True
    assert settle(config)[0].architecture.mirror
    config.data.flips = "none"
    assert not settle(config)[0].architecture.mirror


def test_the_synthetic_set_says_what_it_shortens_and_flags_win(tmp_path, capsys):
    config = attnjax.get_config("tala")
    config.train.epochs = 60
    announce(config, *settle(config), tmp_path)
    output = capsys.readouterr().out
    assert ("px instead of 128" in output, "epochs instead" in output) == (True, False)
    assert "60 epochs" in output


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("data.severity", "a, b c", ("a", "b c")),
        ("data.severity", "('a','b')", ("a", "b")),
        ("model.attention_layers", "[12,16]", (12, 16)),
        ("data.label_map", "0=no,1=yes", {"0": "no", "1": "yes"}),
        ("data.label_map", "{0: 'no'}", {"0": "no"}),
        ("data.skip_unreadable", "True", True),
        ("train.learning_rate", "1e-3", 0.001),
        ("train.epochs", "None", None),
    ],
)
def test_flags_are_typed_and_survive_config_json(name, text, value, tmp_path):
    config = overridden(attnjax.get_config("guided"), [(name, text)])
    recipes.write_config(config, tmp_path / "config.json")
    assert flatten(attnjax.get_config(tmp_path / "config.json"))[name] == value


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config=talla", "Did you mean tala?"),
        ("--config.train.epoch=3", "Did you mean epochs?"),
        ("--config.train.epochs=2.5", "must be a whole number"),
        ("--config.train.batch_size=1", "at least 2"),
        ("--config.data.rotation=200", "config.data.rotation is 200.0; it must be from 0 to 180."),
        ("--config.data.fold=1", "config.data.fold is 1; it must be from 0 to 0."),
        ("--config.data.skip_unreadable=maybe", "must be true or false"),
        ("--config.data.label_map=a", "must be a mapping"),
        ("--config.model.attention_layers=a", "must be a list"),
        ("--config.trian.epochs=3", "Did you mean train?"),
        ("--config.train.learning_rate=nan", "finite number"),
        ("--config.data.flips=up", "Choose from: none, horizontal, both"),
        ("--config.model.backbone=vgg19", "needs config.model.backbone=densenet"),
        ("--config.model.backbone=vgg", "Choose from: vgg19, resnet18"),
        ("--config.data.path=nowhere", "nowhere: no such file"),
        ("--process-count", "expected one argument"),
    ],
)
def test_a_wrong_value_gets_one_line_and_exit_code_2(flag, message, tmp_path, capsys):
    assert command("train", "--config=tala", f"--workdir={tmp_path}/run", flag) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize("section", ["data", "model", "train", "real"])
def test_a_misspelt_field_is_refused_in_python(section):
    with pytest.raises(AttributeError, match="epoch"):
        getattr(attnjax.get_config("tala"), section).epoch = 3


def test_a_missing_extra_names_its_install_command():
    with pytest.raises(attnjax.InputError, match=r'pip install "\.\[all\]"'):
        require("a_module_that_is_absent", "Reading")


def test_the_docs_list_every_public_name_and_field():
    docs = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    names = [*flatten(attnjax.get_config("tala")), *attnjax.ops.__all__]
    assert [name for name in names if f"`{name}" not in docs] == []
    assert [name for name in attnjax.__all__ if f"attnjax.{name}" not in docs] == []


@pytest.mark.parametrize("recipe", sorted(file.stem for file in ROOT.glob("configs/*.py")))
def test_settings_are_frozen_hold_no_none_and_leave_the_config_alone(recipe):
    def check(piece):
        for name, value in vars(piece).items():
            assert value is not None, name
            with pytest.raises(dataclasses.FrozenInstanceError):
                setattr(piece, name, value)
            if dataclasses.is_dataclass(value):
                check(value)

    config = attnjax.get_config(recipe)
    settings, _ = settle(config)
    check(settings)
    assert settings.data.source.columns is not config.data.columns
    assert config == attnjax.get_config(recipe)
