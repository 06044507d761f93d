"""With many classes, finds the classes that each tail feature occurs with most often."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from streamclf.arrays import Array, SparseRows, owners_of
from streamclf.execution.counting import commonest_keys, write_counts
from streamclf.execution.job import Job
from streamclf.execution.mixing import read_examples
from streamclf.execution.shuffle import Cell
from streamclf.execution.tasks import report_progress
from streamclf.features.counts import count_keys, select
from streamclf.kernels.counting import Counts
from streamclf.kernels.hashing import GOLDEN
from streamclf.kernels.rows import take_rows
from streamclf.models.layout import TAIL_CLASSES
from streamclf.store.workspace import Workspace

# A pair's key is its feature, scrambled so that shards are even, above its class.
_SCRAMBLE = 0x9E3779B1
_UNSCRAMBLE = pow(_SCRAMBLE, -1, 2**32)


def _count_pairs(workspace: Workspace, head: int, task: tuple[str, Cell]) -> int:
    name, cell = task
    examples = read_examples(workspace, cell)
    rows, targets = examples.rows, examples.targets
    if (np.diff(targets.offsets) != 1).any():
        rows = take_rows(rows, owners_of(targets.offsets))
    assert isinstance(rows, SparseRows)
    in_tail = rows.columns >= head
    halves = np.empty((np.count_nonzero(in_tail), 2), np.uint32)
    halves[:, 0] = np.repeat(targets.classes, np.diff(rows.offsets))[in_tail]
    halves[:, 1] = rows.columns[in_tail] * np.uint32(_SCRAMBLE)
    del examples, rows
    counts = count_keys(halves.view(np.uint64).ravel())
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


def tail_pairs(job: Job, group: str, cells: Sequence[Cell], head: int, limit: int) -> Array:
    """At most `limit` of `feature << 16 | class`, ascending."""
    tasks = [(f"{group}/{number}", cell) for number, cell in enumerate(cells)]
    with job.phase("Pairing terms with classes", len(tasks), "chunks"):
        keys = sum(job.map(group, partial(_count_pairs, job.workspace, head), tasks))
    runs = [name for name, _ in tasks]
    survivors = commonest_keys(job, "Choosing weights", runs, keys, _commonest_of_each, limit)
    halves = survivors.counts.keys.view(np.uint32).reshape(-1, 2)
    del survivors
    pairs = (halves[:, 1] * np.uint32(_UNSCRAMBLE)).astype(np.int64)
    pairs <<= 16
    pairs |= halves[:, 0]
    pairs.sort()
    return pairs
