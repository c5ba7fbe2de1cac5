"""Device names, and the device function for parameter servers."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

from headrace import _core

__all__ = ["DeviceSpec"]


@dataclasses.dataclass(unsafe_hash=True)
class DeviceSpec:
    """A device name, whole or partial. A field that is None matches anything."""

    job: str | None = None
    replica: int | None = None
    task: int | None = None
    device_type: str | None = None
    device_index: int | None = None

    def __post_init__(self) -> None:
        self.parse_from_string(self.to_string())

    @classmethod
    def from_string(cls, spec: str) -> DeviceSpec:
        return cls().parse_from_string(spec)

    def parse_from_string(self, spec: str) -> DeviceSpec:
        """Replaces every field."""
        self.job, self.replica, self.task, self.device_type, self.device_index = _core.parse_device(spec)
        return self

    def to_string(self) -> str:
        return _core.device_name(dataclasses.astuple(self))

    def make_merged_spec(self, dev: DeviceSpec) -> DeviceSpec:
        """This name, with the fields that `dev` has replaced by those."""
        return DeviceSpec(*_core.merge_devices(dataclasses.astuple(self), dataclasses.astuple(dev)))

    def merge_from(self, dev: DeviceSpec) -> None:
        self.parse_from_string(self.make_merged_spec(dev).to_string())

    def replace(self, **fields: Any) -> DeviceSpec:
        return dataclasses.replace(self, **fields)


def name_of(device: Any) -> Any:
    """A DeviceSpec's string, and anything else as it is."""
    return device.to_string() if isinstance(device, DeviceSpec) else device


def replica_device_setter(
    ps_tasks: int = 0,
    ps_device: str | None = "/job:ps",
    worker_device: str | None = "/job:worker",
    merge_devices: bool = True,
    cluster: Any = None,
    ps_ops: Iterable[str] | None = None,
    ps_strategy: Callable[[Any], int] | None = None,
) -> Callable[[Any], str] | None:
    """A device function that deals variables out to the parameter servers in turn, or None if there are none.

    `cluster` maps job names to their tasks, and replaces `ps_tasks`.
    """
    if cluster is not None:
        jobs = cluster.as_dict() if hasattr(cluster, "as_dict") else cluster
        ps_tasks = len(jobs.get(DeviceSpec.from_string(ps_device or "").job) or ())
    if ps_strategy is not None and not callable(ps_strategy):
        raise TypeError(f"ps_strategy must be callable, but got {type(ps_strategy)}")
    setter = _core.replica_device_setter(ps_tasks, name_of(ps_device), name_of(worker_device), merge_devices, ps_ops)

    def choose(op: Any) -> str:
        return setter.request_for(op.type, op.device, ps_strategy and functools.partial(ps_strategy, op))

    return choose if ps_tasks else None
