"""Session.run: structures, feeds, the cache of runs, and errors."""

import collections
import gc
import pickle
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import headrace as tf
import numpy as np
import pytest
from numpy.testing import assert_array_equal

Pair = collections.namedtuple("Pair", "left right")


def test_results_have_the_structure_of_the_fetches(session: tf.Session) -> None:
    one, two = tf.constant(1, name="one"), tf.constant(2)
    fetches = {"b": [one, (two, tf.no_op())], "a": Pair("one:0", collections.OrderedDict(k=two)), "c": []}
    for _ in range(2):
        result = session.run(fetches)
        assert result == {"b": [1, (2, None)], "a": (1, {"k": 2}), "c": []}
        assert type(result["a"]) is Pair
        assert type(result["a"].right) is collections.OrderedDict


def test_arguments_changed_between_runs_are_noticed(session: tf.Session) -> None:
    a, b = tf.placeholder_with_default(1, []), tf.placeholder_with_default(2, [])
    fetches: list[Any] = [a - b]
    feeds = {a: 10}
    assert session.run(fetches, feeds) == [8]
    feeds[b] = feeds.pop(a)
    assert session.run(fetches, feeds) == [-9]
    fetches.append([a])
    assert session.run(fetches, feeds) == [-9, [1]]
    fetches[1][0] = b
    assert session.run(fetches, feeds) == [-9, [10]]
    assert session.run(tuple(fetches), feed_dict=feeds) == (-9, [10])


def test_more_distinct_runs_than_are_remembered(session: tf.Session) -> None:
    tf.constant(3, name="x")
    for count in [*range(300), 0]:
        assert session.run({count: ":".join(["x", "0"])}) == {count: 3}


def test_feeds_of_any_layout(session: tf.Session) -> None:
    x = tf.placeholder(tf.float32, [None, 2])
    doubled, table = x * 2, np.arange(8, dtype=np.float32).reshape(4, 2)
    misaligned = np.frombuffer(b"\0" + table.tobytes(), np.float32, offset=1).reshape(4, 2)
    broadcast = np.broadcast_to(table[1], (3, 2))
    for value in (table, table[::2], np.asfortranarray(table), table.astype(">f4"), misaligned, broadcast, [[1, 2]]):
        assert_array_equal(session.run(doubled, {x: value}), np.multiply(value, 2))


def test_feeds_by_name_and_in_tuples(session: tf.Session) -> None:
    a, b, c = (tf.placeholder(tf.float32, name=name) for name in "abc")
    assert session.run(a * b - c, {Pair(a, b): (2, 3.0), "c:0": np.float32(1)}) == 5
    assert session.make_callable([a - b], [a, "b:0"])(5, 3) == [2]


@pytest.mark.parametrize("size", [2, 5000])
def test_results_own_their_memory(session: tf.Session, size: int) -> None:
    x, v, constant = tf.placeholder(tf.float32), tf.Variable(tf.ones([size])), tf.ones([size])
    fetches, fed = [x, tf.identity(x), v, constant, constant, x * 1], np.ones(size, np.float32)
    session.run(v.initializer)
    results = [array for _ in range(3) for array in session.run(fetches, {x: fed})]
    for array in results:
        assert (array == 1).all()
        array[:] = 7
    assert (fed == 1).all()
    assert (np.array(session.run(fetches, {x: fed})) == 1).all()
    session.close()
    assert (np.array(results) == 7).all()


def test_a_run_leaks_no_reference(session: tf.Session) -> None:
    x, fed = tf.placeholder(tf.float32), np.ones(2, np.float32)
    y = x + 1
    session.run([y], {x: fed})
    before = [sys.getrefcount(item) for item in (x, y, fed, fed.dtype)]
    for _ in range(20):
        result = weakref.ref(session.run([y], {x: fed})[0])
        assert result() is None
    assert [sys.getrefcount(item) for item in (x, y, fed, fed.dtype)] == before


def test_a_dropped_session_frees_its_graph() -> None:
    with tf.Graph().as_default() as graph:
        assert tf.Session().run(tf.constant(1)) == 1
    watched = weakref.ref(graph)
    del graph
    gc.collect()
    assert watched() is None


def test_bad_arguments(session: tf.Session) -> None:
    x = tf.placeholder(tf.float32, [2], "x")
    endless: list[Any] = []
    endless.append(endless)
    with tf.Graph().as_default():
        foreign = tf.constant(1)
    cases = [
        (TypeError, "None", None, None), (TypeError, "invalid type", [3], None), (ValueError, "absent", "absent", None),
        (ValueError, "this graph", foreign, None), (ValueError, "nested", endless, None), (TypeError, "dict", x, [x]),
        (ValueError, r"\(3,\) for Tensor 'x:0'", x, {x: np.zeros(3, np.float32)}), (TypeError, "tf.Tensor", x, {x: x}),
        (TypeError, "feed_dict key", x, {"x": 1}), (tf.errors.InvalidArgumentError, "must feed", x + 1, None),
    ]  # fmt: skip
    for kind, words, fetches, feeds in cases:
        with pytest.raises(kind, match=words):
            session.run(fetches, feeds)
    assert session.run(x, {x: [1, 2]}).tolist() == [1, 2]


def test_a_failed_run_names_the_op_and_its_line(session: tf.Session) -> None:
    x = tf.placeholder(tf.float32)
    reshaped = tf.reshape(x, [5], "five")
    with pytest.raises(tf.errors.InvalidArgumentError, match="five") as raised:
        session.run(reshaped, {x: [1, 2]})
    assert raised.value.op is reshaped.op
    assert __file__ in raised.value.message
    assert str(pickle.loads(pickle.dumps(raised.value))) == raised.value.message


def test_default_sessions() -> None:
    one = tf.constant(1)
    interactive = tf.InteractiveSession()
    with tf.Session() as inner:
        assert tf.get_default_session() is inner
    assert one.eval() == 1
    interactive.close()
    with pytest.raises(ValueError, match="No default session"):
        one.eval()
    with pytest.raises(RuntimeError, match="closed"):
        inner.run(one)


def test_config_is_a_protobuf_message() -> None:
    config = tf.ConfigProto(allow_soft_placement=False, device_count={"CPU": 2, "GPU": 0})
    assert pickle.loads(pickle.dumps(config)) == config
    assert tf.ConfigProto(log_device_placement=True).SerializeToString() == b"\x40\x01"
    with tf.device("/gpu:0"):
        x = tf.constant(1)
    strict = tf.Session(config=config)
    assert [device.device_type for device in strict.list_devices()] == ["CPU", "CPU"]
    with pytest.raises(tf.errors.InvalidArgumentError, match="Cannot assign a device"):
        strict.run(x)
    with pytest.raises(TypeError, match="ConfigProto"):
        tf.Session(config={})


def test_the_log_and_warnings_use_pythons_streams(capsys: pytest.CaptureFixture[str]) -> None:
    with tf.device("/gpu:0"):
        total = tf.add(1, 2)
    assert tf.Session(config=tf.ConfigProto(log_device_placement=True, device_count={"GPU": 0})).run(total) == 3
    printed = capsys.readouterr()
    assert "Add: (Add): /job:localhost/replica:0/task:0/device:CPU:0\n" in printed.out
    assert "GPU" in printed.err


def test_threads_share_a_session(session: tf.Session) -> None:
    count, x = tf.Variable(0), tf.placeholder(tf.float32)
    fetches = [tf.reduce_sum(x), count.assign_add(1)]
    session.run(count.initializer)
    sizes = [3, 50_000] * 100
    with ThreadPoolExecutor(4) as pool:
        sums = pool.map(lambda size: session.run(fetches, {x: np.ones(size, np.float32)})[0], sizes)
        assert list(sums) == sizes
    assert session.run(count) == len(sizes)


def test_a_feed_that_is_no_number_names_its_tensor(session: tf.Session) -> None:
    labels = tf.placeholder(tf.int32, name="labels")
    with pytest.raises(TypeError, match="labels:0"):
        session.run(labels, {labels: None})
