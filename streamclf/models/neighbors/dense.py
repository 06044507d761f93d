"""The search among dense rows.

A matrix product rules out most pairs of query and row. It is taken of the rows' sketches where a
sample shows that those rule out enough, and otherwise of the whole rows.
"""

from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, Rows, aligned, read_only
from streamclf.kernels import nearest
from streamclf.kernels.nearest import Heaps, Points
from streamclf.kernels.rows import take_rows
from streamclf.kernels.simd import VECTOR_SIZE
from streamclf.models.neighbors.sketches import (
    Estimates,
    halves_of,
    principal_axes,
    sizes_for,
    sketch,
    spaced,
)
from streamclf.models.neighbors.tiles import Chunks, heaps_of, tiles

_TILE = 1024  # queries, and rows, in one product of whole rows
_SKETCH_TILE = 128  # queries in one product of sketches, whose result must stay in the cache
_MANHATTAN_CELLS = 1 << 15  # of the index, which then stay in the cache
_SKETCH_FROM_QUERIES = 128  # with fewer, projecting a row costs about as much as its products
_SKETCH_FROM_PAIRS = 30_000_000  # so that finding the axes takes a few hundredths of the time
_SAMPLED_QUERIES, _SAMPLED_ROWS = 128, 64  # enough pairs to see one in a hundred
# Work is counted in the multiply-adds of a matrix product.
_WORK_PER_SAMPLE = 10**9  # fifty times what taking one costs
_WORK_PER_VALUE, _WORK_PER_PAIR = 4, 800  # of a pair that sketches leave in doubt, as measured


class _Centred(NamedTuple):
    exact: Array
    rounded: Array
    squares: Array  # of the lengths
    halves: Array

    @classmethod
    def of(cls, exact: Array, centre: Array) -> "_Centred":
        rounded = aligned(exact.size, np.float32, zeroed=False).reshape(exact.shape)
        nearest.centre_rows(exact, centre, rounded, squares := np.empty(len(exact)))
        return cls(exact, rounded, squares, halves_of(squares, len(centre)))

    def points(self, tile: slice = slice(None)) -> Points:
        return Points(self.exact[tile], self.rounded[tile], self.halves[tile])

    def estimates(self, axes: Array | None) -> Estimates:
        if axes is None:
            return Estimates(self.rounded, self.halves)
        return sketch(self.rounded @ axes.T, self.squares, axes.shape[1], len(axes))


class _Sketching:
    """Chooses for each part of the index how long a sketch serves some queries best, if any."""

    def __init__(self, queries: _Centred, rows: int, cosine: bool, heaps: Heaps) -> None:
        self._queries, self._cosine, self._heaps = queries, cosine, heaps
        count, self._width = queries.rounded.shape
        may_pay = count >= _SKETCH_FROM_QUERIES and count * rows >= _SKETCH_FROM_PAIRS
        self._sizes = sizes_for(self._width) if may_pay else []
        self._work, self._size = _WORK_PER_SAMPLE, 0
        self._chosen: tuple[Array | None, Estimates] = None, queries.estimates(None)
        if self._sizes:
            self._axes = principal_axes(queries.rounded, self._sizes[-1])
            self._sampled = spaced(count, _SAMPLED_QUERIES)
            self._sample = self._sketches(queries, self._sampled)
            self._projected: Array | None = None

    def _sketches(self, rows: _Centred, chosen: slice) -> list[Estimates]:
        projected, squares = rows.rounded[chosen] @ self._axes.T, rows.squares[chosen]
        return [sketch(projected, squares, self._width, size) for size in self._sizes]

    def _cheapest(self, index: _Centred) -> int:
        """The size of sketch, or 0 for whole rows."""
        farthest, width = self._heaps.distances[self._sampled, :1], self._width
        reach = farthest if self._cosine else farthest**2 / 2
        work = {0: float(width)}
        theirs = self._sketches(index, spaced(len(index.exact), _SAMPLED_ROWS))
        for size, own, other in zip(self._sizes, self._sample, theirs, strict=True):
            halves = own.halves[: len(own.rows), None] + other.halves[: len(other.rows)]
            in_doubt = 1 - np.mean(halves - own.rows @ other.rows.T > reach)
            projecting = size * width / len(self._queries.exact)
            work[size] = size + projecting + in_doubt * (_WORK_PER_VALUE * width + _WORK_PER_PAIR)
        return min(work, key=work.__getitem__)

    def choose(self, index: _Centred) -> tuple[Array | None, Estimates]:
        """The axes to project `index` on, if any, and the queries' estimates to match."""
        if self._sizes and self._work >= _WORK_PER_SAMPLE:
            self._work, size = 0, self._cheapest(index)
            if size != self._size:
                self._size, self._chosen = size, self._estimates(size)
        self._work += len(index.exact) * self._queries.rounded.size
        return self._chosen

    def _estimates(self, size: int) -> tuple[Array | None, Estimates]:
        queries = self._queries
        if not size:
            return None, queries.estimates(None)
        if self._projected is None:
            self._projected = queries.rounded @ self._axes.T
        return self._axes[:size], sketch(self._projected, queries.squares, self._width, size)


def _exact(rows: Rows, cosine: bool) -> Array:
    """For cosine as float64 unit rows, and NaN where a row has no direction."""
    exact = np.ascontiguousarray(rows, np.float64 if cosine else None)
    if cosine:
        exact = exact / np.sqrt(np.einsum("ij,ij->i", exact, exact))[:, None]
    return read_only(exact)


def search_dense(queries: Array, chunks: Chunks, cosine: bool, heaps: Heaps, rows: int) -> None:
    """About so many `rows` will come."""
    exact = _exact(queries, cosine)
    centre = np.nan_to_num(np.median(exact[spaced(len(exact), 64)].astype(float), axis=0))
    own = _Centred.of(exact, centre)
    sketching = _Sketching(own, rows, cosine, heaps)
    products = aligned(min(len(exact), _TILE) * _TILE + VECTOR_SIZE, np.float32)
    for chunk, numbers in chunks:
        for part in tiles(len(numbers), _TILE):
            index = _Centred.of(_exact(take_rows(chunk, part), cosine), centre)
            axes, ours = sketching.choose(index)
            theirs, count = index.estimates(axes), len(index.exact)
            for tile in tiles(len(exact), _TILE if axes is None else _SKETCH_TILE):
                out = products[: (tile.stop - tile.start) * count].reshape(-1, count)
                np.matmul(ours.rows[tile], theirs.rows.T, out=out)
                estimates = products, ours.halves[tile], theirs.halves, axes is not None
                pair = own.points(tile), index.points(), numbers[part]
                nearest.search_dense(*estimates, *pair, cosine, heaps_of(heaps, tile))


def search_manhattan(queries: Array, chunks: Chunks, heaps: Heaps) -> None:
    queries = np.asarray(queries, np.float64)
    for rows, numbers in chunks:
        for part in tiles(len(numbers), _MANHATTAN_CELLS // queries.shape[1] + 1):
            index = np.asarray(take_rows(rows, part), np.float64)
            nearest.search_manhattan(queries, index, numbers[part], heaps)
