"""Variables, and the ops that write them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from headrace import _core
from headrace._graph import Graph, GraphKeys, Operation, Tensor, get_collection, get_default_graph
from headrace._operators import Operators
from headrace._registry import ref_of
from headrace._shapes import TensorShape
from headrace._values import refuse
from headrace.dtypes import DType

__all__ = [
    "Variable", "all_variables", "assign", "assign_add", "assign_sub", "global_variables",
    "global_variables_initializer", "initialize_all_variables", "initialize_local_variables", "initialize_variables",
    "is_variable_initialized", "local_variables", "local_variables_initializer", "scatter_add", "scatter_sub",
    "scatter_update", "trainable_variables", "variables_initializer",
]  # fmt: skip


class Variable(Operators):
    """A tensor that keeps its value between a session's runs. Writes are always atomic, whatever `use_locking` is."""

    def __init__(
        self,
        initial_value: Any = None,
        trainable: Any = None,
        collections: Iterable[str] | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        *,
        constraint: Any = None,
        use_resource: bool | None = None,
    ) -> None:
        refuse(caching_device=caching_device, variable_def=variable_def)
        refuse(constraint=constraint, use_resource=use_resource)
        if initial_value is None:
            raise ValueError("initial_value must be specified.")
        if isinstance(collections, str):
            raise ValueError(f"collections must be a list of names, but got {collections!r}")
        if callable(initial_value):
            with get_default_graph().control_dependencies(None):
                initial_value = initial_value()
        collections = [GraphKeys.GLOBAL_VARIABLES] if collections is None else collections
        trainable = trainable is None or trainable
        self._adopt(_core.make_variable(initial_value, name, trainable, dtype, validate_shape, collections))

    def _adopt(self, handle: Any) -> Variable:
        self._handle = handle
        self._ref: Tensor = handle.ref
        self._value: Tensor = handle.value
        return self.graph._variables.setdefault(self._ref, self)

    @classmethod
    def _of(cls, ref: Tensor, handle: Any) -> Variable:
        """The one object for a variable, which the engine may have made."""
        return ref.graph._variables.get(ref) or cls.__new__(cls)._adopt(handle)

    def _as_graph_element(self) -> Tensor:
        return self._ref

    def _as_tensor(self) -> Tensor:
        return self._value

    @property
    def name(self) -> str:
        return self._ref.name

    @property
    def dtype(self) -> DType:
        return self._ref.dtype

    @property
    def shape(self) -> TensorShape:
        return self._ref.shape

    @property
    def device(self) -> str:
        return self._ref.device

    @property
    def op(self) -> Operation:
        return self._ref.op

    @property
    def graph(self) -> Graph:
        return self._ref.graph

    @property
    def trainable(self) -> bool:
        return self._handle.trainable

    @property
    def initializer(self) -> Operation:
        return self._handle.initializer

    @property
    def initial_value(self) -> Tensor:
        return self._handle.initial_value

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: Any) -> None:
        self._ref.set_shape(shape)
        self._value.set_shape(shape)

    def value(self) -> Tensor:
        return self._value

    def read_value(self) -> Tensor:
        """A read under the current control dependencies and device."""
        return _core.add_op("Identity", (self._ref,), None, "read")._outputs[0]

    def initialized_value(self) -> Tensor:
        """The value, or the initial value while the variable is uninitialized."""
        with self.graph.as_default(), self.graph.control_dependencies(None):
            ready = is_variable_initialized(self)
            return _core.cond(ready, lambda: [self.read_value()], lambda: [self.initial_value], None)[0]

    def eval(self, session: Any = None) -> Any:
        return self._ref.eval(session=session)

    def load(self, value: Any, session: Any = None) -> None:
        """Writes a value without adding an op."""
        self.initializer.run({self.initial_value: value}, session)

    def assign(self, value: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
        return assign(self, value, name=name)

    def assign_add(self, delta: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
        return assign_add(self, delta, name=name)

    def assign_sub(self, delta: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
        return assign_sub(self, delta, name=name)

    def __repr__(self) -> str:
        return f"<tf.Variable '{self.name}' shape={self.shape} dtype={self.dtype.name}>"


def _on_variable(op: str, ref: Any, operands: list[Any], name: str | None, **attrs: Any) -> Tensor:
    return _core.add_op(op, [ref_of(ref), *operands], attrs, name)._outputs[0]


def assign(
    ref: Any, value: Any, validate_shape: bool | None = None, use_locking: bool | None = None, name: str | None = None
) -> Tensor:
    return _on_variable("Assign", ref, [value], name, validate_shape=validate_shape)


def assign_add(ref: Any, value: Any, use_locking: bool | None = None, name: str | None = None) -> Tensor:
    return _on_variable("AssignAdd", ref, [value], name)


def assign_sub(ref: Any, value: Any, use_locking: bool | None = None, name: str | None = None) -> Tensor:
    return _on_variable("AssignSub", ref, [value], name)


def scatter_update(ref: Any, indices: Any, updates: Any, use_locking: bool = True, name: str | None = None) -> Tensor:
    return _on_variable("ScatterUpdate", ref, [indices, updates], name)


def scatter_add(ref: Any, indices: Any, updates: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
    return _on_variable("ScatterAdd", ref, [indices, updates], name)


def scatter_sub(ref: Any, indices: Any, updates: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
    return _on_variable("ScatterSub", ref, [indices, updates], name)


def is_variable_initialized(variable: Any) -> Tensor:
    return _on_variable("IsVariableInitialized", variable, [], None)


def global_variables(scope: str | None = None) -> list[Variable]:
    return get_collection(GraphKeys.GLOBAL_VARIABLES, scope)


def local_variables(scope: str | None = None) -> list[Variable]:
    return get_collection(GraphKeys.LOCAL_VARIABLES, scope)


def trainable_variables(scope: str | None = None) -> list[Variable]:
    return get_collection(GraphKeys.TRAINABLE_VARIABLES, scope)


def variables_initializer(var_list: Iterable[Variable], name: str = "init") -> Operation:
    return _core.variables_initializer(var_list, name)


def global_variables_initializer() -> Operation:
    return variables_initializer(global_variables())


def local_variables_initializer() -> Operation:
    return variables_initializer(local_variables())


all_variables = global_variables
initialize_variables = variables_initializer
initialize_all_variables = global_variables_initializer
initialize_local_variables = local_variables_initializer
