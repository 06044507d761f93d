"""Small typed values as JSON, so that a task's result can be checkpointed without pickle."""

import dataclasses
from collections import Counter
from typing import Any

_KINDS: dict[str, Any] = {"dict": dict, "Counter": Counter}


def record[Kind: type](kind: Kind) -> Kind:
    """Lets a NamedTuple or a dataclass be stored. Reading builds no other class."""
    assert _KINDS.setdefault(kind.__name__, kind).__module__ == kind.__module__
    return kind


def to_json(value: Any) -> Any:
    """Plain tuples become lists, and a mapping needs text for its keys."""
    name = type(value).__name__
    if dataclasses.is_dataclass(value):
        return {name: [to_json(getattr(value, each.name)) for each in dataclasses.fields(value)]}
    if isinstance(value, dict):
        return {name: {key: to_json(item) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        items = [to_json(item) for item in value]
        return {name: items} if hasattr(value, "_fields") else items
    return value


def from_json(value: Any) -> Any:
    if isinstance(value, list):
        return [from_json(item) for item in value]
    if not isinstance(value, dict):
        return value
    [(name, content)] = value.items()
    if isinstance(content, dict):
        return _KINDS[name]({key: from_json(item) for key, item in content.items()})
    return _KINDS[name](*from_json(content))
