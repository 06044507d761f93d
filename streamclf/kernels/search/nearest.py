"""Exact nearest neighbours: the heaps that hold them, and the search among dense rows.

A fast float32 estimate rules out nearly every pair of query and row. The few pairs that it cannot
rule out are measured in float64, in a way that does not depend on how the work was divided.
"""

from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array
from streamclf.kernels.jit import kernel, step
from streamclf.kernels.simd import VECTOR_SIZE, count_bits, load, lowest_bit, not_below, splat

ROUNDING = 2.0**-23
SCAN = 4 * VECTOR_SIZE  # estimates that are judged together, one for each bit of a word
NOBODY = np.iinfo(np.int64).max  # the row of a place that no neighbour has taken


class Heaps(NamedTuple):
    """For each query, a heap of its k nearest rows so far with the farthest on top."""

    distances: Array  # float64 [queries, k]
    rows: Array  # int64 [queries, k]


class Estimates(NamedTuple):
    """Centred dense rows, or their sketches. `half + half - product` is at most |q - x|² / 2."""

    rows: Array  # float32 [rows, size]
    halves: Array  # float32 [rows], and `SCAN` of slack: of the squared lengths, less a margin


@step
def _is_farther(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return distance > other_distance or (distance == other_distance and row > other_row)


@step
def offer(heaps: Heaps, query: int, distance: float, row: int) -> None:
    distances, rows, at = heaps.distances[query], heaps.rows[query], 0
    if not _is_farther(distances[0], rows[0], distance, row):
        return
    while 2 * at + 1 < len(rows):
        left, right = 2 * at + 1, min(2 * at + 2, len(rows) - 1)
        is_right = _is_farther(distances[right], rows[right], distances[left], rows[left])
        child = right if is_right else left
        if not _is_farther(distances[child], rows[child], distance, row):
            break
        distances[at], rows[at], at = distances[child], rows[child], child
    distances[at], rows[at] = distance, row


@kernel
def centre_rows(exact: Array, centre: Array, rounded: Array, squares: Array) -> None:
    for row in range(len(exact)):
        source, target, total = exact[row], rounded[row], 0.0
        for at in range(len(centre)):
            value = np.float64(source[at]) - centre[at]
            target[at] = value
            total += value * value
        squares[row] = total


@step
def _dot(query: Array, row: Array) -> float:
    total = np.float32(0)
    for at in range(len(query)):
        total += query[at] * row[at]
    return total


@step
def _dense_distance(query: Array, row: Array, cosine: bool) -> float:
    total = 0.0
    for at in range(len(query)):
        total += (np.float64(query[at]) - np.float64(row[at])) ** 2
    return total / 2 if cosine else np.sqrt(total)  # for unit rows, |q - x|² / 2 = 1 - cos


@step
def _reach(heaps: Heaps, query: int, cosine: bool) -> float:
    """The |q - x|² / 2 of the query's farthest neighbour."""
    farthest = heaps.distances[query, 0]
    return farthest if cosine else farthest**2 / 2


@kernel
def list_pairs(
    products: Array,
    query_halves: Array,
    row_halves: Array,
    cosine: bool,
    heaps: Heaps,
    pairs: Array,
) -> int:
    """Lists as `query << 16 | row` the pairs that the estimates leave in doubt, and counts them.

    `products` is [queries * rows]. It and `pairs` need `SCAN` of slack.
    """
    count, rows = 0, len(row_halves) - SCAN
    for query in range(len(query_halves)):
        bar = splat(query_halves[query] - _reach(heaps, query, cosine))
        for first in range(0, rows, SCAN):
            hopeful, pair = 0, query << 16 | first
            for at in range(0, SCAN, VECTOR_SIZE):
                product = load(products, query * rows + first + at)
                hopeful |= not_below(product - load(row_halves, first + at), bar) << at
            if rows - first < SCAN:
                hopeful &= (1 << (rows - first)) - 1
            end = count + count_bits(hopeful)
            while count < end:  # four at a time, since a branch for each would be mispredicted
                for at in range(4):
                    pairs[np.uint64(count + at)] = pair + lowest_bit(hopeful)
                    hopeful &= hopeful - 1
                count += 4
            count = end
    return count


@kernel
def thin_pairs(
    queries: Estimates, index: Estimates, cosine: bool, heaps: Heaps, pairs: Array
) -> int:
    """Moves to the front the `pairs` that better estimates leave in doubt too, and counts them."""
    count = 0
    for pair in pairs:
        query, row = pair >> 16, pair & 0xFFFF
        estimate = _dot(queries.rows[query], index.rows[row]) - index.halves[row]
        pairs[count] = pair
        count += not estimate < queries.halves[query] - _reach(heaps, query, cosine)
    return count


@kernel
def measure_pairs(
    products: Array,
    query_halves: Array,
    row_halves: Array,
    cosine: bool,
    heaps: Heaps,
    pairs: Array,
    queries: Array,
    index: Array,
    numbers: Array,
) -> None:
    """Offer each pair's row, known by `numbers`, unless nearer ones have ruled it out meanwhile."""
    for at in range(len(pairs)):
        query, row = pairs[at] >> 16, pairs[at] & 0xFFFF
        estimate = products[query * len(index) + row] - row_halves[row]
        if estimate < query_halves[query] - _reach(heaps, query, cosine):
            continue
        offer(heaps, query, _dense_distance(queries[query], index[row], cosine), numbers[row])


@kernel
def search_manhattan(queries: Array, index: Array, numbers: Array, heaps: Heaps) -> None:
    for query in range(len(queries)):
        own = queries[query]
        for row in range(len(numbers)):
            other, total = index[row], 0.0
            for at in range(len(own)):
                total += abs(own[at] - other[at])
            offer(heaps, query, total, numbers[row])
