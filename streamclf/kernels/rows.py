"""Selects rows of unequal length."""

import numpy as np

from streamclf.arrays import Array, Rows, SparseRows, Strings, offsets_of, read_only
from streamclf.kernels.jit import kernel, step
from streamclf.kernels.simd import WINDOW, copy_window, prefetch

_AHEAD = 8  # rows


@step
def _copy(source: Array, start: int, stop: int, target: Array, at: int) -> None:
    source, target = source[start:stop], target[at:]
    for byte in range(len(source)):
        target[byte] = source[byte]


@kernel
def _gather(data: Array, width: int, offsets: Array, rows: Array, out: Array) -> None:
    """Of entries that are `width` bytes wide. `out` needs a window of slack."""
    end, last = 0, len(rows) - 1
    for number in range(len(rows)):
        prefetch(data, offsets[rows[min(number + _AHEAD, last)]] * width)
        start = offsets[rows[number]] * width
        stop = offsets[rows[number] + 1] * width
        if stop + WINDOW <= len(data):
            for at in range(start, stop, WINDOW):
                copy_window(out, end + at - start, data, at)
        else:
            _copy(data, start, stop, out, end)
        end += stop - start


@kernel
def put_strings(strings: Strings, places: Array, target: Strings) -> None:
    """String i becomes `target`'s string `places[i]`, whose offsets must leave it room."""
    for row in range(len(places)):
        prefetch(target.offsets, places[min(row + 2 * _AHEAD, len(places) - 1)])
        prefetch(target.data, target.offsets[places[min(row + _AHEAD, len(places) - 1)]])
        start, stop = strings.offsets[row], strings.offsets[row + 1]
        _copy(strings.data, start, stop, target.data, target.offsets[places[row]])


def take_segments(offsets: Array, rows: Array, *arrays: Array) -> list[Array]:
    """The new offsets, then each array with just the given rows' entries."""
    taken = [offsets_of(offsets[1:][rows] - offsets[rows])]
    for entries in arrays:
        out = np.empty(taken[0][-1] * entries.itemsize + WINDOW, np.uint8)
        _gather(read_only(entries.view(np.uint8)), entries.itemsize, offsets, rows, out)
        taken.append(out[:-WINDOW].view(entries.dtype))
    return taken


def take_strings(strings: Strings, rows: Array) -> Strings:
    return Strings(*take_segments(strings.offsets, rows, strings.data))


def take_rows(rows: Rows, chosen: Array | slice) -> Rows:
    if not isinstance(rows, SparseRows):
        return rows[chosen]
    if not isinstance(chosen, slice):
        return SparseRows(*take_segments(rows.offsets, chosen, rows.columns, rows.values))
    offsets = rows.offsets[chosen.start : chosen.stop + 1]
    entries = slice(offsets[0], offsets[-1])
    return SparseRows(offsets - offsets[0], rows.columns[entries], rows.values[entries])
