"""Turns counted terms into TF-IDF rows."""

import numpy as np

from streamclf.arrays import Array, SparseRows
from streamclf.kernels.hashing import AHEAD, find, home
from streamclf.kernels.jit import kernel, step
from streamclf.kernels.simd import prefetch
from streamclf.kernels.terms import Bags


@kernel
def look_up(keys: Array, table: Array, columns: Array, weights: Array) -> None:
    """Each key's column and weight in a dictionary's table; -1 and 0 for an unknown key."""
    for at in range(len(keys)):
        later = home(keys[min(at + AHEAD, len(keys) - 1)], len(table))
        prefetch(table, later)
        prefetch(table, later + 2)
        entry = table[find(table, keys[at])]
        columns[at], weights[at] = np.int64(entry.rank) - 1, entry.weight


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
