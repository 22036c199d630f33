import chex
import contenders
import jax
import optax

from attnjax.nn import VGG, Batch, GuidedAttention, initial_state, make_step, weights
from attnjax.runtime import sharding


def test_chunks_on_four_devices_give_the_update_of_a_whole_batch_on_one():
    batch = Batch(*contenders.example_batch(8, 24))
    update = optax.sgd(1.0)

    def run(devices, chunk):
        # One map is read from a frozen layer, and the gradient of the other passes a pooling.
        network = GuidedAttention(3, VGG(widths=(4, 4, 4), chunk=chunk), frozen=1, layers=(1, 3))
        initial = initial_state(network, weights.random_variables(network, 8, seed=0), update)
        step = make_step(network, update, mesh=sharding.data_mesh(devices))
        compiled = step.lower(initial, batch).compile()
        return compiled.as_text(), jax.device_get(compiled(initial, batch))

    whole, expected = run(jax.devices()[:1], chunk=24)
    chunked, found = run(jax.devices(), chunk=2)
    chex.assert_trees_all_close(found, expected, atol=1e-5)
    loop = '"known_trip_count":{"n":"3"}'
    assert (loop in whole, loop in chunked) == (False, True)
    assert not any(move in chunked for move in ("all-gather", "all-to-all", "collective-permute"))
