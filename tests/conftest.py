import functools
import gc
import importlib.metadata
import os
import tempfile
from pathlib import Path

import pytest

os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ["NO_GCE_CHECK"] = "true"
# Each worker has one core, and threads that spin for a second one waste most of it.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
# Every process shares every compiled program, however small.
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
# The programs are tiny, so compiling them is most of their time.
if "XLA_FLAGS" not in os.environ:
    _flags = "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"
    if importlib.metadata.version("jaxlib").startswith("0.10."):  # Later ones may refuse the flag.
        _flags += " --xla_cpu_use_fusion_emitters=false"
    os.environ["XLA_FLAGS"] = _flags
# The first process makes the cache; pytest's workers and the tests' children inherit it.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="attnjax-tests-")
    os.environ["ATTNJAX_CACHE"] = _cache.name

import filelock
import jax

import attnjax
from attnjax import runs
from attnjax.evaluation import gallery
from attnjax.runtime import allocator
from attnjax.solving import outlines
from tests import samples

CACHE = Path(os.environ["ATTNJAX_CACHE"])

# In this process everything is sharded four ways. Child processes have one device.
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_compilation_cache_dir", str(CACHE / "compiled"))
jax.config.update("jax_numpy_rank_promotion", "raise")
allocator.tune(for_jax=False)
gc.set_threshold(50_000)  # As the command line does.
# Unoptimised steps are slow. Only the decoder's own test takes more.
outlines.fit_decoder = functools.partial(outlines.fit_decoder, most_steps=10)


@pytest.fixture(autouse=True)
def brief_reports(monkeypatch, request):
    """Pictures take seconds a report, so only the shared runs and a few tests draw them all,
    and measure a learning curve.

    Only tests of the data make the audit's slow search for shortcuts.
    """
    if not request.node.get_closest_marker("whole_report"):
        monkeypatch.setattr("attnjax.workflows.reporting.draw_charts", lambda *_: {})
        monkeypatch.setattr("attnjax.workflows.fitting.learning_curve._measured", lambda *_: {})
        for draw in (gallery.gallery, gallery.outline_gallery):
            few = functools.partial(draw, most=1)
            monkeypatch.setattr(f"attnjax.workflows.reporting.{draw.__name__}", few)
    if "data" not in request.path.parts[-3:-1] and request.path.name != "test_check.py":
        monkeypatch.setattr("attnjax.data.dataset.Dataset.shortcuts", lambda *_: [])


@pytest.fixture
def shared():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real images in ../shared/data are absent")
    return folder


@pytest.fixture(scope="session")
def once():
    """`once(name, make)` is a folder that `make(folder)` filled, in whichever worker came first."""

    def folder(name, make):
        path = CACHE / "fixtures" / name
        with filelock.FileLock(f"{path}.lock"):
            if not (done := Path(f"{path}.done")).exists():
                make(path)
                done.touch()
        return path

    return folder


@pytest.fixture(scope="session")
def data(once):
    return once("spots", samples.spots)


@pytest.fixture(scope="session")
def run(data, once):
    """A finished run that tests may read, and must not change."""
    return runs.finished(once("run", lambda path: attnjax.train(samples.tiny_config(data), path)))


@pytest.fixture(scope="session")
def kinds(once):
    return once("kinds", samples.two_kinds)


@pytest.fixture(scope="session")
def cv_run(kinds, once):
    """A finished run of all members on stored features. Tests must not change it."""
    return runs.finished(
        once(
            "cv",
            lambda path: attnjax.train(
                samples.ensemble_config(kinds, data__severe_classes="red"), path
            ),
        )
    )


@pytest.fixture(scope="session")
def cases(once):
    return once("cases", samples.whole_cases)


@pytest.fixture(scope="session")
def case_run(cases, once):
    """A finished run with inputs, a target and close calls. Tests must not change it."""
    columns = {"data.inputs": "smoker,age,ward", "data.targets": "bar"}
    config = samples.ensemble_config(cases, train__tolerated_error=0.01, **columns)
    return runs.finished(once("case", lambda path: attnjax.train(config, path)))


@pytest.fixture(scope="session")
def exams(once):
    return once("exams", samples.exams)


@pytest.fixture(scope="session")
def exam_run(exams, once):
    """A finished run on exams of several slices. Tests must not change it."""
    return runs.finished(
        once("exam", lambda path: attnjax.train(samples.ensemble_config(exams), path))
    )


@pytest.fixture(scope="session")
def findings(once):
    return once("findings", samples.findings)


@pytest.fixture(scope="session")
def findings_run(findings, once):
    """A finished run on three findings, of which Mass is severe. Tests must not change it."""
    more = {
        "data.multilabel": True,
        "data.severe_classes": "Mass",
        "model.members": "attention,locator",
    }
    config = samples.ensemble_config(findings, **more)
    return runs.finished(once("multilabel", lambda path: attnjax.train(config, path)))


@pytest.fixture
def shallow_densenet(monkeypatch):
    """One layer a block: the same wiring, at a tenth of the time to compile."""
    monkeypatch.setattr("attnjax.nn.backbones.densenet.LAYERS", (1, 1, 1, 1))
