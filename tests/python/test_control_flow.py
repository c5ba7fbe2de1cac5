"""Branches, loops, queues, and the ways in which a waiting run ends."""

import contextlib
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import headrace as tf
import pytest


def test_cond_runs_one_branch(session: tf.Session) -> None:
    count, flag = tf.Variable(0), tf.placeholder(tf.bool, [])
    chosen = tf.cond(flag, lambda: {"n": count.assign_add(1), "x": 1.0}, lambda: {"x": 2.0, "n": -1})
    count.initializer.run()
    results = [session.run(chosen, {flag: value}) for value in (True, False, True)]
    assert results == [{"n": 1, "x": 1}, {"n": -1, "x": 2}, {"n": 2, "x": 1}]


def test_a_branch_may_return_an_op(session: tf.Session) -> None:
    count, flag = tf.Variable(0), tf.placeholder(tf.bool, [])
    maybe = tf.cond(flag, lambda: tf.group(count.assign_add(1)), tf.no_op)
    count.initializer.run()
    for value in (True, False):
        session.run(maybe, {flag: value})
    assert count.eval() == 1


def test_errors_in_branches_reach_the_caller(session: tf.Session) -> None:
    flag = tf.constant(True)
    with pytest.raises(ZeroDivisionError):
        tf.cond(flag, lambda: 1 / 0, lambda: 1)
    with pytest.raises(ValueError, match="structure"):
        tf.cond(flag, lambda: (1, 2), lambda: 1)
    assert tf.constant(3).eval() == 3


def test_a_loop_state_may_grow(session: tf.Session) -> None:
    count, (items,) = tf.while_loop(
        lambda i, _: i < 3,
        lambda i, rest: (i + 1, [tf.concat([rest[0], [i]], 0)]),
        (0, [tf.zeros([0], tf.int32)]),
        shape_invariants=(tf.TensorShape([]), [tf.TensorShape([None])]),
    )
    assert (count.eval(), items.eval().tolist()) == (3, [0, 1, 2])
    assert tf.while_loop(lambda _: True, lambda x: x * 2, [1.0], maximum_iterations=4).eval() == 16


def test_a_queue_passes_elements_between_threads(session: tf.Session) -> None:
    queue = tf.FIFOQueue(2, [tf.int32, tf.string], [[], []], names=["number", "word"])
    fill, take = queue.enqueue_many({"number": [1, 2, 3], "word": ["a", "b", "c"]}), queue.dequeue()
    with ThreadPoolExecutor(1) as pool:
        filled = pool.submit(session.run, fill)
        assert session.run(take) == {"number": 1, "word": b"a"}
        filled.result()
    assert queue.size().eval() == 2
    queue.close().run()
    assert session.run(queue.dequeue_many(2))["number"].tolist() == [2, 3]
    with pytest.raises(tf.errors.OutOfRangeError):
        session.run(take)


def test_a_timeout_ends_a_waiting_run(session: tf.Session) -> None:
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(tf.FIFOQueue(1, tf.int32).dequeue(), options=tf.RunOptions(timeout_in_ms=20))


def test_close_ends_a_waiting_run(session: tf.Session) -> None:
    started, empty = tf.FIFOQueue(1, tf.int32), tf.FIFOQueue(1, tf.int32)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(session.run, [started.enqueue(1), empty.dequeue()])
        session.run(started.dequeue())
        session.close()
        assert isinstance(waiting.exception(), tf.errors.CancelledError)


@contextlib.contextmanager
def interrupted_after(wait: Callable[[], Any], handler: Callable[..., Any]) -> Iterator[None]:
    def interrupt() -> None:
        wait()
        signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, handler)
    thread = threading.Thread(target=interrupt)
    thread.start()
    try:
        yield
    finally:
        thread.join()
        signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("kind", ["queue", "loop"])
def test_ctrl_c_ends_a_run(session: tf.Session, kind: str) -> None:
    started = tf.FIFOQueue(1, tf.int32)
    begin, wait = started.enqueue(1), started.dequeue()
    with tf.control_dependencies([begin]):
        endless = tf.FIFOQueue(1, tf.int32).dequeue()
        if kind == "loop":
            endless = tf.while_loop(lambda x: x > 0, lambda x: x + 1, [1.0])

    with interrupted_after(lambda: session.run(wait), signal.default_int_handler), pytest.raises(KeyboardInterrupt):
        session.run(endless, options=tf.RunOptions(timeout_in_ms=20_000))
    assert session.run(started.size()) == 0


def test_a_signal_handler_may_use_and_close_the_session(session: tf.Session) -> None:
    started, empty = tf.FIFOQueue(1, tf.int32), tf.FIFOQueue(1, tf.int32)
    fetches, wait, size = [started.enqueue(1), empty.dequeue()], started.dequeue(), empty.size()
    sizes = []

    def handler(*_: object) -> None:
        sizes.append(session.run(size))
        session.close()

    with interrupted_after(lambda: session.run(wait), handler), pytest.raises(tf.errors.CancelledError):
        session.run(fetches, options=tf.RunOptions(timeout_in_ms=20_000))
    assert sizes == [0]


def test_a_process_exits_while_a_daemon_thread_waits() -> None:
    program = """
import sys, threading
import headrace as tf
session, started, empty = tf.Session(), tf.FIFOQueue(1, tf.int32), tf.FIFOQueue(1, tf.int32)
threading.Thread(target=session.run, args=([started.enqueue(1), empty.dequeue()],), daemon=True).start()
print(session.run(started.dequeue()), "google.protobuf" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, "1 False\n", "")
