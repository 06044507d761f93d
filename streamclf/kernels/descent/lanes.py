"""The features that a lane has moved. Feature f owns the weights `offsets[f]:offsets[f + 1]`."""

from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array
from streamclf.kernels.jit import kernel
from streamclf.kernels.simd import prefetch

_AHEAD = 16  # features


class Moved(NamedTuple):
    features: Array  # uint32, ascending
    changes: Array  # float32: of their weights, end to end
    growth: Array  # float32: of their accumulators


class Sums(NamedTuple):
    """Over the lanes."""

    changes: Array
    growth: Array
    squared_growth: Array


@kernel
def mark(columns: Array, touched: Array) -> None:
    for column in columns:
        touched[column] = True


@kernel
def take_back(
    offsets: Array, start: tuple[Array, Array], lane: tuple[Array, Array], moved: Moved
) -> None:
    """Note how far the `moved.features` are from the start, and return them to it."""
    (first_weights, first_accumulators), (weights, accumulators) = start, lane
    end, last = np.uint64(0), len(moved.features) - 1
    for place, feature in enumerate(moved.features):
        prefetch(offsets, np.int64(moved.features[min(place + 2 * _AHEAD, last)]))
        later = offsets[moved.features[min(place + _AHEAD, last)]]
        prefetch(weights, later)
        prefetch(first_weights, later)
        moved.growth[place] = accumulators[feature] - first_accumulators[feature]
        accumulators[feature] = first_accumulators[feature]
        for at in range(np.uint64(offsets[feature]), np.uint64(offsets[feature + 1])):
            moved.changes[end], weights[at] = weights[at] - first_weights[at], first_weights[at]
            end += np.uint64(1)


@kernel
def add_lane(offsets: Array, moved: Moved, sums: Sums) -> None:
    end, last = np.uint64(0), len(moved.features) - 1
    for place, feature in enumerate(moved.features):
        prefetch(sums.changes, offsets[moved.features[min(place + _AHEAD, last)]])
        sums.growth[feature] += moved.growth[place]
        sums.squared_growth[feature] += moved.growth[place] * moved.growth[place]
        for at in range(np.uint64(offsets[feature]), np.uint64(offsets[feature + 1])):
            sums.changes[at] += moved.changes[end]
            end += np.uint64(1)
