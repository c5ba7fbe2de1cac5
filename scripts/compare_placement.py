#!/usr/bin/env python3
"""Builds seeded random graphs in Headrace and in TensorFlow 1.14, and compares their placement on three CPU devices.

Each node's request and logged device must be equal, as must the order of the log. With soft placement off, a graph
that one engine refuses must be refused by the other. Exits with status 1 on any difference.
"""

# The other interpreter runs this file too, and may be as old as Python 3.7.
from __future__ import annotations

import argparse
import contextlib
import ctypes
import importlib
import json
import os
import random
import subprocess
import sys
import tempfile
from typing import Any

NAMES = ["/cpu:0", "/cpu:1", "/cpu:2", "/device:CPU:1", "/cpu:2", "/device:CPU:*", "/job:localhost", "/task:0", ""]
ABSENT_NAMES = ["/gpu:0", "/cpu:5"]


class RandomGraph:
    def __init__(self, tf: Any, seed: int) -> None:
        self.tf = tf
        self.random = random.Random(seed)
        self.is_soft = seed % 2 == 0
        self.values = [tf.constant([1.0, 2.0])]
        self.variables: list[Any] = []
        self.add_nodes(self.random.randint(8, 40), depth=0)

    def add_nodes(self, count: int, depth: int) -> None:
        while count > 0:
            taken = self.random.randint(1, min(count, 6))
            if depth < 3 and self.random.random() < 0.6:
                with self.scope():
                    self.add_nodes(taken, depth + 1)
            else:
                taken = 1
                self.add_node()
            count -= taken

    def scope(self) -> Any:
        tf, choose, draw = self.tf, self.random.choice, self.random.random()
        name = choose(NAMES + ABSENT_NAMES if self.is_soft else NAMES)
        if draw < 0.55:
            return tf.device(name)
        if draw < 0.8:
            return tf.colocate_with(choose(self.values + self.variables), ignore_existing=self.random.random() < 0.2)
        if draw < 0.87:
            return tf.device(None)
        if draw < 0.94:
            return tf.device(lambda op: "/device:CPU:2" if op.type in ("VariableV2", "Exp") else op.device)
        return tf.control_dependencies([choose(self.values).op])

    def add_node(self) -> None:
        tf, choose = self.tf, self.random.choice
        x, y = choose(self.values), choose(self.values)
        makers = [
            lambda: tf.constant([3.0, 4.0]),
            lambda: tf.placeholder(tf.float32, [2]),
            lambda: tf.exp(x),
            lambda: tf.identity(x),
            lambda: tf.add(x, y),
            lambda: tf.multiply(x, y),
            lambda: tf.reshape(x, tf.raw_ops.Shape(input=y)),
            lambda: tf.fill([2], tf.cast(tf.raw_ops.Size(input=x), tf.float32)),
            self.add_variable,
        ]
        if self.variables:
            variable = choose(self.variables)
            makers += [lambda: tf.assign(variable, x), lambda: tf.assign_add(variable, x)]
        self.values.append(choose(makers)())

    def add_variable(self) -> Any:
        self.variables.append(self.tf.Variable([5.0, 6.0]))
        return self.tf.convert_to_tensor(self.variables[-1])


def printed_lines(action: Any) -> list[str]:
    with tempfile.TemporaryFile("w+") as log:
        os.dup2(log.fileno(), 1)
        try:
            action()
        finally:
            sys.stdout.flush()
            ctypes.CDLL(None).fflush(None)
        log.seek(0)
        return log.read().splitlines()


def outcome(tf: Any, seed: int) -> list[str]:
    """The requests and then the log, or the requests and "refused"."""
    # Inside as_default(), TensorFlow lets a new variable see the device scopes that colocate_with hides.
    tf.reset_default_graph()
    graph, is_soft, nothing = tf.get_default_graph(), RandomGraph(tf, seed).is_soft, tf.no_op()
    lines = [f"{op.name} asks for {op.device!r}" for op in graph.get_operations()]
    config = tf.ConfigProto(device_count={"CPU": 3, "GPU": 0}, log_device_placement=True, allow_soft_placement=is_soft)
    with contextlib.suppress(tf.errors.InvalidArgumentError), tf.Session(graph=graph, config=config) as session:
        log = printed_lines(lambda: session.run(nothing))
        # Headrace refuses only a run that needs the node; TensorFlow refuses every run.
        if not hasattr(session, "placement") or all(node.device for node in session.placement().nodes):
            return lines + [line for line in log if ": (" in line]
    return [*lines, "refused"]


def outcomes(python: str, module: str, graphs: int) -> list[list[str]]:
    with tempfile.NamedTemporaryFile("r") as results:
        command = [python, __file__, python, f"--graphs={graphs}", "--record", module, results.name]
        finished = subprocess.run(command, capture_output=True, text=True, check=False)
        if finished.returncode != 0:
            sys.exit(f"{module} failed:\n{finished.stderr[-2000:]}")
        return json.load(results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="an interpreter that has TensorFlow 1.14; this one needs headrace")
    parser.add_argument("--graphs", type=int, default=500)
    parser.add_argument("--record", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.record:
        module, path = arguments.record
        tf = importlib.import_module(module)
        with open(path, "w") as results:
            json.dump([outcome(tf, seed) for seed in range(arguments.graphs)], results)
        return 0

    ours = outcomes(sys.executable, "headrace", arguments.graphs)
    theirs = outcomes(arguments.python, "tensorflow", arguments.graphs)
    differing = [seed for seed in range(arguments.graphs) if ours[seed] != theirs[seed]]
    for seed in differing:
        line = next(i for i in range(len(ours[seed]) + 1) if ours[seed][i : i + 1] != theirs[seed][i : i + 1])
        print(f"Seed {seed}: Headrace {ours[seed][line : line + 1]}, TensorFlow {theirs[seed][line : line + 1]}")
    nodes = sum(": (" in line for lines in theirs for line in lines)
    refused = sum(lines[-1] == "refused" for lines in theirs)
    print(f"{len(ours) - len(differing)} of {len(ours)} graphs agree ({nodes} nodes placed, {refused} graphs refused).")
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
