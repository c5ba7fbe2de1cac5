#!/usr/bin/env python3
"""Times each op family alone, tiny and large, in float32 and float64, and checks that the engines agree.

    ops.py --engine headrace --engine tf=PYTHON [OP ...]

Operands are variables, so no engine pays for a feed; a step is one Session.run that fetches the result.
The last column is the second engine's time over the first's.
"""

from __future__ import annotations

import json
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from harness import (
    SESSION_MODULES,
    cells,
    heading,
    import_session_api,
    is_close,
    make_parser,
    median_seconds,
    run_child,
    sketch,
)

SIDES = {"tiny": 8, "large": 1024}
TOLERANCE = {"float32": 1e-4, "float64": 1e-10}


@dataclass
class Operands:
    """Makes seeded variables. By default they hold about n by n elements."""

    tf: Any
    n: int
    dtype: str
    rng: np.random.Generator

    def normal(self, *shape: int) -> Any:
        return self.tf.Variable(self.rng.standard_normal(shape or (self.n, self.n)).astype(self.dtype))

    def positive(self) -> Any:
        return self.tf.Variable(self.rng.uniform(0.1, 4, (self.n, self.n)).astype(self.dtype))

    def indices(self, limit: int) -> Any:
        return self.tf.Variable(self.rng.integers(limit, size=self.n, dtype=np.int32))

    def narrow(self) -> Any:
        return self.normal(self.n * self.n // 10, 10)

    def image(self, channels: int = 32) -> Any:
        side = min(self.n, 64)
        return self.normal(max(self.n // 128, 1), side, side, channels)

    def gradient(self, function: Callable[[Any], Any], x: Any) -> Any:
        y = function(x)
        return self.tf.gradients(y, x, self.normal(*y.shape.as_list()))[0]

    def conv(self, x: Any, k: Any) -> Any:
        return self.tf.nn.conv2d(x, k, [1, 1, 1, 1], "SAME")

    def max_pool(self, x: Any, side: int = 2) -> Any:
        return self.tf.nn.max_pool(x, [1, side, side, 1], [1, 2, 2, 1], "SAME")

    def after(self, update: Any) -> Any:
        """Runs an update without fetching the whole variable."""
        with self.tf.control_dependencies([update]):
            return self.tf.identity(self.normal(1))


Case = Callable[[Any, Operands], Any]
CASES: dict[str, Case] = {
    "add": lambda tf, o: o.normal() + o.normal(),
    "add_row": lambda tf, o: o.narrow() + o.normal(10),
    "multiply_column": lambda tf, o: o.normal() * o.normal(o.n, 1),
    "divide": lambda tf, o: o.normal() / o.positive(),
    "pow": lambda tf, o: tf.pow(o.positive(), o.normal()),
    "floormod": lambda tf, o: o.normal() % o.positive(),
    "less": lambda tf, o: o.normal() < o.normal(),
    "select": lambda tf, o: tf.where(tf.Variable(o.rng.random((o.n, o.n)) < 0.5), o.normal(), o.normal()),
    "cast_int32": lambda tf, o: tf.cast(o.normal(), tf.int32),
    "cast_float16": lambda tf, o: tf.cast(o.normal(), tf.float16),
    **{
        name: lambda tf, o, name=name: getattr(tf, name)(o.positive())
        for name in ("floor", "sqrt", "rsqrt", "exp", "expm1", "log", "log1p", "tanh", "sigmoid", "sin", "erf")
    },
    "relu": lambda tf, o: tf.nn.relu(o.normal()),
    "softplus": lambda tf, o: tf.nn.softplus(o.normal()),
    "sum_all": lambda tf, o: tf.reduce_sum(o.positive()),
    "sum_rows": lambda tf, o: tf.reduce_sum(o.normal(), 1),
    "sum_columns": lambda tf, o: tf.reduce_sum(o.normal(), 0),
    "sum_narrow_rows": lambda tf, o: tf.reduce_sum(o.narrow(), 1),
    "sum_narrow_columns": lambda tf, o: tf.reduce_sum(o.narrow(), 0),
    "max_rows": lambda tf, o: tf.reduce_max(o.normal(), 1),
    "argmax_rows": lambda tf, o: tf.argmax(o.normal(), 1),
    "argmax_columns": lambda tf, o: tf.argmax(o.normal(), 0),
    "cumsum_rows": lambda tf, o: tf.cumsum(o.normal(), 1),
    "cumsum_columns": lambda tf, o: tf.cumsum(o.normal(), 0),
    "top_k": lambda tf, o: tf.nn.top_k(o.normal(), 5)[0],
    "sort": lambda tf, o: tf.nn.top_k(o.normal(), o.n)[0],
    "softmax": lambda tf, o: tf.nn.softmax(o.normal()),
    "softmax_narrow": lambda tf, o: tf.nn.softmax(o.narrow()),
    "cross_entropy": lambda tf, o: tf.nn.sparse_softmax_cross_entropy_with_logits(
        labels=o.indices(o.n), logits=o.normal()
    ),
    "transpose": lambda tf, o: tf.transpose(o.normal()),
    "channels_first": lambda tf, o: tf.transpose(o.image(), [0, 3, 1, 2]),
    "concat": lambda tf, o: tf.concat([o.normal(), o.normal()], 1),
    "slice": lambda tf, o: o.normal()[1:, 1:],
    "reverse": lambda tf, o: tf.reverse(o.normal(), [1]),
    "pad": lambda tf, o: tf.pad(o.normal(), [[1, 1], [1, 1]]),
    "tile": lambda tf, o: tf.tile(o.normal(o.n, 4), [1, o.n // 4]),
    "one_hot": lambda tf, o: tf.one_hot(o.indices(o.n), o.n, dtype=o.dtype),
    "gather_rows": lambda tf, o: tf.gather(o.normal(), o.indices(o.n)),
    "gather_columns": lambda tf, o: tf.gather(o.normal(), o.indices(o.n), axis=1),
    "scatter_add": lambda tf, o: o.after(tf.scatter_add(o.normal(), o.indices(o.n), o.normal())),
    "segment_sum": lambda tf, o: tf.unsorted_segment_sum(o.normal(), o.indices(o.n // 4), o.n // 4),
    "matmul": lambda tf, o: tf.matmul(o.normal(), o.normal()),
    "matrix_vector": lambda tf, o: tf.matmul(o.normal(), o.normal(o.n, 1)),
    "batch_matmul": lambda tf, o: tf.matmul(o.normal(o.n, 32, 32), o.normal(o.n, 32, 32)),
    "conv": lambda tf, o: o.conv(o.image(), o.normal(3, 3, 32, 32)),
    "conv_input_gradient": lambda tf, o: o.gradient(lambda x: o.conv(x, o.normal(3, 3, 32, 32)), o.image()),
    "conv_filter_gradient": lambda tf, o: o.gradient(lambda k: o.conv(o.image(), k), o.normal(3, 3, 32, 32)),
    "max_pool": lambda tf, o: o.max_pool(o.image()),
    "max_pool_3_channels": lambda tf, o: o.max_pool(o.image(3)),
    "max_pool_gradient": lambda tf, o: o.gradient(lambda x: o.max_pool(x, 3), o.image()),
    "avg_pool": lambda tf, o: tf.nn.avg_pool(o.image(), [1, 3, 3, 1], [1, 2, 2, 1], "SAME"),
    **{
        name: lambda tf, o, name=name: getattr(tf, name)([o.n, o.n], dtype=o.dtype, seed=1)
        for name in ("random_uniform", "random_normal", "truncated_normal")
    },
}


def measure(tf: Any, case: Case, side: int, dtype: str, seconds: float) -> dict[str, Any]:
    with tf.Graph().as_default(), tf.device("/cpu:0"), tf.Session() as session:
        result = case(tf, Operands(tf, side, dtype, np.random.default_rng(0)))
        session.run(tf.global_variables_initializer())
        output = sketch(session.run(result).astype(np.float64))
        return {"output": output, "step": median_seconds(lambda: session.run(result), seconds)}


def main() -> int:
    parser = make_parser(__doc__, SESSION_MODULES)
    parser.add_argument("ops", nargs="*", default=list(CASES))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.05, help="timed stretch for one case in one round")
    options = parser.parse_args()
    if unknown := [op for op in options.ops if op not in CASES]:
        parser.error(f"'{unknown[0]}' is not one of {', '.join(CASES)}")
    rows = list(product(options.ops, SIDES, TOLERANCE))
    if options.child:
        tf = import_session_api(options.child)
        print(json.dumps([measure(tf, CASES[op], SIDES[size], dtype, options.seconds) for op, size, dtype in rows]))
        return 0
    pythons = dict(options.engine)
    if len(pythons) != 2 or options.rounds < 1:
        parser.error("name two engines, and run at least one round")

    arguments = ["--seconds", str(options.seconds), *options.ops]
    rounds = [{e: run_child(e, python, arguments) for e, python in pythons.items()} for _ in range(options.rounds)]
    if not all(all(round_.values()) for round_ in rounds):
        return 1
    subject, peer = pythons
    print(f"{'microseconds a step':<38}{heading(pythons)}{'speed-up':>10}")
    ratios = {}
    for i, (op, size, dtype) in enumerate(rows):
        label, verdict = f"{op:<24}{size:<6}{dtype:<8}", "  no agreement"
        steps = {e: statistics.median(round_[e][i]["step"] for round_ in rounds) for e in pythons}
        if is_close(rounds[0][subject][i]["output"], rounds[0][peer][i]["output"], TOLERANCE[dtype]):
            ratios[label] = steps[peer] / steps[subject]
            verdict = f"{ratios[label]:>10.2f}"
        print(f"{label}{cells(pythons, steps, 1e6)}{verdict}")
    if len(ratios) < len(rows):
        print("some ops gave different results")
        return 1
    worst = min(ratios, key=ratios.__getitem__)
    print(f"geometric mean {statistics.geometric_mean(ratios.values()):.2f}", end=", ")
    print(f"worst {ratios[worst]:.2f} ({' '.join(worst.split())})")
    return 0


if __name__ == "__main__":
    sys.exit(main())
