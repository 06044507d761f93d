"""Runs tasks on this process's threads."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

lazy from dask.threaded import get  # unlike `compute`, it does not import distributed

from streamclf.execution.runtime.executor import as_bag, is_lazy
from streamclf.execution.runtime.tasks import Task
from streamclf.execution.runtime.turns import Turns
from streamclf.progress import Advance


class Threads:
    processes, shares_memory = 1, True
    memory_limit: int | None = None

    def __init__(self, threads: int) -> None:
        self.threads, self.turns = threads, Turns(threads)

    def _schedule(self, tasks: Sequence[Task], items: Sequence[Any]) -> Sequence[Any]:
        if len(tasks) == 1 and not is_lazy(items[0]):  # so that small jobs never import Dask
            return [tasks[0](items[0])]
        bag = as_bag(tasks, items)
        with ThreadPoolExecutor(self.threads) as pool:
            try:
                return get(bag.dask, bag.__dask_keys__(), pool=pool)
            except BaseException:
                self.turns.cancel()  # the pool waits for running tasks, so that none writes later
                raise

    def run(self, tasks: Sequence[Task], items: Sequence[Any], advance: Advance) -> list[Any]:
        tasks = [replace(task, turns=self.turns, advance=advance) for task in tasks]
        outcomes = [outcome for [outcome] in self._schedule(tasks, items)]
        advance(sum(outcome.unreported for outcome in outcomes))
        return [outcome.result for outcome in outcomes]

    def check_reach(self, locations: Sequence[str]) -> None:
        pass

    def forget(self, folder: str) -> None:
        pass
