"""Mixes rows from all over the corpus into chunks, and sets some aside as held-out rows.

A row's chunk follows from its number and the seed alone, so neither the files' format nor the way
they were split changes the model.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, SparseRows, byte_count, owners_of
from streamclf.errors import DataError, OptionError
from streamclf.execution.passes.second_pass import EncodedBlock
from streamclf.execution.reduce.shuffle import Run, Slab, depth_for, read_slab, sort_out, write_run
from streamclf.execution.runtime.job import Job
from streamclf.features.randomness import is_among, scramble
from streamclf.models.classes import Classes
from streamclf.models.linear.examples import Examples
from streamclf.records import record
from streamclf.store.workspace import Files, Workspace

_HELD_OUT_SEED, _ORDER_SEED = 1 << 32, 2 << 32  # added to the seed, to make unrelated choices


def read_examples(workspace: Workspace, slab: Slab) -> Examples:
    return Examples.unpack(read_slab(workspace, slab)[0])


def _as_run(examples: Examples) -> Run:
    examples = examples.in_key_order()
    return Run(examples.keys, *examples.pack())


def _combine(workspace: Workspace, slab: Slab) -> Run:
    return _as_run(read_examples(workspace, slab))


def class_weights(classes: Classes, option: str | dict[str, float] | None) -> Array:
    rows = np.maximum(classes.rows, 1)
    if not isinstance(option, dict):
        return rows.mean() / rows if option else np.ones(len(classes))
    weights = np.ones(len(classes))
    names = list(option)
    numbers = classes.numbers_of(names)
    if (numbers < 0).any():
        raise OptionError(f"--class-weight names {names[numbers.argmin()]!r}, which is no class.")
    if len({*numbers}) < len(numbers):
        raise OptionError("--class-weight names one class twice, in different spellings.")
    weights[numbers] = list(option.values())
    return weights


@record
class MixedBlock(NamedTuple):
    name: str
    rows: int
    entries: int
    size: int  # bytes
    weight: float  # of all its rows
    squares: float  # of all its values
    held_rows: int
    held_size: int
    # The held-out rows, by their group of copies: [group, rows], and [group, class, rows].
    group_rows: list[list[int]]
    group_classes: list[list[int]]


def _counted(*columns: Array) -> list[list[int]]:
    """Each distinct combination of values, followed by how often it occurs."""
    distinct, counts = np.unique(np.column_stack(columns), axis=0, return_counts=True)
    return np.column_stack([distinct, counts]).astype(np.int64).tolist()


@dataclass(frozen=True)
class Mixer:
    """Stores a block's rows as a run in `group`, and the held-out ones in `group-held` as well."""

    workspace: Workspace
    group: str
    seed: int
    class_weight: str | dict[str, float] | None
    share: float  # to hold out; 1 for validation data, which is not trained on

    def _groups(self, encoded: EncodedBlock) -> Array:
        """See `Examples.groups`."""
        if self.share in (0, 1):
            return np.full(len(encoded.spill.places), self.share, np.uint32)
        prints = encoded.spill.inputs.row_prints()
        is_held = is_among(prints, self.share, self.seed + _HELD_OUT_SEED)
        return np.where(is_held, prints.astype(np.uint32) | 1, 0)

    def _examples(self, encoded: EncodedBlock) -> Examples:
        classes, targets = encoded.model.classes, encoded.targets()
        owners, count = owners_of(targets.offsets), len(targets.weights)
        known = targets.classes < len(classes)
        weights = targets.weights.astype(np.float64)
        if self.class_weight:  # a row of several classes takes the mean of their weights
            of_class = class_weights(classes, self.class_weight)[
                np.where(known, targets.classes, 0)
            ]
            sums, lengths = np.bincount(owners, of_class, count), np.diff(targets.offsets)
            weights *= np.divide(sums, lengths, out=np.ones(count), where=lengths > 0)
        targets = targets._replace(weights=weights.clip(max=1e38).astype(np.float32))
        groups = self._groups(encoded)
        groups[owners[~known]] = groups[targets.weights == 0] = 0
        keys = scramble(encoded.block.first_kept + np.arange(count), self.seed + _ORDER_SEED)
        return Examples(encoded.rows, targets, keys, groups)

    def __call__(self, encoded: EncodedBlock) -> MixedBlock:
        examples, name = self._examples(encoded), encoded.block.name
        held = examples.take(np.flatnonzero(examples.groups))
        if len(held.keys):
            write_run(self.workspace, f"{self.group}-held/{name}", _as_run(held))
        if self.share < 1:
            write_run(self.workspace, f"{self.group}/{name}", _as_run(examples))
        rows = examples.rows
        values = rows.values if isinstance(rows, SparseRows) else rows.ravel()
        return MixedBlock(
            name=name,
            rows=len(examples.keys),
            entries=len(values),
            size=_size(examples),
            weight=float(examples.targets.weights.sum(dtype=np.float64)),
            squares=float(np.einsum("i,i", values, values)),
            held_rows=len(held.keys),
            held_size=_size(held),
            group_rows=_counted(held.groups),
            group_classes=_counted(
                held.groups[owners_of(held.targets.offsets)], held.targets.classes
            ),
        )


def _size(examples: Examples) -> int:
    """The same however the rows are divided."""
    last_offset = 8 if isinstance(examples.rows, SparseRows) else 0
    return byte_count(examples.rows) - last_offset + 32 * len(examples.keys)


class Chunks(NamedTuple):
    slabs: list[Slab]
    rows: int
    size: int
    entries: int
    mean_weight: float
    mean_squares: float  # of a row's length


def _rounded(value: float, digits: int) -> float:
    """Sums of floats differ in their last digits with the order of summing."""
    return float(f"{value:.{digits}g}")


def mix(job: Job, group: str, blocks: Sequence[MixedBlock], fewest_chunks: int) -> Chunks:
    rows, size = sum(block.rows for block in blocks), sum(block.size for block in blocks)
    weight, squares = sum(block.weight for block in blocks), sum(block.squares for block in blocks)
    if not weight:
        raise DataError("Every row has a weight of zero. Check --weight and --class-weight.")
    if not math.isfinite(squares):
        raise DataError("The numbers are too large to learn from unscaled. Leave out --no-scale.")
    depth = max(depth_for(size, job.budget.chunk_bytes), depth_for(fewest_chunks, 1))
    with job.phase("Mixing"):
        slabs = sort_out(job, Files(group, [block.name for block in blocks]), depth, _combine)
    entries = sum(block.entries for block in blocks)
    return Chunks(
        slabs, rows, size, entries, _rounded(weight / rows, 6), _rounded(squares / rows, 2)
    )


def held_out_examples(job: Job, group: str, blocks: Sequence[MixedBlock]) -> Examples | None:
    """In the mixed order. If they exceed a chunk, a random chunk of them."""
    runs = Files(f"{group}-held", [block.name for block in blocks if block.held_rows])
    if not runs.items:
        return None
    depth = depth_for(sum(block.held_size for block in blocks), job.budget.chunk_bytes)
    return read_examples(job.workspace, sort_out(job, runs, depth, _combine)[0]).in_key_order()
