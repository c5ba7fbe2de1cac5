"""Every registered op under its own name, such as `raw_ops.MatMul`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace import _core, _registry


def __dir__() -> list[str]:
    return _core.op_names()


def __getattr__(name: str) -> Callable[..., Any]:
    if name not in __dir__():
        raise AttributeError(f"There is no op named {name!r}")
    return globals().setdefault(name, _registry.wrap(name))
