"""Describes the public interface from outside, so that it runs against any release."""

import contextlib
import dataclasses
import inspect
import io
import re

import attnjax
from attnjax import cli


def signature(function):
    return [
        [p.name, p.kind.name, "required" if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def functions():
    named = {name: getattr(attnjax, name) for name in attnjax.__all__}
    named |= {f"ops.{name}": getattr(attnjax.ops, name) for name in attnjax.ops.__all__}
    return {name: signature(f) for name, f in named.items() if inspect.isfunction(f)}


def flags(command):
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        cli.main([command, "--help"])
    return sorted(set(re.findall(r"^  (--[\w-]+)", text.getvalue(), re.MULTILINE)))


def fields(config):
    """Each field under its dotted name, with its value."""
    flat = {}
    for field in dataclasses.fields(config):
        value = getattr(config, field.name)
        if dataclasses.is_dataclass(value):
            flat |= {f"{field.name}.{name}": item for name, item in fields(value).items()}
        else:
            flat[field.name] = list(value) if isinstance(value, tuple) else value
    return flat


def attributes(instance):
    return [name for name in dir(instance) if not name.startswith("_")]


def columns(folder):
    """The header of each CSV file in a folder."""
    return {file.name: file.read_text().splitlines()[0].split(",") for file in folder.glob("*.csv")}
