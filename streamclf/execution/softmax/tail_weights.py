"""Chooses which weights exist. With many classes, a rarer feature has them for few classes."""

from collections.abc import Callable
from functools import partial

import numpy as np

from streamclf.arrays import Array, SparseRows, owners_of
from streamclf.budget import FEATURE_BYTES
from streamclf.errors import JobError
from streamclf.execution.reduce.key_counts import commonest_keys, write_counts
from streamclf.execution.reduce.shuffle import Slab
from streamclf.execution.runtime.broadcast import Broadcast
from streamclf.execution.runtime.job import Job
from streamclf.execution.runtime.tasks import report_progress
from streamclf.execution.softmax.mixing import Chunks, read_examples
from streamclf.features.counts import count_keys, select
from streamclf.features.encoder import Arrays
from streamclf.features.packing import Packing
from streamclf.kernels.counting import Counts
from streamclf.models.linear.layout import (
    MOST_EXACT_CLASSES,
    TAIL_CLASSES,
    Layout,
    head_size,
    list_length,
    needs_shortlists,
    to_pairs,
)
from streamclf.models.linear.softmax import Softmax
from streamclf.models.model import Model
from streamclf.store.workspace import Files, Workspace
from streamclf.wording import readable_size

# A pair's key is its feature, scrambled so that shards are even, above its class.
_SCRAMBLE = 0x9E3779B1
_UNSCRAMBLE = pow(_SCRAMBLE, -1, 2**32)
_GROWTH = 4  # of a chunk, while its pairs are counted
_PAIR_BYTES = 24  # that each takes while the pairs are being chosen
_CLASS_BITS = _MERIT_BITS = 21
_MOST_LISTS = 4  # times the usual length that updates may give a list


def _count_pairs(workspace: Workspace, head: int, task: tuple[str, Slab]) -> int:
    name, slab = task
    stored, targets, *_ = read_examples(workspace, slab)
    rows = Packing().unpack(stored, owners_of(targets.offsets))
    assert isinstance(rows, SparseRows)
    in_tail = rows.columns >= head
    halves = np.empty((np.count_nonzero(in_tail), 2), np.uint32)
    halves[:, 0] = np.repeat(targets.classes, np.diff(rows.offsets))[in_tail]
    halves[:, 1] = rows.columns[in_tail] * np.uint32(_SCRAMBLE)
    del stored, rows
    counts = count_keys(halves.view(np.uint64).ravel())
    counts.sources.fill(int(name.rpartition("/")[2]))
    write_counts(workspace, name, counts)
    report_progress(1)
    return len(counts.keys)


def _best_of_each(most: int, favour: Broadcast[Arrays] | None, counts: Counts) -> Counts:
    """The `most` classes of each feature, by their counts, each times its class's `favour`."""
    classes, features = counts.keys.view(np.uint32).reshape(-1, 2).T
    starts = np.flatnonzero(features[1:] != features[:-1]) + 1
    lengths = np.diff(starts, prepend=0, append=len(features))
    is_crowded = np.repeat(lengths > most, lengths)
    lengths, classes = lengths[lengths > most], classes[is_crowded]
    merits = counts.counts[is_crowded].astype(np.float32)
    merits *= favour.get()["factors"][classes] if favour else 1
    # One sort of plain numbers ranks them all: by feature, then merit, then luck. The leading bits
    # of positive floats sort as the floats do. Luck has no ties, and favours no class.
    luck = (classes + features[is_crowded]) * np.uint32(_SCRAMBLE) & (1 << _CLASS_BITS) - 1
    ranks = np.repeat(np.arange(len(lengths)) << _MERIT_BITS, lengths)
    ranks |= merits.view(np.uint32) >> 31 - _MERIT_BITS
    ranks = ranks << _CLASS_BITS | luck
    chosen = ~is_crowded
    chosen[is_crowded] = ranks >= np.repeat(np.sort(ranks)[np.cumsum(lengths) - most], lengths)
    return select(counts, chosen)


def _tail_pairs(
    job: Job, group: str, chunks: Chunks, head: int, choose: Callable[[Counts], Counts], limit: int
) -> Array:
    """At most `limit` pairs of a feature and a class, ascending."""
    runs = Files(group, [str(number) for number in range(len(chunks.slabs))])
    tasks = list(zip(runs.names, chunks.slabs, strict=True))
    load = _GROWTH * chunks.size / len(tasks) / job.budget.half
    with job.phase("Pairing terms with classes", len(tasks), "chunks"):
        keys = sum(
            job.map(partial(_count_pairs, job.workspace, head), tasks, step=group, load=load)
        )
    survivors = commonest_keys(job, "Choosing weights", runs, keys, choose, limit)
    halves = survivors.counts.keys.view(np.uint32).reshape(-1, 2)
    del survivors
    pairs = to_pairs(halves[:, 1] * np.uint32(_UNSCRAMBLE), halves[:, 0])
    pairs.sort()
    return pairs


def _with_earlier(pairs: Array, earlier: Array, most: int) -> Array:
    """No learned weight is given up, but a feature with `most` classes gets no more."""
    features = pairs >> 32
    had = np.bincount(earlier >> 32, minlength=features.max(initial=0) + 1)
    every = np.concatenate([earlier, pairs[had[features] < most]])
    every.sort()
    return every[np.diff(every, prepend=-1) > 0]


def choose_layout(
    job: Job, name: str, model: Model, chunks: Chunks, earlier: Model | None
) -> Layout:
    features, classes, room = model.encoder.width, len(model.classes), job.budget.half
    head = head_size(features, classes, room) if model.encoder.sparse else features
    head = 0 if model.encoder.sparse and needs_shortlists(features, classes, room) else head
    old = earlier.classifier.layout if earlier and isinstance(earlier.classifier, Softmax) else None
    if old:
        head = old.head if old.head < old.features else max(head, old.head)
    if 4 * head * classes > room:
        size = readable_size(4 * head * classes)
        raise JobError(f"The weights would take {size}, too much for this --memory. Raise it.")
    if head == features:
        return Layout.dense(features, classes)
    limit = max(room - 4 * head * classes - FEATURE_BYTES * features, room // 4) // _PAIR_BYTES
    most, favour = TAIL_CLASSES, None
    if not head and classes > MOST_EXACT_CLASSES:
        # By counts alone, the commonest classes would fill the lists, and rare ones be in none.
        factors = np.maximum(model.classes.rows, 1).astype(np.float32) ** np.float32(-0.5)
        favour = job.broadcast_arrays(f"{name}-favour", {"factors": factors})
        most = list_length(chunks.entries / chunks.rows)
    choose = partial(_best_of_each, most, favour)
    pairs = _tail_pairs(job, f"{name}-pairs", chunks, head, choose, limit)
    if earlier and old:
        known = old.pairs(model.classes.numbers_of(earlier.classes.names))
        pairs = _with_earlier(pairs, known, _MOST_LISTS * most)
    return Layout.from_pairs(features, classes, head, pairs)
