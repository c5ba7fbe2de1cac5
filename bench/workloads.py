"""The workloads of compare.py. Each is written once, against the small interface in engines.py."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]


@dataclass
class Workload:
    """`model(ops, params, inputs)` gives the fetched value; with an optimizer it is the loss."""

    model: Callable[[Any, dict[str, Any], dict[str, Any]], Any]
    inputs: Arrays
    params: Arrays = field(default_factory=dict)
    optimizer: str | None = None
    flops: float = 0.0  # in matrix products and convolutions, for one step


class Draw:
    """Seeded inputs and initial weights, the same for every engine."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def normal(self, *shape: int) -> np.ndarray:
        return self.rng.standard_normal(shape, dtype=np.float32)

    def weight(self, *shape: int) -> np.ndarray:
        return self.normal(*shape) / np.float32(math.sqrt(math.prod(shape[:-1])))

    def one_hot(self, rows: int, classes: int) -> np.ndarray:
        return np.eye(classes, dtype=np.float32)[self.rng.integers(classes, size=rows)]

    def dense(self, widths: list[int]) -> Arrays:
        params = {}
        for i, (fan_in, fan_out) in enumerate(pairwise(widths)):
            params[f"w{i}"] = self.weight(fan_in, fan_out)
            params[f"b{i}"] = self.normal(fan_out) * np.float32(0.1)
        return params


def dense_stack(p: dict[str, Any], x: Any, layers: int, activation: Callable[[Any], Any]) -> Any:
    for i in range(layers):
        x = x @ p[f"w{i}"] + p[f"b{i}"]
        if i < layers - 1:
            x = activation(x)
    return x


def dense_flops(batch: int, widths: list[int]) -> float:
    """Forward and backward; the first layer's input needs no gradient."""
    sizes = [a * b for a, b in pairwise(widths)]
    return 2.0 * batch * (3 * sum(sizes) - sizes[0])


def add(draw: Draw, size: int = 2) -> Workload:
    return Workload(lambda ops, p, x: x["a"] + x["b"], {"a": draw.normal(size), "b": draw.normal(size)})


def small_ops(draw: Draw, depth: int = 250, size: int = 16) -> Workload:
    def model(ops, p, x):
        position, speed = x["a"], x["b"]
        for _ in range(depth):
            speed = speed - 0.01 * ops.tanh(position)
            position = position + speed
        return position

    return Workload(model, {"a": draw.normal(size), "b": draw.normal(size)})


def elementwise(draw: Draw, rows: int = 4096, columns: int = 1024) -> Workload:
    def model(ops, p, x):
        z = x["a"] * p["scale"] + p["shift"]
        return ops.sum(ops.sigmoid(z) * ops.tanh(x["b"]) + ops.exp(-z * z), 1)

    inputs = {"a": draw.normal(rows, columns), "b": draw.normal(rows, columns)}
    return Workload(model, inputs, {"scale": draw.normal(columns), "shift": draw.normal(columns)})


def matmul(draw: Draw, size: int = 2048) -> Workload:
    inputs = {"a": draw.normal(size, size), "b": draw.normal(size, size)}
    return Workload(lambda ops, p, x: x["a"] @ x["b"], inputs, flops=2.0 * size**3)


def classifier(draw: Draw, batch: int, widths: list[int], optimizer: str) -> Workload:
    def model(ops, p, x):
        return ops.cross_entropy(dense_stack(p, x["x"], len(widths) - 1, ops.relu), x["y"])

    inputs = {"x": draw.normal(batch, widths[0]), "y": draw.one_hot(batch, widths[-1])}
    return Workload(model, inputs, draw.dense(widths), optimizer, dense_flops(batch, widths))


def softmax_train(draw: Draw, batch: int = 100, features: int = 784, classes: int = 10) -> Workload:
    return classifier(draw, batch, [features, classes], "sgd")


def mlp_train(draw: Draw, batch: int = 128, features: int = 784, hidden: int = 512) -> Workload:
    return classifier(draw, batch, [features, hidden, hidden // 2, 10], "adam")


def cnn_train(draw: Draw, batch: int = 50, side: int = 28, kernel: int = 5, channels: int = 32) -> Workload:
    flat = (side // 4) ** 2 * 2 * channels

    def model(ops, p, x):
        h = ops.max_pool(ops.relu(ops.conv(x["x"], p["k0"], 1) + p["c0"]))
        h = ops.max_pool(ops.relu(ops.conv(h, p["k1"], 1) + p["c1"]))
        return ops.cross_entropy(dense_stack(p, ops.reshape(h, (-1, flat)), 2, ops.relu), x["y"])

    params = draw.dense([flat, 1024, 10])
    params["k0"], params["c0"] = draw.weight(kernel, kernel, 1, channels), draw.weight(channels) / 10
    params["k1"], params["c1"] = draw.weight(kernel, kernel, channels, 2 * channels), draw.weight(2 * channels) / 10
    inputs = {"x": draw.normal(batch, side, side, 1), "y": draw.one_hot(batch, 10)}
    products = 2 * side**2 * params["k0"].size + 3 * (side // 2) ** 2 * params["k1"].size + 3 * (flat + 10) * 1024
    return Workload(model, inputs, params, "adam", 2.0 * batch * products)


def lstm_train(draw: Draw, batch: int = 64, steps: int = 28, features: int = 28, hidden: int = 128) -> Workload:
    def model(ops, p, x):
        h = c = x["state"]
        for frame in ops.unstack(x["x"], 1):
            i, j, f, o = ops.split(ops.concat([frame, h], 1) @ p["kernel"] + p["bias"], 4, 1)
            c = c * ops.sigmoid(f + 1.0) + ops.sigmoid(i) * ops.tanh(j)
            h = ops.tanh(c) * ops.sigmoid(o)
        return ops.cross_entropy(h @ p["w0"] + p["b0"], x["y"])

    params = draw.dense([hidden, 10])
    params["kernel"], params["bias"] = draw.weight(features + hidden, 4 * hidden), draw.normal(4 * hidden) / 10
    inputs = {
        "x": draw.normal(batch, steps, features),
        "state": draw.normal(batch, hidden),
        "y": draw.one_hot(batch, 10),
    }
    return Workload(model, inputs, params, "adam", 2.0 * batch * steps * 4 * hidden * (2 * features + 3 * hidden))


def transformer_train(draw: Draw, batch: int = 8, length: int = 128, width: int = 256, heads: int = 4) -> Workload:
    layers, depth = 2, width // heads

    def normalize(ops, x, gain):
        centred = x - ops.mean(x, -1, True)
        return centred * ops.rsqrt(ops.mean(centred * centred, -1, True) + 1e-5) * gain

    def gelu(ops, x):
        return 0.5 * x * (1.0 + ops.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))

    def model(ops, p, x):
        h = ops.reshape(x["x"], (-1, width))
        for n in range(layers):
            q, k, v = (
                ops.transpose(ops.reshape(part, (-1, length, heads, depth)), (0, 2, 1, 3))
                for part in ops.split(normalize(ops, h, p[f"g{n}"]) @ p[f"qkv{n}"], 3, 1)
            )
            mixed = ops.softmax(q @ ops.transpose(k, (0, 1, 3, 2)) * depth**-0.5) @ v
            h = h + ops.reshape(ops.transpose(mixed, (0, 2, 1, 3)), (-1, width)) @ p[f"out{n}"]
            h = h + gelu(ops, normalize(ops, h, p[f"h{n}"]) @ p[f"up{n}"]) @ p[f"down{n}"]
        return ops.cross_entropy(ops.mean(ops.reshape(h, (-1, length, width)), 1, False) @ p["w0"] + p["b0"], x["y"])

    params = draw.dense([width, 10])
    for n in range(layers):
        params[f"g{n}"], params[f"h{n}"] = 1 + draw.normal(width) / 10, 1 + draw.normal(width) / 10
        params[f"qkv{n}"], params[f"out{n}"] = draw.weight(width, 3 * width), draw.weight(width, width)
        params[f"up{n}"], params[f"down{n}"] = draw.weight(width, 4 * width), draw.weight(4 * width, width)
    inputs = {"x": draw.normal(batch, length, width), "y": draw.one_hot(batch, 10)}
    return Workload(model, inputs, params, "adam", 6.0 * layers * batch * length * width * (12 * width + 2 * length))


def pinn_train(draw: Draw, points: int = 10000, hidden: int = 20, layers: int = 8) -> Workload:
    """The residual of Burgers' equation: second derivatives of a network by its inputs."""

    def model(ops, p, x):
        def u(position, time):
            return dense_stack(p, ops.concat([position, time], 1), layers + 1, ops.tanh)

        value, u_t, u_x, u_xx = ops.derivatives(u, x["x"], x["t"])
        residual = u_t + value * u_x - 0.0031831 * u_xx
        return ops.mean(ops.reshape(residual * residual, (-1,)), 0, False)

    inputs = {"x": draw.normal(points, 1), "t": draw.normal(points, 1)}
    return Workload(model, inputs, draw.dense([2] + [hidden] * layers + [1]), "adam")


def embedding_train(draw: Draw, batch: int = 512, vocabulary: int = 50000, width: int = 128) -> Workload:
    def model(ops, p, x):
        centre = ops.reshape(ops.gather(p["source"], x["centre"]), (-1, 1, width))
        return ops.cross_entropy(ops.sum(centre * ops.gather(p["target"], x["context"]), 2), x["y"])

    inputs = {
        "centre": draw.rng.integers(vocabulary, size=batch, dtype=np.int32),
        "context": draw.rng.integers(vocabulary, size=(batch, 8), dtype=np.int32),
        "y": draw.one_hot(batch, 8),
    }
    params = {name: draw.normal(vocabulary, width) / 4 for name in ("source", "target")}
    return Workload(model, inputs, params, "sgd")


def policy_infer(draw: Draw, batch: int = 1, features: int = 24, hidden: int = 64) -> Workload:
    def model(ops, p, x):
        return ops.softmax(dense_stack(p, x["x"], 3, ops.tanh))

    return Workload(model, {"x": draw.normal(batch, features)}, draw.dense([features, hidden, hidden, 4]))


def resnet_infer(draw: Draw, batch: int = 1, side: int = 224, channels: int = 64) -> Workload:
    """ResNet-18's layer shapes, with each batch normalization as a scale and a shift."""
    params = draw.dense([8 * channels, 1000])
    flops = 0.0

    def declare(name: str, kernel: int, fan_in: int, fan_out: int, out_side: int) -> None:
        nonlocal flops
        params[name] = draw.weight(kernel, kernel, fan_in, fan_out)
        params[f"{name}_scale"], params[f"{name}_shift"] = 1 + draw.normal(fan_out) / 10, draw.normal(fan_out) / 10
        flops += 2.0 * batch * out_side**2 * params[name].size

    declare("stem", 7, 3, channels, side // 2)
    blocks, fan_in = [], channels
    for n in range(8):
        fan_out, out_side = channels << (n // 2), side >> (2 + n // 2)
        blocks.append((f"block{n}", fan_out // fan_in))
        declare(f"block{n}a", 3, fan_in, fan_out, out_side)
        declare(f"block{n}b", 3, fan_out, fan_out, out_side)
        if fan_in != fan_out:
            declare(f"block{n}skip", 1, fan_in, fan_out, out_side)
        fan_in = fan_out

    def model(ops, p, x):
        def layer(name, h, stride):
            return ops.conv(h, p[name], stride) * p[f"{name}_scale"] + p[f"{name}_shift"]

        h = ops.max_pool(ops.relu(layer("stem", x["x"], 2)))
        for name, stride in blocks:
            skip = layer(f"{name}skip", h, stride) if stride > 1 else h
            h = ops.relu(layer(f"{name}b", ops.relu(layer(f"{name}a", h, stride)), 1) + skip)
        return ops.mean(h, (1, 2), False) @ p["w0"] + p["b0"]

    return Workload(model, {"x": draw.normal(batch, side, side, 3)}, params, flops=flops)


WORKLOADS: dict[str, Callable[..., Workload]] = {
    make.__name__: make
    for make in (
        add, small_ops, elementwise, matmul, softmax_train, mlp_train, cnn_train, lstm_train,
        transformer_train, pinn_train, embedding_train, policy_infer, resnet_infer,
    )
}  # fmt: skip
