"""The devices of this machine."""

from __future__ import annotations

from typing import Any

from headrace import _core
from headrace._session import _message


def list_local_devices(session_config: Any = None) -> list[Any]:
    """The devices that a session would have, under short names such as "/device:GPU:0"."""
    return _core.list_local_devices(_message(session_config, "session_config", "ConfigProto"))
