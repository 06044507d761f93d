"""The search among dense rows.

A matrix product rules out most pairs of query and row. It is taken of short sketches where a sample
shows that those rule out enough, and otherwise of the whole rows. A pair that short sketches leave
in doubt is judged by the longest ones before it is measured.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, Rows, aligned, read_only
from streamclf.kernels.rows import take_rows
from streamclf.kernels.search import nearest
from streamclf.kernels.search.nearest import SCAN, Estimates, Heaps
from streamclf.models.neighbors.sketches import (
    halves_of,
    principal_axes,
    sizes_for,
    sketch,
    spaced,
)
from streamclf.models.neighbors.tiles import Chunks, heaps_of, tiles

_TILE = 1024  # queries, and rows, in one product of whole rows
_SKETCH_TILE = 256  # queries in one product of sketches, whose result must stay in the cache
_MANHATTAN_CELLS = 1 << 15  # of the index, which then stay in the cache
_SKETCH_FROM_QUERIES = 128  # with fewer, projecting a row costs about as much as its products
_SKETCH_FROM_PAIRS = 30_000_000  # so that finding the axes takes a few hundredths of the time
_SAMPLED_QUERIES, _SAMPLED_ROWS = 128, 64  # enough pairs to see one in a hundred
# Work is counted in the multiply-adds of a matrix product.
_WORK_PER_SAMPLE = 10**9  # some twenty times what taking one costs
_WORK_OF_LOOK, _WORK_OF_VALUE = 1200, 14  # as timed: of a second look; of measuring one column


class _Centred(NamedTuple):
    exact: Array
    rounded: Array  # float32, which loses little to large values once they are centred
    squares: Array  # of the lengths of those

    @classmethod
    def of(cls, exact: Array, centre: Array) -> _Centred:
        rounded = aligned(exact.size, np.float32, zeroed=False).reshape(exact.shape)
        nearest.centre_rows(exact, centre, rounded, squares := np.empty(len(exact)))
        return cls(exact, rounded, squares)


class _Side:
    """Queries, or a part of the index, with their estimates of each size. Size 0 is whole rows."""

    def __init__(self, rows: _Centred, axes: Array) -> None:
        self.rows, self._axes, self.longest = rows, axes, len(axes)
        self._estimates: dict[int, Estimates] = {}

    def __len__(self) -> int:
        return len(self.rows.exact)

    @cached_property
    def _projected(self) -> Array:
        return self.rows.rounded @ self._axes.T

    def estimates(self, size: int) -> Estimates:
        if size not in self._estimates:
            (_, rounded, squares), width = self.rows, self._axes.shape[1]
            self._estimates[size] = (
                sketch(self._projected, squares, width, size)
                if size
                else Estimates(rounded, halves_of(squares, width))
            )
        return self._estimates[size]

    def sample(self, chosen: slice) -> _Side:
        return _Side(_Centred(*(array[chosen] for array in self.rows)), self._axes)


class _Planner:
    """Chooses for each part of the index the size of estimate that takes the least work."""

    def __init__(self, queries: _Side, sizes: list[int], cosine: bool, heaps: Heaps) -> None:
        self._sizes, self._cosine, self._heaps = sizes, cosine, heaps
        self._queries, self._width = queries.rows.exact.shape
        self._sampled = spaced(len(queries), _SAMPLED_QUERIES)
        self._sample = queries.sample(self._sampled)
        self._size, self._work_per_pair = 0, float(self._width)
        self._work: float = _WORK_PER_SAMPLE  # since the last sample

    def _share_in_doubt(self, sample: _Side, size: int) -> float:
        farthest = self._heaps.distances[self._sampled, :1]
        ours, theirs = self._sample.estimates(size), sample.estimates(size)
        halves = ours.halves[: len(ours.rows), None] + theirs.halves[: len(sample)]
        reach = farthest if self._cosine else farthest**2 / 2
        return 1 - float(np.mean(halves - ours.rows @ theirs.rows.T > reach))

    def _cheapest(self, index: _Side) -> int:
        sample, longest = index.sample(spaced(len(index), _SAMPLED_ROWS)), self._sizes[-1]
        in_doubt = {size: self._share_in_doubt(sample, size) for size in self._sizes}
        shared = self._width * (longest / self._queries + in_doubt[longest] * _WORK_OF_VALUE)
        work = {size: shared + size + share * _WORK_OF_LOOK for size, share in in_doubt.items()}
        self._work_per_pair, best = min((self._width, 0), *((w, size) for size, w in work.items()))
        return best

    def size_for(self, index: _Side) -> int:
        if self._sizes and self._work >= _WORK_PER_SAMPLE:
            self._work, self._size = 0, self._cheapest(index)
        self._work += len(index) * self._queries * self._work_per_pair
        return self._size


def _exact(rows: Rows, cosine: bool) -> Array:
    """For cosine as float64 unit rows, and NaN where a row has no direction."""
    exact = np.ascontiguousarray(rows, np.float64 if cosine else None)
    if cosine:
        exact = exact / np.sqrt(np.einsum("ij,ij->i", exact, exact))[:, None]
    return read_only(exact)


def _meet(
    queries: _Side,
    index: _Side,
    numbers: Array,
    size: int,
    cosine: bool,
    heaps: Heaps,
    buffers: tuple[Array, Array],
) -> None:
    """Offer a part of the index to the queries, starting from estimates of a `size`."""
    (products, pairs), ours, theirs = buffers, queries.estimates(size), index.estimates(size)
    for tile in tiles(len(queries), _SKETCH_TILE if size else _TILE):
        out = products[: (tile.stop - tile.start) * len(index)].reshape(-1, len(index))
        np.matmul(ours.rows[tile], theirs.rows.T, out=out)
        own_heaps = heaps_of(heaps, tile)
        first_look = products, ours.halves[tile], theirs.halves, cosine, own_heaps
        count = nearest.list_pairs(*first_look, pairs)
        if 0 < size < index.longest:
            longest = Estimates(*(array[tile] for array in queries.estimates(index.longest)))
            second_look = longest, index.estimates(index.longest), cosine, own_heaps
            count = nearest.thin_pairs(*second_look, pairs[:count])
        exact = queries.rows.exact[tile], index.rows.exact
        nearest.measure_pairs(*first_look, pairs[:count], *exact, numbers)


def search_dense(queries: Array, chunks: Chunks, cosine: bool, heaps: Heaps, rows: int) -> None:
    """About so many `rows` will come."""
    exact = _exact(queries, cosine)
    centre = np.nan_to_num(np.median(exact[spaced(len(exact), 64)].astype(float), axis=0))
    centred, (count, width) = _Centred.of(exact, centre), exact.shape
    may_pay = count >= _SKETCH_FROM_QUERIES and count * rows >= _SKETCH_FROM_PAIRS
    sizes = sizes_for(width) if may_pay else []
    axes = principal_axes(centred.rounded, sizes[-1]) if sizes else np.empty((0, width))
    own = _Side(centred, axes)
    planner = _Planner(own, sizes, cosine, heaps)
    room = min(count, _TILE) * _TILE + SCAN
    buffers = aligned(room, np.float32), np.empty(room, np.int32)
    for chunk, numbers in chunks:
        for part in tiles(len(numbers), _TILE):
            index = _Side(_Centred.of(_exact(take_rows(chunk, part), cosine), centre), axes)
            _meet(own, index, numbers[part], planner.size_for(index), cosine, heaps, buffers)


def search_manhattan(queries: Array, chunks: Chunks, heaps: Heaps) -> None:
    queries = np.asarray(queries, np.float64)
    for rows, numbers in chunks:
        for part in tiles(len(numbers), _MANHATTAN_CELLS // queries.shape[1] + 1):
            index = np.asarray(take_rows(rows, part), np.float64)
            nearest.search_manhattan(queries, index, numbers[part], heaps)
