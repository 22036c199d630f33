"""Runs a traced program again, in the forms that jax2onnx converts well."""

from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.extend import core


def _layer_norm(x: Array, scale: Array, bias: Array, epsilon: float) -> Any:
    return nn.LayerNorm(float(epsilon)).apply({"params": {"scale": scale, "bias": bias}}, x)


def _attend(query: Array, key: Array, value: Array) -> Array:
    scores = jnp.matmul(query, jnp.transpose(key, (0, 1, 3, 2))) * query.shape[-1] ** -0.5
    return jnp.matmul(jax.nn.softmax(scores), value)


def _argsort(values: Array) -> Array:
    """Of a vector whose length is not known yet, which jax2onnx cannot sort. It counts instead."""
    places = jax.lax.cumsum(jax.lax.full_like(values, 1, jnp.float32)) - 1
    is_earlier = places[None] < places[:, None]
    comes_before = (values[None] < values[:, None]) | (
        (values[None] == values[:, None]) & is_earlier
    )
    ranks = comes_before.astype(jnp.float32).sum(axis=1)
    return ((ranks[None] == places[:, None]) * places[None]).sum(axis=1).astype(jnp.int32)


# The transformer's steps, by the calls that become MatMul, LayerNormalization, Gelu and Softmax.
# From their primitives would come Einsum and loose arithmetic, which no runtime fuses or quantises.
_STEPS: dict[str, Callable[..., Array]] = {
    "project": lambda x, kernel, bias: jnp.matmul(x, kernel) + bias,
    "layer_norm": _layer_norm,
    "gelu": lambda x: jax.nn.gelu(x, approximate=False),
    "attend": _attend,
    "argsort": _argsort,
}


def replay(program: core.ClosedJaxpr, inputs: Sequence[Any]) -> list[Any]:
    """Runs a traced program with its calls inlined, and with none of its CPU-only forms."""
    jaxpr = program.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*program.consts, *inputs], strict=True))

    def read(atoms: Sequence[Any]) -> list[Any]:
        return [atom.val if isinstance(atom, core.Literal) else values[atom] for atom in atoms]

    for equation in jaxpr.eqns:
        operands = read(equation.invars)
        params = equation.params
        if equation.primitive.name == "platform_index":
            results: list[Any] = [None]
        elif params.get("branches_platforms"):
            results = replay(params["branches"][-1], operands[1:])
        elif step := _STEPS.get(params.get("name")):
            results = [step(*operands)]
        elif inner := params.get("jaxpr") or params.get("call_jaxpr"):
            results = replay(inner, operands)
        else:
            result = equation.primitive.bind(*operands, **params)
            results = result if equation.primitive.multiple_results else [result]
        values.update(zip(equation.outvars, results, strict=True))
    return read(jaxpr.outvars)
