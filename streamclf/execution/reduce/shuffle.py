"""A distributed sort by 64-bit key, in which no task reads from more than `FAN_IN` files.

A run is a file of items in key order, with fences that cut its range of keys into 64 equal parts.
Each level merges groups of runs and splits their range, as in a butterfly network. The last level
is not written: a slab lists the slices that make it up, and whoever needs it reads them.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, offsets_of
from streamclf.execution.runtime.job import Job
from streamclf.store.workspace import Files, Workspace

FAN_BITS = 6
FAN_IN = 1 << FAN_BITS


class Slab(NamedTuple):
    """All items in one range of keys: those between two fences of each of some runs."""

    runs: Files
    first: int = 0
    last: int = FAN_IN


class Run(NamedTuple):
    keys: Array
    arrays: Mapping[str, Array]
    offsets: Mapping[str, Array]  # for the arrays that have several entries for each key


Combine = Callable[[Workspace, Slab], Run]


def write_run(workspace: Workspace, name: str, run: Run, depth: int = 0) -> None:
    """All of the run's keys share their first `depth` bits."""
    base = int(run.keys[0]) >> (64 - depth) << (64 - depth) if len(run.keys) else 0
    starts = [base + (part << (64 - depth - FAN_BITS)) for part in range(FAN_IN)]
    places = np.append(np.searchsorted(run.keys, np.array(starts, np.uint64)), len(run.keys))
    fences = {array: offsets[places].tolist() for array, offsets in run.offsets.items()}
    workspace.write(name, run.arrays, {"": places.tolist(), **fences})


def read_slab(workspace: Workspace, slab: Slab) -> tuple[dict[str, Array], Array]:
    """Each array's slices end to end, and where each run's keys start among them."""
    files = [workspace.open(name) for name in slab.runs.names]
    arrays, starts, ends = {}, {}, {}
    for name in files[0].entries:
        fences = [file.meta.get(name, file.meta[""]) for file in files]
        starts[name] = [fence[slab.first] for fence in fences]
        ends[name] = offsets_of([fence[slab.last] - fence[slab.first] for fence in fences]).tolist()
        arrays[name] = files[0].empty(name, ends[name][-1])
    for number, file in enumerate(files):
        with file.opened() as handle:
            for name, array in arrays.items():
                part = array[ends[name][number] : ends[name][number + 1]]
                file.read_into(handle, name, starts[name][number], part)
    lengths = [file.meta[""][slab.last] - file.meta[""][slab.first] for file in files]
    return arrays, offsets_of(lengths)


def _divide(runs: Files, bits: int) -> list[Slab]:
    width = FAN_IN >> bits
    return [Slab(runs, first, first + width) for first in range(0, FAN_IN, width)]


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
    levels = -(-max((runs - 1).bit_length(), bits_left) // FAN_BITS)
    fan_in = min(math.ceil(runs ** (1 / levels)), FAN_IN)
    batches = -(-runs // fan_in)
    to_fit_a_slab = bits_left - (batches.bit_length() - 1)
    to_finish_in_time = bits_left - FAN_BITS * (levels - 1)
    return batches, min(max(to_fit_a_slab, to_finish_in_time, 0), FAN_BITS)


def sort_out(job: Job, runs: Files, depth: int, combine: Combine) -> list[Slab]:
    """The `2 ** depth` slabs of some runs, in key order. Runs that were merged are deleted."""
    group, ranges, reached = runs.group, [runs.items], 0
    while len(ranges[0]) > FAN_IN or depth - reached > FAN_BITS:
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
        job.map(partial(_merge, job.workspace, combine, reached), tasks, step=group)
        job.workspace.delete_group(previous)
    return [slab for own in ranges for slab in _divide(Files(group, own), depth - reached)]


def delete_slabs(workspace: Workspace, slabs: Sequence[Slab]) -> None:
    workspace.delete_group(slabs[0].runs.group)
