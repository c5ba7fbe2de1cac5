"""Arithmetic, comparisons and reductions. Operands broadcast as in NumPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace import _core, _graph, _values, dtypes
from headrace._graph import Tensor
from headrace._registry import wrap

__all__ = [
    "abs", "add", "add_n", "arg_max", "arg_min", "argmax", "argmin", "cast", "ceil", "clip_by_value", "cos", "cumsum",
    "div", "divide", "equal", "erf", "exp", "expm1", "floor", "floordiv", "floormod", "greater", "greater_equal",
    "is_finite", "is_inf", "is_nan", "less", "less_equal", "log", "log1p", "logical_and", "logical_not", "logical_or",
    "matmul", "maximum", "minimum", "mod", "mul", "multiply", "neg", "negative", "not_equal", "pow", "reciprocal",
    "reduce_all", "reduce_any", "reduce_max", "reduce_mean", "reduce_min", "reduce_prod", "reduce_sum", "round",
    "rsqrt", "sigmoid", "sign", "sin", "sqrt", "square", "squared_difference", "sub", "subtract", "tanh", "to_double",
    "to_float", "to_int32", "to_int64", "truediv", "unsorted_segment_sum",
]  # fmt: skip

abs = wrap("Abs")
ceil = wrap("Ceil")
cos = wrap("Cos")
erf = wrap("Erf")
exp = wrap("Exp")
expm1 = wrap("Expm1")
floor = wrap("Floor")
is_finite = wrap("IsFinite")
is_inf = wrap("IsInf")
is_nan = wrap("IsNan")
log = wrap("Log")
log1p = wrap("Log1p")
logical_not = wrap("LogicalNot")
negative = wrap("Neg")
reciprocal = wrap("Reciprocal")
round = wrap("Round")
rsqrt = wrap("Rsqrt")
sigmoid = wrap("Sigmoid")
sign = wrap("Sign")
sin = wrap("Sin")
sqrt = wrap("Sqrt")
square = wrap("Square")
tanh = wrap("Tanh")

add = wrap("Add")
equal = wrap("Equal")
floormod = wrap("FloorMod")
greater = wrap("Greater")
greater_equal = wrap("GreaterEqual")
less = wrap("Less")
less_equal = wrap("LessEqual")
logical_and = wrap("LogicalAnd")
logical_or = wrap("LogicalOr")
maximum = wrap("Maximum")
minimum = wrap("Minimum")
multiply = wrap("Mul")
not_equal = wrap("NotEqual")
pow = wrap("Pow")
squared_difference = wrap("SquaredDifference")
subtract = wrap("Sub")
unsorted_segment_sum = wrap("UnsortedSegmentSum")
floordiv = wrap("FloorDiv", "floordiv")
mod, mul, neg, sub = floormod, multiply, negative, subtract


def truediv(x: Any, y: Any, name: str | None = None) -> Tensor:
    return _core.truediv(x, y, name)


divide = truediv


def div(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Python 2's division, which rounds integers down."""
    with _graph.name_scope(name, "div", [x, y]) as scope:
        x = _core.convert_to_tensor(x, None if hasattr(x, "graph") else getattr(y, "dtype", None), "x")
        return (floordiv if x.dtype.is_integer else truediv)(x, y, scope)


def cast(x: Any, dtype: Any, name: str | None = None) -> Tensor:
    return _core.cast(x, dtypes.as_dtype(dtype), name)


def to_float(x: Any, name: str = "ToFloat") -> Tensor:
    return cast(x, dtypes.float32, name)


def to_double(x: Any, name: str = "ToDouble") -> Tensor:
    return cast(x, dtypes.float64, name)


def to_int32(x: Any, name: str = "ToInt32") -> Tensor:
    return cast(x, dtypes.int32, name)


def to_int64(x: Any, name: str = "ToInt64") -> Tensor:
    return cast(x, dtypes.int64, name)


def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None) -> Tensor:
    return _core.clip_by_value(t, clip_value_min, clip_value_max, name)


def add_n(inputs: Sequence[Any], name: str | None = None) -> Tensor:
    return _core.add_n(inputs, name)


def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    _values.refuse(a_is_sparse=a_is_sparse, b_is_sparse=b_is_sparse)
    if (transpose_a and adjoint_a) or (transpose_b and adjoint_b):
        raise ValueError("An operand takes only one of transpose and adjoint")
    return _core.matmul(a, b, transpose_a or adjoint_a, transpose_b or adjoint_b, name)


def _reduction(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def function(
        input_tensor: Any,
        axis: Any = None,
        keepdims: bool | None = None,
        name: str | None = None,
        reduction_indices: Any = None,
        keep_dims: bool | None = None,
    ) -> Tensor:
        axis = _values.renamed("axis", axis, "reduction_indices", reduction_indices)
        keepdims = _values.renamed("keepdims", keepdims, "keep_dims", keep_dims)
        return reduce(input_tensor, _values.optional(axis), keepdims, name)

    function.__name__ = function.__qualname__ = reduce.__name__
    return function


reduce_all = _reduction(_core.reduce_all)
reduce_any = _reduction(_core.reduce_any)
reduce_max = _reduction(_core.reduce_max)
reduce_mean = _reduction(_core.reduce_mean)
reduce_min = _reduction(_core.reduce_min)
reduce_prod = _reduction(_core.reduce_prod)
reduce_sum = _reduction(_core.reduce_sum)


def argmax(
    input: Any, axis: Any = None, name: str | None = None, dimension: Any = None, output_type: Any = dtypes.int64
) -> Tensor:
    axis = _values.renamed("axis", axis, "dimension", dimension)
    return _core.argmax(input, 0 if axis is None else axis, output_type, name)


def argmin(
    input: Any, axis: Any = None, name: str | None = None, dimension: Any = None, output_type: Any = dtypes.int64
) -> Tensor:
    axis = _values.renamed("axis", axis, "dimension", dimension)
    return _core.argmin(input, 0 if axis is None else axis, output_type, name)


def arg_max(input: Any, dimension: Any, output_type: Any = dtypes.int64, name: str | None = None) -> Tensor:
    return argmax(input, dimension, name, output_type=output_type)


def arg_min(input: Any, dimension: Any, output_type: Any = dtypes.int64, name: str | None = None) -> Tensor:
    return argmin(input, dimension, name, output_type=output_type)


def cumsum(x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None) -> Tensor:
    return _core.cumsum(x, axis, exclusive, reverse, name)
