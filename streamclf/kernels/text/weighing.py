"""Turns counted terms into TF-IDF rows."""

import numpy as np

from streamclf.arrays import Array, SparseRows
from streamclf.kernels.hashing import AHEAD, find, home
from streamclf.kernels.jit import kernel, step
from streamclf.kernels.simd import lowest_bit, prefetch
from streamclf.kernels.text.terms import Bags


@kernel
def look_up(keys: Array, table: Array, columns: Array, weights: Array) -> None:
    """Each key's column and weight in a dictionary's table; -1 and 0 for an unknown key."""
    for first in range(0, len(keys), 64):
        # Most keys are settled by their first slot, which takes no branch.
        doubtful = 0
        for at in range(np.uint64(first), np.uint64(min(first + 64, len(keys)))):
            later = home(keys[min(at + np.uint64(4 * AHEAD), np.uint64(len(keys) - 1))], len(table))
            prefetch(table, later)
            prefetch(table, later + 2)
            entry = table[np.uint64(home(keys[at], len(table)))]
            columns[at], weights[at] = np.int64(entry.rank) - 1, entry.weight
            doubtful |= (
                np.int64((entry.key != keys[at]) & (entry.rank != 0)) << np.int64(at) - first
            )
        while doubtful:
            place, doubtful = first + lowest_bit(doubtful), doubtful & doubtful - 1
            entry = table[find(table, keys[place])]
            columns[place], weights[place] = np.int64(entry.rank) - 1, entry.weight


@step
def _to_unit_length(values: Array) -> None:
    squares = 0.0
    for at in range(len(values)):
        squares += np.float64(values[at]) ** 2
    scale = np.float32(1 / np.sqrt(squares) if squares else 0)
    for at in range(len(values)):
        values[at] *= scale


@kernel
def weigh_columns(rows: SparseRows, weights: Array) -> None:
    """Multiply each value by its column's weight, and give each row unit length."""
    _, columns, values = rows
    for at in range(len(columns)):
        prefetch(weights, np.int64(columns[min(at + 4 * AHEAD, len(columns) - 1)]))
        values[at] *= weights[columns[at]]
    for row in range(len(rows.offsets) - 1):
        _to_unit_length(values[rows.offsets[row] : rows.offsets[row + 1]])


@kernel
def weigh(
    bags: Bags,
    origins: Array,
    columns: Array,
    idf: Array,
    frequency: Array,
    by_shape: Array,
    unit: bool,
    rows: SparseRows,
) -> None:
    """Rows of `frequency[count] * idf[term] * by_shape[its shape]`, known terms only."""
    end = np.uint64(0)
    for row in range(len(bags.offsets) - 1):
        first = end
        for at in range(np.uint64(bags.offsets[row]), np.uint64(bags.offsets[row + 1])):
            term = bags.terms[at]
            value = idf[term] * by_shape[origins[term] & 15]
            rows.columns[end] = columns[term]
            rows.values[end] = value * frequency[bags.counts[at]]
            end += np.uint64(columns[term] >= 0)
        if unit:
            _to_unit_length(rows.values[first:end])
        rows.offsets[row + 1] = end
