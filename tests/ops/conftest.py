import jax
import pytest


@pytest.fixture(autouse=True)
def strict_promotion():
    """For the ops alone: Optax and Flax mix dtypes themselves."""
    with jax.numpy_dtype_promotion("strict"):
        yield
