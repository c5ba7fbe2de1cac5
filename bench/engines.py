"""Turns a workload into a step function, NumPy in and NumPy out, on each engine.

Every engine does float32 arithmetic (TF32 is off) and runs the way its own manual recommends.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from harness import import_session_api
from workloads import Workload

Step = tuple[Callable[[], np.ndarray], Callable[[str], np.ndarray]]  # Run one step; read a parameter.
SGD_RATE, ADAM_RATE, BETA1, BETA2, EPSILON = 0.05, 1e-4, 0.9, 0.999, 1e-8


def session_step(engine: str, work: Workload, gpu: bool, xla: bool = False) -> Step:
    """A plain TensorFlow 1 program: placeholders, variables, Session.run with a feed_dict."""
    if engine == "tf":
        os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
    if xla:
        os.environ["TF_XLA_FLAGS"] = "--tf_xla_auto_jit=2 --tf_xla_cpu_global_jit"
    tf = import_session_api(engine)

    def conv(x, k, stride):
        edge = int(k.shape[0]) // 2
        padding = "SAME" if stride == 1 else [[0, 0], [edge, edge], [edge, edge], [0, 0]]
        return tf.nn.conv2d(x, k, [1, stride, stride, 1], padding)

    def derivatives(f, x, t):
        u = f(x, t)
        u_x, u_t = tf.gradients(u, [x, t])
        return u, u_t, u_x, tf.gradients(u_x, x)[0]

    ops = SimpleNamespace(
        tanh=tf.tanh, sigmoid=tf.sigmoid, exp=tf.exp, relu=tf.nn.relu, rsqrt=tf.rsqrt, softmax=tf.nn.softmax,
        sum=tf.reduce_sum, mean=tf.reduce_mean, reshape=tf.reshape, transpose=tf.transpose, concat=tf.concat,
        split=tf.split, gather=tf.gather, conv=conv, derivatives=derivatives,
        unstack=lambda x, axis: tf.unstack(x, axis=axis),
        max_pool=lambda x: tf.nn.max_pool(x, [1, 2, 2, 1], [1, 2, 2, 1], "VALID"),
        cross_entropy=lambda z, y: tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(labels=y, logits=z)),
    )  # fmt: skip
    with tf.device("/gpu:0" if gpu else "/cpu:0"):
        inputs = {k: tf.placeholder(v.dtype, (None, *v.shape[1:]), k) for k, v in work.inputs.items()}
        hold = tf.Variable if work.optimizer else tf.constant
        params = {k: hold(v, name=k) for k, v in work.params.items()}
        value = work.model(ops, params, inputs)
        fetches = [value]
        if work.optimizer == "sgd":
            fetches.append(tf.train.GradientDescentOptimizer(SGD_RATE).minimize(value))
        elif work.optimizer == "adam":
            fetches.append(tf.train.AdamOptimizer(ADAM_RATE, BETA1, BETA2, EPSILON).minimize(value))
    session = tf.Session(config=tf.ConfigProto(allow_soft_placement=True))
    if gpu and not any(device.device_type == "GPU" for device in session.list_devices()):
        raise RuntimeError(f"{engine} sees no GPU")
    session.run(tf.global_variables_initializer())
    feed = {inputs[k]: v for k, v in work.inputs.items()}
    return lambda: session.run(fetches, feed)[0], lambda name: session.run(params[name])


def jax_step(work: Workload, gpu: bool) -> Step:
    """One jitted function for the whole step, with the state donated."""
    os.environ["JAX_PLATFORMS"] = "cuda" if gpu else "cpu"
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_default_matmul_precision", "float32")

    def conv(x, k, stride):
        padding = [(k.shape[0] // 2,) * 2] * 2
        return jax.lax.conv_general_dilated(x, k, (stride,) * 2, padding, dimension_numbers=("NHWC", "HWIO", "NHWC"))

    def derivatives(f, x, t):
        def first(x):
            u, pull = jax.vjp(f, x, t)
            u_x, u_t = pull(jnp.ones_like(u))
            return u_x, (u, u_t)

        u_x, pull, (u, u_t) = jax.vjp(first, x, has_aux=True)
        return u, u_t, u_x, pull(jnp.ones_like(u_x))[0]

    ops = SimpleNamespace(
        tanh=jnp.tanh, sigmoid=jax.nn.sigmoid, exp=jnp.exp, relu=jax.nn.relu, rsqrt=jax.lax.rsqrt,
        softmax=jax.nn.softmax, sum=jnp.sum, reshape=jnp.reshape, transpose=jnp.transpose, concat=jnp.concatenate,
        split=jnp.split, gather=lambda table, rows: table[rows], conv=conv, derivatives=derivatives,
        mean=lambda x, axis, keep: jnp.mean(x, axis, keepdims=keep),
        unstack=lambda x, axis: jnp.unstack(x, axis=axis),
        max_pool=lambda x: jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID"),
        cross_entropy=lambda z, y: -jnp.mean(jnp.sum(y * jax.nn.log_softmax(z), 1)),
    )  # fmt: skip
    model, each = partial(work.model, ops), jax.tree.map
    params = each(jnp.array, work.params)
    if not work.optimizer:
        forward = jax.jit(model)
        return lambda: np.asarray(forward(params, work.inputs)), params.__getitem__

    def sgd(p, inputs):
        loss, g = jax.value_and_grad(model)(p, inputs)
        return loss, each(lambda p, g: p - SGD_RATE * g, p, g)

    def adam(state, inputs):
        p, m, v, t = state
        loss, g = jax.value_and_grad(model)(p, inputs)
        m = each(lambda m, g: m + (g - m) * (1 - BETA1), m, g)
        v = each(lambda v, g: v + (g * g - v) * (1 - BETA2), v, g)
        rate = ADAM_RATE * jnp.sqrt(1 - BETA2**t) / (1 - BETA1**t)
        return loss, (each(lambda p, m, v: p - rate * m / (jnp.sqrt(v) + EPSILON), p, m, v), m, v, t + 1)

    update = jax.jit(sgd if work.optimizer == "sgd" else adam, donate_argnums=0)
    state: Any = params
    if work.optimizer == "adam":
        state = (params, each(jnp.zeros_like, params), each(jnp.zeros_like, params), jnp.float32(1))

    def step() -> np.ndarray:
        nonlocal state
        loss, state = update(state, work.inputs)
        return np.asarray(loss)

    return step, lambda name: np.array((state[0] if work.optimizer == "adam" else state)[name])


def torch_step(work: Workload, gpu: bool, compiled: bool = False) -> Step:
    """Channels-last convolutions, fused Adam, sparse embedding gradients; CUDA graphs when compiled."""
    import torch
    import torch.nn.functional as fn

    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True
    device, training = "cuda" if gpu else "cpu", bool(work.optimizer)

    def channels_first(f):
        return lambda x, *rest: f(x.permute(0, 3, 1, 2), *rest).permute(0, 2, 3, 1)

    def derivatives(f, x, t):
        u = f(x.requires_grad_(), t.requires_grad_())
        u_x, u_t = torch.autograd.grad(u.sum(), [x, t], create_graph=True)
        return u, u_t, u_x, torch.autograd.grad(u_x.sum(), x, create_graph=True)[0]

    def parameter(array):
        tensor = torch.tensor(array, device=device)
        if tensor.dim() == 4:
            tensor = tensor.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
        return tensor.requires_grad_(training)

    ops = SimpleNamespace(
        tanh=torch.tanh, sigmoid=torch.sigmoid, exp=torch.exp, relu=torch.relu, rsqrt=torch.rsqrt, sum=torch.sum,
        mean=torch.mean, reshape=torch.reshape, transpose=torch.permute, concat=torch.cat, split=torch.chunk,
        unstack=torch.unbind, cross_entropy=fn.cross_entropy, derivatives=derivatives,
        softmax=lambda x: torch.softmax(x, -1),
        gather=lambda table, rows: fn.embedding(rows, table, sparse=True),
        conv=channels_first(lambda x, k, stride: fn.conv2d(x, k, None, stride, k.shape[-1] // 2)),
        max_pool=channels_first(lambda x: fn.max_pool2d(x, 2)),
    )  # fmt: skip
    params = {k: parameter(v) for k, v in work.params.items()}

    def model(inputs):
        return work.model(ops, params, inputs)

    if compiled:
        model = torch.compile(model, mode="reduce-overhead" if gpu else None)
    torch.set_grad_enabled(training)
    if work.optimizer == "sgd":
        optimizer = torch.optim.SGD(params.values(), SGD_RATE)
    elif work.optimizer == "adam":
        optimizer = torch.optim.Adam(params.values(), ADAM_RATE, (BETA1, BETA2), EPSILON, fused=True)

    def step() -> np.ndarray:
        value = model({k: torch.from_numpy(v).to(device) for k, v in work.inputs.items()})
        if training:
            optimizer.zero_grad()
            value.backward()
            optimizer.step()
        return value.detach().cpu().numpy()

    def read(name: str) -> np.ndarray:
        array = params[name].detach().cpu().numpy()
        return array.transpose(2, 3, 1, 0) if array.ndim == 4 else array

    return step, read


ENGINES: dict[str, Callable[[Workload, bool], Step]] = {
    "headrace": partial(session_step, "headrace"),
    "tf": partial(session_step, "tf"),
    "tf-xla": partial(session_step, "tf", xla=True),
    "jax": jax_step,
    "torch": torch_step,
    "torch-compile": partial(torch_step, compiled=True),
}
UNSUPPORTED = {("torch-compile", "pinn_train")}  # It has no second derivatives.
