"""Selects rows of unequal length."""

import numpy as np

from streamclf.arrays import Array, Rows, SparseRows, offsets_of
from streamclf.kernels.jit import kernel


@kernel
def _gather(entries: Array, offsets: Array, rows: Array, out: Array) -> None:
    end = 0
    for row in rows:
        source, target = entries[offsets[row] : offsets[row + 1]], out[end:]
        for at in range(len(source)):
            target[at] = source[at]
        end += len(source)


def take_segments(offsets: Array, rows: Array, *arrays: Array) -> list[Array]:
    """The new offsets, then each array of 4-byte entries with just the given rows' entries."""
    taken = [offsets_of(offsets[rows + 1] - offsets[rows])]
    for entries in arrays:
        taken.append(np.empty(taken[0][-1], entries.dtype))
        _gather(entries.view(np.uint32), offsets, rows, taken[-1].view(np.uint32))
    return taken


def take_rows(rows: Rows, chosen: Array | slice) -> Rows:
    if not isinstance(rows, SparseRows):
        return rows[chosen]
    if not isinstance(chosen, slice):
        return SparseRows(*take_segments(rows.offsets, chosen, rows.columns, rows.values))
    offsets = rows.offsets[chosen.start : chosen.stop + 1]
    entries = slice(offsets[0], offsets[-1])
    return SparseRows(offsets - offsets[0], rows.columns[entries], rows.values[entries])
