import json
import shlex

from attnjax.config import recipes
from tests import samples
from tests.samples import command


def test_files_are_counted_and_the_printed_command_runs_as_it_is_pasted(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    samples.images(data := tmp_path / "Ann's $data", "a b/1.png", "c/2.png", "poster.png")
    recipes.write_config(samples.tiny_config(data), tmp_path / "my config.json")
    flags = ["--config=my config.json", "--config.data.label_map.a b=x y", "--json=check.json"]
    assert command("check", data, *flags) == 0
    printed = capsys.readouterr().out
    assert "Files: 2 used, 1 passed over (images outside the class folders: 1)." in printed
    assert json.loads((tmp_path / "check.json").read_text())["files"] == {
        "used": 2,
        "passed_over": {"images outside the class folders": 1},
    }

    asked = []
    monkeypatch.setattr("attnjax.train", lambda config, _: asked.append(config))
    assert command(*shlex.split(printed.splitlines()[-1])[1:]) == 0
    assert (asked[0].data.path, asked[0].data.label_map) == (str(data), {"a b": "x y"})
