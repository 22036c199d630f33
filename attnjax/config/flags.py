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
from typing import Annotated, Any, Literal, TypeVar

import cattrs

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
        value = {key: getattr(value, key) for key in _hints(kind)}
    if not isinstance(value, Mapping):
        raise InputError(f"{name} must be a {kind.__name__}, not {value!r}.")
    return kind(**{key: _field(kind, key, item, name) for key, item in value.items()})


def overridden(config: T, overrides: Iterable[tuple[str, Any]]) -> T:
    """A copy with nested fields, such as `train.epochs`, set from values or from flags' text."""
    config = copy.deepcopy(config)
    for dotted, value in overrides:
        _assign(config, dotted, value, "config")
    return config


def _assign(target: Any, dotted: str, value: Any, name: str) -> None:
    key, _, rest = dotted.partition(".")
    if not rest or key not in _hints(type(target)):
        setattr(target, key, _field(type(target), key, value, name))
    elif dataclasses.is_dataclass(getattr(target, key)):
        _assign(getattr(target, key), rest, value, f"{name}.{key}")
    elif isinstance(getattr(target, key), dict):
        getattr(target, key)[rest] = value
    else:
        raise InputError(f"{name}.{key} has no field {rest}.")


def _hints(section: type) -> dict[str, Any]:
    return {field.name: field.type for field in dataclasses.fields(section)}


def _field(section: type, key: str, value: Any, name: str) -> Any:
    hints = _hints(section)
    if key not in hints:
        raise InputError(f"{name}.{key} is not a setting. {suggestion(key, hints)}")
    return _convert(hints[key], value, f"{name}.{key}")


def _convert(kind: Any, value: Any, name: str) -> Any:
    origin = typing.get_origin(kind)
    arguments = typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return None if value in (None, "None") else _convert(arguments[0], value, name)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return typed(kind, value, name)
    if origin is Annotated:
        return arguments[1].checked(_convert(arguments[0], value, name), name)
    if origin is Literal and value not in arguments:
        raise InputError(f"{name} is {value!r}. Choose from: {', '.join(arguments)}.")
    try:
        parsed = _items(value) if origin is tuple else _pairs(value) if origin is dict else value
        return _converter.structure(parsed, kind)
    except (ValueError, TypeError, KeyError, SyntaxError):
        raise InputError(f"{name} is {value!r}; it must be {_EXPECTED[origin or kind]}.") from None


def _text(value: Any, _: type) -> str:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    return str(value) if is_number else os.fspath(value)


def _finite(value: Any, _: type) -> float:
    if isinstance(value, bool) or not math.isfinite(float(value)):
        raise ValueError
    return float(value)


# Left to itself, cattrs would take "false" for true, 2.5 for 2 and anything for text.
_converter = cattrs.Converter(detailed_validation=False)
_converter.register_structure_hook(bool, lambda value, _: _BOOLEANS[str(value).lower()])
_converter.register_structure_hook(int, lambda value, _: int(str(value)))
_converter.register_structure_hook(float, _finite)
_converter.register_structure_hook(str, _text)


def _items(value: Any) -> list[Any]:
    if not isinstance(value, str):
        return list(value)
    if value[:1] + value[-1:] in ("()", "[]"):
        try:
            return list(ast.literal_eval(f"[{value[1:-1]}]"))
        except (ValueError, SyntaxError):  # The shell took the quotes.
            value = value[1:-1]
    return [item.strip() for item in value.split(",") if item.strip()]


def _pairs(value: Any) -> dict[Any, Any]:
    if isinstance(value, str) and not value.startswith("{"):
        return dict([part.strip() for part in item.split("=", 1)] for item in _items(value))
    return dict(ast.literal_eval(value) if isinstance(value, str) else value)
