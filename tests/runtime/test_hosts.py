import os
import subprocess

import jax
import pytest

from attnjax import runs
from attnjax.runtime import hosts
from tests.samples import ROOT, write


def test_the_job_script_gives_its_task_every_gpu(tmp_path):
    srun = write(tmp_path / "srun", '#!/bin/sh\nprintf "%s\\n" "$JAX_LOCAL_DEVICE_IDS" "$@"')
    srun.chmod(0o755)
    job = {"SLURM_GPUS_ON_NODE": "3", "SLURM_CPUS_PER_TASK": "16"}
    job["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    command = ["bash", ROOT / "launch" / "slurm.sh", "--workdir=my run"]
    seen = subprocess.check_output(command, env=job, text=True).splitlines()
    assert (seen[0], seen[-3:]) == ("0,1,2", ["train", "--distributed", "--workdir=my run"])


@pytest.mark.parametrize(
    ("backend", "granted", "warning"),
    [
        ("gpu", 4, None),
        ("gpu", 6, "2 of its GPUs idle. Submit"),
        ("cpu", 2, "2 of its GPUs idle. Install"),
    ],
)
def test_idle_gpus_are_named(backend, granted, warning, monkeypatch):
    monkeypatch.setenv("SLURM_GPUS_ON_NODE", str(granted))
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    devices, *warnings = hosts.devices_in_use()
    assert devices.endswith(" ".join(map(str, jax.devices())))
    assert [warning in line for line in warnings] == [True] * bool(warning)


def test_the_run_that_got_furthest_ranks_highest(tmp_path):
    ranks = [runs.progress(tmp_path)]
    for name in ("config.json", "checkpoints/9/state", "checkpoints/10/state"):
        write(tmp_path / name, {})
        ranks.append(runs.progress(tmp_path))
    for name in ("model/model.json", "predictions.csv", "report.html", "metrics.json"):
        write(tmp_path / "finished" / name, {})
    ranks.append(runs.progress(tmp_path / "finished"))
    assert ranks == sorted(set(ranks))
