import json
import shutil

import av
import numpy as np
import pytest
from PIL import Image

import attnjax
from attnjax.data.images import decode
from attnjax.decisions.labels import Labels
from attnjax.decisions.policy import Policy
from attnjax.decisions.rule import decide
from attnjax.model import batching, video
from attnjax.model.rows import peak_box
from tests import samples
from tests.samples import command, rows


def write_video(file, frames):
    with av.open(str(file), "w") as container:
        stream = container.add_stream("ffv1", rate=2)
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = 48, 40, "bgr0"
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())


def test_a_broken_file_gets_a_row_and_the_rest_are_scored(run, tmp_path, capsys):
    (folder := tmp_path / "photos").mkdir()
    pixels, box = samples.spot(1001)
    exif = Image.Exif()
    exif[0x013B] = samples.PLANTED
    Image.fromarray(pixels.repeat(20, 0).repeat(20, 1)).save(folder / "a.png", exif=exif)
    (folder / "b.jpg").write_bytes(b"broken")
    samples.image(folder / "c.png")
    out = tmp_path / "out"
    assert command("predict", run.workdir / "model", folder, "--overlays", f"--out={out}") == 1
    assert "b.jpg" in capsys.readouterr().err
    spot, broken, normal = rows(out / "predictions.csv")
    assert [row["predicted"] for row in (spot, broken, normal)] == ["spot", "", "normal"]
    assert (broken["p_spot"], bool(broken["error"])) == ("", True)
    assert box[0] < (int(spot["peak_xmin"]) + int(spot["peak_xmax"])) / 40 < box[2]
    assert Image.open(out / spot["overlay"]).size == (960, 800)
    assert samples.PLANTED.encode() not in (out / spot["overlay"]).read_bytes()


def test_a_video_gives_rows_findings_and_a_page(run, tmp_path):
    spots = {3, 4, 6, 20}
    frames = [samples.spot(n)[0] if n in spots else samples.noise(n) for n in range(40)]
    write_video(file := tmp_path / "<b>exam.mkv", frames)
    assert command("predict", run.workdir, file, f"--out={tmp_path}") == 0
    found = rows(tmp_path / "predictions.csv")
    assert [float(row["time"]) for row in found] == [n / 2 for n in range(40)]
    assert {int(row["frame"]) for row in found if row["finding"] == "1"} == spots
    findings = rows(tmp_path / "findings.csv")
    assert {(f["start_frame"], f["end_frame"]) for f in findings} == {("3", "6"), ("20", "20")}
    assert float(findings[0]["score"]) >= float(findings[1]["score"])
    page = (tmp_path / "review.html").read_text()
    assert (page.count("<img"), "&lt;b&gt;exam" in page) == (4, True)


def test_a_file_that_is_no_video_is_named(run, tmp_path):
    (file := tmp_path / "notes.mp4").write_text("not a video")
    assert command("predict", run.workdir, file, f"--out={tmp_path}") == 1
    assert "no readable video" in rows(tmp_path / "predictions.csv")[0]["error"]


@pytest.mark.parametrize("seed", range(5))
def test_only_the_best_findings_keep_a_picture(seed):
    labels = Labels(("normal", "spot"), ("normal",))
    scores = np.random.default_rng(seed).random(3000).round(3)
    made = decide(labels, Policy(threshold=0.9).cuts, np.c_[1 - scores, scores])
    review = video.Review("exam", labels)
    for frame in range(len(scores)):
        review.add(frame, batching.rows(made, frame), lambda frame=frame: frame)
    assert len(review.stretches) > 100
    assert review.pictures == {each.frame: each.frame for each in review.stretches[:50]}


def test_the_peak_box_holds_the_peaks_region_alone():
    attention = np.zeros((10, 10))
    attention[2:4, 5:8], attention[3, 6], attention[8, 0] = 0.6, 1, 0.9
    assert peak_box(attention, (200, 100)) == (100, 20, 160, 40)


def test_a_second_prediction_keeps_the_first_and_counts_its_files(run, tmp_path, capsys):
    samples.images(tmp_path, "p1/x.png", "p2/x.png", "p2/x_mask.png")
    mine = samples.write((out := tmp_path / "out") / "overlays/x.png", "mine")
    for patient in ("p1", "p2"):
        assert (
            command("predict", run.workdir, tmp_path / patient, "--overlays", f"--out={out}") == 0
        )
    printed = capsys.readouterr().out
    for words in ("Files: 1 used, 1 passed over", "x_mask.png", str(out / "earlier-1")):
        assert words in printed
    for folder, patient in ((out / "earlier-1", "p1"), (out, "p2")):
        (row,) = rows(folder / "predictions.csv")
        assert row["image"] == str(tmp_path / patient / "x.png")
        assert Image.open(folder / row["overlay"]).size == (48, 40)
    assert mine.read_text() == "mine"


def test_a_video_that_is_cut_short_is_scored_and_named(run, tmp_path, capsys):
    write_video(file := tmp_path / "exam.mkv", map(samples.noise, range(8)))
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    assert command("predict", run.workdir, file, f"--out={tmp_path}") == 1
    *scored, failure = rows(tmp_path / "predictions.csv")
    assert [row["predicted"] for row in scored] == ["normal"] * 3
    assert "cut short" in failure["error"]
    assert "exam.mkv: it is cut short" in capsys.readouterr().err


def test_a_model_decodes_as_it_was_trained_to(run, tmp_path):
    model = shutil.copytree(run.workdir / "model", tmp_path / "model")
    described = json.loads((model / "model.json").read_text())
    assert described["preprocessing"]["decoding"] == decode.VERSION
    described["preprocessing"]["decoding"] = 1
    samples.write(model / "model.json", described)
    values = samples.noise(0)[..., 0].astype(np.uint16) * 16
    values[0, :9] = 5000
    Image.fromarray(values).save(file := tmp_path / "deep.png")
    as_released = attnjax.load(run.workdir).predict((values / 257).round().astype(np.uint8))
    assert (attnjax.load(model).predict(file).probabilities == as_released.probabilities).all()
    assert (
        attnjax.load(run.workdir).predict(file).probabilities != as_released.probabilities
    ).any()
    assert command("predict", model, file, f"--out={tmp_path}") == 0
    (row,) = rows(tmp_path / "predictions.csv")
    assert float(row["p_spot"]) == pytest.approx(as_released.probabilities[0, 1])


def test_all_that_a_run_holds_is_for_its_owner_alone(run):
    paths = [run.workdir, *run.workdir.rglob("*")]
    assert [path for path in paths if path.stat().st_mode & 0o077] == []
