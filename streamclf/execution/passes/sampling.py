"""A sample of the spilled rows. It goes by their numbers, so blocks play no part in it."""

import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from streamclf.arrays import Array
from streamclf.execution.passes.first_pass import Scan, SpilledBlock
from streamclf.execution.passes.spill import Spill
from streamclf.execution.reduce.tree import concatenate, reduce_files
from streamclf.execution.runtime.job import Job
from streamclf.features.encoder import Arrays
from streamclf.features.randomness import is_among
from streamclf.readers.labels import Labels
from streamclf.spelling import label_key
from streamclf.store.workspace import Workspace

_SEED = 4 << 32  # unrelated to the other choices of rows


def _first_labels(labels: Labels) -> Array:
    """A checksum of each row's first label, and 0 for a row without one."""
    sums = np.array([zlib.crc32(label_key(name).encode()) for name in labels.names], np.uint32)
    firsts, has_one = np.zeros(len(labels.present), np.uint32), np.diff(labels.offsets) > 0
    firsts[has_one] = sums[labels.codes[labels.offsets[:-1][has_one]]] + 1
    return firsts


def _sample_block(
    workspace: Workspace,
    groups: tuple[str, str],
    share: float,
    summarise: Callable[[Any], Arrays],
    block: SpilledBlock,
) -> None:
    spill = Spill.read(workspace, f"{groups[0]}/{block.name}")
    rows = np.flatnonzero(is_among(block.first_kept + np.arange(len(spill.places)), share, _SEED))
    labels = (
        _first_labels(spill.labels.take(rows)) if spill.labels else np.zeros(len(rows), np.uint32)
    )
    workspace.write(
        f"{groups[1]}/{block.name}", {**summarise(spill.inputs.take(rows)), "labels": labels}
    )


def sample_rows(
    job: Job, scan: Scan, group: str, rows: int, summarise: Callable[[Any], Arrays]
) -> Arrays:
    """See `Totals.sample`."""
    work = partial(
        _sample_block, job.workspace, (scan.group, group), rows / scan.stats.rows, summarise
    )
    job.map(work, scan.blocks, step=group, load=lambda block: job.budget.load_of_block(block.size))
    return reduce_files(job, scan.files(group), concatenate)
