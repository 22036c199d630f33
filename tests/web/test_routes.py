import hashlib
import io
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tarfile
import urllib.request

import numpy as np
import pytest
from PIL import Image

from attnjax import runs
from attnjax.data.images import polygons
from attnjax.review.corrections import image_id
from attnjax.review.workspace import Workspace
from attnjax.runtime import cache
from tests import samples
from tests.data.images.test_pixels import dicom
from tests.data.images.test_video import clip
from tests.samples import PLANTED, ROOT, rows


def upload(served, file, query=""):
    trial = served.client.post(f"/api/trials?name={file.name}&{query}", data=file.read_bytes()).json
    while trial["job"]["state"] == "running":
        trial = served.ask(f"trials/{trial['id']}")
    return trial


def download(served, path, file):
    file.write_bytes(served.client.get(f"/api/{path}").data)
    return file


def digests(folder):
    files = (f for f in folder.rglob("*") if f.is_file() and "review" not in f.parts)
    return {file: hashlib.sha256(file.read_bytes()).digest() for file in files}


def test_strangers_are_refused_on_every_route(served):
    image = served.images()[0]["id"]
    values = {"which": "own", "key": image, "number": 0, "name": "own", "filename": "main.js"}
    values["workspace"] = served.session.space.key
    adapter, stranger = served.app.url_map.bind(""), served.app.test_client()
    for rule in served.app.url_map.iter_rules():
        method = min(rule.methods - {"HEAD", "OPTIONS"})
        path = adapter.build(rule.endpoint, {k: values[k] for k in rule.arguments}, method)
        for query in ("", "?token=wrong", "?token=é"):
            assert stranger.open(path + query, method=method).status_code == 403
        for header in ("Origin", "http://localhost:9"), ("Sec-Fetch-Site", "same-site"):
            assert served.client.open(path, method=method, headers=[header]).status_code == 403
    foreign = stranger.get("/?token=the-token", headers={"Host": "clinic.example"})
    assert (foreign.status_code, foreign.headers.get("Set-Cookie")) == (403, None)
    tunnelled = stranger.get("/?token=the-token", headers={"Host": "localhost:9000"})
    assert "HttpOnly" in tunnelled.headers["Set-Cookie"]


def test_the_download_is_what_predict_writes(served, kinds, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = [
        samples.write(tmp_path / "=1-1.png", next(kinds.glob("*.png")).read_bytes()),
        samples.write(tmp_path / "IM1", dicom()),
        clip(tmp_path / "clip.mp4", 5),
    ]
    assert all(upload(served, file)["views"] for file in files)
    assert samples.command("predict", served.workdir, *(f.name for f in files), "--out=out") == 0
    found = rows(download(served, "trials/predictions.csv", tmp_path / "found.csv"))
    for ours, theirs in zip(found, rows(tmp_path / "out" / "predictions.csv"), strict=True):
        assert list(ours) == list(theirs)
        for name, value in theirs.items():
            assert ours[name] == value or float(ours[name]) == pytest.approx(float(value), abs=1e-6)
    served.ask("trials", "DELETE")
    assert not list(served.session.trials.folder.rglob("upload*"))
    served.ask("trials/predictions.csv", "GET", 400)


def test_bad_uploads_are_named_and_large_ones_refused_unread(served, tmp_path):
    error = upload(served, samples.write(tmp_path / "broken.png", b"no image"))["error"]
    assert "no image" in error and str(cache.folder("uploads")) not in error
    huge = {"CONTENT_LENGTH": str(2**40)}
    assert served.client.post("/api/trials", environ_overrides=huge).status_code == 413


def test_the_queue_holds_no_test_image_and_filters(served):
    data = runs.read_records(served.workdir)
    assert sorted(i["name"] for i in served.images()) == sorted(r.name for r in data.development)
    tested = {"id": image_id(data.part("test")[0]), "label": "red"}
    served.correct(tested, status=404)
    served.ask(f"own/images/{tested['id']}/picture", "GET", 404)
    found = served.images(query="label=red&column=site&value=south")
    wanted = [r for r in data.development if (r.label, r.metadata["site"]) == ("red", "South")]
    assert sorted(i["name"] for i in found) == sorted(r.name for r in wanted) != []


def test_a_correction_is_checked_and_never_overwritten_unseen(served):
    image = served.images()[0]
    for wrong in ({"label": "green"}, {"boxes": [[0, 0, 49, 9]]}, {"boxes": [[5, 5, 5, 9]]}):
        served.correct(image, status=400, **wrong)
    assert not served.session.space.folder.exists()
    first = served.correct(image, label="red", boxes=[[1, 2, 30, 40]])
    assert served.correct(image, label="red", boxes=[[1, 2, 30, 40]]) == first  # Sent again.
    assert served.correct(image, status=409, edit="other tab", label="blue") == first
    assert served.correct(image, edit="other tab", seen=1, label="blue")["revision"] == 2


def test_the_manifest_reads_back_with_the_corrections(served, tmp_path):
    changed, dropped = served.images(query="label=normal")[:2]
    served.correct(changed, label="red", boxes=[[1, 2, 30, 40], [3, 4, 5, 6]])
    served.correct(dropped, left_out=True)
    before = runs.read_records(served.workdir)
    after = samples.read(download(served, "own/manifest.csv", tmp_path / "manifest.csv"))
    found = {record.path.name: record for record in after.records}
    assert set(found) == {record.name for record in before.records} - {dropped["name"]}
    corrected = found.pop(changed["name"])
    assert (corrected.label, corrected.boxes) == ("red", ((1, 2, 30, 40), (3, 4, 5, 6)))
    for old in (record for record in before.records if record.name in found):
        new = found[old.name]
        assert (new.label, new.boxes, new.group) == (old.label, old.boxes, old.group)
        assert after.split[new.name] == before.split[old.name]
    assert {row["annotator"] for row in rows(tmp_path / "manifest.csv")} == {"", "Reviewer A"}


def test_retraining_is_scored_on_untouched_test_images(served, cv_run, kinds):
    before = digests(served.workdir) | digests(kinds)
    for image in served.images(query="label=blue")[:12]:
        served.correct(image, label="red")
    served.ask("training", "POST")
    state = served.settle()
    assert state["jobs"]["training"]["error"] == ""
    (made,) = state["runs"]
    figures = {row["title"]: row for row in made["rows"]}["Accuracy"]
    new = runs.finished(served.workdir / "review" / made["name"])
    assert figures["before"] == pytest.approx(cv_run.metrics["test"]["accuracy"])
    assert figures["after"] == pytest.approx(new.metrics["test"]["accuracy"])
    tests = (runs.read_records(run.workdir).part("test") for run in (cv_run, new))
    then, now = ({(r.digest, r.label, r.boxes) for r in part} for part in tests)
    assert then == now
    assert sum(r.label == "blue" for r in runs.read_records(new.workdir).development) == 12
    assert digests(served.workdir) | digests(kinds) == before


@pytest.mark.slow
def test_one_retraining_learns_at_home_and_at_the_new_site(served, tmp_path):
    new = samples.two_kinds(tmp_path / "new", count=24, first_seed=501, tint=40)
    truth = {row["image"]: row["label"] for row in rows(new / "manifest.csv")}
    served.ask("new/folder", "PUT", path=str(new))
    served.settle()
    served.correct(served.images()[0], left_out=True)
    for image in served.images("new"):
        served.correct(image, "new", label=truth[image["name"]])
    served.ask("training", "POST")
    made = [(run["name"], run["base"], run["against"]) for run in served.settle()["runs"]]
    assert made == [("adapted-1", "retrained-1", "")]

    served.ask("model", "PUT", name="adapted-1")
    served.ask("new/folder", "DELETE")
    served.ask("training", "POST")
    card, first = served.settle()["runs"]
    assert "The model in use is adapted to a new folder, and this one is not." in card["warnings"]
    assert [row["before"]["value"] for row in card["rows"]] == pytest.approx(
        [row["after"]["value"] for row in first["rows"]]
    )
    assert card["omissions"][-1]["names"] == sorted(truth)


@pytest.mark.slow
def test_a_folder_without_labels_names_what_was_passed_over(served, tmp_path):
    new = samples.two_kinds(tmp_path / "new", count=30, first_seed=501)
    (new / "manifest.csv").unlink()
    clip(new / "clip.mp4", 3)
    Image.new("RGB", (48, 40), "white").save(new / "white.png")
    served.ask("new/folder", "PUT", path=str(new))
    served.settle()
    served.ask("training", "POST")
    (card,) = served.settle()["runs"]
    assert sorted(each["names"] for each in card["omissions"]) == [["clip.mp4"], ["white.png"]]

    for file in sorted(new.glob("*.png"))[3:]:  # Too few are left to adapt to.
        file.unlink()
    served.ask("new/scoring", "POST")
    served.settle()
    served.ask("model", "PUT", name="adapted-1")
    served.settle()
    served.correct(served.images()[0], left_out=True)
    served.ask("training", "POST")
    card, _ = served.settle()["runs"]
    assert card["name"] == "retrained-1" and "could not be adapted" in str(card["warnings"])


def test_clicks_add_to_an_outline_and_take_from_it(served):
    image = served.ask(f"own/images/{served.images(query='label=red')[0]['id']}")
    (left, top, right, bottom), route = image["boxes"][0], f"own/images/{image['id']}/outline"
    middle, far = ((left + right) / 2, (top + bottom) / 2), (2 if left > 20 else 45, 2)

    def covered(*clicks):
        mask = polygons.drawn(served.ask(route, "POST", clicks=clicks)["outlines"], (48, 40))
        return [bool(mask[int(y), int(x)]) for x, y in (middle, far)]

    assert covered((*middle, True)) == [True, False]
    assert covered((*middle, True), (*far, True)) == [True, True]
    assert covered((*far, True), (*middle, False)) == [False, True]
    for wrong in ([], [[49, 0, True]], [["x"]]):
        served.ask(route, "POST", 400, clicks=wrong)


def test_a_cancelled_retraining_leaves_no_run(served):
    served.ask("training", "POST")
    served.ask("jobs/training", "DELETE")
    state = served.settle()
    assert (state["jobs"]["training"]["state"], state["runs"]) == ("cancelled", [])
    assert not list(served.workdir.glob("review/retrained*"))


def test_a_bare_model_adapts_to_a_new_folder(serve, cv_run, tmp_path):
    served = serve(cv_run.workdir / "model")
    assert "records.json" in served.ask("own/images", "GET", 400)["error"]
    new = samples.two_kinds(tmp_path / "new", count=24, first_seed=500, tint=40)
    truth = {row["image"]: row["label"] for row in rows(new / "manifest.csv")}
    (new / "manifest.csv").unlink()
    samples.write(new / "broken.png", b"no image")
    served.ask("new/folder", "PUT", path=f'"{new}" ')
    assert "broken.png" in str(served.settle()["collections"]["new"]["notes"])
    for image in served.images("new"):
        served.correct(image, "new", label=truth[image["name"]])
    served.ask("training", "POST")
    state = served.settle()
    assert state["jobs"]["training"]["error"] == ""
    assert [(made["name"], bool(made["rows"])) for made in state["runs"]] == [("adapted-1", True)]
    assert sorted(os.listdir(served.workdir)) == sorted(os.listdir(cv_run.workdir / "model"))
    served.ask("model", "PUT", name="adapted-1")
    assert serve(served.workdir).ask("state")["model"] == "adapted-1"

    # The next is compared with this one, as it scored each image without having learned from it.
    relabelled = served.images("new", "label=blue")[0]
    served.correct(relabelled, "new", seen=1, edit="second", label="normal")
    truth[relabelled["name"]] = "normal"
    served.ask("training", "POST")
    again, _ = served.settle()["runs"]
    (accuracy,) = (row for row in again["rows"] if row["title"] == "Accuracy")
    for side, name in ("before", "adapted-1"), ("after", "adapted-2"):
        scored = rows(served.session.space.path(name) / "cv_predictions.csv")
        expected = np.mean([row["predicted"] == truth[row["image"]] for row in scored])
        assert accuracy[side]["value"] == pytest.approx(expected)


def test_release_1_is_served_after_its_data_has_moved(serve, tmp_path):
    with tarfile.open(ROOT / "tests/fixtures/release-1/runs.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    served = serve(tmp_path / "vgg")
    assert "no longer in" in served.ask("state")["lacking"]
    assert upload(served, next((tmp_path / "data").glob("*.png")))["decisions"]
    served.ask("own/folder", "PUT", 400, path=str(tmp_path / "vgg"))
    served.ask("own/folder", "PUT", path=str(tmp_path / "data"))
    assert served.settle()["collections"]["own"]["images"] == len(served.images()) > 0
    assert served.ask(f"own/images/{served.images()[0]['id']}")["heat"]


def test_a_picture_is_upright_and_bare(served, tmp_path):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x013B: PLANTED})
    file = samples.image(tmp_path / "new" / "turned.jpg", exif=exif)
    served.ask("new/folder", "PUT", path=str(file.parent))
    served.settle()
    path = f"new/images/{served.images('new')[0]['id']}"
    content = served.client.get(f"/api/{path}/picture").data
    assert served.ask(path)["size"] == [40, 48] and PLANTED.encode() not in content
    expected = np.rot90(np.asarray(Image.open(file), int), -1)
    assert np.abs(np.asarray(Image.open(io.BytesIO(content))) - expected).mean() < 4
    samples.image(file, seed=1)
    assert "missing or changed" in served.ask(path)["error"]


def test_the_command_keeps_its_port_and_waits_for_no_browser(cv_run, tmp_path):
    workdir = shutil.copytree(cv_run.workdir, tmp_path / "run")
    abandoned = samples.write(cache.folder("uploads") / "killed" / ".lock", "").parent
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    samples.write(cache.folder("ports") / Workspace(workdir).key, str(port))
    # Like a text browser, it stays until the server has gone.
    browser = samples.write(
        tmp_path / "browser",
        "#!/bin/sh\nexec >/dev/null 2>&1\nwhile kill -0 $PPID; do sleep 0.1; done",
    )
    browser.chmod(0o700)
    process = subprocess.Popen(
        [sys.executable, "-m", "attnjax", "serve", workdir],
        env=os.environ | {"BROWSER": str(browser)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    try:
        link = re.search(
            rf"http://127\.0\.0\.1:{port}/\?token=[\w-]{{43}}$", process.stdout.readline()
        )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert b"not a medical device" in direct.open(link[0], timeout=30).read()
    finally:
        process.send_signal(signal.SIGTERM)
        samples.finish(process)
    assert not abandoned.exists()
