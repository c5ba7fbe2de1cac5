"""Symbolic derivatives."""

from __future__ import annotations

from typing import Any

from headrace import _core
from headrace._registry import ref_of
from headrace._values import as_list, refuse

__all__ = ["gradients"]


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str | None = "gradients",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    stop_gradients: Any = None,
    unconnected_gradients: str = "none",
) -> list[Any]:
    """The derivative of the sum of `ys` by each of `xs`: a Tensor, IndexedSlices, or None if no y depends on it.

    `gate_gradients` always holds in effect, since a variable's reads never race with its updates.
    """
    refuse(aggregation_method=aggregation_method)
    if unconnected_gradients not in ("none", "zero"):
        raise ValueError(f"Unknown value for unconnected_gradients: {unconnected_gradients!r}")
    ys, xs = as_list(ys), as_list(xs)
    weights = [None] * len(ys) if grad_ys is None else as_list(grad_ys)
    if len(weights) != len(ys):
        raise ValueError(f"Passed {len(weights)} grad_ys for {len(ys)} ys")
    weights = [w if w is None else _core.convert_to_tensor(w, y.dtype, None) for w, y in zip(weights, ys, strict=True)]
    stops = [] if stop_gradients is None else as_list(stop_gradients)
    found = _core.gradients(ys, map(ref_of, xs), weights, stops, colocate_gradients_with_ops, name or "gradients")
    if unconnected_gradients == "zero":
        return [_core.zeros_like(x, None, None) if g is None else g for g, x in zip(found, xs, strict=True)]
    return found
