"""Chooses which weights exist. With many classes, a rarer feature has them for few classes."""

from functools import partial

import numpy as np

from streamclf.arrays import Array, SparseRows, owners_of
from streamclf.budget import FEATURE_BYTES
from streamclf.errors import JobError
from streamclf.execution.reduce.key_counts import commonest_keys, write_counts
from streamclf.execution.reduce.shuffle import Slab
from streamclf.execution.runtime.job import Job
from streamclf.execution.runtime.tasks import report_progress
from streamclf.execution.softmax.mixing import Chunks, read_examples
from streamclf.features.counts import count_keys, select
from streamclf.features.packing import Packing
from streamclf.kernels.counting import Counts
from streamclf.kernels.hashing import GOLDEN
from streamclf.models.linear.layout import TAIL_CLASSES, Layout, head_size, to_pairs
from streamclf.models.linear.softmax import Softmax
from streamclf.models.model import Model
from streamclf.store.workspace import Files, Workspace
from streamclf.wording import readable_size

# A pair's key is its feature, scrambled so that shards are even, above its class.
_SCRAMBLE = 0x9E3779B1
_UNSCRAMBLE = pow(_SCRAMBLE, -1, 2**32)
_GROWTH = 4  # of a chunk, while its pairs are counted
_PAIR_BYTES = 24  # that each takes while the pairs are being chosen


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


def _commonest_of_each(counts: Counts) -> Counts:
    features = counts.keys >> np.uint64(32)
    offsets = np.append(np.flatnonzero(np.diff(features, prepend=~np.uint64(0))), len(features))
    owners = owners_of(offsets)
    crowded = np.flatnonzero(np.diff(offsets)[owners] > TAIL_CLASSES)
    # Ties are broken by a hash, so that no class is favoured.
    luck = (counts.keys[crowded] * GOLDEN >> np.uint64(20)).astype(np.int64) & 0xFFF
    rarity = 0xFFFFF - np.minimum(counts.counts[crowded], 0xFFFFF)
    ranked = crowded[np.argsort(owners[crowded] << 32 | rarity << 12 | luck, kind="stable")]
    chosen = np.ones(len(features), bool)
    chosen[ranked] = crowded - offsets[owners[crowded]] < TAIL_CLASSES
    return select(counts, chosen)


def _tail_pairs(job: Job, group: str, chunks: Chunks, head: int, limit: int) -> Array:
    """At most `limit` pairs of a feature and a class, ascending."""
    runs = Files(group, [str(number) for number in range(len(chunks.slabs))])
    tasks = list(zip(runs.names, chunks.slabs, strict=True))
    load = _GROWTH * chunks.size / len(tasks) / job.budget.half
    with job.phase("Pairing terms with classes", len(tasks), "chunks"):
        keys = sum(
            job.map(partial(_count_pairs, job.workspace, head), tasks, step=group, load=load)
        )
    survivors = commonest_keys(job, "Choosing weights", runs, keys, _commonest_of_each, limit)
    halves = survivors.counts.keys.view(np.uint32).reshape(-1, 2)
    del survivors
    pairs = to_pairs(halves[:, 1] * np.uint32(_UNSCRAMBLE), halves[:, 0])
    pairs.sort()
    return pairs


def choose_layout(
    job: Job, name: str, model: Model, chunks: Chunks, earlier: Model | None
) -> Layout:
    features, classes, room = model.encoder.width, len(model.classes), job.budget.half
    head = head_size(features, classes, room) if model.encoder.sparse else features
    old = earlier.classifier.layout if earlier and isinstance(earlier.classifier, Softmax) else None
    if old:
        head = old.head if old.head < old.features else max(head, old.head)
    if 4 * head * classes > room:
        size = readable_size(4 * head * classes)
        raise JobError(f"The weights would take {size}, too much for this --memory. Raise it.")
    if head == features:
        return Layout.dense(features, classes)
    limit = max(room - 4 * head * classes - FEATURE_BYTES * features, room // 4) // _PAIR_BYTES
    pairs = _tail_pairs(job, f"{name}-pairs", chunks, head, limit)
    if earlier and old:
        pairs = np.union1d(pairs, old.pairs(model.classes.numbers_of(earlier.classes.names)))
    return Layout.from_pairs(features, classes, head, pairs)
