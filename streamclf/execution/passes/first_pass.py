"""Pass 1: read each block once, prepare it (texts are tokenised), and spill it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array, SparseRows, byte_count
from streamclf.errors import DataError
from streamclf.execution.passes.column_kinds import headings_of, settled
from streamclf.execution.passes.corpus_stats import BlockStats, CorpusStats
from streamclf.execution.passes.spill import Spill
from streamclf.execution.runtime.blocks import Blocks
from streamclf.execution.runtime.job import Job
from streamclf.features.randomness import is_among
from streamclf.features.registry import ENCODERS
from streamclf.models.neighbors.index import pack_ids
from streamclf.options import RowOptions, TextOptions
from streamclf.readers.batch import Batch, Corpus, Request, RowReport
from streamclf.spaces import TABLE, UNSETTLED, Heading
from streamclf.store.workspace import Files, Workspace

_MANY_LABELS = 5000


class SpilledBlock(NamedTuple):
    name: str
    first_row: int  # among all rows of the input
    first_kept: int  # among the rows that are used
    size: int  # bytes of input


class Scan(NamedTuple):
    group: str  # of the spills
    stats: CorpusStats
    report: RowReport
    blocks: list[SpilledBlock]
    headings: Sequence[Heading] = ()  # of a table

    def files(self, group: str) -> Files:
        """One for each block."""
        return Files(group, [block.name for block in self.blocks])


def _are_integers(ids: pa.Array) -> bool:
    return pa.types.is_integer(ids.type) and ids.type != pa.uint64()


def _describe(batch: Batch, spill: Spill, stats: CorpusStats) -> None:
    stats.spaces, stats.entries = [batch.space], spill.inputs.entries
    stats.width = batch.space.width or 0
    if isinstance(batch.inputs, SparseRows) and not stats.width:
        stats.width = int(batch.inputs.columns.max(initial=0)) + 1
    if batch.ids is not None:
        stats.id_types = ["integer" if _are_integers(batch.ids) else "text"]
    if labels := spill.labels:
        counts = np.bincount(labels.codes, minlength=len(labels.names)).tolist()
        rows = Counter(dict(zip(labels.names, counts, strict=True)))
        stats.label_rows = rows if labels.has_columns else +rows
        stats.multilabel, stats.has_label_columns = labels.listed, labels.has_columns
        if stats.label_rows:
            stats.label_types, stats.vector_lengths = [batch.label_type], [labels.vector_length]


@dataclass(frozen=True)
class Scanner:
    workspace: Workspace
    group: str
    text: TextOptions
    rows: RowOptions
    keep_punctuation: bool  # in the tokens, even if it makes no terms under these options
    keep_unlabelled: bool = False

    def _spill(self, batch: Batch, usable: Array) -> Spill:
        text = self.text.replace(punctuation=True) if self.keep_punctuation else self.text
        inputs = ENCODERS[batch.space.kind].prepare(batch.inputs, text)
        if self.rows.sample < 1:
            usable = usable & is_among(inputs.row_prints(), self.rows.sample, self.rows.seed)
        places = np.flatnonzero(usable)
        if len(places) < len(batch):
            inputs = inputs.take(places)
        weights = np.ones(len(batch), np.float32) if batch.weights is None else batch.weights
        ids = {} if batch.ids is None else pack_ids(batch.ids.take(places))
        labels = batch.labels and batch.labels.take(places)
        return Spill(inputs, batch.space, places, labels, weights[places], ids)

    def examine(self, batch: Batch, name: str) -> tuple[Spill, CorpusStats]:
        usable, stats = batch.readable, CorpusStats()
        if batch.labels and not self.keep_unlabelled:
            usable = usable & batch.labels.present
        stats.unlabelled = int(np.count_nonzero(batch.readable & ~usable))
        stats.unlabelled_libsvm = stats.unlabelled if batch.is_libsvm else 0
        spill = self._spill(batch, usable)
        stats.blocks = [BlockStats(name, len(batch), len(spill.places), byte_count(batch.inputs))]
        if len(spill.places):
            _describe(batch, spill, stats)
            stats.check()
        return spill, stats

    def __call__(self, batch: Batch, name: str) -> CorpusStats:
        spill, stats = self.examine(batch, name)
        if len(spill.places):
            spill.write(self.workspace, f"{self.group}/{name}")
        return stats


def _fold(parts: Sequence[CorpusStats]) -> list[CorpusStats]:
    return [CorpusStats.total(parts)]


def _have_many_labels(parts: Sequence[CorpusStats]) -> bool:
    """Those of all splits might not fit in memory, and if they are ids, the job should end soon."""
    return any(len(part.label_rows) > _MANY_LABELS for part in parts)


def _corrected(request: Request, stats: CorpusStats) -> Request:
    """Each block guesses from its own rows how the labels are written. This is what all show."""
    if stats.multilabel and stats.unlabelled_libsvm:
        request = replace(request, multilabel=True)
    return replace(request, shortest_vector=3) if stats.mistook_names_for_vectors else request


def scan(job: Job, corpus: Corpus, request: Request, scanner: Scanner) -> Scan:
    group, blocks = scanner.group, Blocks(job, corpus, request)
    step = f"{group}-{request.multilabel:d}{request.shortest_vector}{UNSETTLED in request.kinds:d}"
    with job.phase(f"Reading the {group} data", corpus.size, "B"):
        stats = CorpusStats.total(blocks.map(scanner, step, _fold, _have_many_labels))
    is_misread = False
    if blocks.report.census.rows:
        request, is_misread = settled(request, blocks.report.census, corpus)
    if (corrected := _corrected(request, stats)) != request or is_misread:
        if corpus.reads_once:
            raise DataError(
                "Late rows show that the first labels were misread, and a pipe or an iterator"
                " cannot be read again. Save the rows to a file."
            )
        return scan(job, corpus, corrected, scanner)
    stats.account(f"{group} data", blocks.report)
    spilled, first_row, first_kept = [], 0, 0
    for name, read, kept, size in stats.blocks:
        if kept:
            spilled.append(SpilledBlock(name, first_row, first_kept, size))
        first_row, first_kept = first_row + read, first_kept + kept
    headings = headings_of(request) if stats.space == TABLE else ()
    return Scan(group, stats, blocks.report, spilled, headings)
