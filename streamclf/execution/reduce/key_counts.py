"""Global counts of 64-bit keys, of which no process holds more than a shard."""

import zlib
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, offsets_of
from streamclf.execution.reduce.shuffle import (
    Run,
    Slab,
    delete_slabs,
    depth_for,
    read_slab,
    sort_out,
    write_run,
)
from streamclf.execution.reduce.tree import concatenate, reduce_files
from streamclf.execution.runtime.broadcast import Broadcast
from streamclf.execution.runtime.job import Job
from streamclf.execution.runtime.tasks import report_progress
from streamclf.features.counts import (
    Survivors,
    above,
    add_up,
    bar_for,
    histogram,
    places_in,
    select,
)
from streamclf.features.encoder import Arrays
from streamclf.kernels.counting import Counts
from streamclf.records import record
from streamclf.store.workspace import Files, Workspace

_BYTES_PER_KEY = 60  # while shards are added up
_FAVOUR = 1 << 62  # added to a count, so that no limit cuts its key


@record
class ShardStats(NamedTuple):
    distinct: int
    commonest: int
    eligible: int


def source_number(block: str) -> int:
    """Tells blocks apart before they are numbered. Two that share one merely both name a term."""
    return zlib.crc32(block.encode())


def write_counts(workspace: Workspace, name: str, counts: Counts) -> None:
    """A block's own counts. They are too small to need 64 bits, and the name tells their source."""
    arrays = {"keys": counts.keys, "counts": counts.counts.astype(np.uint32)}
    write_run(workspace, name, Run(counts.keys, arrays, {}))


def _total(workspace: Workspace, slab: Slab) -> Counts:
    arrays, starts = read_slab(workspace, slab)
    if "sources" not in arrays:
        sources = np.array([source_number(block) for block in slab.runs.items], np.uint32)
        arrays["sources"] = sources.repeat(np.diff(starts))
    whole = Counts(arrays["keys"], arrays["counts"].astype(np.int64, copy=False), arrays["sources"])
    return add_up([Counts(*(part[a:b] for part in whole)) for a, b in pairwise(starts)])


def _combine(workspace: Workspace, slab: Slab) -> Run:
    total = _total(workspace, slab)
    return Run(total.keys, total._asdict(), {})


def _prune(
    workspace: Workspace,
    prune: Callable[[Counts], Counts],
    favoured: Broadcast[Arrays] | None,
    task: tuple[str, Slab],
) -> ShardStats:
    name, slab = task
    total = _total(workspace, slab)
    commonest = int(total.counts.max(initial=0))
    if favoured:
        is_favoured = places_in(favoured.get()["keys"], total.keys) >= 0
        stay = select(total, is_favoured)
        stay.counts[:] += _FAVOUR
        kept = add_up([stay, prune(select(total, ~is_favoured))])
    else:
        kept = prune(total)
    workspace.write(name, kept._asdict())
    workspace.write(f"{name}-histogram", histogram(kept.counts, np.ones(len(kept.counts))))
    report_progress(1)
    return ShardStats(len(total.keys), commonest, len(kept.keys))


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


def _with_suffix(shards: Files, suffix: str) -> Files:
    return Files(shards.group, [item + suffix for item in shards.items])


def _cut_to(job: Job, shards: Files, limit: int) -> Files:
    """Shards with only the `limit` commonest keys of them all."""
    group, names = shards.group, shards.names
    overall = reduce_files(job, _with_suffix(shards, "-histogram"), _add_histograms, "-histograms")
    bar, room = bar_for(limit, **overall)
    ties = job.map(partial(_count_ties, job.workspace, bar), names, step=f"{group}-ties")
    allowed = np.diff(np.minimum(offsets_of(ties), room)).tolist()
    tasks = list(zip(names, allowed, strict=True))
    job.map(partial(_cut, job.workspace, bar), tasks, step=f"{group}-cut", consumes=names)
    return _with_suffix(shards, "-cut")


def commonest_keys(
    job: Job,
    title: str,
    runs: Files,
    keys: int,
    prune: Callable[[Counts], Counts],
    limit: int,
    favoured: Array | None = None,
) -> Survivors:
    """Add up runs that hold `keys` keys in all, `prune` the totals, and keep the `limit` commonest.

    Ties at the limit go to the smaller key, so neither partitions nor row order matter. `favoured`
    keys are never pruned, and come first at the limit.
    """
    group = f"{runs.group}-kept"
    depth = depth_for(keys * _BYTES_PER_KEY, 1.5 * job.budget.chunk_bytes)
    shards = Files(group, [str(number) for number in range(1 << depth)])
    with job.phase(title, 1 << depth, "shards"):
        slabs = sort_out(job, runs, depth, _combine)
        known = (
            None if favoured is None else job.broadcast_arrays(group, {"keys": np.sort(favoured)})
        )
        tasks = list(zip(shards.names, slabs, strict=True))
        stats = job.map(partial(_prune, job.workspace, prune, known), tasks, step=group)
        distinct, commonest, eligible = zip(*stats, strict=True)
        delete_slabs(job.workspace, slabs)
        if sum(eligible) > limit:
            shards = _cut_to(job, shards, limit)
        counts = Counts(**reduce_files(job, shards, concatenate))
        if known:
            counts.counts[:] %= _FAVOUR
    return Survivors(counts, sum(distinct), max(commonest), sum(eligible))
