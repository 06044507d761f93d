"""What a job will need, judged from a few blocks from across the corpus."""

import math
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from streamclf.arrays import SparseRows, Strings, byte_count
from streamclf.errors import DataError, JobError, OptionError
from streamclf.execution.bags import is_lazy
from streamclf.execution.dictionary import least_documents
from streamclf.execution.job import Job
from streamclf.features.counts import add_up
from streamclf.features.terms import count_terms
from streamclf.features.tokens import tokenise
from streamclf.models.layout import weights_per_feature
from streamclf.options import RowOptions, TextOptions
from streamclf.readers.batch import Batch, Corpus, Request
from streamclf.wording import readable_size

_SAMPLED_SPLITS = 16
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


class _Needs(NamedTuple):
    """Of a whole corpus."""

    features: float
    spilled: float  # bytes, after pass 1
    encoded: float  # bytes, after pass 2


def _text_needs(inputs: list[Any], scale: float, text: TextOptions, room: int) -> _Needs:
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
    return _Needs(float(features), 4 * token_count, 8 * scale * int(total.counts.sum()))


def _number_needs(inputs: list[Any], scale: float) -> _Needs:
    size = scale * sum(map(byte_count, inputs))
    if isinstance(inputs[0], SparseRows):
        return _Needs(max(int(rows.columns.max(initial=0)) + 1 for rows in inputs), size, size)
    return _Needs(inputs[0].shape[1], size, 4 * scale * sum(rows.size for rows in inputs))


def estimate(
    job: Job, corpus: Corpus, request: Request, text: TextOptions, rows: RowOptions, kind: str
) -> dict[str, Any]:
    batches, consumed = _sample(corpus, request)
    if not sum(map(len, batches)):
        raise DataError("The training data has no rows.")
    scale = (corpus.size or 0) / max(consumed, 1) * rows.sample
    budget = job.budget
    labels = {name for batch in batches if batch.labels for name in batch.labels.names}
    weights = weights_per_feature(len(labels)) if kind == "softmax" else 0
    inputs = [batch.inputs for batch in batches]
    if isinstance(inputs[0], Strings):
        features, spilled, encoded = _text_needs(
            inputs, scale, text, budget.max_features(weights or 2)
        )
    else:
        features, spilled, encoded = _number_needs(inputs, scale)
    model = features * (4 * weights + 30)
    lanes = min(job.threads, math.ceil(encoded / budget.chunk_bytes))
    copies = 2 if spilled > 32 * request.block_bytes else 1  # mixing many blocks takes a second one
    in_work = min(20 * spilled, 16 * job.threads * budget.block_bytes)
    return {
        "rows": round(scale * sum(map(len, batches))),
        "classes_seen": len(labels),
        "features": round(features),
        "scratch_bytes": round(max(spilled + encoded, copies * encoded) + model * (lanes + 2)),
        "memory_bytes": round(min(200e6 + in_work + model * (lanes + 1), budget.total)),
        "model_bytes": round(model + encoded * (kind == "knn")),
    }


def check_scratch_space(
    job: Job, corpus: Corpus, request: Request, text: TextOptions, rows: RowOptions
) -> None:
    free = job.workspace.free_bytes()
    if free is None or not corpus.size or corpus.size * _MOST_GROWTH * request.growth < free:
        return
    needed = estimate(job, corpus, request, text, rows, "softmax")["scratch_bytes"]
    if needed > free:
        raise JobError(
            f"The job needs about {readable_size(needed)} of scratch space, and"
            f" {job.workspace.location} has {readable_size(free)} free. Choose another place with"
            " --work-dir, or use fewer rows with --sample."
        )
