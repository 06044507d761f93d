"""A distributed sort by 64-bit key, in which no task reads from more than `FAN_IN` files.

A run is a file of items in key order, with fences that cut its range of keys into equal parts.
Each level merges groups of runs and splits their range, as in a butterfly network. The last level
is not written: a slab lists the slices that make it up, and whoever needs it reads them.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, offsets_of
from streamclf.execution.runtime.job import Job, Load
from streamclf.kernels.simd import WINDOW
from streamclf.store.container import ArrayFile
from streamclf.store.workspace import Files, Workspace

FAN_IN = 512
FENCE_BITS = 10
_PARTS = 1 << FENCE_BITS


class Slab(NamedTuple):
    """All items in one range of keys: those between two fences of each of some runs."""

    runs: Files
    first: int = 0
    last: int = _PARTS


class Run(NamedTuple):
    keys: Array
    arrays: Mapping[str, Array]
    offsets: Mapping[str, Array]  # for the arrays that have several entries for each key


Combine = Callable[[Workspace, Slab], Run]


def write_run(workspace: Workspace, name: str, run: Run, depth: int = 0) -> None:
    """All of the run's keys share their first `depth` bits."""
    base = int(run.keys[0]) >> (64 - depth) << (64 - depth) if len(run.keys) else 0
    starts = np.arange(_PARTS, dtype=np.uint64) << (64 - depth - FENCE_BITS) | base
    places = np.append(np.searchsorted(run.keys, starts), len(run.keys))
    fences = np.column_stack([places, *(offsets[places] for offsets in run.offsets.values())])
    workspace.write(name, {"fences": fences.astype(np.uint32), **run.arrays}, list(run.offsets))


def _ends_of(file: ArrayFile, slab: Slab) -> Array:
    """[2, 1 + arrays with offsets]: where the slab starts and stops in a run."""
    fences = file.empty("fences", slab.last + 1 - slab.first)
    with file.opened() as handle:
        file.read_into(handle, "fences", slab.first, fences)
    return fences[:: len(fences) - 1]


def read_slab(workspace: Workspace, slab: Slab, padded: str = "") -> tuple[dict[str, Array], Array]:
    """Each array's slices end to end, and where each run's keys start among them.

    The array that is `padded` has slack after them, for a kernel to read whole words.
    """
    files = [workspace.open(name) for name in slab.runs.names]
    starts, stops = np.stack([_ends_of(file, slab) for file in files], axis=2).astype(np.int64)
    ends = [offsets_of(lengths) for lengths in stops - starts]
    sides = {name: 0 for name in files[0].entries if name != "fences"}
    sides |= {name: side for side, name in enumerate(files[0].meta, 1)}
    arrays = {
        name: files[0].empty(name, ends[side][-1] + WINDOW * (name == padded))
        for name, side in sides.items()
    }
    for number, file in enumerate(files):
        with file.opened() as handle:
            for name, side in sides.items():
                part = arrays[name][ends[side][number] : ends[side][number + 1]]
                file.read_into(handle, name, int(starts[side, number]), part)
    return arrays, ends[0]


def _divide(runs: Files, bits: int) -> list[Slab]:
    width = _PARTS >> bits
    return [Slab(runs, first, first + width) for first in range(0, _PARTS, width)]


def _merge(workspace: Workspace, combine: Combine, depth: int, task: tuple[str, Slab]) -> None:
    name, slab = task
    write_run(workspace, name, combine(workspace, slab), depth)


def depth_for(size: float, limit: float) -> int:
    """The fewest halvings that bring `size` within `limit`."""
    return max(int(-(-size // limit)) - 1, 0).bit_length()


def _plan_level(runs: int, bits_left: int) -> tuple[int, int]:
    """Into how many batches a range's runs go, and by how many bits each batch is split.

    Each batch, split so, becomes new runs. A level reads as many slices as its fan-in times its
    tasks, so all levels get a like fan-in, and tasks are as large as the final slabs.
    """
    levels = max(math.ceil(math.log2(runs) / math.log2(FAN_IN)), -(-bits_left // FENCE_BITS))
    fan_in = min(math.ceil(runs ** (1 / levels)), FAN_IN)
    batches = -(-runs // fan_in)
    to_fit_a_slab = bits_left - (batches.bit_length() - 1)
    to_finish_in_time = bits_left - FENCE_BITS * (levels - 1)
    return batches, min(max(to_fit_a_slab, to_finish_in_time, 0), FENCE_BITS)


def sort_out(job: Job, runs: Files, depth: int, combine: Combine, load: Load = None) -> list[Slab]:
    """The `2 ** depth` slabs of some runs, in key order. Runs that were merged are deleted.

    `load` is that of a task which combines a slab.
    """
    group, ranges, reached = runs.group, [runs.items], 0
    while len(ranges[0]) > FAN_IN or depth - reached > FENCE_BITS:
        batches, bits = _plan_level(len(ranges[0]), depth - reached)
        previous, group, reached = group, group + "+", reached + bits
        slabs: list[Slab] = []
        narrower: list[Sequence[str]] = []
        for own in ranges:
            divided = (_divide(Files(previous, own[n::batches]), bits) for n in range(batches))
            for same_range in zip(*divided, strict=True):
                narrower.append([str(len(slabs) + number) for number in range(batches)])
                slabs += same_range
        ranges, tasks = narrower, [(f"{group}/{n}", slab) for n, slab in enumerate(slabs)]
        job.map(partial(_merge, job.workspace, combine, reached), tasks, step=group, load=load)
        job.workspace.delete_group(previous)
    return [slab for own in ranges for slab in _divide(Files(group, own), depth - reached)]


def delete_slabs(workspace: Workspace, slabs: Sequence[Slab]) -> None:
    workspace.delete_group(slabs[0].runs.group)
