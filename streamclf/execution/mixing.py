"""Mixes rows from all over the corpus into chunks, and sets some aside as held-out rows.

A row's chunk follows from its number and the seed alone, so neither the files' format nor the way
they were split changes the model.
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamclf.arrays import Array, SparseRows, byte_count, owners_of
from streamclf.errors import DataError, OptionError
from streamclf.execution.encoding import Encoded
from streamclf.execution.job import Job
from streamclf.execution.scanning import row_prints
from streamclf.execution.shuffle import Cell, Run, depth_for, read_cell, sort_out, write_run
from streamclf.features.counts import is_among, scramble
from streamclf.models.examples import Examples
from streamclf.readers.batch import clean_label
from streamclf.store.model import Classes
from streamclf.store.workspace import Workspace

log = logging.getLogger(__name__)

_HELD_OUT_SEED, _ORDER_SEED = 1 << 32, 2 << 32  # added to the seed, to make unrelated choices


def read_examples(workspace: Workspace, cell: Cell) -> Examples:
    return Examples.unpack(read_cell(workspace, cell)[0])


def _as_run(examples: Examples) -> Run:
    examples = examples.in_key_order()
    return Run(examples.keys, *examples.pack())


def _combine(workspace: Workspace, cell: Cell) -> Run:
    return _as_run(read_examples(workspace, cell))


def class_weights(classes: Classes, option: str | dict[str, float] | None) -> Array:
    rows = np.maximum(classes.rows, 1)
    if not isinstance(option, dict):
        return rows.mean() / rows if option else np.ones(len(classes))
    weights = np.ones(len(classes))
    names = [clean_label(name) for name in option]
    numbers = classes.numbers_of(names)
    if (numbers < 0).any():
        raise OptionError(f"--class-weight names {names[numbers.argmin()]!r}, which is no class.")
    weights[numbers] = list(option.values())
    return weights


@dataclass(frozen=True)
class Mixer:
    """Stores a block's rows as a run in `group`, and the held-out ones in `group-held` as well."""

    workspace: Workspace
    group: str
    seed: int
    class_weight: str | dict[str, float] | None
    share: float  # to hold out; 1 for validation data, which is not trained on
    fewest_rows: int = 0  # a class with fewer gives none up

    def _examples(self, encoded: Encoded) -> Examples:
        classes, targets = encoded.model.classes, encoded.targets()
        owners, count = owners_of(targets.offsets), len(targets.weights)
        known = targets.classes < len(classes)
        labels = np.where(known, targets.classes, 0)
        spared = ~known | (np.array(classes.rows)[labels] < self.fewest_rows)
        held_out = is_among(
            row_prints(encoded.spill.inputs), self.share, self.seed + _HELD_OUT_SEED
        )
        held_out[owners[spared]] = False
        weights = targets.weights.astype(np.float64)
        if self.class_weight:  # a row of several classes takes the mean of their weights
            sums = np.bincount(owners, class_weights(classes, self.class_weight)[labels], count)
            lengths = np.diff(targets.offsets)
            weights *= np.divide(sums, lengths, out=np.ones(count), where=lengths > 0)
        targets = targets._replace(weights=weights.clip(max=1e38).astype(np.float32))
        keys = scramble(encoded.part.first_kept + np.arange(count), self.seed + _ORDER_SEED)
        return Examples(encoded.rows, targets, keys, held_out & (weights > 0))

    def __call__(self, encoded: Encoded) -> dict[str, Any]:
        examples, name = self._examples(encoded), encoded.part.name
        held_out = examples.take(np.flatnonzero(examples.held_out))
        if len(held_out.keys):
            write_run(self.workspace, f"{self.group}-held/{name}", _as_run(held_out))
        if self.share < 1:
            write_run(self.workspace, f"{self.group}/{name}", _as_run(examples))
        rows = examples.rows
        values = rows.values if isinstance(rows, SparseRows) else rows.ravel()
        return {
            "name": name,
            "rows": len(examples.keys),
            "entries": len(values),
            "bytes": _size(examples),
            "weight": float(examples.targets.weights.sum(dtype=np.float64)),
            "squares": float(np.einsum("i,i", values, values)),
            "held_rows": len(held_out.keys),
            "held_bytes": _size(held_out),
            "held_classes": held_out.targets.classes[:1000].tolist(),
        }


def _size(examples: Examples) -> int:
    """The same however the rows are divided."""
    last_offset = 8 * isinstance(examples.rows, SparseRows)
    return byte_count(examples.rows) - last_offset + 32 * len(examples.keys)


class Chunks(NamedTuple):
    cells: list[Cell]
    rows: int
    size: int
    entries: int
    mean_weight: float
    mean_squares: float  # of a row's length


def _rounded(value: float, digits: int) -> float:
    """Sums of floats differ in their last digits with the order of summing."""
    return float(f"{value:.{digits}g}")


def mix(job: Job, group: str, stored: Sequence[dict[str, Any]], fewest_chunks: int) -> Chunks:
    rows, size, weight, squares = (
        sum(s[key] for s in stored) for key in ("rows", "bytes", "weight", "squares")
    )
    if not weight:
        raise DataError("Every row has a weight of zero. Check --weight and --class-weight.")
    if not math.isfinite(squares):
        raise DataError("The numbers are too large to learn from unscaled. Leave out --no-scale.")
    depth = max(depth_for(size, job.budget.chunk_bytes), depth_for(fewest_chunks, 1))
    with job.phase("Mixing"):
        cells = sort_out(job, [f"{group}/{each['name']}" for each in stored], depth, _combine)
    entries = sum(each["entries"] for each in stored)
    return Chunks(
        cells, rows, size, entries, _rounded(weight / rows, 6), _rounded(squares / rows, 2)
    )


def held_out_cell(job: Job, group: str, stored: Sequence[dict[str, Any]]) -> Cell | None:
    """The held-out rows; if they exceed a chunk, a random chunk of them."""
    runs = [f"{group}-held/{each['name']}" for each in stored if each["held_rows"]]
    depth = depth_for(sum(each["held_bytes"] for each in stored), job.budget.chunk_bytes)
    return sort_out(job, runs, depth, _combine)[0] if runs else None
