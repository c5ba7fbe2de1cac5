"""Values nested in lists, tuples, named tuples and dicts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any


def flatten(nest: Any, like: Any = ...) -> list[Any]:
    """The leaves, with a dict's in the order of its keys. With `like`, whatever stands where its leaves do."""
    like = nest if like is ... else like
    if not isinstance(like, (dict, list, tuple)):
        return [nest]
    if isinstance(like, dict):
        if not isinstance(nest, dict) or nest.keys() != like.keys():
            raise ValueError(f"{nest!r} does not have the structure of {like!r}")
        return [leaf for key in sorted(like) for leaf in flatten(nest[key], like[key])]
    if isinstance(nest, dict) or not hasattr(nest, "__len__") or len(nest) != len(like):
        raise ValueError(f"{nest!r} does not have the structure of {like!r}")
    return [leaf for item, model in zip(nest, like, strict=True) for leaf in flatten(item, model)]


def pack(like: Any, leaves: Iterable[Any]) -> Any:
    """Undoes flatten."""
    return _pack(like, iter(leaves))


def _pack(like: Any, leaves: Iterator[Any]) -> Any:
    if isinstance(like, dict):
        values = {key: _pack(like[key], leaves) for key in sorted(like)}
        return rebuild(type(like), {key: values[key] for key in like})
    if isinstance(like, (list, tuple)):
        return rebuild(type(like), [_pack(item, leaves) for item in like])
    return next(leaves)


def rebuild(kind: Any, contents: list[Any] | dict[Any, Any]) -> Any:
    if issubclass(kind, defaultdict):
        return kind(None, contents)
    return kind(*contents) if hasattr(kind, "_fields") else kind(contents)
