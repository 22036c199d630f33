import numpy as np
import pytest
from PIL import Image

from attnjax.runtime import outputs, storage
from attnjax.training import checkpoints
from tests import samples

ROWS = [{"image": f"{number}.png", "p": number / 1000} for number in range(1000)]


def write_picture(file):
    with storage.whole(file) as partial:
        Image.fromarray(samples.noise(0)).save(partial)


WRITERS = {
    "predictions.csv": lambda file: storage.write_csv(file, ROWS),
    "metrics.json": lambda file: storage.write_json(file, ROWS),
    "overlay.png": write_picture,
}


@pytest.mark.parametrize("name", WRITERS)
def test_what_is_made_is_private_and_a_users_folder_keeps_its_mode(name, tmp_path, exposed):
    (mine := tmp_path / "mine").mkdir(0o755)
    samples.write(mine / name, "earlier")
    storage.mark_output(mine / "new/out")
    for file in (mine / name, mine / "deep/er" / name):
        WRITERS[name](file)
    assert exposed(mine) == ["."]
    assert mine.stat().st_mode & 0o777 == 0o755


@pytest.mark.parametrize("name", WRITERS)
def test_a_full_disk_names_the_file_and_keeps_the_earlier_one(name, tmp_path, room_for):
    file = samples.write(tmp_path / name, "earlier")
    with pytest.raises(OSError) as failure, room_for(1000):
        WRITERS[name](file)
    assert failure.value.filename == str(file)
    assert [(each, each.read_text()) for each in tmp_path.iterdir()] == [(file, "earlier")]


def test_a_table_has_its_name_only_once_it_is_whole(tmp_path):
    with storage.csv_writer(file := tmp_path / "predictions.csv", ["image"]) as write:
        write(ROWS[0])
        assert not list(tmp_path.glob("[!.]*"))
    assert samples.rows(file) == [{"image": "0.png"}]


@pytest.mark.parametrize("room", [0, 1000])
def test_results_are_published_privately_and_all_or_none(room, tmp_path, room_for, exposed):
    draft, out = tmp_path / "draft", tmp_path / "out"
    for name in ("a.csv", "figures/b.png"):
        samples.write(draft / name, "first")
    outputs.publish(draft, out)
    before = {file: file.read_bytes() for file in out.rglob("*") if file.is_file()}
    samples.write(draft / "a.csv", "second")
    samples.write(draft / "figures/b.png", "second" * 1000)
    with pytest.raises(OSError), room_for(room):
        outputs.publish(draft, out)
    assert {file: file.read_bytes() for file in out.rglob("*") if file.is_file()} == before
    outputs.publish(draft, out)
    assert (out / "earlier-1/a.csv").read_text() == "first"
    assert exposed(out) == []


def test_checkpoints_are_private(tmp_path, exposed):
    saved = checkpoints.Checkpoints(tmp_path / "checkpoints")
    saved.save({"w": np.ones(3)}, checkpoints.Progress(step=1))
    assert exposed(tmp_path / "checkpoints") == []
