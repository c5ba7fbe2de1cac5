from typing import Any

import headrace as tf
import pytest
from headrace.python.client import device_lib

PREFIX = "/job:localhost/replica:0/task:0/device:"


def cpu_session(**options: Any) -> tf.Session:
    placement = tf.PlacementOptions(**options)
    return tf.Session(config=tf.ConfigProto(device_count={"CPU": 2, "GPU": 0}, placement_options=placement))


def test_device_specs_parse_merge_and_act_as_scopes() -> None:
    spec = tf.DeviceSpec.from_string("/job:w/gpu:1")
    assert spec == tf.DeviceSpec(job="w", device_type="gpu", device_index=1)
    assert spec.replace(task=2).to_string() == "/job:w/task:2/device:GPU:1"
    with tf.device(spec), tf.device(lambda op: tf.DeviceSpec(device_type="CPU")):
        assert tf.constant(0).device == "/job:w/device:CPU:1"
    spec.merge_from(tf.DeviceSpec(job="ps"))
    assert (spec.job, spec.device_index) == ("ps", 1)
    with pytest.raises(ValueError, match="Malformed"):
        tf.DeviceSpec(task=-1)


def test_a_device_function_must_return_a_name() -> None:
    with pytest.raises(TypeError, match="device function"), tf.device(lambda op: None):
        tf.constant(0)


def test_colocation_can_be_ended() -> None:
    with tf.colocate_with(tf.constant(0)):
        with tf.colocate_with(None, ignore_existing=True):
            assert tf.constant(0, name="free").op.colocation_groups() == [b"loc:@free"]
        with pytest.raises(ValueError, match="ignore_existing"), tf.colocate_with(None):
            pass


def test_the_replica_setter_takes_a_cluster_and_a_strategy() -> None:
    assert tf.train.replica_device_setter(cluster={"worker": ["a"]}) is None
    with tf.device(tf.train.replica_device_setter(cluster={"ps": ["a", "b"]})):
        assert [tf.Variable(0.0).device[-1] for _ in range(3)] == ["0", "1", "0"]
    setter = tf.train.replica_device_setter(9, merge_devices=False, ps_ops=["Exp"], ps_strategy=lambda op: len(op.name))
    with tf.device(setter):
        assert tf.exp(0.0, name="four").device == "/job:ps/task:4"
        assert tf.Variable(0.0).device == "/job:worker"
        with tf.device("/cpu:0"):
            assert tf.exp(0.0).device == "/device:CPU:0"


def test_the_listings_agree() -> None:
    gpus = [device.name for device in device_lib.list_local_devices() if device.device_type == "GPU"]
    assert tf.test.is_gpu_available() == bool(gpus)
    assert tf.test.gpu_device_name() == (gpus[0] if gpus else "")
    assert tf.test.is_built_with_cuda() or not gpus
    assert not tf.test.is_gpu_available(min_cuda_compute_capability=(99, 0))
    (cpu,) = device_lib.list_local_devices(tf.ConfigProto(device_count={"GPU": 0}))
    assert (cpu.name, cpu.memory_limit) == ("/device:CPU:0", 268435456)


def test_a_report_explains_this_machine_or_a_described_one() -> None:
    x = tf.placeholder(tf.float32, [8], name="x")
    with tf.device("/gpu:1"):
        y = tf.exp(x, name="y")
    assert cpu_session().placement()["y"][:4] == (y.op, "/device:GPU:1", PREFIX + "CPU:0", "fell_back")
    report = tf.Session().placement(y, [x], gpus=2)
    assert report[y].reason == "requested"
    assert report.copies == [
        (x, PREFIX + "CPU:0", PREFIX + "GPU:1", 32, "each_run", [y.op]),
        (y, PREFIX + "GPU:1", PREFIX + "CPU:0", 32, "each_run", []),
    ]
    assert "Copy x:0 from /device:CPU:0 to /device:GPU:1: 32 bytes" in str(report)
    assert report.to_dot().startswith("digraph")


def test_by_cost_a_small_variable_is_trained_beside_its_layer() -> None:
    weights, bias = tf.Variable(tf.random_normal([1024, 1024])), tf.Variable(tf.zeros([1024]))
    layer = tf.tanh(tf.matmul(tf.placeholder(tf.float32, [None, 1024]), weights) + bias)
    tf.train.AdamOptimizer().minimize(tf.reduce_mean(layer))
    session = tf.Session(config=tf.ConfigProto(placement_options={"cost_based": True}))
    assert session.placement(gpus=1)[bias].device == PREFIX + "GPU:0"


def test_placement_options_reach_the_engine() -> None:
    with tf.device("/job:ps"):
        y = tf.exp(0.0)
    free = -y
    assert cpu_session(device_map={"/job:ps": "/cpu:1"}).placement()[y].device == PREFIX + "CPU:1"
    by_cost = tf.Session(config=tf.ConfigProto(placement_options={"cost_based": True}))
    assert by_cost.placement(gpus=1)[free].reason == "cheapest"
    with pytest.raises(tf.errors.NotFoundError, match="there is no GPU"):
        cpu_session(require_gpu=True)
