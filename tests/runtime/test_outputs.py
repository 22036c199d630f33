import pytest

from attnjax import InputError
from attnjax.runtime import outputs
from tests.samples import write


def produce(folder, contents):
    with outputs.renewed(folder, contents) as output:
        for name, content in contents.items():
            output.claim(name).write_text(content)


def visible(folder):
    files = (file for file in folder.rglob("[!.]*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_text() for file in files}


def test_earlier_results_move_aside_only_if_they_differ(tmp_path, capsys):
    write(tmp_path / "more/notes.txt", "mine")
    for contents in ({"a": "1", "more/b": "1"}, {"a": "2"}, {"a": "2"}, {"a": "3"}):
        produce(tmp_path, contents)
    assert visible(tmp_path) == {
        "a": "3",
        "more/notes.txt": "mine",
        "earlier-1/a": "1",
        "earlier-1/more/b": "1",
        "earlier-2/a": "2",
    }
    assert capsys.readouterr().out.count(str(tmp_path / "earlier-")) == 2


def test_a_failure_leaves_the_earlier_results_as_they_were(tmp_path):
    produce(tmp_path, {"a": "whole", "more/b": "whole"})
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(KeyboardInterrupt), outputs.renewed(tmp_path, ["a"]) as output:
        output.claim("a").write_text("half")
        output.claim("new/c").write_text("half")
        raise KeyboardInterrupt
    assert sorted(tmp_path.rglob("*")) == before
    assert visible(tmp_path) == {"a": "whole", "more/b": "whole"}
    assert outputs.own_files(tmp_path) == ["a", "more/b"]


def test_a_users_file_with_a_results_name_is_refused(tmp_path):
    write(tmp_path / "predictions.csv", "my,own")
    with pytest.raises(InputError, match=r"predictions\.csv, which attnjax did not write"):
        produce(tmp_path, {"predictions.csv": "new"})
    assert visible(tmp_path) == {"predictions.csv": "my,own"}
