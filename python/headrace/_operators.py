"""Python's operators for tensors and variables."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from headrace import _core

if TYPE_CHECKING:
    from headrace._graph import Tensor

Binary = Callable[[Any, Any], "Tensor"]


def _unary(op: str) -> Callable[[Any], Tensor]:
    return lambda x: _core.add_op(op, (x,), None, None)._outputs[0]


def _binary(op: str, name: str | None = None) -> Binary:
    return lambda x, y: _core.add_op(op, (x, y), None, name)._outputs[0]


def _both_ways(function: Binary) -> tuple[Binary, Binary]:
    return function, lambda y, x: function(x, y)


class Operators:
    """As in TensorFlow 1, == and != compare identity, so that a tensor can be a key of a feed_dict."""

    __slots__ = ()
    # Makes `ndarray * tensor` call the reflected operator, in place of NumPy's loop over the elements.
    __array_priority__ = 100

    __neg__, __abs__, __invert__ = _unary("Neg"), _unary("Abs"), _unary("LogicalNot")
    __add__, __radd__ = _both_ways(_binary("Add", "add"))
    __sub__, __rsub__ = _both_ways(_binary("Sub", "sub"))
    __mul__, __rmul__ = _both_ways(_binary("Mul", "mul"))
    __truediv__, __rtruediv__ = _both_ways(lambda x, y: _core.truediv(x, y, None))
    __floordiv__, __rfloordiv__ = _both_ways(_binary("FloorDiv", "floordiv"))
    __mod__, __rmod__ = _both_ways(_binary("FloorMod", "mod"))
    __pow__, __rpow__ = _both_ways(_binary("Pow", "pow"))
    __matmul__, __rmatmul__ = _both_ways(lambda x, y: _core.matmul(x, y, False, False, "matmul"))
    __and__, __rand__ = _both_ways(_binary("LogicalAnd", "and"))
    __or__, __ror__ = _both_ways(_binary("LogicalOr", "or"))
    __xor__, __rxor__ = _both_ways(lambda x, y: (x | y) & ~(x & y))
    __lt__, __le__ = _binary("Less"), _binary("LessEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterEqual")

    def __getitem__(self, index: Any) -> Tensor:
        from headrace._arrays import subscript

        return subscript(self, index)

    def __iter__(self) -> Iterator[Any]:
        raise TypeError("A tensor cannot be iterated while the graph is built. Use tf.unstack.")

    def __array__(self, *arguments: Any, **options: Any) -> Any:
        raise TypeError(f"{self!r} has no value until a session runs it, so it cannot become a NumPy array")
