"""Deals units of rows out to folds, so that each fold gets its share of every class."""

import numpy as np

from streamclf.arrays import Array
from streamclf.kernels.jit import kernel


@kernel
def deal(
    offsets: Array,
    classes: Array,
    rows: Array,
    order: Array,
    rarity: Array,
    dealt: Array,
    sizes: Array,
    folds: Array,
) -> None:
    """Unit u has `rows[i]` rows of `classes[i]`, for i from `offsets[u]` to `offsets[u + 1]`.

    Each in turn goes to the fold where it adds least to the chi-square of `dealt` [classes, folds],
    and among such folds to the one with the least of `sizes`. `rarity` is 1 / a class's rows.
    """
    for unit in order:
        best, least = 0, 1e300
        for fold in range(len(sizes)):
            cost = 0.0
            for at in range(offsets[unit], offsets[unit + 1]):
                cost += np.float64(rows[at]) * dealt[classes[at], fold] * rarity[classes[at]]
            if cost < least or (cost == least and sizes[fold] < sizes[best]):
                best, least = fold, cost
        for at in range(offsets[unit], offsets[unit + 1]):
            dealt[classes[at], best] += rows[at]
            sizes[best] += rows[at]
            folds[at] = best
