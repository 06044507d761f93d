"""Keeps a dictionary, and the classes that its terms have weights for, up to date."""

import numpy as np

from streamclf.arrays import Array
from streamclf.kernels.hashing import AHEAD, find, home
from streamclf.kernels.jit import kernel
from streamclf.kernels.simd import prefetch


@kernel
def enter(keys: Array, first: int, table: Array) -> None:
    """New keys get the columns from `first` on."""
    for at in range(len(keys)):
        prefetch(table, home(keys[min(at + AHEAD, len(keys) - 1)], len(table)))
        entry = table[find(table, keys[at])]
        entry.key, entry.rank = keys[at], first + at + 1


@kernel
def look_up_buckets(keys: Array, shift: np.uint64, ranks: Array, columns: Array) -> None:
    for at in range(len(keys)):
        prefetch(ranks, np.int64(keys[min(at + 2 * AHEAD, len(keys) - 1)] >> shift))
        columns[at] = ranks[keys[at] >> shift] - 1


@kernel
def add_documents(columns: Array, of_words: Array, totals: Array, frequency: Array) -> None:
    """Count a batch's `Terms` into their columns' `totals`, and give each term its new total."""
    last = len(columns) - 1
    for at in range(len(columns)):
        prefetch(totals, np.int64(columns[min(at + 2 * AHEAD, last)]))
        if columns[at] >= 0:
            totals[np.uint32(columns[at])] += of_words[at] if at < len(of_words) else np.uint32(1)
    for at in range(len(columns)):
        prefetch(totals, np.int64(columns[min(at + 2 * AHEAD, last)]))
        frequency[at] = totals[np.uint32(columns[at])] if columns[at] >= 0 else np.uint32(1)


@kernel
def find_missing(
    pairs: Array, head: int, offsets: Array, classes: Array, most: int, missing: Array
) -> None:
    """Which (feature, class) pairs a tail lacks, and has a place for among a feature's `most`."""
    last = len(pairs) - 1
    for at in range(len(pairs)):
        prefetch(offsets, (pairs[min(at + 2 * AHEAD, last)] >> 32) - head)
        prefetch(classes, offsets[(pairs[min(at + AHEAD, last)] >> 32) - head])
        feature, label, found = (pairs[at] >> 32) - head, pairs[at] & 0xFFFFFFFF, False
        own = classes[offsets[feature] : offsets[feature + 1]]
        for place in range(len(own)):
            found |= own[place] == label
        missing[at] = len(own) < most and not found
