"""Sparse rows and sorted counts in few bytes, for scratch files. Nothing is lost.

Most values of a sparse row are one of a few *levels*, such as the weight of a word that occurs
once. So an entry is a code byte, with its level and the width of its column, and then the column in
one to four bytes. Any other value follows its column in full.
"""

from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, SparseRows
from streamclf.kernels.counting import Counts
from streamclf.kernels.jit import kernel, step
from streamclf.kernels.simd import WINDOW, load_word, prefetch, store_word

LEVELS = 63  # and this number stands for a value that is none of them
SLOT_BITS = 12
SOURCE_BITS, _COUNT_BITS = 5, 11
_GAP_SHIFT = np.uint64(SOURCE_BITS + _COUNT_BITS)
_ROWS_AHEAD = 6


class PackedRows(NamedTuple):
    offsets: Array  # int64 [rows + 1], into the codes
    codes: Array  # uint8 [entries]: level << 2 | the column's bytes less one
    byte_offsets: Array  # int64 [rows + 1], into the data
    data: Array  # uint8


@step
def _slot_of(bits: np.uint32) -> int:
    return np.uint32(bits * np.uint32(0x9E3779B1)) >> np.uint32(32 - SLOT_BITS)


@kernel
def pack_rows(rows: SparseRows, levels: Array, slots: Array, out: PackedRows) -> None:
    """Values and `levels` are given as their bits. `slots` is scratch, of zeros."""
    for level in range(len(levels) - 1, -1, -1):  # where two share a slot, the commoner stays
        slots[_slot_of(levels[level])] = level
    end = 0
    for row in range(len(rows.offsets) - 1):
        for at in range(np.uint64(rows.offsets[row]), np.uint64(rows.offsets[row + 1])):
            column, bits = rows.columns[at], rows.values[at]
            width = 1 + (column >= 1 << 8) + (column >= 1 << 16) + (column >= 1 << 24)
            level = slots[_slot_of(bits)]
            is_other = levels[level] != bits
            store_word(out.data, end, np.uint64(column) | np.uint64(bits) << np.uint64(8 * width))
            out.codes[at] = (LEVELS if is_other else level) << 2 | width - 1
            end += width + 4 * is_other
        out.byte_offsets[row + 1] = end


@kernel
def unpack_rows(packed: PackedRows, chosen: Array, levels: Array, out: SparseRows) -> None:
    """`out.offsets` must be in place, and `packed.data` needs 8 bytes of slack."""
    last = len(chosen) - 1
    for place in range(len(chosen)):
        prefetch(packed.offsets, chosen[min(place + 2 * _ROWS_AHEAD, last)])
        prefetch(packed.byte_offsets, chosen[min(place + 2 * _ROWS_AHEAD, last)])
        later = chosen[min(place + _ROWS_AHEAD, last)]
        for line in range(3):
            prefetch(packed.codes, packed.offsets[later] + line // 2 * WINDOW)
            prefetch(packed.data, packed.byte_offsets[later] + line * WINDOW)
        row, first = chosen[place], out.offsets[place]
        codes = packed.codes[packed.offsets[row] : packed.offsets[row + 1]]
        columns, values, at = out.columns[first:], out.values[first:], packed.byte_offsets[row]
        for entry in range(len(codes)):
            level, width = codes[entry] >> 2, (codes[entry] & 3) + 1
            word, shift = load_word(packed.data, at), np.uint64(8 * width)
            columns[entry] = word & (np.uint64(1) << shift) - np.uint64(1)
            at += width
            if level == LEVELS:
                values[entry] = word >> shift
                at += 4
            else:
                values[entry] = levels[np.uint64(level)]


@kernel
def pack_counts(counts: Counts, fence_shift: np.uint64, words: Array, in_full: Array) -> None:
    """One word for each key: its gap from the one before, its count and its source.

    A key is marked `in_full` if those do not fit, or if it is the first after a fence.
    """
    before = ~counts.keys[0] if len(words) else np.uint64(0)
    for at in range(len(words)):
        key, count = counts.keys[at], np.uint64(counts.counts[at])
        gap = key - before
        excess = (key ^ before) >> fence_shift | count >> np.uint64(_COUNT_BITS)
        in_full[at] = (excess | gap >> np.uint64(64) - _GAP_SHIFT) != 0
        word = np.uint64(0) if in_full[at] else gap << _GAP_SHIFT | count << np.uint64(SOURCE_BITS)
        words[at], before = word | np.uint64(counts.sources[at]), key


@kernel
def unpack_counts(in_full: Array, first_source: int, counts: Counts) -> int:
    """`counts.keys` starts as the words. `in_full` is [keys, 2]. Returns how many were used."""
    key, used = np.uint64(0), 0
    for at in range(len(counts.keys)):
        word = counts.keys[at]
        key += word >> _GAP_SHIFT
        count = word >> np.uint64(SOURCE_BITS) & np.uint64((1 << _COUNT_BITS) - 1)
        if not word >> _GAP_SHIFT:
            key, count = in_full[used, 0], in_full[used, 1]
            used += 1
        counts.keys[at], counts.counts[at] = key, count
        counts.sources[at] = first_source + np.int64(word & np.uint64((1 << SOURCE_BITS) - 1))
    return used
