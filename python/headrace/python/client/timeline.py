"""Shows a traced run in chrome://tracing or Perfetto."""

from __future__ import annotations

from typing import Any

from headrace import _core, _protos


class Timeline:
    """Takes the `step_stats` of a `RunMetadata`. They name their own inputs, so it needs no `graph`."""

    def __init__(self, step_stats: Any, graph: Any = None) -> None:
        if not isinstance(step_stats, _protos.StepStats):
            raise TypeError(f"step_stats must be the step_stats of a tf.RunMetadata, but got {type(step_stats)}")
        self._step_stats = step_stats

    def generate_chrome_trace_format(self, show_dataflow: bool = True, show_memory: bool = False) -> str:
        """The trace as JSON. `show_dataflow` adds an arrow wherever a device reads another's result."""
        if show_memory:
            raise NotImplementedError("show_memory is not supported: temporaries are planned, not allocated")
        return _core.chrome_trace(self._step_stats, bool(show_dataflow))
