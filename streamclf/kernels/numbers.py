"""Column statistics and scaling for dense rows, in which NaN is a missing value."""

import numpy as np

from streamclf.arrays import Array
from streamclf.kernels.hashing import mix
from streamclf.kernels.jit import kernel


@kernel
def column_moments(
    matrix: Array, size: Array, mean: Array, deviation: Array, nonzero: Array
) -> None:
    """The last four start as zeros."""
    for row in range(len(matrix)):
        for column in range(len(mean)):
            value = np.float64(matrix[row, column])
            size[column] += value == value
            mean[column] += value if value == value else 0.0
    for column in range(len(mean)):
        mean[column] /= max(size[column], 1.0)
    for row in range(len(matrix)):
        for column in range(len(mean)):
            value = np.float64(matrix[row, column])
            gap = value - mean[column]
            deviation[column] += gap * gap if gap == gap else 0.0
            nonzero[column] += abs(value) > 0


@kernel
def fingerprint_matrix(matrix: Array, powers: Array, prints: Array) -> None:
    """Each row's values, as the bits of float32, are the coefficients of a polynomial."""
    for row in range(len(matrix)):
        total = np.uint64(0)
        for column in range(len(powers)):
            total += powers[column] * np.uint64(np.float32(matrix[row, column]).view(np.uint32))
        prints[row] = mix(total)


@kernel
def standardise(matrix: Array, fill: Array, centre: Array, factor: Array, out: Array) -> None:
    for row in range(len(matrix)):
        for column in range(len(fill)):
            value = np.float64(matrix[row, column])
            value = value if value == value else fill[column]
            out[row, column] = (value - centre[column]) * factor[column]
