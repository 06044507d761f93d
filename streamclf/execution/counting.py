"""Global counts of 64-bit keys, of which no process holds more than a shard."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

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
from streamclf.features.counts import add_up, cuts_for, histogram
from streamclf.kernels.counting import Counts
from streamclf.store.workspace import Workspace

_BYTES_PER_KEY = 60  # while shards are added up


class Survivors(NamedTuple):
    counts: Counts  # in key order
    distinct: int  # before pruning
    commonest: int  # the largest count before pruning
    eligible: int  # after pruning, before the limit


def _as_run(counts: Counts) -> Run:
    return Run(counts.keys, counts._asdict(), {})


def write_counts(workspace: Workspace, name: str, counts: Counts) -> None:
    """A partition's own counts, which are too small to need 64 bits."""
    write_run(workspace, name, _as_run(counts._replace(counts=counts.counts.astype(np.uint32))))


def _total(workspace: Workspace, cell: Cell) -> Counts:
    arrays, starts = read_cell(workspace, cell)
    whole = Counts(arrays["keys"], arrays["counts"].astype(np.int64, copy=False), arrays["sources"])
    return add_up([Counts(*(part[a:b] for part in whole)) for a, b in pairwise(starts)])


def _combine(workspace: Workspace, cell: Cell) -> Run:
    return _as_run(_total(workspace, cell))


def _prune(workspace: Workspace, prune: Callable[[Counts], Counts], task: tuple[str, Cell]) -> list:
    name, cell = task
    total = _total(workspace, cell)
    kept = prune(total)
    workspace.write(name, kept._asdict())
    report_progress(1)
    return [len(total.keys), int(total.counts.max(initial=0)), histogram(kept.counts)]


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
    with job.phase(title, 1 << depth, "shards"):
        cells = sort_out(job, runs, depth, _combine)
        tasks = [(f"{group}/{number}", cell) for number, cell in enumerate(cells)]
        results = job.map(group, partial(_prune, job.workspace, prune), tasks)
        delete_cells(job.workspace, cells)
        distinct, commonest, histograms = zip(*results, strict=True)
        shards = [
            cut.apply(Counts(**job.workspace.open(name).read()))
            for (name, _), cut in zip(tasks, cuts_for(histograms, limit), strict=True)
        ]
        counts = Counts(*map(np.concatenate, zip(*shards, strict=True)))
    eligible = sum(keys for shard in histograms for _, keys in shard)
    return Survivors(counts, sum(distinct), max(commonest), eligible)
