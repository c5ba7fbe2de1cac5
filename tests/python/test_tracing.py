import json
import pickle
from typing import Any

import headrace as tf
import numpy as np
import pytest
from headrace.python.client import timeline

CPU = "/job:localhost/replica:0/task:0/device:CPU:"


def run_on_two_cpus(**options: Any) -> Any:
    x = tf.placeholder(tf.float32, [None, 2], name="x")
    with tf.device("/cpu:0"):
        a = tf.matmul(x, tf.constant([[1.0], [2.0]], name="w"), name="a")
    with tf.device("/cpu:1"):
        b = tf.negative(a, name="b")
    metadata = tf.RunMetadata(replays=9)
    with tf.Session(config=tf.ConfigProto(device_count={"CPU": 2, "GPU": 0})) as session:
        assert session.run(b, {x: [[3, 4]]}, tf.RunOptions(**options), metadata) == -11
    return metadata


def events_of(step_stats: Any, phase: str, **options: bool) -> list[Any]:
    trace = json.loads(timeline.Timeline(step_stats).generate_chrome_trace_format(**options))
    return [event for event in trace["traceEvents"] if event["ph"] == phase]


def test_a_run_replaces_the_metadata_and_traces_only_on_request() -> None:
    metadata = run_on_two_cpus()
    assert (metadata.segments, metadata.replays) == (2, 0)
    assert not metadata.HasField("step_stats") and not metadata.partition_graphs


def test_partition_graphs_have_devices_and_attributes() -> None:
    metadata = run_on_two_cpus(output_partition_graphs=True)
    nodes = {node.name: node for graph in metadata.partition_graphs for node in graph.node}
    assert (nodes["a"].device, nodes["b"].device) == (CPU + "0", CPU + "1")
    assert nodes["a"].input == ["_arg_x_0_0", "w"]
    assert nodes["a"].attr["T"].type == tf.float32.as_datatype_enum
    assert nodes["a"].attr["transpose_a"].WhichOneof("value") == "b"
    assert nodes[nodes["b"].input[0]].attr["send_device"].s == (CPU + "0").encode()
    weights = nodes["w"].attr["value"].tensor
    assert [dim.size for dim in weights.tensor_shape.dim] == [2, 1]
    assert np.frombuffer(weights.tensor_content, np.float32).tolist() == [1, 2]
    assert pickle.loads(pickle.dumps(metadata)) == metadata


def test_partition_graphs_have_lists_shapes_and_strings(session: tf.Session) -> None:
    queue = tf.FIFOQueue(1, [tf.string], shapes=[[1]])
    metadata = tf.RunMetadata()
    session.run(queue.enqueue([[b"\xff"]]), options=tf.RunOptions(output_partition_graphs=True), run_metadata=metadata)
    attrs = {name: value for node in metadata.partition_graphs[0].node for name, value in node.attr.items()}
    assert attrs["component_types"].list.type == [tf.string.as_datatype_enum]
    assert attrs["shapes"].list.shape[0].dim[0].size == 1
    assert attrs["value"].tensor.string_val == [b"\xff"]


def test_step_stats_become_a_chrome_trace() -> None:
    stats = run_on_two_cpus(trace_level=tf.RunOptions.FULL_TRACE).step_stats
    assert {entry.device: entry.node_stats[-1].node_name for entry in stats.dev_stats} == {
        CPU + "0": "a",
        CPU + "1": "b",
    }
    assert [event["args"]["name"] for event in events_of(stats, "M")] == [CPU + "0", CPU + "1"]
    first, *_, last = events_of(stats, "X")
    assert (first["name"], last["args"]["label"]) == ("MatMul", "b = Neg(a)")
    assert first["ts"] + first["dur"] <= last["ts"]
    assert [(event["name"], event["pid"]) for event in events_of(stats, "s")] == [("a", 0)]
    assert events_of(stats, "s", show_dataflow=False) == []


def test_names_stay_text() -> None:
    name = '</script><b a="1">\\\n\0é & \'}]'
    stats = tf.RunMetadata().step_stats
    stats.dev_stats.add(device=name).node_stats.add(node_name=name, all_end_rel_micros=3)
    (event,) = events_of(stats, "X")
    assert (event["args"]["name"], event["dur"]) == (name, 3)
    assert events_of(stats, "M")[0]["args"]["name"] == name
    assert not set("<>&") & set(timeline.Timeline(stats).generate_chrome_trace_format())


def test_bad_arguments_are_refused_by_name(session: tf.Session) -> None:
    with pytest.raises(TypeError, match="run_metadata"):
        session.run(tf.constant(1), run_metadata={})
    with pytest.raises(ValueError, match="trace_level"):
        session.run(tf.constant(1), options=tf.RunOptions(trace_level=7))
    with pytest.raises(TypeError, match="step_stats"):
        timeline.Timeline(tf.RunMetadata())
    with pytest.raises(NotImplementedError, match="show_memory"):
        timeline.Timeline(tf.RunMetadata().step_stats).generate_chrome_trace_format(show_memory=True)
