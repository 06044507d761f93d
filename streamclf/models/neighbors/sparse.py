"""The search among sparse rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from streamclf.arrays import Array, Rows, SparseRows, aligned, offsets_of, owners_of, row_count
from streamclf.kernels.rows import take_rows
from streamclf.kernels.search import nearest_sparse as kernels
from streamclf.kernels.search.nearest import ROUNDING, Heaps
from streamclf.models.neighbors.tiles import Chunks, heaps_of, tiles

_TILE = 8192  # queries: their sums stay in the first-level cache
_DENSE_TERMS = 256  # of a tile, so that their rows stay in the cache
_DENSE_FROM = 1 / 14  # the share of queries from which a dense row beats a term's postings
_RARE_TILE = 1 << 15  # queries, when only their rare terms count: few of the sums are touched
_RARE_WITHIN = 0.5  # the cosine distance up to which that is the faster way
# Of the widest angle between a query and its rare terms that misses no neighbour. A smaller part
# takes more terms, which cost more but rule out more rows. Timed on forum posts.
_ANGLE_USED = 0.85


class _SparseTile:
    """Some queries, turned around so that a term leads to the queries that have it."""

    def __init__(self, queries: SparseRows, dense_terms: int) -> None:
        self.padded = -(-row_count(queries) // kernels.STRIP) * kernels.STRIP
        entries = np.arange(len(queries.columns))
        by_column = np.sort(queries.columns.astype(np.int64) << 32 | entries)
        columns, entries = by_column >> 32, by_column & 0xFFFFFFFF
        owners, values = owners_of(queries.offsets)[entries], queries.values[entries]
        firsts = np.flatnonzero(np.diff(columns, prepend=-1))
        uses = np.diff(firsts, append=len(columns))

        common = np.flatnonzero(uses > self.padded * _DENSE_FROM)
        common = common[np.argsort(-uses[common])[:dense_terms]]
        is_rare, ranks = np.ones(len(uses), bool), np.zeros(len(uses), np.int64)
        is_rare[common], ranks[common] = False, np.arange(len(common))
        self.terms = columns[np.append(firsts[common], firsts[is_rare])]

        posted = is_rare.repeat(uses)
        dense = aligned(len(common) * self.padded, np.float32)
        strips, members = np.divmod(owners[~posted], kernels.STRIP)
        dense_rows = strips * len(common) + ranks[~is_rare].repeat(uses[~is_rare])
        dense[dense_rows * kernels.STRIP + members] = values[~posted]
        starts = offsets_of(np.pad(uses[is_rare], (len(common) + 1, 0))).astype(np.uint32)
        self.by_term = dense, len(common), starts, owners[posted].astype(np.uint16), values[posted]


def _buffers(own: Sequence[_SparseTile], width: int) -> kernels.SearchBuffers:
    queries, shared = own[0].padded, max(len(tile.terms) for tile in own) + 1
    terms = kernels.BATCH, _DENSE_TERMS + 1
    return kernels.SearchBuffers(
        aligned(kernels.BATCH * queries, np.float32).reshape(kernels.BATCH, queries),
        aligned(queries, np.float32),
        np.empty(terms, np.int32),
        np.empty(terms, np.float32),
        np.empty(kernels.BATCH, np.int64),
        np.zeros(width, np.float32),
        np.empty(shared, np.uint32),
        np.empty(shared, np.float32),
    )


def _squared_lengths(rows: SparseRows) -> Array:
    kernels.squared_lengths(rows, lengths := np.empty(row_count(rows)))
    return lengths


def _rare_terms(queries: SparseRows, lengths: Array, share: float) -> SparseRows:
    """Of each query scaled to length 1, the terms with the most weight for their uses.

    They make up a `share` of its squared length, or a little more.
    """
    offsets, columns, values = queries
    owners = owners_of(offsets)
    weights = values.astype(float) ** 2 / lengths[owners]
    uses = np.bincount(columns)[columns]
    # One sort of packed keys. A positive float's first 16 bits order it well enough.
    costs = (uses / weights).astype(np.float32).view(np.uint32) >> 16
    keys = owners << 48 | costs.astype(np.int64) << 32 | np.arange(len(columns))
    entries = np.sort(keys) & 0xFFFFFFFF
    before = np.append(0, np.cumsum(np.nan_to_num(weights[entries])))
    kept = before[:-1] - before[offsets[owners]] < share
    units = values[entries[kept]] / np.sqrt(lengths[owners[kept]])
    return SparseRows(offsets_of(kept)[offsets], columns[entries[kept]], units.astype(np.float32))


def _narrowed(
    queries: SparseRows, lengths: Array, within: float, margin: float
) -> tuple[SparseRows, Array]:
    """The queries' rare terms, and the least product that those have with a near row of length 1.

    Angles obey the triangle inequality: a row within the angle a of a query is within a + b of the
    query's rare terms, if b is the angle between those and the query.
    """
    angle = np.arccos(1 - within - margin)
    rare = _rare_terms(queries, lengths, np.cos(_ANGLE_USED * (np.pi / 2 - angle)) ** 2)
    cosines = np.sqrt(_squared_lengths(rare))
    # Rounding in a cosine near 1 is a much larger error in the angle.
    own_angles = np.arccos(cosines * (1 - 2 * ROUNDING))
    return rare, (cosines * np.cos(angle + own_angles) - margin).astype(np.float32)


def _meetings(
    chunks: Chunks, own: Sequence[_SparseTile], width: int
) -> Iterator[tuple[Rows, Array, int, kernels.QueryTile]]:
    """Each chunk's rows and numbers with each tile and its number. The tiles share one table."""
    slots = np.zeros(width, np.int32)
    for index, numbers in chunks:
        for number, tile in enumerate(own):
            slots[tile.terms] = np.arange(1, len(tile.terms) + 1)
            yield index, numbers, number, kernels.QueryTile(slots, *tile.by_term)
            slots[tile.terms] = 0


def search_sparse(
    queries: SparseRows, chunks: Chunks, width: int, cosine: bool, heaps: Heaps, within: float
) -> None:
    """The `heaps` admit only distances below `within`."""
    margin = (int(np.diff(queries.offsets).max(initial=0)) + 8) * ROUNDING
    by_rare_terms = cosine and within + 16 * margin <= _RARE_WITHIN  # so the bars stay positive
    stretches = tiles(row_count(queries), _RARE_TILE if by_rare_terms else _TILE)
    parts = [SparseRows(*take_rows(queries, stretch)) for stretch in stretches]
    whole = [(part, _squared_lengths(part)) for part in parts]
    if by_rare_terms:
        narrowed = [_narrowed(*each, within, margin) for each in whole]
        own, bars = [_SparseTile(rare, 0) for rare, _ in narrowed], [bar for _, bar in narrowed]
    else:
        own = [_SparseTile(part, _DENSE_TERMS) for part in parts]
        bars = [aligned(tile.padded, np.float32) for tile in own]
    buffers = _buffers(own, width)
    for index, numbers, at, tile in _meetings(chunks, own, width):
        pair, room = (tile, *whole[at], index, numbers), buffers._replace(bars=bars[at])
        if by_rare_terms:
            kernels.search_by_rare_terms(*pair, heaps_of(heaps, stretches[at]), room)
        else:
            kernels.search_sparse(*pair, cosine, margin, heaps_of(heaps, stretches[at]), room)
