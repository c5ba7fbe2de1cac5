#!/usr/bin/env python3
"""Prints the figures that `compare.py --json FILE` wrote as a Markdown table, and draws them. It needs Matplotlib."""

from __future__ import annotations

import argparse
import json
import statistics
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

Rows = dict[str, dict[str, Any]]


def rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_table(rows: Rows) -> None:
    subject, *peers = next(iter(rows.values()))["step"]
    headings = ["Workload", *(f"{engine}, µs" for engine in (subject, *peers)), "Speed-up"]
    headings += ["First result, ms (best peer)", "Peak MiB (best peer)"]
    print("| " + " | ".join(headings) + " |\n|---|" + "--:|" * (len(headings) - 1))
    for name, row in rows.items():
        cells = [f"`{name}`", *(rounded(row["step"][engine] * 1e6) for engine in (subject, *peers))]
        cells.append(f"{row['ratio']:.2f}")
        for key, scale in (("first", 1e3), ("mib", 1)):
            best = min(row[key][peer] for peer in peers)
            cells.append(f"{rounded(row[key][subject] * scale)} ({rounded(best * scale)})")
        print("| " + " | ".join(cells) + " |")
    print(f"\nThe geometric mean is {statistics.geometric_mean(row['ratio'] for row in rows.values()):.2f}.")


def draw(rows: Rows, path: Path) -> None:
    names = sorted(rows, key=lambda name: rows[name]["ratio"])
    figure = Figure(figsize=(7, 1 + 0.28 * len(names)), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(names, [rows[name]["ratio"] for name in names]), fmt="%.1f", padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel("Times as fast as the fastest peer")
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "headrace"}):
        figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    options = parser.parse_args()
    rows = json.loads(options.figures.read_text())
    if failed := [name for name, row in rows.items() if row["ratio"] is None]:
        parser.error(f"the engines failed or disagreed on {', '.join(failed)}")
    print_table(rows)
    if options.chart:
        draw(rows, options.chart)


if __name__ == "__main__":
    main()
