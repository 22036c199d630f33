import jax
import jax.numpy as jnp
import numpy as np
import pytest

from attnjax.runtime import traces


@pytest.fixture
def traced(tmp_path, monkeypatch):
    """What has been traced. Each call of the result stands for a new process, with one device."""
    monkeypatch.setenv("ATTNJAX_CACHE", str(tmp_path))
    monkeypatch.setattr("jax.device_count", lambda: 1)
    traces.enable()

    def power(exponent, tree, *, sign=1):
        run.seen.append(exponent)
        return {"y": sign * tree["x"] ** exponent}

    def run(exponent, x, **options):
        return traces.jit(power, static=1, names=("sign",))(exponent, {"x": x}, **options)["y"]

    run.seen = []
    yield run
    traces.enable(limit=0)


def test_a_program_is_traced_once_for_all_that_shapes_it(traced):
    x = jnp.arange(3.0)
    for _ in range(2):
        np.testing.assert_array_equal(traced(2, x), [0, 1, 4])
        np.testing.assert_array_equal(traced(3, x), [0, 1, 8])
        np.testing.assert_array_equal(traced(2, x, sign=-1), [0, -1, -4])
        np.testing.assert_array_equal(traced(2, x[1:]), [1, 4])
        with jax.default_matmul_precision("highest"):
            traced(2, x)
        assert traced.seen == [2, 3, 2, 2, 2]


def test_new_code_and_a_damaged_entry_are_traced_again(traced, tmp_path, monkeypatch):
    x = jnp.arange(3.0)
    traced(2, x)
    (entry,) = (tmp_path / "traced").iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    np.testing.assert_array_equal(traced(2, x), [0, 1, 4])
    monkeypatch.setattr("flax.__version__", "the next release")
    traced(2, x)
    assert traced.seen == [2, 2, 2]
