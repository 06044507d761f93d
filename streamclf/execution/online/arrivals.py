"""Reads blocks, and does what does not depend on earlier ones, on several threads."""

from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from streamclf.errors import DataError
from streamclf.execution.passes.corpus_stats import CorpusStats
from streamclf.execution.passes.first_pass import Scanner
from streamclf.execution.passes.spec import FitSpec
from streamclf.execution.passes.spill import Spill
from streamclf.execution.runtime.job import Job
from streamclf.execution.runtime.read_ahead import ordered_map
from streamclf.features.terms import CountedTerms, count_terms
from streamclf.features.tokens import Tokens
from streamclf.options import SoftmaxOptions, TextOptions
from streamclf.readers.assembly import reject
from streamclf.readers.batch import Batch, Block, Corpus, Request, RowReport
from streamclf.store.workspace import MemoryWorkspace

_SEVERAL_LABELS = (
    "the row has a list of labels, and the model takes one for each row (if rows may have several,"
    " the first rows that a model learns must show it)"
)


class Course(NamedTuple):
    """Where rows come from, and how they are to be learned."""

    job: Job
    corpus: Corpus
    request: Request
    spec: FitSpec
    text: TextOptions  # the spec's, and the hashing that a stream has by default
    options: SoftmaxOptions
    threads: int  # that the descent may use


class Arrival(NamedTuple):
    """The rows of one block."""

    spill: Spill
    terms: CountedTerms | None  # of text
    stats: CorpusStats
    report: RowReport
    size: int  # bytes
    consumed: int  # of the corpus's size
    absent: frozenset[str]  # see `Batch`
    fault: DataError | None  # of the row that follows these
    # If the labels are lists: the same rows, for a model that turns out to take single labels.
    singly: Callable[[], Arrival] | None = None


def totals_of(parts: Sequence[Arrival]) -> tuple[CorpusStats, RowReport]:
    report = RowReport()
    for part in parts:
        report.add(part.report)
    return CorpusStats.total(part.stats for part in parts), report


def _arrival(scanner: Scanner, batch: Batch, size: int, consumed: int) -> Arrival:
    spill, stats = scanner.examine(batch, "")
    terms = count_terms(spill.inputs, scanner.text) if isinstance(spill.inputs, Tokens) else None
    return Arrival(spill, terms, stats, batch.report, size, consumed, batch.absent, batch.fault)


def _singly(scanner: Scanner, batch: Batch, size: int, consumed: int) -> Arrival:
    """A list of one label is that label, and a longer one or a 0/1 vector is malformed."""
    labels = batch.labels
    assert labels
    counts = np.diff(labels.offsets)
    is_list = batch.readable & labels.present & ((counts > 1) | labels.has_columns)
    reject(batch, dict.fromkeys(np.flatnonzero(is_list).tolist(), _SEVERAL_LABELS))
    batch.labels = labels._replace(present=counts == 1, listed=False)
    return _arrival(scanner, batch, size, consumed)


def _prepare(scanner: Scanner, block: Block) -> Arrival:
    parsed = scanner, block.parse(), block.size, block.consumed
    arrival = _arrival(*parsed)
    is_listed = arrival.stats.multilabel
    return arrival._replace(singly=partial(_singly, *parsed)) if is_listed else arrival


def arrivals(course: Course) -> Generator[Arrival]:
    """In the order of the input."""
    job, corpus, request, spec, text, *_ = course
    scanner = Scanner(MemoryWorkspace(), "", text, spec.rows, keep_punctuation=False)
    blocks = (block for split in corpus.splits(request) for block in split.blocks(request))
    is_one_block = corpus.size is not None and corpus.size < request.block_bytes
    # A block that is ready takes about half as much memory as one that is in work.
    fitting = int(1 / job.budget.load_of_block(request.block_bytes * request.growth))
    threads = 1 if is_one_block else max(min(job.here.threads, fitting), 1)
    yield from ordered_map(partial(_prepare, scanner), blocks, threads)
