"""Stores the small results of finished work, which is all that --resume needs."""

from collections.abc import Callable

from streamclf.records import from_json, to_json
from streamclf.store.workspace import Workspace


def _file_of(name: str) -> str:
    return "done/" + name.replace("/", "-")


def is_finished(workspace: Workspace | None, name: str) -> bool:
    return workspace is not None and workspace.has(_file_of(name))


def remembered[Value](
    workspace: Workspace | None, name: str, compute: Callable[[], Value]
) -> Value:
    """`compute()`, unless an earlier run finished it. The result is made of JSON and records."""
    if workspace is None:
        return compute()
    name = _file_of(name)
    if workspace.has(name):
        return from_json(workspace.open(name).meta)
    try:
        result = compute()
    except FileNotFoundError:  # another attempt may have finished meanwhile, and used up the input
        if not workspace.has(name):
            raise
        return from_json(workspace.open(name).meta)
    workspace.write(name, {}, to_json(result))
    return result
