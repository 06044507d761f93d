"""Counts sorted 64-bit keys, and adds such counts up."""

from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array
from streamclf.kernels.jit import kernel


class Counts(NamedTuple):
    keys: Array  # uint64, ascending and distinct
    counts: Array  # int64
    sources: Array  # uint32: one partition in which the key occurs


@kernel
def count_sorted(keys: Array, counts: Array) -> int:
    """Move the distinct keys to the front of `keys`. Returns how many there are."""
    last, start = 0, 0
    for at in range(len(keys)):
        new = keys[at] != keys[last]
        last += new
        start = at if new else start
        keys[last], counts[last] = keys[at], at - start + 1
    return last + 1 if len(keys) else 0


@kernel
def add_counts(left: Counts, right: Counts, total: Counts) -> int:
    """Merge two counts, without a branch that depends on the keys. Returns the size."""
    i, j, end = np.uint64(0), np.uint64(0), np.uint64(0)
    while i < len(left.keys) and j < len(right.keys):
        from_left = left.keys[i] <= right.keys[j]
        from_right = right.keys[j] <= left.keys[i]
        total.keys[end] = min(left.keys[i], right.keys[j])
        total.counts[end] = left.counts[i] * from_left + right.counts[j] * from_right
        total.sources[end] = left.sources[i] * from_left + right.sources[j] * (not from_left)
        i += np.uint64(from_left)
        j += np.uint64(from_right)
        end += np.uint64(1)
    rest, start = (left, i) if i < len(left.keys) else (right, j)
    for at in range(start, np.uint64(len(rest.keys))):
        total.keys[end], total.counts[end] = rest.keys[at], rest.counts[at]
        total.sources[end] = rest.sources[at]
        end += np.uint64(1)
    return np.int64(end)
