"""The error that users can mend, and the helpers that word it."""

import difflib
import importlib
import shlex
from collections.abc import Iterable
from types import ModuleType


class InputError(ValueError):
    """Bad input. The message names the file or the field, the cause and the mend."""


def require(module: str, purpose: str) -> ModuleType:
    """Imports an optional dependency, or says how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{purpose} needs the module {error.name}. In the attnjax checkout, run: "
            'pip install ".[all]"'
        ) from error


def flag(field: str, value: str | Iterable[str]) -> str:
    """The flag that sets a config field, quoted so that it can be pasted into a shell."""
    if not isinstance(value, str):
        items = list(value)
        is_plain = not any(mark in item for item in items for mark in ",([")
        value = ",".join(items) if is_plain else repr(items)
    return f"--config.{shlex.quote(field)}={shlex.quote(value) if value else ''}"


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or all of them."""
    known = list(known)
    close = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(known)}."


def listed(names: Iterable[str], word: str = "and") -> str:
    """As in "a, b and c"."""
    *first, last = list(names) or [""]
    return f"{', '.join(first)} {word} {last}" if first else last


def some(names: Iterable[str], most: int = 5) -> str:
    """The first few names, and a count of the rest."""
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
