# The extension module, built from python/bindings. Its functions take positional arguments only.
from typing import Any

def __getattr__(name: str) -> Any: ...
