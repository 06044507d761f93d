"""Global counts of 64-bit keys, of which no process holds more than a shard."""

import zlib
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamclf.arrays import offsets_of
from streamclf.execution.job import Job
from streamclf.execution.shuffle import (
    Cell,
    Run,
    delete_cells,
    depth_for,
    read_cell,
    sort_out,
    write_run,
)
from streamclf.execution.tasks import report_progress
from streamclf.execution.trees import Arrays, concatenate, reduce_files
from streamclf.features.counts import above, add_up, bar_for, histogram
from streamclf.kernels.counting import Counts
from streamclf.store.workspace import Workspace

_BYTES_PER_KEY = 60  # while shards are added up


class Survivors(NamedTuple):
    counts: Counts  # in key order
    distinct: int  # before pruning
    commonest: int  # the largest count before pruning
    eligible: int  # after pruning, before the limit


def source_number(block: str) -> int:
    """Tells blocks apart before they are numbered. Two that share one merely both name a term."""
    return zlib.crc32(block.encode())


def write_counts(workspace: Workspace, name: str, counts: Counts) -> None:
    """A block's own counts. They are too small to need 64 bits, and the name tells their source."""
    arrays = {"keys": counts.keys, "counts": counts.counts.astype(np.uint32)}
    write_run(workspace, name, Run(counts.keys, arrays, {}))


def _total(workspace: Workspace, cell: Cell) -> Counts:
    arrays, starts = read_cell(workspace, cell)
    if "sources" not in arrays:
        sources = np.array([source_number(run.split("/")[1]) for run in cell.runs], np.uint32)
        arrays["sources"] = sources.repeat(np.diff(starts))
    whole = Counts(arrays["keys"], arrays["counts"].astype(np.int64, copy=False), arrays["sources"])
    return add_up([Counts(*(part[a:b] for part in whole)) for a, b in pairwise(starts)])


def _combine(workspace: Workspace, cell: Cell) -> Run:
    total = _total(workspace, cell)
    return Run(total.keys, total._asdict(), {})


def _prune(
    workspace: Workspace, prune: Callable[[Counts], Counts], task: tuple[str, Cell]
) -> list[int]:
    name, cell = task
    total = _total(workspace, cell)
    kept = prune(total)
    workspace.write(name, kept._asdict())
    workspace.write(f"{name}-histogram", histogram(kept.counts, np.ones(len(kept.counts))))
    report_progress(1)
    return [len(total.keys), int(total.counts.max(initial=0)), len(kept.keys)]


def _add_histograms(parts: Sequence[Arrays]) -> Arrays:
    return histogram(**concatenate(parts))


def _count_ties(workspace: Workspace, bar: int, name: str) -> int:
    own = workspace.open(f"{name}-histogram").read()
    return int(own["keys"][own["counts"] == bar].sum())


def _cut(workspace: Workspace, bar: int, task: tuple[str, int]) -> None:
    name, ties = task
    workspace.write(
        f"{name}-cut", above(Counts(**workspace.open(name).read()), bar, ties)._asdict()
    )


def _cut_to(job: Job, group: str, shards: Sequence[str], limit: int) -> list[str]:
    """Shards with only the `limit` commonest keys of them all."""
    overall = reduce_files(
        job, f"{group}-histograms", [f"{name}-histogram" for name in shards], _add_histograms
    )
    bar, room = bar_for(limit, **overall)
    ties = job.map(f"{group}-ties", partial(_count_ties, job.workspace, bar), shards)
    allowed = np.diff(np.minimum(offsets_of(ties), room)).tolist()
    job.map(
        f"{group}-cut",
        partial(_cut, job.workspace, bar),
        list(zip(shards, allowed, strict=True)),
        consumes=shards,
    )
    return [f"{name}-cut" for name in shards]


def commonest_keys(
    job: Job,
    title: str,
    runs: Sequence[str],
    keys: int,
    prune: Callable[[Counts], Counts],
    limit: int,
) -> Survivors:
    """Add up runs that hold `keys` keys in all, `prune` the totals, and keep the `limit` commonest.

    Ties at the limit go to the smaller key, so neither partitions nor row order matter.
    """
    group = runs[0].split("/")[0] + "-kept"
    depth = depth_for(keys * _BYTES_PER_KEY, 1.5 * job.budget.chunk_bytes)
    shards = [f"{group}/{number}" for number in range(1 << depth)]
    with job.phase(title, len(shards), "shards"):
        cells = sort_out(job, runs, depth, _combine)
        tasks = list(zip(shards, cells, strict=True))
        distinct, commonest, eligible = zip(
            *job.map(group, partial(_prune, job.workspace, prune), tasks), strict=True
        )
        delete_cells(job.workspace, cells)
        if sum(eligible) > limit:
            shards = _cut_to(job, group, shards, limit)
        counts = Counts(**reduce_files(job, f"{group}-joined", shards, concatenate))
    return Survivors(counts, sum(distinct), max(commonest), sum(eligible))
