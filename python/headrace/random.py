"""Random tensors. With the same seeds they follow TensorFlow's streams."""

from __future__ import annotations

from typing import Any

from headrace import _core, dtypes
from headrace._graph import Tensor, get_default_graph
from headrace._shapes import TensorShape
from headrace._values import optional


def set_random_seed(seed: int | None) -> None:
    get_default_graph().seed = seed


def _extents(shape: Any) -> Any:
    """An empty list would otherwise become float32."""
    return TensorShape([]) if isinstance(shape, (list, tuple)) and not shape else shape


def uniform(
    shape: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    return _core.random_uniform(_extents(shape), minval, optional(maxval), dtype, seed, name)


def normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    return _core.random_normal(_extents(shape), mean, stddev, dtype, seed, name)


def truncated_normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Samples beyond two deviations are drawn again."""
    return _core.truncated_normal(_extents(shape), mean, stddev, dtype, seed, name)
