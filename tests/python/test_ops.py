"""Each wrapper passes its arguments on correctly. The ops themselves are tested in C++."""

from collections.abc import Callable
from typing import Any

import headrace as tf
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

X = np.random.default_rng(1).uniform(0.5, 2, (2, 3, 4))
SOFTMAX = np.exp(X) / np.exp(X).sum(-1, keepdims=True)
LABELS = np.array([[0, 3, 1], [2, 2, 0]])
ONE_HOT = np.eye(4)[LABELS]
ENTROPY = -(ONE_HOT * np.log(SOFTMAX)).sum(-1)
IMAGE = X.reshape(1, 2, 4, 3)

CASES: dict[str, tuple[Callable[[Any], Any], Any]] = {
    "arithmetic": (lambda x: (1 - x) * 2 / (x + 1) + 2**x - abs(-x), (1 - X) * 2 / (X + 1) + 2**X - X),
    "floor division": (lambda x: 7 // x + x % 0.75, 7 // X + X % 0.75),
    "and, not": (lambda x: (x > 1) & ~(x >= 1.5), (X > 1) & (X < 1.5)),
    "or, xor": (lambda x: (x < 1.2) ^ ((x <= 0.7) | (x > 1)), (X < 1.2) ^ ((X <= 0.7) | (X > 1))),
    "old spellings": (lambda x: tf.sub(tf.mul(x, 3), tf.neg(tf.div(x, 2))), X * 3.5),
    "old concat": (lambda x: tf.concat(1, [x, x]), np.concatenate([X, X], 1)),
    "div": (lambda _: [tf.div(-7, 2), tf.floordiv(7, 2)], [-4, 3]),
    "array @ tensor": (lambda x: X[0].T @ x[1], X[0].T @ X[1]),
    "matmul": (lambda x: tf.matmul(x, x, transpose_b=True), X @ X.transpose(0, 2, 1)),
    "cast": (lambda x: tf.to_int32(x * 3), (X * 3).astype(int)),
    "clip": (lambda x: tf.clip_by_value(x, 1, 1.5), X.clip(1, 1.5)),
    "add_n": (lambda x: tf.add_n([x, x, X]), 3 * X),
    "sum": (lambda x: tf.reduce_sum(x, reduction_indices=[0, 2], keep_dims=True), X.sum((0, 2), keepdims=True)),
    "mean": (tf.reduce_mean, X.mean()),
    "argmax": (lambda x: tf.argmax(x, dimension=2), X.argmax(2)),
    "argmin": (tf.argmin, X.argmin(0)),
    "cumsum": (lambda x: tf.cumsum(x, 1, exclusive=True), X.cumsum(1) - X),
    "measures": (lambda x: [tf.shape(x)[1], tf.size(x), tf.rank(x)], [3, 24, 3]),
    "fills": (lambda _: tf.zeros(2) + tf.ones([2]) + tf.fill([2], 3.0) + tf.ones_like([7.0, 7.0]), [5, 5]),
    "range": (lambda _: tf.range(1, 7, 2, tf.float32), [1, 3, 5]),
    "one_hot": (lambda _: tf.one_hot(LABELS, 4, 5.0, 1.0), ONE_HOT * 4 + 1),
    "reshape": (lambda x: tf.squeeze(tf.expand_dims(tf.reshape(x, (-1, 8)), 1), 1), X.reshape(3, 8)),
    "transpose": (lambda x: tf.transpose(x, [1, 2, 0]), X.transpose(1, 2, 0)),
    "split and concat": (lambda x: tf.concat(tf.split(x, [1, -1], 2)[::-1], 2), np.roll(X, -1, 2)),
    "unstack and stack": (lambda x: tf.stack(tf.unstack(x, axis=1), 2), X.transpose(0, 2, 1)),
    "slice": (lambda x: tf.slice(x, [1, 0, 1], [1, -1, 2]), X[1:, :, 1:3]),
    "pad": (lambda x: tf.pad(x[0, 0], [[1, 2]], constant_values=9), np.pad(X[0, 0], [1, 2], constant_values=9)),
    "gather": (lambda x: tf.gather(x, [2, 0], axis=1), X[:, [2, 0]]),
    "tile and reverse": (lambda x: tf.tile(tf.reverse(x, [1]), [2, 1, 1]), np.tile(X[:, ::-1], [2, 1, 1])),
    "select": (lambda x: tf.where(x > 1, x, -x), np.where(X > 1, X, -X)),
    "where": (lambda x: tf.where(x > 1), np.argwhere(X > 1)),
    "softmax": (tf.nn.softmax, SOFTMAX),
    "log_softmax": (lambda x: tf.nn.log_softmax(x, dim=0), X - np.log(np.exp(X).sum(0))),
    "cross entropy": (lambda x: tf.nn.softmax_cross_entropy_with_logits(labels=ONE_HOT, logits=x), ENTROPY),
    "sparse entropy": (lambda x: tf.nn.sparse_softmax_cross_entropy_with_logits(labels=LABELS, logits=x), ENTROPY),
    "bias_add": (lambda x: tf.nn.relu(tf.nn.bias_add(x, [0, -1, -2, 3])), np.maximum(X + np.array([0, -1, -2, 3]), 0)),
    "top_k": (lambda x: tf.nn.top_k(x, 2).values, -np.sort(-X)[..., :2]),
    "conv2d": (lambda _: tf.nn.conv2d(IMAGE, X[0].reshape(1, 1, 3, 4), [1, 2], "VALID"), IMAGE[:, :, ::2] @ X[0]),
    "max_pool": (lambda _: tf.nn.max_pool(IMAGE, 2, 2, "SAME"), IMAGE.reshape(1, 1, 2, 2, 2, 3).max((2, 4))),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_numpy(session: tf.Session, name: str) -> None:
    build, expected = CASES[name]
    x = tf.placeholder(tf.float64, X.shape)
    result = session.run(build(x), {x: X})
    assert np.shape(result) == np.shape(expected)
    assert_allclose(result, expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("index", [1, -1, (), np.s_[:, -1, ::2], np.s_[..., None, 1:3], np.s_[::-1, np.int64(2) :]])
def test_indexing(session: tf.Session, index: Any) -> None:
    picked = tf.constant(X)[index]
    assert picked.shape == X[index].shape
    assert_array_equal(session.run(picked), X[index])


@pytest.mark.parametrize("dtype", [tf.int32, tf.int64])
def test_indexing_by_a_tensor(session: tf.Session, dtype: tf.DType) -> None:
    position = tf.placeholder(dtype, [])
    assert_array_equal(session.run(tf.constant(X)[position, 1:, :position], {position: 1}), X[1, 1:, :1])


def test_seeded_draws_repeat_in_each_session() -> None:
    tf.set_random_seed(5)
    draws = [tf.random_uniform([500], 2, 3), tf.random_normal([500], 10, 0.1), tf.truncated_normal([500])]
    uniform, normal, truncated = tf.Session().run(draws)
    assert_array_equal(tf.Session().run(draws), [uniform, normal, truncated])
    assert 2 <= uniform.min() < uniform.max() < 3
    assert abs(normal.mean() - 10) < 0.02
    assert 1.5 < abs(truncated).max() <= 2


def test_dropout_takes_either_probability(session: tf.Session) -> None:
    ones, keep = tf.ones([400]), tf.placeholder(tf.float32)
    for dropped in (tf.nn.dropout(ones, keep, seed=1), tf.nn.dropout(ones, rate=0.75, seed=1)):
        assert np.unique(session.run(dropped, {keep: 0.25})).tolist() == [0, 4]
