"""Cuts queries and rows into tiles that stay in the processor's cache."""

from collections.abc import Iterable

from streamclf.arrays import Array, Rows
from streamclf.kernels.search.nearest import Heaps

Chunks = Iterable[tuple[Rows, Array]]  # rows of an index, and their numbers


def tiles(count: int, most: int) -> list[slice]:
    size = -(-count // -(-count // most)) if count else 1
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def heaps_of(heaps: Heaps, tile: slice) -> Heaps:
    return Heaps(heaps.distances[tile], heaps.rows[tile])
