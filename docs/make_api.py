"""Writes api.md from the docstrings of the public names: python docs/make_api.py"""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attnjax
from attnjax import nn, ops
from attnjax.model.public import Estimate, Model, Prediction

_INTRODUCTION = """# API

This page lists every public name. `python docs/make_api.py` writes it from the docstrings, and the
tests run each example. In the examples, `jax`, `jnp` (`jax.numpy`) and `np` (NumPy) are imported,
and an op stands for `attnjax.ops.<name>`. [The library guide](library.md) shows how they
fit together.
"""
_SECTIONS = ("Args:", "Attributes:", "Returns:")


def page() -> str:
    top = [name for name in attnjax.__all__ if name not in ("nn", "ops")]
    members = {
        f"Model.{name}": getattr(Model, name) for name in ("predict", "apply", "apply_exam", "save")
    }
    results = {"Prediction": Prediction, "Estimate": Estimate}
    groups = {
        "attnjax": {name: getattr(attnjax, name) for name in top},
        "What `attnjax.load` and `attnjax.fit` return": {"Model": Model, **members, **results},
        "attnjax.nn": {name: getattr(nn, name) for name in nn.__all__},
        "attnjax.ops": {name: getattr(ops, name) for name in ops.__all__},
    }
    parts = [_INTRODUCTION]
    for title, names in groups.items():
        parts.append(f"## {title}\n")
        for name, public in names.items():
            parts.append(f"### `{name}`\n\n```python\n{name}{_parameters(public)}\n```\n")
            parts += _paragraphs(inspect.getdoc(public) or "")
    return "\n".join(parts)


def _parameters(public: Any) -> str:
    if public in (Model, Prediction, Estimate, attnjax.InputError, attnjax.StudyConfig):
        return ""
    written = []
    for name, parameter in inspect.signature(public).parameters.items():
        if name == "self" or (dataclasses.is_dataclass(public) and name in ("parent", "name")):
            continue
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in written:
            written.append("*")
        shape = re.search(r"['\"] ?([\w ]+)['\"]", str(parameter.annotation))
        name += f": [{', '.join(shape[1].split())}]" if shape and "Float[" in str(parameter) else ""
        default = getattr(parameter.default, "__name__", repr(parameter.default))
        default = default.replace("'", '"')  # As ruff formats the page's code.
        written.append(name if parameter.default is parameter.empty else f"{name}={default}")
    line = f"({', '.join(written)})"
    return line if len(line) < 80 else "(\n" + "".join(f"    {each},\n" for each in written) + ")"


def _paragraphs(docstring: str) -> Iterator[str]:
    for paragraph in docstring.split("\n\n"):
        heading, _, body = paragraph.partition("\n")
        if paragraph.startswith(">>>"):
            yield f"```pycon\n{paragraph}\n```\n"
        elif heading in _SECTIONS:
            items = re.sub(r"\n {8}", " ", body).splitlines()
            listed = (re.sub(r"^ +(\w+): ", r"- `\1`: ", item).strip() for item in items)
            yield f"**{heading}**\n\n" + "\n".join(listed) + "\n"
        else:
            yield f"{paragraph}\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
