"""One set of queries against chunk after chunk of an index."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, Rows, SparseRows, aligned, offsets_of, owners_of, row_count
from streamclf.kernels import nearest
from streamclf.kernels.nearest import NOBODY, Heaps
from streamclf.kernels.rows import take_rows
from streamclf.kernels.simd import VECTOR_SIZE

METRICS = ("cosine", "euclidean", "manhattan")
_SPARSE_TILE = 8192  # queries: their sums stay in the first-level cache
_DENSE_TERMS = 256  # of a tile, so that their rows stay in the cache
_DENSE_FROM = 1 / 14  # the share of queries from which a dense row beats a term's postings
_DENSE_TILE = 1024  # queries in one matrix product
_MANHATTAN_CELLS = 1 << 15  # of the index, which then stay in the cache


class Neighbors(NamedTuple):
    """Each query's nearest rows, by distance and then row number. `NOBODY` fills empty places."""

    distances: Array  # float64 [queries, k]
    rows: Array  # int64 [queries, k]

    @property
    def found(self) -> Array:
        return self.rows != NOBODY


def merge_neighbors(parts: Sequence[Neighbors]) -> Neighbors:
    """Of the same queries, from different rows of the index."""
    distances, rows = (np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True))
    order = np.lexsort((rows, distances))[:, : parts[0].rows.shape[1]]
    return Neighbors(np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1))


def _tiles(count: int, most: int) -> list[slice]:
    size = -(-count // -(-count // most)) if count else 1
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def _of(heaps: Heaps, tile: slice) -> Heaps:
    return Heaps(heaps.distances[tile], heaps.rows[tile])


class _SparseTile:
    """Some queries, turned around so that a term leads to the queries that have it."""

    def __init__(self, queries: SparseRows) -> None:
        self.queries, count = queries, row_count(queries)
        self.padded = -(-count // nearest.STRIP) * nearest.STRIP
        self.lengths = np.empty(count)
        nearest.squared_lengths(queries, self.lengths)
        entries = np.arange(len(queries.columns))
        by_column = np.sort(queries.columns.astype(np.int64) << 32 | entries)
        columns, entries = by_column >> 32, by_column & 0xFFFFFFFF
        owners, values = owners_of(queries.offsets)[entries], queries.values[entries]
        firsts = np.flatnonzero(np.diff(columns, prepend=-1))
        uses = np.diff(firsts, append=len(columns))

        common = np.flatnonzero(uses > self.padded * _DENSE_FROM)
        common = common[np.argsort(-uses[common])[:_DENSE_TERMS]]
        is_rare, ranks = np.ones(len(uses), bool), np.zeros(len(uses), np.int64)
        is_rare[common], ranks[common] = False, np.arange(len(common))
        self.terms = columns[np.append(firsts[common], firsts[is_rare])]

        posted = is_rare.repeat(uses)
        dense = aligned(len(common) * self.padded, np.float32)
        strips, members = np.divmod(owners[~posted], nearest.STRIP)
        dense_rows = strips * len(common) + ranks[~is_rare].repeat(uses[~is_rare])
        dense[dense_rows * nearest.STRIP + members] = values[~posted]
        starts = offsets_of(np.pad(uses[is_rare], (len(common) + 1, 0))).astype(np.uint32)
        self.by_term = dense, len(common), starts, owners[posted].astype(np.uint16), values[posted]


def _buffers(queries: int, width: int) -> nearest.SearchBuffers:
    terms = nearest.BATCH, _DENSE_TERMS + 1
    return nearest.SearchBuffers(
        aligned(nearest.BATCH * queries, np.float32).reshape(nearest.BATCH, queries),
        aligned(queries, np.float32),
        np.empty(terms, np.int32),
        np.empty(terms, np.float32),
        np.empty(nearest.BATCH, np.int64),
        np.zeros(width, np.float32),
    )


def _search_sparse(
    queries: SparseRows,
    chunks: Iterable[tuple[Rows, Array]],
    width: int,
    cosine: bool,
    heaps: Heaps,
) -> None:
    stretches = _tiles(row_count(queries), _SPARSE_TILE)
    tiles = [_SparseTile(SparseRows(*take_rows(queries, stretch))) for stretch in stretches]
    slots, buffers = np.zeros(width, np.int32), _buffers(tiles[0].padded, width)
    margin = (int(np.diff(queries.offsets).max(initial=0)) + 8) * nearest.ROUNDING
    for index, numbers in chunks:
        for stretch, tile in zip(stretches, tiles, strict=True):
            slots[tile.terms] = np.arange(1, len(tile.terms) + 1)
            own = nearest.QueryTile(slots, *tile.by_term), tile.queries, tile.lengths
            room = buffers._replace(bars=buffers.bars[: tile.padded])
            nearest.search_sparse(*own, index, numbers, cosine, margin, _of(heaps, stretch), room)
            slots[tile.terms] = 0


def _exact(rows: Rows, cosine: bool) -> Array:
    """In float64; for cosine as unit rows, and NaN where a row has no direction."""
    exact = np.asarray(rows, np.float64)
    with np.errstate(invalid="ignore"):
        return exact / np.sqrt(np.einsum("ij,ij->i", exact, exact))[:, None] if cosine else exact


def _rounded(exact: Array, centre: Array, padded: int) -> tuple[Array, Array]:
    """Centred float32 rows, which lose little to large values, and their lowered half squares."""
    rounded = np.zeros((padded, exact.shape[1]), np.float32)
    np.subtract(exact, centre, out=rounded[: len(exact)], casting="same_kind")
    margin = (exact.shape[1] + 16) * nearest.ROUNDING
    return rounded, np.einsum("ij,ij->i", rounded, rounded) * np.float32((1 - margin) / 2)


def _search_dense(
    queries: Array, chunks: Iterable[tuple[Rows, Array]], cosine: bool, heaps: Heaps
) -> None:
    queries = _exact(queries, cosine)
    centre = np.nan_to_num(np.median(queries[:: len(queries) // 64 + 1], axis=0))
    rounded_queries, query_halves = _rounded(queries, centre, len(queries))
    for rows, numbers in chunks:
        for part in _tiles(len(numbers), _DENSE_TILE):
            index = _exact(take_rows(rows, part), cosine)
            rounded, halves = _rounded(index, centre, -(-len(index) // VECTOR_SIZE) * VECTOR_SIZE)
            for tile in _tiles(len(queries), _DENSE_TILE):
                products = (rounded_queries[tile] @ rounded.T).ravel()
                nearest.search_dense(
                    products,
                    query_halves[tile],
                    halves,
                    queries[tile],
                    index,
                    numbers[part],
                    cosine,
                    _of(heaps, tile),
                )


def _search_manhattan(queries: Array, chunks: Iterable[tuple[Rows, Array]], heaps: Heaps) -> None:
    queries = _exact(queries, False)
    for rows, numbers in chunks:
        for part in _tiles(len(numbers), _MANHATTAN_CELLS // queries.shape[1] + 1):
            nearest.search_manhattan(
                queries, _exact(take_rows(rows, part), False), numbers[part], heaps
            )


def search(
    queries: Rows,
    chunks: Iterable[tuple[Rows, Array]],
    k: int,
    metric: str,
    width: int,
    within: float = np.inf,
) -> Neighbors:
    """The k nearest among `chunks` of (rows, their numbers), at distances below `within`."""
    shape = row_count(queries), k
    # Row -1 loses no tie, so a row at exactly `within` stays out.
    heaps = Heaps(np.full(shape, within), np.full(shape, -1, np.int64))
    # An estimate that overflows is checked exactly.
    with np.errstate(over="ignore", invalid="ignore"):
        if not shape[0]:
            pass
        elif isinstance(queries, SparseRows):
            _search_sparse(queries, chunks, width, metric == "cosine", heaps)
        elif metric == "manhattan":
            _search_manhattan(queries, chunks, heaps)
        else:
            _search_dense(queries, chunks, metric == "cosine", heaps)
    empty = heaps.rows < 0
    heaps.distances[empty], heaps.rows[empty] = np.inf, NOBODY
    return merge_neighbors([Neighbors(*heaps)])
