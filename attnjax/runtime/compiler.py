"""`jax.jit` for programs that run briefly, so that compiling them is much of their time."""

import functools
from collections.abc import Callable
from typing import Any

import jax


class Jitted:
    """It cannot be called within another jitted function, and waits to learn the backend."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        self._function = function
        self._options = options

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._jitted(*arguments, **keywords)

    def lower(self, *arguments: Any, **keywords: Any) -> jax.stages.Lowered:
        return self._jitted.lower(*arguments, **keywords)

    @functools.cached_property
    def _jitted(self) -> Any:
        return jax.jit(self._function, compiler_options=_for_speed(), **self._options)


def jit(static: int) -> Callable[[Callable[..., Any]], Jitted]:
    """A decorator, for a function with so many static arguments at its start."""
    return functools.partial(Jitted, static_argnums=tuple(range(static)))


def _for_speed() -> dict[str, Any]:
    """XLA's older emitters compile in less than half the time, and their code is no slower."""
    has_them = jax.default_backend() == "cpu" and jax.__version__.startswith("0.10.")
    return {"xla_cpu_use_fusion_emitters": False} if has_them else {}
