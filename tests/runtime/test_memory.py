import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import attnjax
from attnjax.errors import InputError
from attnjax.model import batching
from attnjax.runtime import memory
from tests import samples


@functools.partial(jax.jit, static_argnums=0)
def hungry(repeats, weights, batch):
    """Sorting needs an example's 4 bytes × repeats all at once. It also gives the batch's size."""
    spread = batch[:, None] * weights * jnp.arange(repeats, dtype=jnp.float32)[None]
    return jnp.sort(spread)[:, -1] / (repeats - 1), jnp.full(len(batch), len(batch))


def too_much(*_):
    return jax.jit(lambda x: jnp.broadcast_to(x, (2**46,)))(1.0).block_until_ready()


@pytest.mark.parametrize(
    ("limit", "repeats", "per_device"),
    [(None, 1000, 8), (10**6, 1000, 8), (40_000, 1000, 4), (40_000, 2000, 2), (1, 1000, 1)],
)
def test_the_batch_fits_the_work_and_the_device(limit, repeats, per_device, monkeypatch):
    monkeypatch.setattr(jax.Device, "memory_stats", lambda _: {"bytes_limit": limit})
    function = functools.partial(hungry, repeats, batching.on_devices(np.float32(2)))
    devices, items = jax.local_device_count(), enumerate(np.arange(11, dtype=np.float32))
    tags, results = zip(*batching.batched(function, items, 8 * devices), strict=True)
    doubled, sizes = zip(*results, strict=True)
    np.testing.assert_allclose(doubled, 2 * np.array(tags), rtol=1e-6)
    assert (tags, set(map(int, sizes))) == (tuple(range(11)), {per_device * devices})


def test_running_out_while_predicting_gives_advice():
    with pytest.raises(InputError, match=r"out of memory on the \w+.* JAX_PLATFORMS=cpu"):
        list(batching.batched(functools.partial(too_much), [(0, np.zeros(1))], 4))


def test_running_out_while_training_gives_advice(data, tmp_path, monkeypatch):
    monkeypatch.setattr("attnjax.training.fit.make_step", lambda *_, **__: too_much)
    with pytest.raises(InputError, match=r"training at a batch of 8\..* config.train.batch_size"):
        attnjax.train(samples.tiny_config(data), tmp_path)


def test_other_errors_pass():
    with pytest.raises(ValueError, match=r"^shapes$"), memory.advising("testing", "Stop."):
        raise ValueError("shapes")
