"""Activations, losses, convolutions and pooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from headrace import _core
from headrace._graph import Tensor
from headrace._registry import wrap
from headrace._values import as_list, optional, refuse, renamed
from headrace.math import sigmoid as sigmoid
from headrace.math import tanh as tanh

elu = wrap("Elu")
l2_loss = wrap("L2Loss")
relu = wrap("Relu")
relu6 = wrap("Relu6")
softplus = wrap("Softplus")


def leaky_relu(features: Any, alpha: float = 0.2, name: str | None = None) -> Tensor:
    return _core.leaky_relu(features, alpha, name)


def bias_add(value: Any, bias: Any, data_format: str | None = None, name: str | None = None) -> Tensor:
    return _core.bias_add(value, bias, data_format or "NHWC", name)


def _class_axis(axis: int | None, dim: int | None) -> int:
    axis = renamed("axis", axis, "dim", dim)
    return -1 if axis is None else axis


def softmax(logits: Any, axis: int | None = None, name: str | None = None, dim: int | None = None) -> Tensor:
    return _core.softmax(logits, _class_axis(axis, dim), name)


def log_softmax(logits: Any, axis: int | None = None, name: str | None = None, dim: int | None = None) -> Tensor:
    return _core.log_softmax(logits, _class_axis(axis, dim), name)


def _require_named(sentinel: Any, labels: Any, logits: Any) -> None:
    if sentinel is not None or labels is None or logits is None:
        raise ValueError("Only call this loss with named arguments (labels=..., logits=...)")


def softmax_cross_entropy_with_logits(
    _sentinel: Any = None,
    labels: Any = None,
    logits: Any = None,
    dim: int | None = None,
    name: str | None = None,
    axis: int | None = None,
) -> Tensor:
    """No gradient reaches the labels."""
    _require_named(_sentinel, labels, logits)
    return _core.softmax_cross_entropy_with_logits(labels, logits, _class_axis(axis, dim), name)


def softmax_cross_entropy_with_logits_v2(
    labels: Any, logits: Any, axis: int | None = None, name: str | None = None, dim: int | None = None
) -> Tensor:
    """Gradients reach the labels too."""
    return _core.softmax_cross_entropy_with_logits_v2(labels, logits, _class_axis(axis, dim), name)


def sparse_softmax_cross_entropy_with_logits(
    _sentinel: Any = None, labels: Any = None, logits: Any = None, name: str | None = None
) -> Tensor:
    _require_named(_sentinel, labels, logits)
    return _core.sparse_softmax_cross_entropy_with_logits(labels, logits, name)


def sigmoid_cross_entropy_with_logits(
    _sentinel: Any = None, labels: Any = None, logits: Any = None, name: str | None = None
) -> Tensor:
    _require_named(_sentinel, labels, logits)
    return _core.sigmoid_cross_entropy_with_logits(labels, logits, name)


def dropout(
    x: Any,
    keep_prob: Any = None,
    noise_shape: Any = None,
    seed: int | None = None,
    name: str | None = None,
    rate: Any = None,
) -> Tensor:
    rate = renamed("rate", rate, "keep_prob", None if keep_prob is None else 1.0 - keep_prob)
    if rate is None:
        raise ValueError("You must provide a rate to dropout.")
    return _core.dropout(x, rate, optional(noise_shape), seed, name)


def embedding_lookup(params: Any, ids: Any, *, name: str | None = None, max_norm: Any = None) -> Tensor:
    tables = as_list(params)
    refuse(max_norm=max_norm)
    if len(tables) != 1:
        raise NotImplementedError("`params` must be one table; partitioned tables are not supported")
    return _core.gather(tables[0], ids, 0, name or "embedding_lookup")


def _per_axis(sizes: int | Sequence[int] | None, data_format: str) -> list[int]:
    """Widens one size, or a height and a width, to all four axes."""
    listed = as_list(1 if sizes is None else sizes)
    if len(listed) > 2:
        return listed
    spatial = (listed * 2)[:2]
    return [1, 1, *spatial] if data_format == "NCHW" else [1, *spatial, 1]


def conv2d(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = None,
    name: str | None = None,
    filters: Any = None,
) -> Tensor:
    """`padding` is "SAME", "VALID", or a pair of sizes for each of the four axes."""
    refuse(use_cudnn_on_gpu=not use_cudnn_on_gpu)
    data_format = data_format or "NHWC"
    edges = [edge for pair in padding for edge in pair] if isinstance(padding, (list, tuple)) else []
    return _core.conv2d(
        input, renamed("filters", filters, "filter", filter), _per_axis(strides, data_format),
        "EXPLICIT" if edges else padding, data_format, _per_axis(dilations, data_format), edges, name,
    )  # fmt: skip


def depthwise_conv2d(
    input: Any,
    filter: Any,
    strides: Any,
    padding: str,
    rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    data_format = data_format or "NHWC"
    dilations = _per_axis(renamed("dilations", dilations, "rate", rate), data_format)
    strides = _per_axis(strides, data_format)
    return _core.depthwise_conv2d(input, filter, strides, padding, data_format, dilations, [], name)


def max_pool(
    value: Any, ksize: Any, strides: Any, padding: str, data_format: str = "NHWC", name: str | None = None
) -> Tensor:
    ksize, strides = _per_axis(ksize, data_format), _per_axis(strides, data_format)
    return _core.max_pool(value, ksize, strides, padding, data_format, name)


def avg_pool(
    value: Any, ksize: Any, strides: Any, padding: str, data_format: str = "NHWC", name: str | None = None
) -> Tensor:
    ksize, strides = _per_axis(ksize, data_format), _per_axis(strides, data_format)
    return _core.avg_pool(value, ksize, strides, padding, data_format, name)


class TopKV2(NamedTuple):
    values: Any
    indices: Any


def top_k(input: Any, k: Any = 1, sorted: bool = True, name: str | None = None) -> TopKV2:
    """The results are sorted whether or not that is asked for."""
    return TopKV2(*_core.top_k(input, k, name))
