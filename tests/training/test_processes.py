"""Real processes and real signals. Each child has one device."""

import re
import shutil
import signal
import socket
import struct
import time

import pytest
from tensorboardX.proto.event_pb2 import Event

import attnjax
from attnjax import runs
from attnjax.config import recipes
from tests.samples import (
    ensemble_config,
    finish,
    launch,
    tiny_config,
    tiny_flags,
    wait_for,
    weights_of,
)

EPOCHS = 9


def flags(data, workdir, **overrides):
    return [*tiny_flags(data, train__epochs=EPOCHS, **overrides), f"--workdir={workdir}"]


def pair(*arguments, own=((), ())):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"--coordinator=127.0.0.1:{probe.getsockname()[1]}"
    shared = [*arguments, address, "--process-count=2"]
    return [launch(*shared, *own[n], f"--process-id={n}") for n in (0, 1)]


def first_losses(workdir):
    content, losses = min(workdir.glob("tensorboard/events*")).read_bytes(), []
    while len(losses) < 3:
        (size,) = struct.unpack("<Q", content[:8])
        values = Event.FromString(content[12 : 12 + size]).summary.value
        losses += [value.simple_value for value in values if value.tag == "train/loss"]
        content = content[16 + size :]
    return losses


@pytest.fixture(scope="module")
def undisturbed(data, once):
    return once("undisturbed", lambda workdir: finish(launch(*flags(data, workdir))))


@pytest.mark.slow
def test_signals_and_a_kill_in_mid_save_change_no_bit(data, undisturbed, tmp_path):
    for number in (signal.SIGTERM, signal.SIGINT):
        wait_for(process := launch(*flags(data, tmp_path)), "Epoch ")
        process.send_signal(number)
        step = re.search(r"saved at step (\d+)", finish(process, 128 + number))[1]
        assert (tmp_path / "checkpoints" / step).is_dir()

    process = launch(*flags(data, tmp_path, train__checkpoint_minutes=0))
    wait_for(process, f"Resuming from step {step}.")
    while process.poll() is None and not (tmp_path / "checkpoints/partial").exists():
        time.sleep(0.001)
    process.kill()
    finish(process, -signal.SIGKILL)
    finish(launch(*flags(data, tmp_path)))
    assert weights_of(tmp_path) == weights_of(undisturbed)


@pytest.mark.slow
def test_two_processes_match_one_and_survive_a_death(data, undisturbed, tmp_path):
    leader, follower = pair(*flags(data, workdir := tmp_path / "run"))
    wait_for(leader, "Epoch 2/")
    follower.kill()
    killed_at = time.monotonic()
    finish(follower, -signal.SIGKILL)
    assert leader.wait(60) != 0
    assert time.monotonic() - killed_at < 60
    leader.communicate()
    assert first_losses(workdir) == pytest.approx(first_losses(undisturbed), abs=1e-5)

    # Its checkpoint resumes on two processes, and on the four devices of this one.
    copy = shutil.copytree(workdir, tmp_path / "copy")
    outputs = list(map(finish, pair(*flags(data, workdir))))
    assert "Resuming from step" in outputs[0]
    assert "Results on 24 test images" in outputs[0]
    assert "Epoch" not in outputs[1]
    run = attnjax.train(tiny_config(data, train__epochs=EPOCHS), copy)
    assert run.metrics["test"]["accuracy"]["value"] >= 0.9


@pytest.mark.slow
def test_a_checkpoint_of_four_devices_resumes_on_whichever_of_two_hosts_holds_it(
    data, run, tmp_path
):
    workdir = shutil.copytree(run.workdir, tmp_path / "run")
    for name in ("model", "checkpoints/24"):
        shutil.rmtree(workdir / name)
    disks = [f"--workdir={tmp_path / 'empty'}"], [f"--workdir={workdir}"]
    outputs = list(map(finish, pair(*tiny_flags(data), own=disks)))
    assert "Resuming from step 18" in outputs[1]
    assert re.search(r"Devices on \S+: \S+ \S+\n", outputs[1])
    assert (workdir / "checkpoints/24").is_dir()
    assert not (tmp_path / "empty").exists()
    # Each validation image counted once, though two processes shared them.
    ours, theirs = (runs.read_history(w)[-1] for w in (workdir, run.workdir))
    assert ours == pytest.approx(theirs, abs=2e-3)


@pytest.mark.slow
def test_two_processes_share_the_encoding_and_solve_the_same_model(kinds, tmp_path, monkeypatch):
    recipes.write_config(ensemble_config(kinds), file := tmp_path / "config.json")
    monkeypatch.setenv("ATTNJAX_CACHE", str(tmp_path / "cache-of-one"))
    alone = finish(launch(f"--config={file}", f"--workdir={tmp_path / 'one'}"))
    monkeypatch.setenv("ATTNJAX_CACHE", str(tmp_path / "cache-of-two"))
    leader, _ = map(finish, pair(f"--config={file}", f"--workdir={tmp_path / 'two'}"))
    assert "Features of 72 images are ready; 0" in alone
    assert "Features of 36 images are ready; 0" in leader
    assert weights_of(tmp_path / "two") == weights_of(tmp_path / "one")


def test_an_error_in_the_pipeline_ends_the_process(data, tmp_path):
    copy = shutil.copytree(data, tmp_path / "data")
    process = launch(*flags(copy, tmp_path / "run", data__memory_cache_mb=0))
    wait_for(process, "Found a manifest")
    next(copy.glob("*/*-003.png")).unlink()
    output = finish(process, 2)
    assert "-003.png: no such file" in output
    assert "Traceback" not in output
