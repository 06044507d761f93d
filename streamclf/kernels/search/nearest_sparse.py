"""Exact nearest neighbours among sparse rows, which stream past queries that are indexed by term.

As in `nearest`, float32 estimates rule out pairs, and the others are measured in float64.
"""

from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, SparseRows
from streamclf.kernels.descent.linear import entries_of
from streamclf.kernels.jit import kernel, step
from streamclf.kernels.search.nearest import Heaps, offer
from streamclf.kernels.simd import VECTOR_SIZE, load, lowest_bit, not_below, prefetch, splat, store

STRIP = 4 * VECTOR_SIZE  # queries whose sums stay in registers together
BATCH = 16  # rows of the index that meet the dense terms together


class QueryTile(NamedTuple):
    """Queries by term: the commonest terms as dense rows, the others as postings."""

    slots: Array  # int32 [width]: 0 if no query has the term, else from 1, dense terms first
    dense: Array  # float32 [strips * dense terms * STRIP]
    dense_terms: int
    starts: Array  # uint32 [terms + 2], by slot
    queries: Array  # uint16 [postings]
    values: Array  # float32 [postings]


class SearchBuffers(NamedTuple):
    sums: Array  # float32 [BATCH, padded queries]: estimated dot products
    bars: Array  # float32 [padded queries]: see `_sparse_bar`
    places: Array  # int32 [BATCH, dense terms + 1]: of a row's dense terms, within a strip
    values: Array  # float32, likewise
    counts: Array  # int64 [BATCH]
    spread: Array  # float32 [width]: zeros, or one row by column
    shared: Array  # uint32 [terms + 1]: the columns of one row that a tile has
    shared_values: Array  # float32, likewise


@step
def _item_bits(count: int) -> int:
    return (1 << min(count, VECTOR_SIZE)) - 1


@step
def _squared_length(values: Array) -> float:
    total = 0.0
    for at in range(len(values)):
        total += np.float64(values[at]) ** 2
    return total


@kernel
def squared_lengths(rows: SparseRows, out: Array) -> None:
    for row in range(len(out)):
        out[row] = _squared_length(entries_of(rows, row)[1])


@step
def _list_dense_terms(tile: QueryTile, index: SparseRows, row: int, buffers: SearchBuffers) -> None:
    (columns, values), member, count = entries_of(index, row), row % BATCH, 0
    places, own_values = buffers.places[member], buffers.values[member]
    for at in range(len(columns)):
        slot = tile.slots[columns[at]]
        prefetch(tile.starts, np.int64(slot))
        places[count], own_values[count] = (slot - 1) * STRIP, values[at]
        count += (0 < slot <= tile.dense_terms) & (count < tile.dense_terms)
    buffers.counts[member] = count


@step
def _sum_dense_terms(tile: QueryTile, members: int, buffers: SearchBuffers) -> None:
    """Start each row's dot products. A strip is fetched once, and serves the whole batch."""
    for strip in range(0, len(buffers.bars), STRIP):
        dense = tile.dense[strip * tile.dense_terms :]
        for member in range(members):
            places, values = buffers.places[member], buffers.values[member]
            a = b = c = d = splat(0)
            for term in range(buffers.counts[member]):
                value, place = splat(values[term]), places[term]
                a = a + value * load(dense, place)
                b = b + value * load(dense, place + VECTOR_SIZE)
                c = c + value * load(dense, place + 2 * VECTOR_SIZE)
                d = d + value * load(dense, place + 3 * VECTOR_SIZE)
            sums = buffers.sums[member]
            store(sums, strip, a)
            store(sums, strip + VECTOR_SIZE, b)
            store(sums, strip + 2 * VECTOR_SIZE, c)
            store(sums, strip + 3 * VECTOR_SIZE, d)


@step
def _add_postings(tile: QueryTile, columns: Array, values: Array, sums: Array) -> None:
    for column in columns:
        first = np.int64(tile.starts[np.uint32(tile.slots[column])])
        prefetch(tile.queries, first)
        prefetch(tile.values, first)
    for at in range(len(columns)):
        slot, value = np.uint32(tile.slots[columns[at]]), values[at]
        for posting in range(np.uint64(tile.starts[slot]), np.uint64(tile.starts[slot + 1])):
            sums[tile.queries[posting]] += value * tile.values[posting]


@step
def _spread_out(columns: Array, values: Array, spread: Array) -> None:
    for at in range(len(columns)):
        spread[columns[at]] = values[at]


@step
def _sparse_cosine(columns: Array, values: Array, spread: Array, lengths: float) -> float:
    """From a query's entries to a row spread out by column. `lengths` is |query|² |row|²."""
    product = 0.0
    for at in range(len(columns)):
        product += np.float64(values[at]) * np.float64(spread[columns[at]])
    return max(1 - product / np.sqrt(lengths), 0.0)


@step
def _sparse_euclidean(query: tuple[Array, Array], row: tuple[Array, Array], spread: Array) -> float:
    """Gap by gap, since a difference of lengths would lose small values beside a large one."""
    (columns, values), total = query, 0.0
    for at in range(len(columns)):
        total += (np.float64(values[at]) - np.float64(spread[columns[at]])) ** 2
        spread[columns[at]] = 0
    for at in range(len(row[0])):  # what is left are the columns that only the row has
        total += np.float64(spread[row[0][at]]) ** 2
        spread[row[0][at]] = row[1][at]
    return np.sqrt(total)


@step
def _sparse_bar(farthest: float, length: float, cosine: bool, margin: float) -> float:
    """A query's part of the least dot product that could beat its farthest neighbour."""
    if not cosine:
        return (length * (1 - margin) - farthest**2) / 2
    if farthest <= 1:  # a product of exactly zero never ties its way in
        return max((1 - farthest - margin) * np.sqrt(length), 1e-37) if length else np.inf
    return (1 - farthest - margin) * np.sqrt(length) if length else np.inf


@kernel
def search_sparse(
    tile: QueryTile,
    queries: SparseRows,
    query_lengths: Array,
    index: SparseRows,
    numbers: Array,
    cosine: bool,
    margin: float,
    heaps: Heaps,
    buffers: SearchBuffers,
) -> None:
    """Offer every row of `index`, known by `numbers`, to every query. Lengths are squared."""
    bars, spread = buffers.bars, buffers.spread
    for query in range(len(bars)):
        bars[query] = np.inf
        if query < len(query_lengths):
            bars[query] = _sparse_bar(
                heaps.distances[query, 0], query_lengths[query], cosine, margin
            )
    for row in range(len(numbers)):
        if row % BATCH == 0:
            members = min(BATCH, len(numbers) - row)
            for member in range(members):
                _list_dense_terms(tile, index, row + member, buffers)
            _sum_dense_terms(tile, members, buffers)
        for column in entries_of(index, min(row + BATCH, len(numbers) - 1))[0]:
            prefetch(tile.slots, np.int64(column))
        columns, values = entries_of(index, row)
        length = _squared_length(values)
        if cosine and not length:
            continue
        sums = buffers.sums[row % BATCH]
        _add_postings(tile, columns, values, sums)
        factor = splat(1 / np.sqrt(length) if cosine else 1)
        lift, is_spread = splat(0 if cosine else length * (1 - margin) / 2), False
        for block in range(0, len(query_lengths), VECTOR_SIZE):
            hopeful = not_below(load(sums, block) * factor - lift, load(bars, block))
            hopeful &= _item_bits(len(query_lengths) - block)
            while hopeful:
                query = block + lowest_bit(hopeful)
                hopeful &= hopeful - 1
                if not is_spread:
                    is_spread = True
                    _spread_out(columns, values, spread)
                own, own_length = entries_of(queries, query), query_lengths[query]
                if cosine:
                    distance = _sparse_cosine(own[0], own[1], spread, own_length * length)
                else:
                    distance = _sparse_euclidean(own, (columns, values), spread)
                offer(heaps, query, distance, numbers[row])
                bars[query] = _sparse_bar(heaps.distances[query, 0], own_length, cosine, margin)
        if is_spread:
            for column in columns:
                spread[column] = 0


@kernel
def search_by_rare_terms(
    tile: QueryTile,
    queries: SparseRows,
    query_lengths: Array,
    index: SparseRows,
    numbers: Array,
    heaps: Heaps,
    buffers: SearchBuffers,
) -> None:
    """As `search_sparse` under cosine, for a `tile` that has only some terms of each query.

    A query is offered the rows whose product with those terms reaches its bar, which is positive.
    The sums start at zero, and are left so.
    """
    sums, bars, spread = buffers.sums[0], buffers.bars, buffers.spread
    shared, shared_values = buffers.shared, buffers.shared_values
    for row in range(len(numbers)):
        for column in entries_of(index, min(row + 2, len(numbers) - 1))[0]:
            prefetch(tile.slots, np.int64(column))
        (columns, values), count = entries_of(index, row), 0
        for at in range(len(columns)):
            shared[count], shared_values[count] = columns[at], values[at]
            count += (tile.slots[columns[at]] > 0) & (count + 1 < len(shared))
        if not count:
            continue
        _add_postings(tile, shared[:count], shared_values, sums)
        length, is_spread = _squared_length(values), False
        factor = 1 / np.sqrt(length) if length else 0.0
        for column in shared[:count]:
            slot = np.uint32(tile.slots[column])
            for posting in range(np.uint64(tile.starts[slot]), np.uint64(tile.starts[slot + 1])):
                query = tile.queries[posting]
                product, sums[query] = sums[query], 0  # so that it is judged only once
                if product * factor < bars[query]:
                    continue
                if not is_spread:
                    is_spread = True
                    _spread_out(columns, values, spread)
                own, lengths = entries_of(queries, query), query_lengths[query] * length
                offer(heaps, query, _sparse_cosine(own[0], own[1], spread, lengths), numbers[row])
        if is_spread:
            for column in columns:
                spread[column] = 0
