"""Runs tasks as the partitions of a Dask bag, on this process's threads."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import Any

from streamclf.execution.crew import Crew
from streamclf.execution.tasks import Task


def is_lazy(value: Any) -> bool:
    return hasattr(value, "__dask_graph__")


def as_bag(tasks: Sequence[Task], items: Sequence[Any]) -> Any:
    """An item may itself be a Dask task, such as a partition of the caller's DataFrame."""
    import dask
    import dask.bag

    def call(task: Task, item: Any) -> Any:
        # Inside `partial`, Dask neither searches an item for tasks nor hashes it.
        if is_lazy(item):
            return dask.delayed(partial(task), pure=False)(item)
        return dask.delayed(partial(task, item), pure=False)()

    return dask.bag.from_delayed(list(map(call, tasks, items)))


def run_on_threads(tasks: Sequence[Task], items: Sequence[Any], crew: Crew) -> list[Any]:
    from dask.threaded import get  # unlike `compute`, it does not stop to import distributed

    bag = as_bag(tasks, items)
    with ThreadPoolExecutor(crew.threads) as pool:
        try:
            return list(chain(*get(bag.dask, bag.__dask_keys__(), pool=pool)))
        except BaseException:
            crew.cancelled.set()  # the pool waits for running tasks, so that none writes later
            raise
