"""A job: an executor, a memory budget and scratch space, from its start to its end."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import chain, pairwise
from typing import Any

from streamclf.budget import Budget, machine_cores
from streamclf.errors import OptionError
from streamclf.execution.runtime.blas import one_blas_thread
from streamclf.execution.runtime.broadcast import Broadcast
from streamclf.execution.runtime.checkpoints import is_finished, remembered
from streamclf.execution.runtime.cluster import open_cluster
from streamclf.execution.runtime.executor import Executor
from streamclf.execution.runtime.phases import Phases
from streamclf.execution.runtime.read_ahead import ordered_map
from streamclf.execution.runtime.scratch import Purpose, Resources, Scratch
from streamclf.execution.runtime.tasks import Task
from streamclf.execution.runtime.threads import Threads
from streamclf.features.encoder import Arrays
from streamclf.options import RunOptions
from streamclf.readers.batch import Corpus
from streamclf.store.container import ArrayFile
from streamclf.store.job_folders import MARKER
from streamclf.store.workspace import MemoryWorkspace, Workspace

Load = float | Callable[[Any], float] | None  # a task's part of the memory; by default, a block's
_FEWEST_BATCHES = 8  # so that the last keeps few threads waiting; more would mean more small reads
_MOST_TASKS = 4096  # in one step, so that the scheduler's work does not grow with the corpus


def _each[Value](function: Callable[[Any], Value], items: Sequence[Any]) -> list[Value]:
    return [function(item) for item in items]


def _read_arrays(path: str) -> Arrays:
    return ArrayFile(path).read()


def _park(workspace: Workspace, step: str, function: Any, numbered: tuple[int, Any]) -> None:
    workspace.write(f"{step}/{numbered[0]}", function(numbered[1]))


class Job:
    """A context. Scratch data goes when the job succeeds, and stays if it could be resumed."""

    def __init__(
        self,
        run: RunOptions,
        corpora: Sequence[Corpus],
        purpose: Purpose | None = None,
        *,
        on_disk: bool = False,
    ) -> None:
        for corpus in corpora:
            corpus.refresh()
        self.run, self._corpora, self._on_disk = run, corpora, on_disk
        self.phase = Phases()
        self.scratch = Scratch(run, corpora, purpose)

    def __enter__(self) -> Job:
        with ExitStack() as stack:
            use_active = not any(corpus.is_local for corpus in self._corpora)
            cluster = stack.enter_context(open_cluster(self.run, use_active=use_active))
            self.here = Threads(machine_cores() if cluster else self.run.workers or machine_cores())
            self.executor: Executor = cluster or self.here
            budget = Budget.choose(self.run.memory, self.executor.memory_limit)
            # Threads beyond the cores can only wait for files, so no work is divided for them.
            threads = cluster.threads if cluster else min(self.here.threads, machine_cores())
            own = Resources(budget.total, threads, self.executor.processes)
            self._check_inputs()
            if cluster:
                stack.enter_context(cluster.keeping_freed_memory())
            # What a first run found shaped the work that it did, so a resumed job plans alike.
            self.resources = (self.run.resume and self.scratch.take_over()) or own
            threads = -(-self.resources.threads // self.resources.processes)
            self.budget = Budget(self.resources.memory, threads)
            self.budget.check_within(self.executor.memory_limit)  # a resumed job keeps its own
            self._stack = stack.pop_all()
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        with self._stack:
            self.forget_broadcasts()
            self.scratch.close(error)

    def _check_inputs(self) -> None:
        for corpus in self._corpora:
            is_stream = corpus.size is None and (corpus.is_local or corpus.locations)
            if is_stream and not self.executor.shares_memory:
                raise OptionError("A cluster's workers cannot read a pipe or an iterator.")
            self.executor.check_reach(corpus.locations[:: len(corpus.locations) // 16 + 1])

    @cached_property
    def workspace(self) -> Workspace:
        """Made on first use: a local prediction needs none."""
        sizes = [corpus.size if corpus.is_local else None for corpus in self._corpora]
        is_small = None not in sizes and sum(filter(None, sizes)) < self.budget.half // 50
        if is_small and self.executor.shares_memory and not self._on_disk:
            return MemoryWorkspace()
        workspace = self.scratch.open(self.resources).workspace
        self.executor.check_reach([workspace.path(MARKER)])
        return workspace

    @property
    def stream_threads(self) -> int:
        """For one stream. More than the budget lets work would only hold blocks in wait."""
        return min(self.here.threads, 2 * self.budget.half // self.budget.task_bytes)

    def batched[Value](self, items: Sequence[Value], most: int) -> list[Sequence[Value]]:
        """Neighbours together, up to `most`, in batches of which each thread gets as many."""
        threads = self.resources.threads
        wanted = max(-(-len(items) // most), _FEWEST_BATCHES)
        count = min(-(-wanted // threads) * threads, len(items))
        cuts = [len(items) * number // count for number in range(count + 1)]
        return [items[first:last] for first, last in pairwise(cuts)]

    def limit_blas(self) -> None:
        """From now on tasks multiply matrices, and they already fill the cores."""
        if self.executor.shares_memory:
            self._stack.enter_context(one_blas_thread)

    def checkpoints(self, step: str | None) -> Workspace | None:
        return self.workspace if step and self.scratch.identity else None

    def has_finished(self, step: str) -> bool:
        return is_finished(self.checkpoints(step), step)

    def remember[Value](self, step: str, compute: Callable[[], Value]) -> Value:
        """`compute()`, unless an earlier run finished it."""
        return remembered(self.checkpoints(step), step, compute)

    def _map[Value](
        self,
        executor: Executor,
        function: Callable[[Any], Value],
        items: Sequence[Any],
        step: str | None = None,
        load: Load = None,
        consumes: Sequence[Sequence[str]] = (),
    ) -> list[Value]:
        size, tasks, groups = len(items) // _MOST_TASKS + 1, [], []
        load = load or self.budget.task_bytes / self.budget.half
        for number, start in enumerate(range(0, len(items), size)):
            groups.append(group := items[start : start + size])
            own_load = max(map(load, group)) if callable(load) else load
            name, consumed = f"{step}/{number}", [*chain(*consumes[start : start + size])]
            tasks.append(
                Task(partial(_each, function), name, own_load, self.checkpoints(step), consumed)
            )
        return list(chain(*executor.run(tasks, groups, self.phase.advance))) if tasks else []

    def map[Value](
        self,
        function: Callable[[Any], Value],
        items: Sequence[Any],
        *,
        step: str | None = None,
        load: Load = None,
        consumes: Sequence[Sequence[str]] = (),
    ) -> list[Value]:
        """`function` of each item.

        A resumed job does not repeat a named `step`, whose results must be JSON and records. Each
        item may be the last to need some scratch files, which it then `consumes`.
        """
        return self._map(self.executor, function, items, step, load, consumes)

    def map_here[Value](
        self, function: Callable[[Any], Value], items: Sequence[Any]
    ) -> list[Value]:
        """On this process's threads, for work on what only it holds."""
        return self._map(self.here, function, items, load=1e-9)

    def map_in_order(
        self,
        function: Callable[[Any], Arrays],
        items: Sequence[Any],
        step: str,
        load: Callable[[Any], float],
    ) -> Iterator[Arrays]:
        """As `map`, for results that do not fit in memory together."""
        workspace, numbered = self.workspace, list(enumerate(items))
        if not self.executor.shares_memory:
            park = partial(_park, workspace, step, function)
            self.map(park, numbered, step=step, load=lambda pair: load(pair[1]))

        def result(pair: tuple[int, Any]) -> Arrays:
            if workspace.has(parked := f"{step}/{pair[0]}"):  # by this run, or by an earlier one
                return workspace.open(parked).read()
            return self._map(self.here, function, [pair[1]], load=load)[0]

        return ordered_map(result, numbered, self.stream_threads)

    def broadcast[Value](
        self, name: str, value: Value, write: Callable[[str], object], load: Callable[[str], Value]
    ) -> Broadcast[Value]:
        """Where tasks cannot be handed the value, `write` is given a scratch name to store it."""
        if self.executor.shares_memory:
            return Broadcast(value)
        write(name := f"broadcast/{name}")
        path = self.workspace.path(name)
        return Broadcast(value, path, partial(load, path))

    def broadcast_arrays(self, name: str, arrays: Arrays) -> Broadcast[Arrays]:
        return self.broadcast(
            name, arrays, lambda own: self.workspace.write(own, arrays), _read_arrays
        )

    def forget_broadcasts(self) -> None:
        """Let the workers drop what they have loaded so far."""
        if self.scratch.folder:
            self.executor.forget(self.scratch.folder.workspace.location)
