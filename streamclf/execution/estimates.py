"""What a job will need, judged from a few blocks from across the corpus."""

import math
from collections import Counter
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from streamclf.arrays import SparseRows, Strings, byte_count
from streamclf.errors import DataError, JobError, OptionError
from streamclf.execution.bags import is_lazy
from streamclf.execution.job import Job
from streamclf.features.counts import add_up, count_keys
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


def estimate(
    job: Job, corpus: Corpus, request: Request, text: TextOptions, rows: RowOptions, kind: str
) -> dict[str, Any]:
    batches, consumed = _sample(corpus, request)
    if not sum(map(len, batches)):
        raise DataError("The training data has no rows.")
    scale = (corpus.size or 0) / max(consumed, 1) * rows.sample
    labels = Counter(name for batch in batches if batch.labels for name in batch.labels.names)
    weights = weights_per_feature(len(labels)) if kind == "softmax" else 0
    inputs = [batch.inputs for batch in batches]
    if isinstance(inputs[0], Strings):
        tokens = [tokenise(Strings(*texts), text) for texts in inputs]
        counts = [count_keys(count_terms(each, text).terms.keys, 0) for each in tokens]
        total, spilled = add_up(counts), sum(4 * len(each.word_ids) for each in tokens)
        entries = int(total.counts.sum())
        # Heaps' law, with the share of new terms in the sample for its exponent.
        exponent = np.count_nonzero(total.counts == 1) / max(len(total.keys), 1)
        repeated = scale * spilled > 4e6 and text.min_df != 1 and not text.hash_bits
        features = np.count_nonzero(total.counts > repeated) * max(scale, 1) ** exponent
        room = job.budget.max_features(weights or 2)
        features = min(features, room, text.max_features or room, 2 ** (text.hash_bits or 64))
        encoded, model = 8 * entries, features * (4 * weights + 30)
    else:
        spilled = sum(map(byte_count, inputs))
        sparse = [rows for rows in inputs if isinstance(rows, SparseRows)]
        features = (
            max((int(r.columns.max(initial=0)) + 1 for r in sparse), default=0)
            or np.shape(inputs[0])[1]
        )
        encoded = spilled if sparse else 4 * features * sum(map(len, batches))
        model = features * (4 * len(labels) * (kind == "softmax") + 20)
    lanes = min(job.threads, math.ceil(scale * encoded / job.budget.chunk_bytes))
    remixed = scale * consumed > 64 * request.block_bytes  # then two copies exist for a while
    in_work = min(scale * spilled * 20, job.threads * 16 * job.budget.block_bytes)
    return {
        "rows": round(scale * sum(map(len, batches))),
        "classes_seen": len(labels),
        "features": round(features),
        "scratch_bytes": round(
            scale * max(spilled + encoded, 2 * encoded * remixed) + model * (lanes + 2)
        ),
        "memory_bytes": round(min(200e6 + in_work + model * (lanes + 1), job.budget.total)),
        "model_bytes": round(model + scale * encoded * (kind == "knn")),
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
