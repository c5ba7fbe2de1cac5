"""Queues, which pass tensors between the runs of one session."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace import _core
from headrace._arrays import convert_to_tensor
from headrace._graph import Operation, Tensor
from headrace._shapes import TensorShape
from headrace._values import as_list
from headrace.dtypes import as_dtype, int32


class FIFOQueue:
    """A first-in, first-out queue of tuples. With `names`, its elements are dicts."""

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any = None,
        names: Sequence[str] | None = None,
        shared_name: str | None = None,
        name: str = "fifo_queue",
    ) -> None:
        self.dtypes = [as_dtype(dtype) for dtype in as_list(dtypes)]
        self.shapes = None if shapes is None else [TensorShape(shape) for shape in _shape_list(shapes)]
        self.names = None if names is None else as_list(names)
        if self.names is not None and len(self.names) != len(self.dtypes):
            raise ValueError("A queue needs as many names as dtypes")
        self._handle = _core.fifo_queue(capacity, self.dtypes, self.shapes or [], name, shared_name)
        self.queue_ref: Tensor = _core.queue_ref(self._handle)

    @property
    def name(self) -> str:
        return self.queue_ref.op.name

    def enqueue(self, vals: Any, name: str | None = None) -> Operation:
        """Waits for room. Fails with CancelledError on a closed queue."""
        return _core.enqueue(self._handle, self._components(vals), name)

    def enqueue_many(self, vals: Any, name: str | None = None) -> Operation:
        """One element for each position along the components' first axis."""
        return _core.enqueue_many(self._handle, self._components(vals), name)

    def dequeue(self, name: str | None = None) -> Any:
        """Waits for an element. Fails with OutOfRangeError once a closed queue is empty."""
        return self._element(_core.dequeue(self._handle, name))

    def dequeue_many(self, n: Any, name: str | None = None) -> Any:
        with self.queue_ref.graph.as_default():
            return self._element(_core.dequeue_many(self._handle, convert_to_tensor(n, int32), name))

    def size(self, name: str | None = None) -> Tensor:
        return _core.queue_size(self._handle, name)

    def close(self, cancel_pending_enqueues: bool = False, name: str | None = None) -> Operation:
        return _core.close_queue(self._handle, cancel_pending_enqueues, name)

    def _components(self, vals: Any) -> list[Tensor]:
        if isinstance(vals, dict) != bool(self.names) or (self.names and sorted(vals) != sorted(self.names)):
            raise ValueError(f"A queue takes a dict with exactly its names, if it has any; they are {self.names}")
        values = [vals[name] for name in self.names] if self.names else as_list(vals)
        if len(values) != len(self.dtypes):
            raise ValueError(f"The queue's elements have {len(self.dtypes)} components, but got {len(values)}")
        with self.queue_ref.graph.as_default():
            return [convert_to_tensor(value, dtype) for value, dtype in zip(values, self.dtypes, strict=True)]

    def _element(self, tensors: list[Tensor]) -> Any:
        if self.names:
            return dict(zip(self.names, tensors, strict=True))
        return tensors[0] if len(tensors) == 1 else tensors


def _shape_list(shapes: Any) -> list[Any]:
    is_one_shape = isinstance(shapes, TensorShape) or all(x is None or isinstance(x, int) for x in shapes)
    return [shapes] if is_one_shape else list(shapes)
