"""Column statistics and scaling for dense rows, in which NaN is a missing value."""

import numpy as np

from streamclf.arrays import Array
from streamclf.kernels.jit import kernel


@kernel
def column_moments(matrix: Array, count: Array, mean: Array, deviation: Array) -> None:
    """The last three start as zeros."""
    for row in range(len(matrix)):
        for column in range(len(mean)):
            value = np.float64(matrix[row, column])
            count[column] += value == value
            mean[column] += value if value == value else 0.0
    for column in range(len(mean)):
        mean[column] /= max(count[column], 1.0)
    for row in range(len(matrix)):
        for column in range(len(mean)):
            gap = np.float64(matrix[row, column]) - mean[column]
            deviation[column] += gap * gap if gap == gap else 0.0


@kernel
def standardise(matrix: Array, fill: Array, centre: Array, factor: Array, out: Array) -> None:
    for row in range(len(matrix)):
        for column in range(len(fill)):
            value = np.float64(matrix[row, column])
            value = value if value == value else fill[column]
            out[row, column] = (value - centre[column]) * factor[column]
