"""Chooses which weights exist. With many classes, a rarer feature has them for few classes."""

import logging
import math
from collections.abc import Callable
from functools import partial

import numpy as np

from streamclf.arrays import Array, SparseRows, owners_of
from streamclf.budget import FEATURE_BYTES
from streamclf.errors import JobError, OptionError
from streamclf.execution.reduce.key_counts import commonest_keys, write_counts
from streamclf.execution.reduce.shuffle import Slab
from streamclf.execution.runtime.job import Job
from streamclf.execution.runtime.tasks import report_progress
from streamclf.execution.softmax.holdout import Holdout
from streamclf.execution.softmax.mixing import Chunks, read_examples
from streamclf.features.counts import count_keys, select
from streamclf.features.packing import Packing
from streamclf.features.room import memory_advice
from streamclf.kernels.counting import Counts
from streamclf.models.linear.conditioning import measured_columns
from streamclf.models.linear.discriminant import information_in
from streamclf.models.linear.examples import Examples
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

log = logging.getLogger(__name__)

# A pair's key is its feature, scrambled so that shards are even, above its class.
_SCRAMBLE = 0x9E3779B1
_UNSCRAMBLE = pow(_SCRAMBLE, -1, 2**32)
_GROWTH = 4  # of a chunk, while its pairs are counted
_PAIR_BYTES = 24  # that each takes while the pairs are being chosen
_CLASS_BITS = _COUNT_BITS = 21
_MOST_LISTS = 4  # times the usual length that updates may give a list
_MOST_GROWTH = 1.1  # of the classes, in an update that cannot have the shortlists that it needs


def _pairs_of(examples: Examples, head: int) -> Counts:
    stored, targets, *_ = examples
    rows = Packing().unpack(stored, owners_of(targets.offsets))
    assert isinstance(rows, SparseRows)
    in_tail = rows.columns >= head
    halves = np.empty((np.count_nonzero(in_tail), 2), np.uint32)
    halves[:, 0] = np.repeat(targets.classes, np.diff(rows.offsets))[in_tail]
    halves[:, 1] = rows.columns[in_tail] * np.uint32(_SCRAMBLE)
    del stored, rows, examples
    return count_keys(halves.view(np.uint64).ravel())


def _count_pairs(
    workspace: Workspace, head: int, left_out: Holdout | None, task: tuple[str, Slab]
) -> int:
    """Rows that are `left_out` must not choose the weights that they are judged by."""
    name, slab = task
    examples = read_examples(workspace, slab)
    if left_out:
        examples = examples.take(np.flatnonzero(~left_out.leaves_out(examples)))
    counts = _pairs_of(examples, head)
    counts.sources.fill(int(name.rpartition("/")[2]))
    write_counts(workspace, name, counts)
    report_progress(1)
    return len(counts.keys)


def _lengths(features: Array) -> Array:
    """Of the runs of equal values."""
    starts = np.flatnonzero(features[1:] != features[:-1]) + 1
    return np.diff(starts, prepend=0, append=len(features))


def _commonest_of_each(counts: Counts) -> Counts:
    classes, features = counts.keys.view(np.uint32).reshape(-1, 2).T
    lengths = _lengths(features)
    is_crowded = np.repeat(lengths > TAIL_CLASSES, lengths)
    lengths = lengths[lengths > TAIL_CLASSES]
    # One sort ranks them all: by feature, count and luck, which has no ties and favours no class.
    luck = (classes + features)[is_crowded] * np.uint32(_SCRAMBLE) & (1 << _CLASS_BITS) - 1
    ranks = np.repeat(np.arange(len(lengths)) << _COUNT_BITS, lengths)
    ranks |= np.minimum(counts.counts[is_crowded], (1 << _COUNT_BITS) - 1)
    ranks = ranks << _CLASS_BITS | luck
    bars = np.sort(ranks)[np.cumsum(lengths) - TAIL_CLASSES]
    chosen = ~is_crowded
    chosen[is_crowded] = ranks >= np.repeat(bars, lengths)
    return select(counts, chosen)


def _telling_pairs(most: int, counts: Counts) -> Counts:
    """The classes that have one in `most` of their feature's uses.

    A rare feature keeps all its classes. One that is spread over very many keeps none, which is far
    better than some: it would favour those for no reason, and in most rows.
    """
    if not len(counts.keys):
        return counts
    lengths, uses = _lengths(counts.keys >> np.uint64(32)), counts.counts
    totals = np.add.reduceat(uses, np.cumsum(lengths) - lengths)
    return select(counts, uses * most >= np.repeat(totals, lengths))


def _tail_pairs(
    job: Job,
    group: str,
    chunks: Chunks,
    count: Callable[[tuple[str, Slab]], int],
    choose: Callable[[Counts], Counts],
    limit: int,
) -> Array:
    """At most `limit` pairs of a feature and a class, ascending."""
    runs = Files(group, [str(number) for number in range(len(chunks.slabs))])
    tasks = list(zip(runs.names, chunks.slabs, strict=True))
    load = _GROWTH * chunks.size / len(tasks) / job.budget.half
    with job.phase("Pairing terms with classes", len(tasks), "chunks"):
        keys = sum(job.map(count, tasks, step=group, load=load))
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


def _labels_in_a_row(model: Model, earlier: Model | None, chunks: Chunks) -> float:
    return (sum(model.classes.rows) - sum(earlier.classes.rows if earlier else ())) / chunks.rows


def _fresh_head(model: Model, sample: Examples | None, room: int) -> int:
    """Shortlists give no weights to a column that most rows have, so they would lose numbers."""
    features, classes = model.encoder.width, len(model.classes)
    if not model.encoder.sparse:
        return features
    head = head_size(features, classes, room)
    if not needs_shortlists(features, classes, room):
        return head
    if not sample:
        return 0
    numbers = measured_columns(sample.plain_rows, features)
    # With less, they would leave a row over the square root of the classes to choose from.
    if information_in(sample.plain_rows, sample.targets, numbers) < math.log(classes) / 2:
        return 0
    return max(head, int(numbers[-1]) + 1)


def _head(job: Job, model: Model, old: Layout | None, sample: Examples | None) -> int:
    classes, room = len(model.classes), job.budget.half
    head = fresh = _fresh_head(model, sample, room)
    if old:
        head = old.head if old.head < old.features else max(head, old.head)
    advice = ""
    if old and head and not fresh:
        # The tail's few classes for each feature lose more accuracy with every further class.
        if classes > (most := int(_MOST_GROWTH * max(old.classes, MOST_EXACT_CLASSES))):
            raise OptionError(
                f"--from can take this model to {most:,} classes, and the update has {classes:,}."
                " So many need shortlists, which an update cannot add. Train afresh on all the"
                " rows, without --from; later updates can then add classes freely."
            )
        advice = (
            f" An update goes on scoring all {classes:,} classes. Train afresh on all the rows,"
            " without --from, for a model with shortlists, which is far smaller and faster."
        )
    if (size := 4 * head * classes) > room:
        raise JobError(
            f"The weights would take {readable_size(size)}. {memory_advice(size)}{advice}"
        )
    if advice:
        log.warning(advice.strip())
    elif head and model.encoder.sparse and needs_shortlists(model.encoder.width, classes, room):
        job.phase.inform("The numbers tell the classes apart, so every row scores every class.")
    return head


def choose_layout(
    job: Job,
    name: str,
    model: Model,
    chunks: Chunks,
    holdout: Holdout,
    earlier: Model | None,
    sample: Examples | None,
) -> Layout:
    """`sample` has some of the rows, unless they are text."""
    features, classes, room = model.encoder.width, len(model.classes), job.budget.half
    old = earlier.classifier.layout if earlier and isinstance(earlier.classifier, Softmax) else None
    head = _head(job, model, old, sample)
    if head == features:
        return Layout.dense(features, classes)
    limit = max(room - 4 * head * classes - FEATURE_BYTES * features, room // 4) // _PAIR_BYTES
    most, choose, left_out = TAIL_CLASSES, _commonest_of_each, None
    if not head and classes > MOST_EXACT_CLASSES:
        most = list_length(chunks.entries / chunks.rows, _labels_in_a_row(model, earlier, chunks))
        choose, left_out = partial(_telling_pairs, most), holdout
    count = partial(_count_pairs, job.workspace, head, left_out)
    pairs = _tail_pairs(job, f"{name}-pairs", chunks, count, choose, limit)
    if earlier and old:
        known = old.pairs(model.classes.numbers_of(earlier.classes.names))
        pairs = _with_earlier(pairs, known, _MOST_LISTS * most)
    return Layout.from_pairs(features, classes, head, pairs)
