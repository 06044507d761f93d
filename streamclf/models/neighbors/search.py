"""One set of queries against chunk after chunk of an index."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, Rows, SparseRows, owners_of, row_count
from streamclf.kernels.search.nearest import NOBODY, Heaps
from streamclf.models.neighbors.dense import search_dense, search_manhattan
from streamclf.models.neighbors.sparse import search_sparse
from streamclf.models.neighbors.tiles import Chunks

METRICS = ("cosine", "euclidean", "manhattan")
_WHOLE = 1 - 1e-6  # a row of unit length is never rounded to less


class Neighbors(NamedTuple):
    """Each query's nearest rows, by distance and then row number. `NOBODY` fills empty places."""

    distances: Array  # float64 [queries, k]
    rows: Array  # int64 [queries, k]

    @property
    def found(self) -> Array:
        return self.rows != NOBODY

    def without(self, own: Array) -> Neighbors:
        """One place fewer: that of each query's `own` row, or the last if copies pushed it out."""
        dropped = self.rows == own[:, None]
        dropped[:, -1] |= ~dropped.any(axis=1)
        shape = len(own), dropped.shape[1] - 1
        return Neighbors(*(array[~dropped].reshape(shape) for array in self))


def merge_neighbors(parts: Sequence[Neighbors]) -> Neighbors:
    """Of the same queries, from different rows of the index."""
    distances, rows = (np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True))
    order = np.lexsort((rows, distances))[:, : parts[0].rows.shape[1]]
    return Neighbors(np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1))


def with_unknown_terms(found: Neighbors, queries: SparseRows, within: float) -> Neighbors:
    """The cosine distances of whole texts, where their known terms fall short of unit length."""
    squares = np.bincount(owners_of(queries.offsets), queries.values**2, row_count(queries))
    lengths, cosines = np.sqrt(squares)[:, None], 1 - found.distances.clip(max=1)
    distances = np.where(lengths < _WHOLE, 1 - lengths * cosines, found.distances)
    is_near = distances < within
    return Neighbors(np.where(is_near, distances, np.inf), np.where(is_near, found.rows, NOBODY))


def search(
    queries: Rows,
    chunks: Chunks,
    k: int,
    metric: str,
    width: int,
    within: float = np.inf,
    rows: int = 0,
) -> Neighbors:
    """The k nearest among `chunks` of (rows, their numbers), at distances below `within`.

    About so many `rows` will come, which tells whether a bound can repay its preparation.
    """
    shape = row_count(queries), k
    # Row -1 loses no tie, so a row at exactly `within` stays out.
    heaps = Heaps(np.full(shape, within, float), np.full(shape, -1, np.int64))
    # An estimate that overflows is checked exactly.
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        if not shape[0]:
            pass
        elif isinstance(queries, SparseRows):
            search_sparse(queries, chunks, width, metric == "cosine", heaps, within)
        elif metric == "manhattan":
            search_manhattan(queries, chunks, heaps)
        else:
            search_dense(queries, chunks, metric == "cosine", heaps, rows)
    empty = heaps.rows < 0
    heaps.distances[empty], heaps.rows[empty] = np.inf, NOBODY
    return merge_neighbors([Neighbors(*heaps)])
