"""Variables, gradients and optimizers."""

from typing import Any

import headrace as tf
import numpy as np
import pytest
from numpy.testing import assert_allclose


def test_variables_keep_their_values(session: tf.Session) -> None:
    first = tf.Variable([1.0, 2.0], name="first")
    second = tf.Variable(first.initialized_value() * 3, trainable=False)
    with pytest.raises(tf.errors.FailedPreconditionError, match="first"):
        first.eval()
    tf.initialize_all_variables().run()
    assert second.eval().tolist() == [3, 6]
    assert tf.assign_sub(second, first).eval().tolist() == [2, 4]
    assert tf.scatter_add(second, [1, 1], [1, 2]).eval().tolist() == [2, 7]
    first.load([5, 6])
    assert first[1].eval() == 6
    assert (tf.global_variables(), tf.trainable_variables()) == ([first, second], [first])


def test_a_variable_may_change_its_shape(session: tf.Session) -> None:
    v = tf.Variable([1], validate_shape=False)
    v.initializer.run()
    assert tf.assign(v, [1, 2, 3], validate_shape=False).eval().tolist() == [1, 2, 3]


def test_gradients(session: tf.Session) -> None:
    x, unused = tf.constant([1.0, 2.0]), tf.constant(1.0)
    square = x * x
    first, missing = tf.gradients(square * x, [x, unused])
    assert missing is None
    assert tf.gradients(first, x)[0].eval().tolist() == [6, 12]
    assert tf.gradients(square, x, grad_ys=[[1, 10]])[0].eval().tolist() == [2, 40]
    assert tf.gradients(square * x, x, stop_gradients=square)[0].eval().tolist() == [1, 4]
    assert tf.gradients(square, unused, unconnected_gradients="zero")[0].eval() == 0


def test_gathered_rows_have_a_sparse_gradient(session: tf.Session) -> None:
    table = tf.Variable(tf.ones([3, 1]))
    (gradient,) = tf.gradients(tf.nn.embedding_lookup(table, [2, 0, 2]), table)
    table.initializer.run()
    assert isinstance(gradient, tf.IndexedSlices)
    value = session.run(gradient)
    assert (value.indices.tolist(), value.dense_shape.tolist()) == ([2, 0, 2], [3, 1])
    assert tf.convert_to_tensor(gradient).eval().tolist() == [[1], [0], [2]]


def test_gradient_descent_with_a_fed_rate(session: tf.Session) -> None:
    w, rate, step = tf.Variable([1.0, 2.0]), tf.placeholder(tf.float32, []), tf.train.get_or_create_global_step()
    train = tf.train.GradientDescentOptimizer(rate).minimize(tf.reduce_sum(w * w), step)
    tf.global_variables_initializer().run()
    for _ in range(2):
        train.run({rate: 0.25})
    assert w.eval().tolist() == [0.25, 0.5]
    assert tf.train.global_step(session, tf.train.get_global_step()) == 2


def test_adam_and_its_slots(session: tf.Session) -> None:
    w, adam = tf.Variable([1.0, -2.0], name="w"), tf.train.AdamOptimizer(0.1, beta1=0.5)
    train = adam.minimize(tf.reduce_sum(w * w))
    tf.global_variables_initializer().run()
    train.run()
    assert_allclose(w.eval(), [0.9, -1.9], rtol=1e-5)
    assert adam.get_slot_names() == ["m", "v"]
    assert_allclose(session.run(adam.get_slot(w, "m")), [1, -2])
    assert {w, *adam.variables()} == set(tf.global_variables())


def test_a_subclass_may_change_the_gradients(session: tf.Session) -> None:
    class Clipping(tf.train.GradientDescentOptimizer):
        def compute_gradients(self, *arguments: Any, **options: Any) -> list[tuple[Any, tf.Variable]]:
            return [(tf.clip_by_value(g, -1, 1), v) for g, v in super().compute_gradients(*arguments, **options)]

    w, frozen = tf.Variable(np.array([5.0, 0.25])), tf.Variable(np.float64(1))
    train = Clipping(1.0).minimize(tf.reduce_sum(w * w) * frozen, var_list=[w])
    tf.global_variables_initializer().run()
    train.run()
    assert (w.eval().tolist(), frozen.eval()) == ([4, -0.25], 1)


def test_minimize_needs_a_gradient() -> None:
    tf.Variable(1.0)
    with pytest.raises(ValueError, match="gradient"):
        tf.train.AdamOptimizer().minimize(tf.constant(1.0))
