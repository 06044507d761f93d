"""Stratified folds. Rows that must stay together are a unit, and units are dealt out one by one.

Blocks list their units, a sort by key brings each unit's rows together, and a second sort takes
the folds back to the blocks. So no step holds all rows, and the blocks' sizes play no part.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, owners_of
from streamclf.execution.crossval.roster import Roster
from streamclf.execution.passes.first_pass import Scan, SpilledBlock
from streamclf.execution.reduce.shuffle import (
    Run,
    Slab,
    delete_slabs,
    depth_for,
    read_slab,
    sort_out,
    write_run,
)
from streamclf.execution.reduce.tree import concatenate
from streamclf.execution.runtime.job import Job
from streamclf.features.encoder import Arrays
from streamclf.features.randomness import scramble
from streamclf.kernels.folds import deal
from streamclf.models.classes import Classes
from streamclf.store.workspace import Files, Workspace

UnitsOf = Callable[[Roster, SpilledBlock], Array]  # uint64: the same for the rows of one unit
Numbered = tuple[int, SpilledBlock]

_FOLD_SEED = 5 << 32  # unrelated to the other choices of rows
_ENTRY_BYTES = 24
_BLOCKS_IN_A_RUN = 8


class Dealt(NamedTuple):
    units: int
    class_rows: Array  # [classes, folds]
    rows: Array  # [folds]


def _in_order(arrays: Arrays) -> Run:
    order = np.argsort(arrays["keys"])
    ordered = {name: array[order] for name, array in arrays.items()}
    return Run(ordered["keys"], ordered, {})


def _merged(workspace: Workspace, slab: Slab) -> Run:
    return _in_order(read_slab(workspace, slab)[0])


def starts_of_equals(*columns: Array) -> Array:
    """Of each stretch in which all the columns keep their values, and then their length."""
    changes = np.any([own[1:] != own[:-1] for own in columns], axis=0)
    return np.flatnonzero(np.concatenate([[True], changes, [True]])[not len(columns[0]) :])


def _write_entries(
    workspace: Workspace,
    entries: Callable[[Numbered], Arrays],
    task: tuple[str, Sequence[Numbered]],
) -> int:
    run = _in_order(concatenate(list(map(entries, task[1]))))
    write_run(workspace, task[0], run)
    return len(run.keys)


def _depth(job: Job, entries: int) -> int:
    return depth_for(_ENTRY_BYTES * entries, job.budget.chunk_bytes)


def sorted_by_key(
    job: Job, group: str, blocks: Sequence[SpilledBlock], entries: Callable[[Numbered], Arrays]
) -> list[Slab]:
    """Slabs of every block's `entries`, whose `keys` are evenly spread."""
    batches = job.batched(list(enumerate(blocks)), _BLOCKS_IN_A_RUN)
    runs = Files(group, [str(number) for number in range(len(batches))])
    tasks = list(zip(runs.names, batches, strict=True))
    count = sum(job.map(partial(_write_entries, job.workspace, entries), tasks))
    return sort_out(job, runs, _depth(job, count), _merged)


@dataclass(frozen=True)
class _Units:
    workspace: Workspace
    units_of: UnitsOf
    classes: Classes
    seed: int

    def _keys(self, block: SpilledBlock) -> Array:
        units = self.units_of(Roster(self.workspace, block.name), block)
        return scramble(units, self.seed + _FOLD_SEED)

    def entries(self, numbered: Numbered) -> Arrays:
        """How many rows of each class each unit has in this block."""
        number, block = numbered
        offsets, classes = Roster(self.workspace, block.name).labels(self.classes)
        keys = (of_rows := self._keys(block))[owners_of(offsets)]
        if self.classes.multilabel:  # every row has one more class, which evens out their numbers
            keys = np.append(keys, of_rows)
            classes = np.append(classes, np.full(len(of_rows), len(self.classes)))
        order = np.lexsort((classes, keys))
        starts = starts_of_equals(keys[order], classes[order])
        firsts = order[starts[:-1]]
        return {
            "keys": keys[firsts],
            "classes": classes[firsts].astype(np.uint32),
            "rows": np.diff(starts).astype(np.uint32),
            "blocks": np.full(len(firsts), number, np.uint32),
        }

    def hand_back(self, task: tuple[Slab, Sequence[SpilledBlock]]) -> None:
        """Writes the folds of the blocks, which are all that the slab has."""
        slab, blocks = task
        own = _merged(self.workspace, slab).arrays
        starts = starts_of_equals(own["keys"])
        for block, first, last in zip(blocks, starts[:-1], starts[1:], strict=True):
            order = first + np.argsort(own["units"][first:last])
            places = np.searchsorted(own["units"][order], self._keys(block))
            Roster(self.workspace, block.name).set_folds(own["folds"][order[places]])


def deal_out(
    job: Job, scan: Scan, classes: Classes, count: int, seed: int, units_of: UnitsOf
) -> Dealt:
    """Gives every row one of `count` folds, in its block's roster."""
    blocks = scan.blocks
    workspace, bits = job.workspace, max((len(blocks) - 1).bit_length(), 1)
    units = _Units(workspace, units_of, classes, seed)
    slabs = sorted_by_key(job, "units", blocks, units.entries)
    rarity = 1 / np.maximum([*classes.rows, scan.stats.rows], 1)
    dealt, sizes = np.zeros((len(rarity), count), np.int64), np.zeros(count, np.int64)
    found = entries = 0
    # One slab after another, since each makes up for what the earlier ones left uneven.
    for number, slab in enumerate(slabs):
        own = _merged(workspace, slab).arrays
        starts, folds = starts_of_equals(own["keys"]), np.empty(len(own["keys"]), np.int8)
        unit_rows = np.add.reduceat(own["rows"], starts[:-1], dtype=np.int64)
        largest_first = np.argsort(-unit_rows, kind="stable")
        deal(starts, own["classes"], own["rows"], largest_first, rarity, dealt, sizes, folds)
        keys = own["blocks"].astype(np.uint64) << np.uint64(64 - bits)  # evenly spread
        run = _in_order({"keys": keys, "units": own["keys"], "folds": folds})
        write_run(workspace, f"dealt/{number}", run)
        found, entries = found + len(unit_rows), entries + len(folds)
    delete_slabs(workspace, slabs)

    runs = Files("dealt", [str(number) for number in range(len(slabs))])
    depth = min(max(_depth(job, entries), depth_for(job.resources.threads, 1)), bits)
    slabs, width = sort_out(job, runs, depth, _merged), 1 << (bits - depth)
    portions = [blocks[first : first + width] for first in range(0, len(blocks), width)]
    job.map(units.hand_back, list(zip(slabs, portions, strict=False)))
    delete_slabs(workspace, slabs)
    return Dealt(found, dealt[:-1], dealt[-1] if classes.multilabel else sizes)
