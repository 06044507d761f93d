"""Exact nearest neighbours: the heaps that hold them, and the search among dense rows.

A fast float32 estimate rules out nearly every pair of query and row. The few pairs that it cannot
rule out are measured in float64, in a way that does not depend on how the work was divided.
"""

from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array
from streamclf.kernels.jit import kernel, step
from streamclf.kernels.simd import VECTOR_SIZE, load, lowest_bit, not_below, splat

ROUNDING = 2.0**-23
NOBODY = np.iinfo(np.int64).max  # the row of a place that no neighbour has taken


class Heaps(NamedTuple):
    """For each query, a heap of its k nearest rows so far with the farthest on top."""

    distances: Array  # float64 [queries, k]
    rows: Array  # int64 [queries, k]


class Points(NamedTuple):
    """Dense rows, as they are measured and as they are estimated."""

    exact: Array  # float32 or float64 [rows, width]
    rounded: Array  # float32 [rows, width]: centred, so that they lose little to large values
    halves: Array  # float32 [rows]: half their squared lengths, less a margin for rounding


@step
def item_bits(count: int) -> int:
    return (1 << min(count, VECTOR_SIZE)) - 1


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


@kernel
def search_dense(
    products: Array,
    query_halves: Array,
    row_halves: Array,
    are_bounds: bool,
    queries: Points,
    index: Points,
    numbers: Array,
    cosine: bool,
    heaps: Heaps,
) -> None:
    """Offer every row of `index`, known by `numbers`, to every query.

    `products` [queries * rows] are the dot products of the rounded rows, or else upper bounds on
    them, and the halves have a margin to match. Both arrays by row need a vector of slack.
    """
    for query in range(len(query_halves)):
        farthest = heaps.distances[query, 0]
        reach = farthest if cosine else farthest**2 / 2
        for block in range(0, len(numbers), VECTOR_SIZE):
            estimate = load(products, query * len(numbers) + block) - load(row_halves, block)
            hopeful = not_below(estimate, splat(query_halves[query] - reach))
            hopeful &= item_bits(len(numbers) - block)
            while hopeful:
                row = block + lowest_bit(hopeful)
                hopeful &= hopeful - 1
                if are_bounds:
                    product = _dot(queries.rounded[query], index.rounded[row])
                    if product - index.halves[row] < queries.halves[query] - reach:
                        continue
                distance = _dense_distance(queries.exact[query], index.exact[row], cosine)
                offer(heaps, query, distance, numbers[row])
                farthest = heaps.distances[query, 0]
                reach = farthest if cosine else farthest**2 / 2


@kernel
def search_manhattan(queries: Array, index: Array, numbers: Array, heaps: Heaps) -> None:
    for query in range(len(queries)):
        own = queries[query]
        for row in range(len(numbers)):
            other, total = index[row], 0.0
            for at in range(len(own)):
                total += abs(own[at] - other[at])
            offer(heaps, query, total, numbers[row])
