"""The ops import jaxtyping only for type checkers, so their shapes are enforced here."""

import importlib
import inspect
import pkgutil
import types
from collections.abc import Callable

import jax
import jaxtyping
import numpy as np
import pytest
from beartype import beartype

from attnjax import ops

FUNCTIONS = {
    name: function
    for module in pkgutil.iter_modules(ops.__path__, "attnjax.ops.")
    for name, function in vars(importlib.import_module(module.name)).items()
    if inspect.isfunction(function) and "Float[" in str(function.__annotations__)
}
# No two axes are as long, so that a swap cannot pass.
LENGTHS = {"h": 5, "w": 7, "c": 6, "H": 10, "W": 14, "n": 9, "d": 3, "p": 8, "q": 11, "4": 4}
OTHERS = {"shape": (5, 7), "grid": ops.gaussian_grid, "positions": jax.numpy.zeros(8), "size": 12}


def check(function):
    """Traces the function on arrays of its annotated shapes, with every annotation enforced."""
    names = vars(jaxtyping) | {n: getattr(jaxtyping, n) for n in ("Array", "ArrayLike", "Float")}
    hints = inspect.get_annotations(function, locals=names | {"Callable": Callable}, eval_str=True)
    arguments = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.annotation.startswith("Float["):
            axes = parameter.annotation.split("'")[1].split()
            arguments[name] = np.ones([LENGTHS[axis] for axis in axes], np.float32)
        elif parameter.default is parameter.empty:
            arguments[name] = OTHERS[name]
    copy = types.FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    copy.__kwdefaults__, copy.__annotations__ = function.__kwdefaults__, hints
    return jax.eval_shape(lambda: jaxtyping.jaxtyped(typechecker=beartype)(copy)(**arguments))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_an_op_keeps_to_its_shapes(name):
    assert jax.tree.leaves(check(FUNCTIONS[name]))


def test_a_wrong_annotation_would_be_caught(monkeypatch):
    monkeypatch.setitem(ops.channel_max_attention.__annotations__, "return", "Float[Array, 'w h']")
    with pytest.raises(jaxtyping.TypeCheckError):
        check(ops.channel_max_attention)


@pytest.mark.parametrize("name", ops.__all__)
def test_a_public_op_has_shapes_and_an_example(name):
    assert ">>>" in FUNCTIONS[name].__doc__  # pytest runs it as a doctest.
