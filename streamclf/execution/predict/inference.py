"""Runs a model over a corpus, block by block."""

import logging
import shutil
import sys
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from streamclf.arrays import Rows, SparseRows, Strings
from streamclf.budget import BASELINE, Budget
from streamclf.errors import JobError, OptionError
from streamclf.execution.broadcasting import broadcast_model
from streamclf.execution.runtime.blocks import Blocks, Fold, sized
from streamclf.execution.runtime.broadcast import Broadcast
from streamclf.execution.runtime.job import Job
from streamclf.models.classifier import Evidence
from streamclf.models.model import Model
from streamclf.models.results import BatchPrediction, Formatter
from streamclf.readers.batch import Batch, Corpus
from streamclf.readers.files import FileCorpus
from streamclf.wording import readable_size

log = logging.getLogger(__name__)

Examine = Callable[[Model, Rows], Evidence]
_PEEKED_BYTES = 1 << 16
_CACHED_BYTES = 4 << 20  # a block that stays in the processor's cache
_LOOK_UP_BYTES = 64  # for each feature: its key, name, count and table slots
_SPLITS_PER_THREAD = 4  # with fewer, the threads would not finish together
_MOST_BLOCKS_JOINED = 4  # beyond that, a pass over the index is a small part of a search


class Examiner(Protocol):
    """How a job has a kind of classifier examine rows."""

    @property
    def growth(self) -> float:
        """How many times larger than usual the evidence is."""

    def __call__(self, model: Model, rows: Rows) -> Evidence: ...

    def divided(self, job: Job, shared: Broadcast[Model]) -> Examine | None:
        """The same in tasks of the job, if one block is so much work that this pays."""


@dataclass(frozen=True)
class Scoring:
    """For a classifier that has no settings, and takes little time for a block."""

    growth = 1

    def __call__(self, model: Model, rows: Rows) -> Evidence:
        assert model.classifier
        return model.classifier.examine(rows, None)

    def divided(self, job: Job, shared: Broadcast[Model]) -> None:
        return None


def predict_batch[Result](
    model: Model, examine: Examine, formatter: Formatter[Result], batch: Batch
) -> Result:
    rows = model.encode(batch)
    evidence = examine(model, rows)
    question = formatter.question(model, batch)
    answers = evidence.answer(question) if question else None
    return formatter.format(BatchPrediction(model, batch, evidence, answers))


@dataclass(frozen=True)
class _OnBlock:
    model: Broadcast[Model]
    examine: Examine
    formatter: Formatter[Any]
    checks_indexes: bool
    then: Callable[[Any, str], Any] | None = None

    def __call__(self, batch: Batch, name: str) -> Any:
        model = self.model.get()
        if self.checks_indexes:
            model.check_indexes(batch.report, whole=False)
        result = predict_batch(model, self.examine, self.formatter, batch)
        return self.then(result, name) if self.then else result


def _blank_row(model: Model) -> Batch:
    encoder, readable = model.encoder, np.ones(1, bool)
    if encoder.kind == "text":
        return Batch(Strings.of([""]), readable)
    if not encoder.sparse:
        return Batch(np.zeros((1, encoder.width), np.float32), readable, encoded=True)
    row = SparseRows(np.zeros(2, np.int64), np.empty(0, np.uint32), np.empty(0, np.float32))
    return Batch(row, readable, encoded=True)


def _without_rows(on_block: _OnBlock, id_type: pa.DataType) -> pa.Table:
    """A blank row is answered and dropped, so that the columns come from the same code as ever."""
    batch = _blank_row(on_block.model.get())
    batch.ids = pa.nulls(1, id_type)
    return on_block(batch, "").slice(0, 0)


def _check_fits(model: Model, budget: Budget) -> None:
    """The model may take three quarters of what the budget has above its baseline."""
    assert model.classifier
    size = model.classifier.resident_bytes + _LOOK_UP_BYTES * model.encoder.width
    if size > 1.5 * budget.half:
        needed = readable_size(1.05 * (size / 0.75 + BASELINE))
        raise JobError(f"This model needs --memory {needed} or more.")


class Inference:
    def __init__(
        self,
        job: Job,
        model: Model,
        corpus: Corpus,
        examiner: Examiner,
        *,
        labelled: bool = False,
        results: float = 1,
        large_blocks: bool = False,
        copies: bool = False,
        by_file: bool = False,
    ) -> None:
        """`results` tells how many times larger than plain predictions the output will be.

        With `copies`, batches carry their rows as written. `by_file` gives each file one task.
        """
        if copies and corpus.vectoriser:
            raise OptionError(
                "vectorize's output has no records or fields to copy. Pass the texts."
            )
        corpus = corpus.by_file() if by_file and isinstance(corpus, FileCorpus) else corpus
        request = replace(corpus.request(model.request, labelled=labelled), copies=copies)
        request = sized(request, job.budget, model.encoder.growth, results * examiner.growth)
        _check_fits(model, job.budget)
        if not model.encoder.sparse:
            job.limit_blas()
        self.job, self.model, self.corpus, self._size = job, model, corpus, corpus.size
        self._shared = broadcast_model(job, "model", model)
        self.blocks = blocks = Blocks(job, corpus, request)
        self._examine: Examine = examiner
        self.last_checks: list[Callable[[], None]] = []  # which may still fail the job at its end
        divided = examiner.divided(job, self._shared)
        is_short = len(blocks.splits) < _SPLITS_PER_THREAD * job.executor.threads
        if divided and is_short and blocks.is_readable_here and not by_file:
            # A resumed job must cut shards alike, and copies are to be the same bytes anywhere.
            if corpus.size is not None and not (large_blocks or copies):
                # Each block costs a pass over the index, and this one has the memory to itself.
                room = int(1 / job.budget.load_of_block(job.budget.block_bytes)) - 1
                size = request.block_bytes * min(max(room, 1), _MOST_BLOCKS_JOINED)
                self.blocks = blocks = Blocks(job, corpus, replace(request, block_bytes=size))
            self._examine, blocks.one_by_one = divided, True
        if not (divided or large_blocks):
            blocks.request = replace(request, block_bytes=min(request.block_bytes, _CACHED_BYTES))

    def on_block(self, formatter: Formatter[Any], then: Any = None) -> _OnBlock:
        checks_indexes = self.blocks.request.index_shift is None
        return _OnBlock(self._shared, self._examine, formatter, checks_indexes, then)

    def first_id_type(self) -> pa.DataType | None:
        request = replace(self.blocks.request, block_bytes=_PEEKED_BYTES)
        for split in self.blocks.splits if request.id else ():
            with closing(split.blocks(request)) as blocks:
                for block in blocks:
                    return block.parse().ids.type
        return None

    def without_rows(
        self, formatter: Formatter[pa.Table], id_type: pa.DataType | None = None
    ) -> Callable[[], pa.Table]:
        """A function, small enough for a task, that gives the results' columns and no row."""
        return partial(_without_rows, self.on_block(formatter), id_type or pa.large_string())

    @contextmanager
    def standard_output(self) -> Iterator[Any]:
        """Results wait on disk while the input's end may yet show that all of them are wrong."""
        is_in_doubt = self.model.columns.indexes and self.blocks.request.index_shift is None
        if not is_in_doubt or self.corpus.reads_once:  # a pipe's writer may wait for each result
            yield sys.stdout.buffer
            return
        with tempfile.TemporaryFile() as held:
            yield held
            held.seek(0)
            shutil.copyfileobj(held, sys.stdout.buffer)
            sys.stdout.buffer.flush()

    def finish(self, verb: str | None = None, *, is_reported: bool = False) -> None:
        """Once every block is read. `verb` says what became of malformed rows."""
        for check in self.last_checks:
            check()
        report = self.blocks.report
        if self.blocks.request.index_shift is None:
            self.model.check_indexes(report, whole=True)
        if report.skipped and not is_reported:
            verb = verb or ("Skipped" if self.blocks.request.labels else "Gave no label to")
            log.warning("%s %s", verb, report.describe_skipped())

    @property
    def rows_skipped(self) -> int:
        return self.blocks.report.skipped

    def map(
        self,
        title: str,
        formatter: Formatter[Any],
        then: Callable[[Any, str], Any] | None = None,
        step: str | None = None,
        fold: Fold = list,
    ) -> list[Any]:
        """Each block's result; or `then(result, block's name)`, from the task that made it."""
        with self.job.phase(title, self._size, "B"):
            results = self.blocks.map(self.on_block(formatter, then), step, fold)
        self.finish()
        return results

    def tables[Result](
        self, title: str, formatter: Formatter[pa.Table], then: Callable[[pa.Table], Result]
    ) -> Generator[Result]:
        """`then` of each block's table, in order and as soon as it is known."""
        with self.job.phase(title, self._size, "B"):
            yield from self.blocks.tables(self.on_block(formatter), then)
        self.finish()
