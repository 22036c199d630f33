"""Turns flags, JSON and Python values into what a dataclass's annotations ask for."""

import ast
import copy
import dataclasses
import math
import numbers
import os
import types
import typing
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeVar

from attnjax.errors import InputError, suggestion

T = TypeVar("T")
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_EXPECTED = {
    bool: "true or false",
    int: "a whole number",
    float: "a finite number",
    str: "text",
    tuple: "a list, such as a,b",
    dict: "a mapping, such as a=x,b=y",
}


def typed(kind: type[T], value: Any, name: str) -> T:
    """`value` as the dataclass `kind`, or an error that names the field at fault."""
    if isinstance(value, kind):
        value = {key: getattr(value, key) for key in typing.get_type_hints(kind)}
    if not isinstance(value, Mapping):
        raise InputError(f"{name} must be a {kind.__name__}, not {value!r}.")
    return kind(
        **{
            key: _convert(_annotation(kind, key, name), item, f"{name}.{key}")
            for key, item in value.items()
        }
    )


def overridden(config: T, overrides: Iterable[tuple[str, Any]]) -> T:
    """A copy with nested fields, such as `train.epochs`, set from values or from flags' text."""
    config = copy.deepcopy(config)
    for dotted, value in overrides:
        _assign(config, dotted, value, "config")
    return config


def _assign(target: Any, dotted: str, value: Any, name: str) -> None:
    key, _, rest = dotted.partition(".")
    kind, name = _annotation(type(target), key, name), f"{name}.{key}"
    if not rest:
        setattr(target, key, _convert(kind, value, name))
    elif dataclasses.is_dataclass(kind):
        _assign(getattr(target, key), rest, value, name)
    elif typing.get_origin(kind) is dict:
        getattr(target, key)[rest] = value
    else:
        raise InputError(f"{name} has no field {rest}.")


def _annotation(kind: type, key: str, name: str) -> Any:
    hints = typing.get_type_hints(kind)
    if key not in hints:
        raise InputError(f"{name}.{key} is not a setting. {suggestion(key, hints)}")
    return hints[key]


def _convert(kind: Any, value: Any, name: str) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return None if value in (None, "None") else _convert(arguments[0], value, name)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return typed(kind, value, name)
    if origin is Literal:
        if value not in arguments:
            raise InputError(f"{name} is {value!r}. Choose from: {', '.join(arguments)}.")
        return value
    try:
        if origin is tuple:
            return tuple(_scalar(arguments[0], item) for item in _items(value))
        if origin is dict:
            return {_scalar(str, key): _scalar(str, item) for key, item in _pairs(value)}
        return _scalar(kind, value)
    except (ValueError, TypeError, KeyError, SyntaxError):
        raise InputError(f"{name} is {value!r}; it must be {_EXPECTED[origin or kind]}.") from None


def _scalar(kind: type, value: Any) -> Any:
    if kind is bool:
        return _BOOLEANS[str(value).lower()]
    if isinstance(value, bool):
        raise TypeError
    if kind is str:
        return str(value) if isinstance(value, numbers.Real) else os.fspath(value)
    if kind is int:
        return int(str(value))
    if not math.isfinite(float(value)):
        raise ValueError
    return float(value)


def _items(value: Any) -> list[Any]:
    if not isinstance(value, str):
        return list(value)
    if value[:1] + value[-1:] in ("()", "[]"):
        try:
            return list(ast.literal_eval(f"[{value[1:-1]}]"))
        except (ValueError, SyntaxError):  # The shell took the quotes.
            value = value[1:-1]
    return [item.strip() for item in value.split(",") if item.strip()]


def _pairs(value: Any) -> list[Any]:
    if isinstance(value, str) and not value.startswith("{"):
        return [[part.strip() for part in item.split("=", 1)] for item in _items(value)]
    return list(dict(ast.literal_eval(value) if isinstance(value, str) else value).items())
