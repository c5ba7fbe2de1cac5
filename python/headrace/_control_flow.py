"""Branches, loops and groups of ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace import _core, _nest, dtypes
from headrace._arrays import constant, convert_to_tensor
from headrace._graph import Operation, Tensor, graph_of
from headrace._values import refuse, renamed

__all__ = ["cond", "group", "no_op", "while_loop"]


def no_op(name: str | None = None) -> Operation:
    return _core.add_op("NoOp", (), None, name)


def group(*inputs: Any, name: str | None = None) -> Operation:
    """An op that runs all of its inputs."""
    items = _nest.flatten(inputs)
    graph = graph_of(items)
    return _core.group([graph._op_of(item) for item in items], name)


def _branch_result(value: Any) -> Tensor:
    if isinstance(value, Operation):
        with value.graph.control_dependencies([value]):
            return constant(True)
    return convert_to_tensor(value)


def cond(
    pred: Any,
    true_fn: Callable[[], Any] | None = None,
    false_fn: Callable[[], Any] | None = None,
    strict: bool = False,
    name: str | None = None,
    fn1: Callable[[], Any] | None = None,
    fn2: Callable[[], Any] | None = None,
) -> Any:
    """The results of one of two functions. Each is called once, now; its ops run only if its branch is taken."""
    functions = renamed("true_fn", true_fn, "fn1", fn1), renamed("false_fn", false_fn, "fn2", fn2)
    if not all(map(callable, functions)):
        raise TypeError("true_fn and false_fn must be callable.")
    if isinstance(pred, bool):
        raise TypeError("pred must not be a Python bool")
    structures: list[Any] = []

    def build(function: Callable[[], Any]) -> list[Tensor]:
        result = function()
        if result is None:
            raise ValueError("true_fn and false_fn must have a return value.")
        if not strict and type(result) in (list, tuple) and len(result) == 1:
            result = result[0]
        structures.append(result)
        _nest.flatten(structures[0], like=result)
        return [_branch_result(leaf) for leaf in _nest.flatten(result, like=structures[0])]

    with graph_of([pred]).as_default():
        results = _core.cond(pred, lambda: build(functions[0]), lambda: build(functions[1]), name)
    return _nest.pack(structures[0], results)


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
    maximum_iterations: Any = None,
    return_same_structure: bool = False,
) -> Any:
    """Replaces the state by body(*state) while cond(*state) holds. Iterations run one at a time."""
    refuse(swap_memory=swap_memory)
    if not callable(cond) or not callable(body):
        raise TypeError("cond and body must be callable.")
    if not isinstance(loop_vars, (list, tuple)) or not loop_vars:
        raise ValueError("loop_vars must be a list or tuple that is not empty")
    if parallel_iterations < 1:
        raise TypeError("parallel_iterations must be a positive integer.")

    def step(state: list[Tensor]) -> list[Tensor]:
        result = body(*_nest.pack(loop_vars, state))
        if not isinstance(result, (list, tuple)) or (len(loop_vars) == 1 and len(result) != 1):
            result = [result]
        leaves = _nest.flatten(result, like=loop_vars)
        return [_next_state(leaf, before.dtype) for leaf, before in zip(leaves, state, strict=True)]

    leaves = _nest.flatten(loop_vars)
    invariants = [] if shape_invariants is None else _nest.flatten(shape_invariants, like=loop_vars)
    with graph_of(leaves).as_default():
        initial = [convert_to_tensor(leaf) for leaf in leaves]
        final = _core.while_loop(
            lambda state: cond(*_nest.pack(loop_vars, state)), step, initial, invariants, maximum_iterations, name
        )
    if not back_prop:
        final = [_core.add_op("StopGradient", (tensor,), None, None)._outputs[0] for tensor in final]
    packed = _nest.pack(loop_vars, final)
    return packed[0] if len(loop_vars) == 1 and not return_same_structure else packed


def _next_state(value: Any, dtype: dtypes.DType) -> Tensor:
    return convert_to_tensor(value, None if hasattr(value, "graph") else dtype)
