"""Runs a function on every block of a corpus."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, starmap
from typing import Any, NamedTuple

import pyarrow as pa

from streamclf.budget import Budget
from streamclf.execution.runtime.checkpoints import remembered
from streamclf.execution.runtime.executor import is_lazy
from streamclf.execution.runtime.job import Job
from streamclf.execution.runtime.read_ahead import ordered_map
from streamclf.execution.runtime.tasks import Task, current_turns, report_progress
from streamclf.execution.runtime.turns import Turns
from streamclf.locations import open_for_reading
from streamclf.readers.batch import Batch, Block, Corpus, Request, RowReport, Split
from streamclf.records import record
from streamclf.store.workspace import Workspace

type BlockFunction[Value] = Callable[[Batch, str], Value]  # of a block's rows and its name
Fold = Callable[[list[Any]], list[Any]]  # may shorten a split's list of results
Sink = Callable[[Iterator[Any]], Any]  # takes a split's results as they come, in order
_SPLITS_IN_A_WAVE = 8  # for each thread
_MOST_TASKS = 4096
# Compressed copies have a frame for each block. Up to so many threads, it is of one size, so that
# the bytes are the same; more threads need smaller blocks to fit the budget.
_THREADS_ALIKE = 8


def sized(request: Request, budget: Budget, growth: float = 1, results: float = 1) -> Request:
    """With blocks that fit the budget, given so many times more terms and output than usual."""
    is_fixed = request.copies and budget.threads <= _THREADS_ALIKE
    size = budget.block_bytes if is_fixed else budget.thread_block_bytes
    return replace(
        request,
        block_bytes=int(size / growth / results) or 1,
        max_row_bytes=int(budget.max_row_bytes / growth),
        growth=growth * results,
    )


@record
class Results(NamedTuple):
    """Of one block or of several."""

    values: list[Any]
    report: RowReport


@dataclass(frozen=True)
class _BlockWork:
    function: BlockFunction[Any]
    request: Request
    budget: Budget
    step: str | None = None
    checkpoints: Workspace | None = None

    def _compute(self, turns: Turns, block: Block, name: str) -> Results:
        with turns.take(self.budget.load_of_block(block.size * self.request.growth)):
            batch = block.parse()
            return Results([self.function(batch, name)], batch.report)

    def on_block(self, turns: Turns, named: tuple[str, Block]) -> tuple[Results, int]:
        name, block = named
        compute = partial(self._compute, turns, block, name)
        return remembered(self.checkpoints, f"{self.step}/{name}", compute), block.consumed

    def blocks(self, number: int, split: Split) -> Iterator[tuple[str, Block]]:
        return ((f"{number}.{n}", block) for n, block in enumerate(split.blocks(self.request)))

    def _values(self, helpers: int, number: int, split: Split, report: RowReport) -> Generator[Any]:
        """A split that cannot be divided, such as a compressed file, feeds `helpers` threads."""
        turns = current_turns()
        load = self.budget.load_of_block(self.request.block_bytes * self.request.growth)
        threads = min(helpers, turns.threads, math.ceil(1 / load))
        work, blocks = partial(self.on_block, turns), self.blocks(number, split)
        # Somewhat more is read than can be worked on, so that no turn goes unused.
        with turns.read(load * (threads + 1) / 3):
            for results, consumed in ordered_map(work, blocks, threads):
                report.add(results.report)
                yield from results.values
                report_progress(consumed)

    def on_split(self, helpers: int, fold: Fold, number: int, split: Split) -> Results:
        report = RowReport()
        return Results(fold(list(self._values(helpers, number, split, report))), report)

    def _drain_one(self, helpers: int, number: int, sink: Sink, split: Split) -> Results:
        with closing(self._values(helpers, number, split, report := RowReport())) as values:
            return Results([sink(values)], report)

    def drain(
        self,
        helpers: int,
        fold: Fold,
        store: Workspace | None,
        sinks: Mapping[int, Sink],
        given: Any,
    ) -> Results:
        """Of a list of splits, or of one. The `store` remembers whole splits, and not blocks."""
        splits, total = given if isinstance(given, list) else [given], Results([], RowReport())
        for (number, sink), split in zip(sinks.items(), splits, strict=True):
            compute = partial(self._drain_one, helpers, number, sink, split)
            own = remembered(store, f"{self.step}/{number}", compute)
            total.values[:] = fold(total.values + own.values)
            total.report.add(own.report)
        return total


def _park(workspace: Workspace, function: BlockFunction[pa.Table], batch: Batch, name: str) -> str:
    table = function(batch, name)
    with (
        workspace.create(parked := f"tables/{name}") as file,
        pa.ipc.new_stream(file, table.schema) as stream,
    ):
        stream.write_table(table)
    return parked


class Blocks:
    """One reading of a corpus. Afterwards, `report` holds what the readers had to say."""

    def __init__(self, job: Job, corpus: Corpus, request: Request) -> None:
        self.job, self.request, self.report = job, request, RowReport()
        self.size = corpus.size
        self.splits: Sequence[Any] = corpus.splits(request)
        self.is_readable_here = not any(map(is_lazy, self.splits))
        # If set, this process takes one block at a time, and the function runs tasks of its own.
        self.one_by_one = False

    def _work(self, function: BlockFunction[Any], step: str | None = None) -> _BlockWork:
        return _BlockWork(function, self.request, self.job.budget, step, self.job.checkpoints(step))

    def _values(self, parts: Iterable[Results]) -> Iterator[Any]:
        for part in parts:
            self.report.add(part.report)
            yield from part.values

    def _stream(self, work: _BlockWork) -> Iterator[Results]:
        job = self.job
        turns, threads = (Turns(1), 1) if self.one_by_one else (job.here.turns, job.stream_threads)
        blocks = chain.from_iterable(starmap(work.blocks, enumerate(self.splits)))
        for results, consumed in ordered_map(partial(work.on_block, turns), blocks, threads):
            yield results
            job.phase.advance(consumed)

    def _helpers(self, tasks: int) -> int:
        return max(2 * self.job.executor.threads // tasks, 1)

    def map[Value](
        self,
        function: BlockFunction[Value],
        step: str | None = None,
        fold: Fold = list,
        is_bulky: Callable[[list[Value]], bool] | None = None,
    ) -> list[Value]:
        """The results in order, for those that fit in memory together.

        As long as they are bulky, the splits are read in waves, with a fold after each.
        """
        job, work, count = self.job, self._work(function, step), len(self.splits)
        if self.one_by_one or not count:
            return list(self._values(self._stream(work)))
        helpers = self._helpers(count)
        tasks = [
            Task(partial(work.on_split, helpers, fold, n), f"{step}/{n}", None, work.checkpoints)
            for n in range(count)
        ]
        values: list[Value] = []
        first, wave = 0, _SPLITS_IN_A_WAVE * job.executor.threads
        while first < count:
            last = first + wave if is_bulky and (not first or is_bulky(values)) else count
            own = tasks[first:last], self.splits[first:last]
            values += self._values(job.executor.run(*own, job.phase.advance))
            values, first = fold(values) if last < count else values, last
        return values

    def drain(
        self, function: BlockFunction[Any], sinks: Mapping[int, Sink], step: str | None, fold: Fold
    ) -> list[Any]:
        """What each numbered split's sink returns. It runs in the task that reads the split."""
        job, numbers = self.job, list(sinks)
        size = len(numbers) // _MOST_TASKS + 1 if self.is_readable_here else 1
        groups = [numbers[start : start + size] for start in range(0, len(numbers), size)]
        if not groups:
            return []
        work = _BlockWork(function, self.request, job.budget, step)
        drain = partial(work.drain, self._helpers(len(groups)), fold, job.checkpoints(step))
        tasks = [
            Task(partial(drain, {n: sinks[n] for n in own}), f"{step}/{own[0]}") for own in groups
        ]
        items = [
            [self.splits[n] for n in own] if size > 1 else self.splits[own[0]] for own in groups
        ]
        return list(self._values(job.executor.run(tasks, items, job.phase.advance)))

    @property
    def can_stream(self) -> bool:
        """Whether this process is the one to work on the blocks."""
        return self.one_by_one or (self.is_readable_here and self.job.executor.shares_memory)

    def stream[Value](self, function: BlockFunction[Value]) -> Generator[Value]:
        """Each block's result, in order and as soon as it is known, from this process."""
        yield from self._values(self._stream(self._work(function)))

    def tables[Value](
        self, function: BlockFunction[pa.Table], then: Callable[[pa.Table], Value]
    ) -> Iterator[Value]:
        """`then` of each block's table, in order, and without holding them all."""
        if self.can_stream:
            yield from self.stream(lambda batch, name: then(function(batch, name)))
            return
        workspace = self.job.workspace
        for name in self.map(partial(_park, workspace, function), "tables"):
            with open_for_reading(workspace.path(name)) as file:
                yield then(pa.ipc.open_stream(file.read()).read_all())
