"""Writes a file for each file of the input, each by the task that reads it."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial, reduce
from typing import Any, Protocol, Self

from streamclf.execution.runtime.blocks import BlockFunction, Blocks
from streamclf.readers.batch import RowReport
from streamclf.records import from_json, to_json
from streamclf.store.atomic import writing
from streamclf.store.mirrors import Mirror

log = logging.getLogger(__name__)


class Counts(Protocol):
    """Of the rows of some shards. A record."""

    @property
    def rows(self) -> int: ...

    def plus(self, other: Self) -> Self: ...


# Of a shard's files, and its blocks' results.
type Write[Own: Counts] = Callable[[list[Any], Iterator[Any]], Own]


def _write_shard[Own: Counts](
    write: Write[Own], paths: Sequence[str], results: Iterator[Any]
) -> Own:
    with ExitStack() as stack:
        return write([stack.enter_context(writing(path)) for path in paths], results)


def _total[Own: Counts](counts: list[Own]) -> list[Own]:
    return [reduce(lambda total, own: total.plus(own), counts)] if counts else []


def _report_fresh_start(mirror: Mirror) -> None:
    if mirror.is_new:
        log.info("There is nothing to resume in %s; starting afresh.", mirror.output)
        return
    changed = " and ".join(mirror.changes) or "the input, the model or an option"
    log.warning("Starting afresh: %s changed after %s was written.", changed, mirror.output)


class Mirroring:
    """Each split of the `blocks` is a shard, with a file in each of the output folders."""

    def __init__(self, blocks: Blocks, outputs: Sequence[str], names: Sequence[str]) -> None:
        self._blocks, self._job = blocks, blocks.job
        scratch = self._job.scratch
        self._mirrors = [Mirror(own, names, scratch.identity, scratch.grounds) for own in outputs]
        self._resuming = self._job.run.resume and all(own.is_same_job for own in self._mirrors)
        self._all = set(range(len(names)))
        if self._job.run.resume and not self._resuming:
            _report_fresh_start(next(own for own in self._mirrors if not own.is_same_job))

    def _missing(self) -> set[int]:
        return set().union(*(mirror.missing() for mirror in self._mirrors))

    def _earlier(self) -> Any:
        """The counts of a run that finished, though some of its files may have been lost since."""
        if not self._resuming or not all(mirror.result for mirror in self._mirrors):
            return None
        counts, skipped = from_json(self._mirrors[0].result)
        self._blocks.report = RowReport(skipped)
        return counts

    def finished(self) -> Any:
        """The counts, if --resume has nothing left to do."""
        if self._resuming and not self._missing() and (counts := self._earlier()):
            log.info("Every file was written already.")
            return counts
        return None

    def write[Own: Counts](
        self,
        title: str,
        function: BlockFunction[Any],
        writes: Sequence[Write[Own]],
        nothing: Own,
        check: Callable[[], None],
    ) -> Own:
        """`writes` has a function for each shard. `check` may still fail the job at its end."""
        job, blocks, mirrors = self._job, self._blocks, self._mirrors
        for mirror in mirrors:
            mirror.begin(job.map_here, resuming=self._resuming)
        job.executor.check_reach([mirror.marker for mirror in mirrors])

        def run(numbers: set[int], wanted: set[int], step: str | None) -> list[Own]:
            sinks = {}
            for number in sorted(numbers):
                paths = [own.path(number) if number in wanted else os.devnull for own in mirrors]
                sinks[number] = partial(_write_shard, writes[number], paths)
            return blocks.drain(function, sinks, step, _total)

        missing = self._missing() if self._resuming else self._all
        if missing != self._all:
            log.info("Files left to write: %s of %s.", f"{len(missing):,}", f"{len(self._all):,}")
        with job.phase(title, blocks.size, "B"):
            # A file that appeared just before its job was killed is only counted again.
            counts = self._earlier() or _total([nothing, *run(self._all, missing, "shards")])[0]
            report, blocks.report = blocks.report, RowReport()
            if job.run.resume and (lost := self._missing()):
                run(lost, lost, None)
            blocks.report = report
        check()
        for mirror in reversed(mirrors):
            mirror.finish(counts.rows, to_json([counts, report.skipped]))
        return counts
