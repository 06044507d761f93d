"""Exact counts of 64-bit keys: count a partition, add counts up, keep the commonest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array
from streamclf.kernels import counting
from streamclf.kernels.counting import Counts


class Survivors(NamedTuple):
    """What is left of a corpus's counts after pruning and a limit."""

    counts: Counts  # in key order
    distinct: int  # keys before pruning
    commonest: int  # the largest count before pruning
    eligible: int  # keys after pruning, before the limit


def narrowest(numbers: Array) -> Array:
    """Whole numbers from 0 up, in as few bytes as hold them."""
    most = int(numbers.max(initial=0))
    return numbers.astype(np.min_scalar_type(most) if most < 1 << 32 else np.int64)


def _first(counts: Counts, size: int) -> Counts:
    return Counts(*(part[:size] for part in counts))


def count_keys(keys: Array) -> Counts:
    """Sorts `keys` in place."""
    keys.sort()
    counts = np.empty(len(keys), np.int64)
    size = counting.count_sorted(keys, counts)
    return Counts(keys[:size], counts[:size], np.zeros(size, np.uint32))


def add_up(parts: Sequence[Counts]) -> Counts:
    if len(parts) == 1:
        return parts[0]
    left = add_up(parts[: len(parts) // 2])
    right = add_up(parts[len(parts) // 2 :])
    total = Counts(*(np.empty(len(left.keys) + len(right.keys), part.dtype) for part in left))
    return _first(total, counting.add_counts(left, right, total))


def select(counts: Counts, chosen: Array) -> Counts:
    places = np.flatnonzero(chosen)
    return Counts(*(part[places] for part in counts))


def histogram(counts: Array, keys: Array) -> dict[str, Array]:
    """The distinct counts, ascending, and how many keys have each."""
    distinct = np.unique(counts)
    totals = np.bincount(np.searchsorted(distinct, counts), keys, len(distinct))
    return {"counts": distinct, "keys": totals.astype(np.int64)}


def bar_for(limit: int, counts: Array, keys: Array) -> tuple[int, int]:
    """From a histogram of over `limit` keys: the count at the limit, and the room for its ties."""
    commoner = keys.sum() - np.cumsum(keys)
    place = np.argmax(commoner <= limit)
    return int(counts[place]), int(limit - commoner[place])


def above(counts: Counts, bar: int, ties: int) -> Counts:
    """The keys counted more than `bar` times, and the first `ties` counted just that often."""
    chosen = counts.counts > bar
    chosen[np.flatnonzero(counts.counts == bar)[:ties]] = True
    return select(counts, chosen)


def commonest_first(counts: Array) -> Array:
    """A stable order by descending count. NumPy sorts 16-bit keys in linear time."""
    clipped = np.minimum(counts, 0xFFFF)
    order = np.argsort((0xFFFF - clipped).astype(np.uint16), kind="stable")
    top = order[: np.count_nonzero(clipped == 0xFFFF)]
    top[:] = top[np.argsort(-counts[top], kind="stable")]
    return order


def places_in(ascending: Array, keys: Array) -> Array:
    """Where each key is in an ascending array; -1 if it is not there."""
    if not len(ascending):
        return np.full(len(keys), -1)
    places = np.searchsorted(ascending, keys).clip(max=len(ascending) - 1)
    return np.where(ascending[places] == keys, places, -1)
