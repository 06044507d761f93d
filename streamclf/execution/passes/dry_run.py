"""What a job will need, judged from a few blocks from across the corpus."""

import logging
import math
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from streamclf.arrays import SparseRows, Strings, Table, byte_count, row_count
from streamclf.errors import DataError, JobError, OptionError
from streamclf.execution.passes.label_checks import warn_of_ids
from streamclf.execution.passes.spec import NEIGHBORS, FitSpec
from streamclf.execution.runtime.executor import is_lazy
from streamclf.execution.runtime.job import Job
from streamclf.features.counts import add_up
from streamclf.features.dictionary import least_documents
from streamclf.features.room import bytes_for_width, memory_for, memory_in_words
from streamclf.features.tables.prepared import texts_of
from streamclf.features.terms import count_terms
from streamclf.features.tokens import tokenise
from streamclf.options import TextOptions
from streamclf.readers.batch import Batch, Corpus, Request
from streamclf.wording import readable_size
lazy from streamclf.features.tables.planning import most_groups

log = logging.getLogger(__name__)

_SAMPLED_SPLITS = 16
_STORED_TERM_BYTES = 30  # in a model file, beside its weights
_CELLS_IN_A_GROUP = 100  # between a column's bins and a pair of categories
_SPILLED_TOKEN_BYTES, _PACKED_ENTRY_BYTES, _EXAMPLE_BYTES = 2.7, 3, 32
_BLOCKS_MIXED_AT_ONCE = 2500  # as bytes of spills; more take a second copy
_FOLD_ROW_BYTES = 48  # a row's label, fingerprint, group or time, fold and answer
_IDLE_BYTES = 200e6  # of a process whose kernels are compiled already
_MOST_GROWTH = 100  # from a stored byte to scratch space, for a corpus that needs no closer look


def _sample(corpus: Corpus, request: Request) -> tuple[list[Batch], int]:
    """Some batches, and the stored bytes that they came from."""
    splits = corpus.splits(request)
    if corpus.size is None or any(map(is_lazy, splits)):
        raise OptionError("--dry-run needs files, whose size is known.")
    chosen = splits[:: -(-len(splits) // _SAMPLED_SPLITS)] if splits else []
    small = replace(request, block_bytes=request.block_bytes // 8)
    count = max(_SAMPLED_SPLITS // max(len(chosen), 1), 1)
    blocks = [block for split in chosen for block in islice(split.blocks(small), count)]
    return [block.parse() for block in blocks], sum(block.consumed for block in blocks)


class _Sizes(NamedTuple):
    """Of a whole corpus."""

    features: float
    spilled: float  # bytes, after pass 1
    encoded: float  # bytes, after pass 2


def _text_sizes(inputs: list[Any], scale: float, text: TextOptions, room: int) -> _Sizes:
    tokens = [tokenise(texts, text) for texts in inputs]
    total = add_up([count_terms(each, text).document_frequency() for each in tokens])
    token_count = scale * sum(len(each.word_ids) for each in tokens)
    # Heaps' law, with the share of new terms in the sample for its exponent.
    exponent = np.count_nonzero(total.counts == 1) / max(len(total.keys), 1)
    kept = np.count_nonzero(total.counts >= least_documents(text, token_count))
    features = min(
        kept * max(scale, 1) ** exponent,
        room,
        text.max_features or room,
        2 ** (text.hash_bits or 64),
    )
    entries = scale * int(total.counts.sum())
    return _Sizes(
        float(features), _SPILLED_TOKEN_BYTES * token_count, entries * _PACKED_ENTRY_BYTES
    )


def _number_sizes(inputs: list[Any], scale: float) -> _Sizes:
    size = scale * sum(map(byte_count, inputs))
    if isinstance(inputs[0], SparseRows):
        return _Sizes(max(int(rows.columns.max(initial=0)) + 1 for rows in inputs), size, size)
    return _Sizes(inputs[0].shape[1], size, 4 * scale * sum(rows.size for rows in inputs))


def _table_sizes(tables: list[Any], scale: float, spec: FitSpec, room: int) -> _Sizes:
    """Before its columns' kinds are known. Texts count as words, of which a category has few."""
    rows, columns = scale * sum(map(row_count, tables)), tables[0].numbers.shape[1]
    numbers = tables[0].matrix(range(columns)).shape[1]
    terms = 0 if spec.needs is NEIGHBORS else most_groups(columns, spec.rows)
    spilled = scale * sum(map(byte_count, tables))
    features, encoded = (
        numbers + min(_CELLS_IN_A_GROUP, rows) * terms,
        rows * (8 * numbers + 4 * terms),
    )
    if worded := [texts_of(t, at) for t in tables for at in range(t.codes.shape[1])]:
        words = _text_sizes(worded, scale, spec.text, room)
        features, encoded = features + words.features, encoded + words.encoded
    return _Sizes(min(features, room), spilled, encoded)


def _least_memory(job: Job, inputs: list[Any], spec: FitSpec, classes: int) -> float:
    """Below which the job is refused; 0 if it has that. Terms are capped, but numbers cannot be."""
    first = inputs[0]
    if isinstance(first, Strings):
        return 0
    is_dense = not (isinstance(first, SparseRows) or spec.needs.stores_rows)
    if isinstance(first, Table):
        is_dense &= not first.codes.size
        inputs = [first.matrix(range(first.numbers.shape[1]))]
    room = job.budget.max_features(spec.needs.weights_per_feature(classes))
    size = bytes_for_width(_number_sizes(inputs, 1).features, job.budget, room, classes * is_dense)
    return memory_for(size) if size > job.budget.half else 0


def _figures(
    job: Job,
    corpus: Corpus,
    request: Request,
    spec: FitSpec,
    sample: tuple[list[Batch], int],
    for_folds: bool = False,
) -> dict[str, Any]:
    batches, consumed = sample
    if not sum(map(len, batches)):
        raise DataError("The training data has no rows.")
    scale = (corpus.size or 0) / max(consumed, 1) * spec.rows.sample
    budget = job.budget
    labels = {name for batch in batches if batch.labels for name in batch.labels.names}
    weights = spec.needs.weights_per_feature(len(labels))
    inputs = [batch.inputs for batch in batches]
    if isinstance(inputs[0], Strings):
        features, spilled, encoded = _text_sizes(
            inputs, scale, spec.text, budget.max_features(weights)
        )
    elif isinstance(inputs[0], Table):
        features, spilled, encoded = _table_sizes(inputs, scale, spec, budget.max_features(weights))
    else:
        features, spilled, encoded = _number_sizes(inputs, scale)
    if spec.needs.stores_rows and isinstance(inputs[0], Strings):  # those are not packed
        encoded *= 8 / _PACKED_ENTRY_BYTES
    is_index = spec.needs.classifies and spec.needs.stores_rows
    model = features * (_STORED_TERM_BYTES + (0 if spec.needs.stores_rows else 4 * weights))
    lanes = min(job.executor.processes, math.ceil(encoded / budget.chunk_bytes))
    rows = scale * sum(map(len, batches))
    # Counts are about as large as the spills and lie beside them. Rows then replace the spills.
    copies = 2 if spilled > _BLOCKS_MIXED_AT_ONCE * request.block_bytes else 1
    scratch = max(2 * spilled, copies * (encoded + _EXAMPLE_BYTES * rows))
    if for_folds:  # all the rows stay on disk, while each fold trains on a copy of most
        scratch += spilled + _FOLD_ROW_BYTES * rows
    in_work = min(20 * spilled, 16 * job.executor.threads * budget.block_bytes)
    in_use = min(_IDLE_BYTES + in_work + model * (lanes + 1), budget.total)
    return {
        "rows": round(rows),
        "classes_seen": len(labels),
        "features": round(features),
        "scratch_bytes": round(scratch + model * (lanes + 2)),
        "memory_bytes": round(_least_memory(job, inputs, spec, len(labels)) or in_use),
        "model_bytes": round(model + encoded if is_index else model),
    }


def estimate(job: Job, corpus: Corpus, request: Request, spec: FitSpec) -> dict[str, Any]:
    batches, consumed = sample = _sample(corpus, request)
    figures = _figures(job, corpus, request, spec, sample)
    labels = [batch.labels for batch in batches if batch.labels]
    if labels and not (spec.needs.stores_rows or spec.classes):
        warn_of_ids(labels, request.labels[0], is_whole=consumed >= (corpus.size or 0))
    if (needed := figures["memory_bytes"]) > job.budget.total:
        message = "The job would be refused: its model needs --memory %s or more."
        log.warning(message, memory_in_words(needed))
    return figures


def check_scratch_space(
    job: Job, corpus: Corpus, request: Request, spec: FitSpec, *, for_folds: bool = False
) -> None:
    free = job.workspace.free_bytes()
    if free is None or not corpus.size or corpus.size * _MOST_GROWTH * request.growth < free:
        return
    sample = _sample(corpus, request)
    needed = _figures(job, corpus, request, spec, sample, for_folds)["scratch_bytes"]
    if needed > free:
        raise JobError(
            f"The job needs about {readable_size(needed)} of scratch space, and"
            f" {job.workspace.location} has {readable_size(free)} free. Choose another place with"
            " --work-dir, or use fewer rows with --sample."
        )
