"""Where tasks run. Dask schedules them, as partitions of a bag, on threads and clusters alike."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Protocol

lazy import dask
lazy import dask.bag as db

from streamclf.execution.runtime.tasks import Task
from streamclf.progress import Advance


class Executor(Protocol):
    threads: int  # in all
    processes: int
    memory_limit: int | None  # of one process
    shares_memory: bool  # tasks run in this process, so values reach them without a file

    def run(self, tasks: Sequence[Task], items: Sequence[Any], advance: Advance) -> list[Any]:
        """Each task's result for its item. Progress goes to `advance`."""

    def check_reach(self, locations: Sequence[str]) -> None:
        """Raise unless tasks can open these."""

    def forget(self, folder: str) -> None:
        """Drop what was broadcast through files in this folder."""


def is_lazy(value: Any) -> bool:
    return hasattr(value, "__dask_graph__")


def as_bag(tasks: Sequence[Task], items: Sequence[Any]) -> Any:
    """An item may itself be a Dask task, such as a partition of the caller's DataFrame."""

    def call(task: Task, item: Any) -> Any:
        # Inside `partial`, Dask neither searches an item for tasks nor hashes it.
        if is_lazy(item):
            return dask.delayed(partial(task), pure=False)(item)
        return dask.delayed(partial(task, item), pure=False)()

    return db.from_delayed(list(map(call, tasks, items, strict=True)))
