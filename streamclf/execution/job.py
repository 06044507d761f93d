"""A job: somewhere to run tasks, a memory budget and a place for scratch data."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain, starmap
from operator import call
from typing import Any, TypeVar

from streamclf import progress
from streamclf.budget import Budget, machine_cores
from streamclf.errors import OptionError
from streamclf.execution.bags import is_lazy, run_on_threads
from streamclf.execution.cluster import Cluster, open_cluster
from streamclf.execution.crew import Crew, one_blas_thread, ordered_map
from streamclf.execution.scratch import Purpose, Scratch
from streamclf.execution.tasks import BlockWork, Task, checkpoint_name
from streamclf.options import RunOptions
from streamclf.readers.batch import Batch, Corpus, Request
from streamclf.readers.memory import MemoryCorpus
from streamclf.store.job_folders import MARKER
from streamclf.store.workspace import MemoryWorkspace, Workspace

log = logging.getLogger(__name__)

Value = TypeVar("Value")
BlockFunction = Callable[[Batch, str], Any]
_MOST_TASKS = 4096  # in one step, so that the scheduler's work does not grow with the corpus


def _each(function: Callable[[Any], Value], items: Sequence[Any]) -> list[Value]:
    return [function(item) for item in items]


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
        self.inform = log.info
        self.seconds: dict[str, float] = {}
        self._in_memory = all(isinstance(corpus, MemoryCorpus) for corpus in corpora)
        self._scratch = Scratch(run, corpora, purpose)
        self._workspace: Workspace | None = None
        self._advance: progress.Advance = lambda amount: None
        self._display = progress.display.get()

    def __enter__(self) -> "Job":
        with ExitStack() as resources:
            opening = open_cluster(self.run, use_active=not self._in_memory)
            self.cluster = cluster = resources.enter_context(opening)
            self.crew = Crew(machine_cores() if cluster else self.run.workers or machine_cores())
            self.threads = cluster.threads if cluster else self.crew.threads
            self.budget = Budget.choose(self.run.memory, cluster.memory_limit if cluster else None)
            if cluster:
                self._check_inputs(cluster)
                resources.enter_context(cluster.keeping_freed_memory())
            if self.run.resume and (marker := self._scratch.take_over()):
                # What the first run took from its machine shaped the work that is already done.
                self.budget, self.threads = Budget(marker["memory"]), marker["threads"]
            self._resources = resources.pop_all()
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        with self._resources:
            self.forget_shared()
            self._scratch.close(error)

    def _check_inputs(self, cluster: Cluster) -> None:
        for corpus in self._corpora:
            if corpus.locations and corpus.size is None:
                raise OptionError("A cluster's workers cannot read a pipe. Give them files.")
            cluster.check(corpus.locations[:: len(corpus.locations) // 16 + 1])

    @property
    def resumed(self) -> bool:
        return self._scratch.resumed

    @property
    def workspace(self) -> Workspace:
        """Made on first use: a local prediction needs none."""
        if self._workspace is None:
            self._workspace = self._open_workspace()
        return self._workspace

    def _open_workspace(self) -> Workspace:
        is_small = sum(corpus.size or 0 for corpus in self._corpora) < self.budget.half // 50
        if self._in_memory and is_small and not (self.cluster or self._on_disk):
            return MemoryWorkspace()
        workspace = self._scratch.open(memory=self.budget.total, threads=self.threads).workspace
        if self.cluster:
            self.cluster.check([workspace.path(MARKER)])
        return workspace

    @property
    def _readers(self) -> int:
        """Threads for a stream. More than the budget lets work would only hold blocks in wait."""
        fitting = 1 / self.budget.share_of_block(self.budget.block_bytes)
        return min(self.crew.threads, 2 * int(fitting))

    def _checkpoints(self, step: str) -> Workspace | None:
        return self.workspace if step and self._scratch.identity else None

    def forget_shared(self) -> None:
        """Let the workers drop what was shared with them so far."""
        if self.cluster and self._scratch.folder:
            self.cluster.forget(self._scratch.folder.workspace.location)

    def request(
        self,
        corpus: Corpus,
        remembered: Request,
        *,
        labelled: bool,
        growth: float = 1,
        results: float = 1,
    ) -> Request:
        """The columns to read, in blocks that fit the budget.

        `growth` and `results` tell how many times more terms and output than usual there will be.
        """
        request = corpus.request(remembered, labelled=labelled)
        if request.features and not self.cluster:
            self._resources.enter_context(one_blas_thread)
        return replace(
            request,
            block_bytes=int(self.budget.block_bytes / growth / results) or 1,
            max_row_bytes=int(self.budget.max_row_bytes / growth),
            growth=growth * results,
        )

    @contextmanager
    def phase(self, title: str, total: float | None = None, unit: str = "") -> Iterator[None]:
        started = time.perf_counter()
        with self._display(title, total, unit) as self._advance:
            yield
        self.seconds[title] = self.seconds.get(title, 0) + time.perf_counter() - started

    def silence(self) -> None:
        """Show no more progress: what follows are trials, not the user's model."""
        self._display = progress.silent
        self.inform = log.debug

    def _task(
        self,
        step: str,
        number: int,
        function: Any,
        share: float | None,
        consumed: Sequence[str] = (),
    ) -> Task:
        checkpoints = self._checkpoints(step)
        advance = None if self.cluster else self._advance
        return Task(function, f"{step}/{number}", self.crew, share, checkpoints, advance, consumed)

    def _run(self, tasks: Sequence[Task], items: Sequence[Any]) -> list[Any]:
        if self.cluster and tasks:
            return self.cluster.run(tasks, items, self._advance)
        small = len(tasks) < 2 or self._in_memory
        if small and not any(map(is_lazy, items)):
            calls = [partial(task, item) for task, item in zip(tasks, items, strict=True)]
            outcomes = list(chain(*self.map_here(call, calls)))
        else:
            outcomes = run_on_threads(tasks, items, self.crew)
        self._advance(sum(unreported for _, unreported in outcomes))
        return [result for result, _ in outcomes]

    def map(
        self,
        step: str,
        function: Callable[[Any], Value],
        items: Sequence[Any],
        share: float | Callable[[Any], float] | None = None,
        consumes: Sequence[str] = (),
    ) -> list[Value]:
        """`function` of each item, which takes `share` of the memory (by default, a block's).

        Under a `step`'s name, results must be plain JSON, and a resumed job does not repeat them.
        Each item may be the last to need a scratch file, which it then `consumes`.
        """
        size = len(items) // _MOST_TASKS + 1
        share = share or self.budget.share_of_block(self.budget.block_bytes)
        tasks, groups = [], []
        for number, start in enumerate(range(0, len(items), size)):
            groups.append(group := items[start : start + size])
            own_share = max(map(share, group)) if callable(share) else share
            consumed = consumes[start : start + size]
            tasks.append(self._task(step, number, partial(_each, function), own_share, consumed))
        return list(chain(*self._run(tasks, groups)))

    def each(
        self, function: Callable[[Any], Value], items: Sequence[Any], share: Callable[[Any], float]
    ) -> Iterator[Value]:
        """As `map` on this process's threads, but each result is handed on at once and not kept."""

        def run(item: Any) -> Value:
            return self._task("", 0, function, share(item))(item)[0][0]

        return ordered_map(run, items, self._readers)

    def map_here(self, function: Callable[[Any], Value], items: Sequence[Any]) -> list[Value]:
        """On this process's threads, for work on what only it holds."""
        return list(ordered_map(function, items, min(self.crew.threads, max(len(items), 1))))

    def has_finished(self, step: str, items: int) -> bool:
        """Whether an earlier run finished the `map` of that name."""
        tasks = range(0, items, items // _MOST_TASKS + 1)
        names = (checkpoint_name(f"{step}/{number}") for number in range(len(tasks)))
        return self.resumed and all(map(self.workspace.has, names))

    def map_blocks(
        self,
        step: str,
        functions: Sequence[BlockFunction],
        splits: Sequence[Any],
        request: Request,
        fold: Callable[[list[Any]], Any] = list,
    ) -> list[Any]:
        """For each function and split, `fold` of `function(batch, name)` over the blocks."""
        count = len(functions) * len(splits)
        helpers = 1 if count >= 2 * self.threads else 2 * self.threads // max(count, 1)
        checkpoints = self._checkpoints(step)
        works = [
            BlockWork(
                function, request, self.crew, self.budget, helpers, f"{step}{n}", checkpoints, fold
            )
            for n, function in enumerate(functions)
        ]
        readings = [partial(work, number) for work in works for number in range(len(splits))]
        tasks = [self._task(step, number, each, None) for number, each in enumerate(readings)]
        return self._run(tasks, [*splits] * len(works))

    def can_stream(self, splits: Sequence[Any]) -> bool:
        return not self.cluster and not any(map(is_lazy, splits))

    def stream(
        self,
        function: Callable[[Batch, str], Value],
        splits: Sequence[Any],
        request: Request,
        *,
        nested: bool = False,
    ) -> Iterator[Value]:
        """`function` of each block as it is read, in order. If `nested`, it runs tasks itself."""
        work = BlockWork(function, request, Crew(1) if nested else self.crew, self.budget, 1)
        blocks = chain.from_iterable(starmap(work.blocks, enumerate(splits)))
        for result, consumed in ordered_map(work.apply, blocks, 1 if nested else self._readers):
            yield result
            self._advance(consumed)
