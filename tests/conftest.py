import os
import tempfile
from pathlib import Path

import pytest

os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ["NO_GCE_CHECK"] = "true"
# The first process makes the cache; pytest's workers and the tests' children inherit it.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="attnjax-tests-")
    os.environ["ATTNJAX_CACHE"] = _cache.name

import jax

import attnjax
from tests import samples

# In this process everything is sharded four ways. Child processes have one device.
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_compilation_cache_dir", f"{os.environ['ATTNJAX_CACHE']}/compiled")


@pytest.fixture
def shared():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real images in ../shared/data are absent")
    return folder


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return samples.spots(tmp_path_factory.mktemp("data") / "spots")


@pytest.fixture(scope="session")
def run(data, tmp_path_factory):
    """A finished run that tests may read, and must not change."""
    return attnjax.train(samples.tiny_config(data), tmp_path_factory.mktemp("runs") / "run")


@pytest.fixture
def shallow_densenet(monkeypatch):
    """One layer a block: the same wiring, at a tenth of the time to compile."""
    monkeypatch.setattr("attnjax.models.densenet._LAYERS", (1, 1, 1, 1))
