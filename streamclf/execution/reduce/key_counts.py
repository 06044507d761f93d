"""Global counts of 64-bit keys, of which no process holds more than a shard."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, offsets_of
from streamclf.execution.reduce.shuffle import (
    FENCE_BITS,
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
    narrowest,
    places_in,
    select,
)
from streamclf.features.encoder import Arrays
from streamclf.kernels import packing
from streamclf.kernels.counting import Counts
from streamclf.records import record
from streamclf.store.workspace import Files, Workspace

SOURCES = 1 << packing.SOURCE_BITS  # of one run
BYTES_PER_KEY = 60  # while counts are added up
_FAVOUR = 1 << 62  # added to a count, so that no limit cuts its key


@record
class ShardStats(NamedTuple):
    distinct: int
    commonest: int
    eligible: int


def write_counts(workspace: Workspace, name: str, counts: Counts) -> None:
    """The run's item is a number, and the counts' sources are among the `SOURCES` from that on."""
    words, in_full = np.empty_like(counts.keys), np.empty(len(counts.keys), bool)
    own = counts._replace(sources=counts.sources - np.uint32(_first_source(name)))
    packing.pack_counts(own, np.uint64(64 - FENCE_BITS), words, in_full)
    marked = np.column_stack([counts.keys[in_full], counts.counts[in_full].view(np.uint64)])
    arrays = {"words": words, "in_full": marked}
    write_run(workspace, name, Run(counts.keys, arrays, {"in_full": offsets_of(in_full)}))


def _first_source(run: str) -> int:
    return int(run.rpartition("/")[2])


def _parts(counts: Counts, starts: Array) -> list[Counts]:
    return [Counts(*(own[first:last] for own in counts)) for first, last in pairwise(starts)]


def _total(workspace: Workspace, slab: Slab) -> Counts:
    arrays, starts = read_slab(workspace, slab)
    if "words" not in arrays:  # they were merged, and so have sources from all over
        return add_up(_parts(Counts(**arrays), starts))
    words, in_full = arrays["words"], arrays["in_full"]
    rest = np.empty(len(words), np.int64), np.empty(len(words), np.uint32)
    parts = _parts(Counts(words, *rest), starts)
    for run, part in zip(slab.runs.names, parts, strict=True):
        in_full = in_full[packing.unpack_counts(in_full, _first_source(run), part) :]
    return add_up(parts)


def _narrowed(counts: Counts) -> Arrays:
    return {name: narrowest(own) for name, own in counts._asdict().items()} | {"keys": counts.keys}


def _widened(arrays: Arrays) -> Counts:
    keys, counts, sources = (arrays[name] for name in Counts._fields)
    return Counts(keys, counts.astype(np.int64), sources.astype(np.uint32))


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
    workspace.write(name, _narrowed(kept))
    report_progress(1)
    return ShardStats(len(total.keys), commonest, len(kept.keys))


def _write_histogram(workspace: Workspace, name: str) -> None:
    counts = workspace.open(name).read("", ["counts"])["counts"].astype(np.int64)
    workspace.write(f"{name}-histogram", histogram(counts, np.ones(len(counts))))


def _add_histograms(parts: Sequence[Arrays]) -> Arrays:
    return histogram(**concatenate(parts))


def _count_ties(workspace: Workspace, bar: int, name: str) -> int:
    own = workspace.open(f"{name}-histogram").read()
    return int(own["keys"][own["counts"] == bar].sum())


def _cut(workspace: Workspace, bar: int, task: tuple[str, int]) -> None:
    name, ties = task
    kept = above(_widened(workspace.open(name).read()), bar, ties)
    workspace.write(f"{name}-cut", _narrowed(kept))


def _with_suffix(shards: Files, suffix: str) -> Files:
    return Files(shards.group, [item + suffix for item in shards.items])


def _cut_to(job: Job, shards: Files, limit: int) -> Files:
    """Shards with only the `limit` commonest keys of them all."""
    group, names = shards.group, shards.names
    job.map(partial(_write_histogram, job.workspace), names, step=f"{group}-histogram")
    overall = reduce_files(job, _with_suffix(shards, "-histogram"), _add_histograms, "-histograms")
    bar, room = bar_for(limit, **overall)
    ties = job.map(partial(_count_ties, job.workspace, bar), names, step=f"{group}-ties")
    allowed = np.diff(np.minimum(offsets_of(ties), room)).tolist()
    tasks = list(zip(names, allowed, strict=True))
    job.map(partial(_cut, job.workspace, bar), tasks, step=f"{group}-cut", consumes=[*zip(names)])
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
    depth = depth_for(
        keys * BYTES_PER_KEY, min(job.budget.task_bytes, 1.5 * job.budget.chunk_bytes)
    )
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
        counts = _widened(reduce_files(job, shards, concatenate))
        if known:
            counts.counts[:] %= _FAVOUR
    return Survivors(counts, sum(distinct), max(commonest), sum(eligible))
