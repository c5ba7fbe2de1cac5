#!/usr/bin/env python3
"""Times the same workloads on several engines, each in a process of its own, and checks that they agree.

    compare.py --engine headrace --engine tf=PYTHON --engine jax=PYTHON [--gpu] [WORKLOAD[:key=value,...] ...]

The first engine is the subject: the last column is the fastest other engine's time over its time.
Engines take turns, round after round, so that a noisy machine slows them alike.
"""

from __future__ import annotations

import argparse
import json
import statistics
import sys
import time
from functools import partial
from typing import Any

import numpy as np
from engines import ENGINES, UNSUPPORTED
from harness import cells, heading, is_close, make_parser, median_seconds, peak_mib, run_child, sketch
from workloads import WORKLOADS, Draw

CHECKED_STEPS = 4
TOLERANCE = {"outputs": 1e-3, "updates": 0.1}  # Adam magnifies rounding where a gradient is nearly zero.


def measure(engine: str, spec: str, options: argparse.Namespace) -> dict[str, Any]:
    name, _, sizes = spec.partition(":")
    pairs = (item.split("=") for item in sizes.split(",") if item)
    make = partial(WORKLOADS[name], Draw(options.seed), **{key: int(value) for key, value in pairs})
    work = make()
    start = time.perf_counter()
    step, read = ENGINES[engine](work, options.gpu)
    output = step()
    first = time.perf_counter() - start
    outputs = [sketch(output)]
    for _ in range(CHECKED_STEPS - 1):
        for key, array in make().inputs.items():  # New inputs in the same buffers: a remembered answer is wrong.
            np.copyto(work.inputs[key], array)
        outputs.append(sketch(step()))
    updates = [sketch(read(key) - initial) for key, initial in work.params.items() if work.optimizer]
    figures = {"step": median_seconds(step, options.seconds), "first": first, "mib": peak_mib(), "flops": work.flops}
    return {**figures, "outputs": outputs, "updates": updates}


def agree(ours: dict[str, Any], theirs: dict[str, Any]) -> bool:
    return all(
        is_close(a, b, tolerance)
        for key, tolerance in TOLERANCE.items()
        for a, b in zip(ours[key], theirs[key], strict=True)
    )


def compare(spec: str, pythons: dict[str, str], options: argparse.Namespace) -> dict[str, Any]:
    pythons = {e: p for e, p in pythons.items() if (e, spec.partition(":")[0]) not in UNSUPPORTED}
    arguments = [spec, "--seconds", str(options.seconds), "--seed", str(options.seed), *["--gpu"] * options.gpu]
    rounds = [{e: run_child(e, p, arguments) for e, p in pythons.items()} for _ in range(options.rounds)]
    runs = {e: [r[e] for r in rounds] for e in pythons if all(r[e] for r in rounds)}
    row: dict[str, Any] = {
        key: {e: statistics.median(run[key] for run in runs[e]) for e in runs}
        for key in ("step", "first", "mib", "flops")
    }
    subject, *peers = pythons
    row["ratio"] = None
    if peers and len(runs) == len(pythons) and all(agree(runs[subject][0], runs[e][0]) for e in peers):
        row["ratio"] = min(row["step"][e] for e in peers) / row["step"][subject]
    return row


def main() -> int:
    parser = make_parser(__doc__, ENGINES)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.0, help="timed stretch for one engine in one round")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", metavar="FILE", help="also write step time, time to first result and peak memory")
    options = parser.parse_args()
    if options.child:
        print(json.dumps(measure(options.child, options.workloads[0], options)))
        return 0
    pythons = dict(options.engine)
    if len(pythons) < 2 or options.rounds < 1:
        parser.error("name at least two engines, and run at least one round")
    if unknown := [spec for spec in options.workloads if spec.partition(":")[0] not in WORKLOADS]:
        parser.error(f"'{unknown[0]}' is not one of {', '.join(WORKLOADS)}")

    print(f"{'microseconds a step':<24}{heading(pythons)}{'speed-up':>10}")
    rows = {}
    for spec in options.workloads:
        row = rows[spec] = compare(spec, pythons, options)
        verdict = f"{row['ratio']:>10.2f}" if row["ratio"] else "  no agreement"
        print(f"{spec:<24}{cells(pythons, row['step'], 1e6)}{verdict}", flush=True)
    if options.json:
        with open(options.json, "w") as file:
            json.dump(rows, file, indent=1)
    ratios = [row["ratio"] for row in rows.values()]
    if not all(ratios):
        print("some workloads failed or gave different results")
        return 1
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, worst {min(ratios):.2f}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
