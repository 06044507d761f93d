"""Mixes rows from all over the corpus into chunks, and sets some aside as held-out rows.

A row's chunk follows from its number and the seed alone, so neither the files' format nor the way
they were split changes the model.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, SparseRows, owners_of
from streamclf.errors import DataError, OptionError
from streamclf.execution.passes.first_pass import SpilledBlock
from streamclf.execution.passes.second_pass import EncodedBlock
from streamclf.execution.reduce.shuffle import Run, Slab, depth_for, read_slab, sort_out, write_run
from streamclf.execution.reduce.tree import concatenate
from streamclf.execution.runtime.job import Job
from streamclf.features.packing import Packing
from streamclf.features.randomness import is_among, scramble
from streamclf.kernels.descent.losses import Targets
from streamclf.models.classes import Classes
from streamclf.models.linear.examples import Examples
from streamclf.models.linear.layout import MOST_EXACT_CLASSES
from streamclf.records import record
from streamclf.store.workspace import Files, Workspace

_HELD_OUT_SEED, _ORDER_SEED = 1 << 32, 2 << 32  # added to the seed, to make unrelated choices
_MERGE_GROWTH = 3  # rows are held as they were read, in order, and as arrays to write

FoldsOf = Callable[[SpilledBlock], Array]  # the fold of each row that is used


def mixing_keys(block: SpilledBlock, rows: Array, seed: int) -> Array:
    """See `Examples.keys`. `rows` are places among those of the block that are used."""
    return scramble(block.first_kept + rows, seed + _ORDER_SEED)


def read_examples(workspace: Workspace, slab: Slab) -> Examples:
    """With their rows still packed."""
    return Examples.from_arrays(read_slab(workspace, slab, padded="data")[0])


def _as_run(examples: Examples) -> Run:
    examples = examples.in_key_order()
    return Run(examples.keys, *examples.to_arrays())


def write_examples(workspace: Workspace, name: str, parts: list[Examples]) -> None:
    """As one run. This empties the list, to make room."""
    if len(parts) > 1:
        parts[:] = [Examples.from_arrays(concatenate([part.to_arrays()[0] for part in parts]))]
    write_run(workspace, name, _as_run(parts.pop()))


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


def weighted(targets: Targets, classes: Classes, option: str | dict[str, float] | None) -> Targets:
    """A row of several classes takes the mean of their weights."""
    weights, count = targets.weights.astype(np.float64), len(targets.weights)
    if option:
        known = np.where(targets.classes < len(classes), targets.classes, 0)
        sums = np.bincount(owners_of(targets.offsets), class_weights(classes, option)[known], count)
        lengths = np.diff(targets.offsets)
        weights *= np.divide(sums, lengths, out=np.ones(count), where=lengths > 0)
    return targets._replace(weights=weights.clip(max=1e38).astype(np.float32))


@record
class MixedBlock(NamedTuple):
    """A block's rows; under cross-validation, those of one fold."""

    name: str
    fold: int
    run: str  # which it shares with some neighbours
    rows: int
    entries: int
    size: int  # bytes, unpacked
    stored_size: int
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
    """Stores blocks' rows as runs in `group`, and the held-out ones in `group-held` as well."""

    workspace: Workspace
    group: str
    seed: int
    class_weight: str | dict[str, float] | None
    share: float  # to hold out; 1 for validation data, which is not trained on
    packing: Packing
    run_bytes: int
    folds_of: FoldsOf | None = None  # if given, each fold's rows get runs of their own

    def _groups(self, encoded: EncodedBlock, targets: Targets) -> Array:
        """See `Examples.groups`."""
        if self.share in (0, 1):
            return np.full(len(encoded.spill.places), self.share, np.uint32)
        prints = encoded.model.encoder.row_prints(encoded.spill.inputs)
        if len(encoded.model.classes) > MOST_EXACT_CLASSES:
            # Namesakes are no copies. New rows will meet them in training, so held-out ones must.
            np.add.at(prints, owners_of(targets.offsets), scramble(targets.classes, self.seed))
        is_held = is_among(prints, self.share, self.seed + _HELD_OUT_SEED)
        return np.where(is_held, prints.astype(np.uint32) | 1, 0)

    def _examples(self, encoded: EncodedBlock) -> Examples:
        classes, targets = encoded.model.classes, encoded.targets()
        owners, count = owners_of(targets.offsets), len(targets.weights)
        known = targets.classes < len(classes)
        targets = weighted(targets, classes, self.class_weight)
        groups = self._groups(encoded, targets)
        groups[owners[~known]] = groups[targets.weights == 0] = 0
        keys = mixing_keys(encoded.block, np.arange(count), self.seed)
        return Examples(encoded.rows, targets, keys, groups)

    def _by_fold(self, encoded: EncodedBlock) -> Iterator[tuple[int, Examples]]:
        examples = self._examples(encoded)
        if not self.folds_of:
            yield 0, examples
            return
        folds = self.folds_of(encoded.block)
        for fold in np.unique(folds).tolist():
            yield fold, examples.take(np.flatnonzero(folds == fold))

    def _write(self, runs: dict[str, list[Examples]]) -> None:
        while runs:
            run, parts = runs.popitem()
            held = [part.take(np.flatnonzero(part.groups)) for part in parts if part.groups.any()]
            if held:
                write_examples(self.workspace, f"{self.group}-held/{run}", held)
            if self.share < 1:
                write_examples(self.workspace, f"{self.group}/{run}", parts)

    def __call__(self, blocks: Iterator[EncodedBlock]) -> list[MixedBlock]:
        mixed: list[MixedBlock] = []
        waiting: dict[str, list[Examples]] = defaultdict(list)  # by run
        for encoded in blocks:
            name = encoded.block.name
            if not waiting:
                first, size = name, 0
            for fold, examples in self._by_fold(encoded):
                run = f"{first}-{fold}"
                waiting[run].append(examples._replace(rows=self.packing.pack(examples.plain_rows)))
                mixed.append(_describe(name, fold, run, examples, waiting[run][-1]))
                size += mixed[-1].stored_size
            del encoded, examples  # before the next block is encoded
            if size > self.run_bytes:
                self._write(waiting)
        self._write(waiting)
        return mixed


def _describe(name: str, fold: int, run: str, examples: Examples, stored: Examples) -> MixedBlock:
    held, rows = examples.take(np.flatnonzero(examples.groups)), examples.plain_rows
    values = rows.values if isinstance(rows, SparseRows) else rows.ravel()
    return MixedBlock(
        name=name,
        fold=fold,
        run=run,
        rows=len(examples.keys),
        entries=len(values),
        size=_size(examples),
        stored_size=_size(stored),
        weight=float(examples.targets.weights.sum(dtype=np.float64)),
        squares=float(np.einsum("i,i", values, values)),
        held_rows=len(held.keys),
        held_size=_size(held),
        group_rows=_counted(held.groups),
        group_classes=_counted(held.groups[owners_of(held.targets.offsets)], held.targets.classes),
    )


def _size(examples: Examples) -> int:
    """The same however the rows are divided."""
    rows = examples.rows
    arrays = [rows] if isinstance(rows, np.ndarray) else rows[1:]
    return sum(array.nbytes for array in arrays) + 40 * len(examples.keys)


class Chunks(NamedTuple):
    slabs: list[Slab]
    rows: int
    size: int
    stored_size: int
    entries: int
    mean_weight: float
    mean_squares: float  # of a row's length

    @property
    def bytes_in_hand(self) -> int:
        """Of one chunk as it is stored, with the order of its rows."""
        return (self.stored_size + 40 * self.rows) // len(self.slabs)


def _rounded(value: float, digits: int) -> float:
    """Sums of floats differ in their last digits with the order of summing."""
    return float(f"{value:.{digits}g}")


def _runs(group: str, blocks: Sequence[MixedBlock]) -> Files:
    return Files(group, list(dict.fromkeys(block.run for block in blocks)))


def mix(job: Job, group: str, blocks: Sequence[MixedBlock], fewest_chunks: int) -> Chunks:
    rows, size = sum(block.rows for block in blocks), sum(block.size for block in blocks)
    weight, squares = sum(block.weight for block in blocks), sum(block.squares for block in blocks)
    if not weight:
        raise DataError("Every row has a weight of zero. Check --weight and --class-weight.")
    if not math.isfinite(squares):
        raise DataError("The numbers are too large to learn from unscaled. Leave out --no-scale.")
    depth = max(depth_for(size, job.budget.chunk_bytes), depth_for(fewest_chunks, 1))
    stored, entries = sum(b.stored_size for b in blocks), sum(b.entries for b in blocks)
    load = _MERGE_GROWTH * stored / (1 << depth) / job.budget.half
    with job.phase("Mixing"):
        slabs = sort_out(job, _runs(group, blocks), depth, _combine, load)
    means = _rounded(weight / rows, 6), _rounded(squares / rows, 2)
    return Chunks(slabs, rows, size, stored, entries, *means)


def held_out_examples(job: Job, group: str, blocks: Sequence[MixedBlock]) -> Examples | None:
    """If they exceed a chunk, a random chunk of them."""
    runs = _runs(f"{group}-held", [block for block in blocks if block.held_rows])
    if not runs.items:
        return None
    depth = depth_for(sum(block.held_size for block in blocks), job.budget.chunk_bytes)
    return read_examples(job.workspace, sort_out(job, runs, depth, _combine)[0])
