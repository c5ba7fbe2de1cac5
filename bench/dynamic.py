#!/usr/bin/env python3
"""Measures programs that never settle: changing batch sizes, a growing graph, and a session left idle.

    dynamic.py --engine headrace --engine tf=PYTHON [SCENARIO ...]

TensorFlow takes many minutes for `growing_graph`, unless --steps is lowered.
"""

from __future__ import annotations

import json
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from harness import SESSION_MODULES, cells, heading, import_session_api, make_parser, peak_mib, run_child, seconds_of
from workloads import Draw, dense_stack

LARGEST_BATCH, EARLY_STEP, WINDOW = 500, 100, 50
Figures = dict[str, float]


def make_trainer(tf: Any) -> Callable[[int], object]:
    """Returns a function that trains a small classifier on one batch of the given size."""
    draw = Draw(0)
    images, labels = draw.normal(LARGEST_BATCH, 784), draw.one_hot(LARGEST_BATCH, 10)
    x, y = tf.placeholder(tf.float32, (None, 784)), tf.placeholder(tf.float32, (None, 10))
    params = {name: tf.Variable(value) for name, value in draw.dense([784, 128, 10]).items()}
    logits = dense_stack(params, x, 2, tf.nn.relu)
    loss = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(labels=y, logits=logits))
    train = tf.train.AdamOptimizer(1e-4).minimize(loss)
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    return lambda batch: session.run([loss, train], {x: images[:batch], y: labels[:batch]})


def new_batch_size(tf: Any, steps: int) -> Figures:
    train = make_trainer(tf)
    figures = {}
    for sweep in ("first", "second"):
        times = [seconds_of(partial(train, batch)) for batch in range(1, LARGEST_BATCH + 1)]
        figures[f"batches 1 to {LARGEST_BATCH}, {sweep} sweep, ms"] = sum(times) * 1e3
        figures[f"peak memory after the {sweep} sweep, MiB"] = peak_mib()
    return figures


def growing_graph(tf: Any, steps: int) -> Figures:
    x = tf.placeholder(tf.float32, (16,))
    weights = tf.Variable(np.ones(16, np.float32))
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    feed = {x: np.ones(16, np.float32)}
    times = [seconds_of(lambda: session.run(x * weights, feed)) for _ in range(steps)]
    figures = {
        f"adding and running an op at step {step}, us": statistics.median(times[step - WINDOW : step]) * 1e6
        for step in (EARLY_STEP, steps)
    }
    return {**figures, f"peak memory after {steps} ops, MiB": peak_mib()}


def idle(tf: Any, steps: int) -> Figures:
    train = make_trainer(tf)
    for _ in range(20):
        train(LARGEST_BATCH)
    time.sleep(0.2)
    before = time.process_time()
    time.sleep(1)
    return {"CPU time in an idle second, ms": (time.process_time() - before) * 1e3}


SCENARIOS = {scenario.__name__: scenario for scenario in (new_batch_size, growing_graph, idle)}


def main() -> int:
    parser = make_parser(__doc__, SESSION_MODULES)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--steps", type=int, default=10000, help="how many ops growing_graph adds")
    options = parser.parse_args()
    if unknown := [name for name in options.scenarios if name not in SCENARIOS]:
        parser.error(f"'{unknown[0]}' is not one of {', '.join(SCENARIOS)}")
    if options.child:
        print(json.dumps(SCENARIOS[options.scenarios[0]](import_session_api(options.child), options.steps)))
        return 0
    pythons = dict(options.engine)
    if not pythons or options.steps < EARLY_STEP:
        parser.error(f"name at least one engine, and take at least {EARLY_STEP} steps")

    print(f"{'':<46}{heading(pythons)}")
    failed = False
    for name in options.scenarios:
        runs = {e: run_child(e, python, [name, "--steps", str(options.steps)]) for e, python in pythons.items()}
        done = {engine: figures for engine, figures in runs.items() if figures}
        failed |= len(done) < len(runs)
        for label in next(iter(done.values()), {}):
            print(f"{label:<46}{cells(pythons, {e: figures[label] for e, figures in done.items()})}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
