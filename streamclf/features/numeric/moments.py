"""Statistics of numeric columns, which are measured block by block and then pooled."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, Rows, SparseRows, read_only
from streamclf.kernels import numbers as kernels


def kernel_ready(matrix: Array) -> Array:
    """Read-only, in rows, and of a type that the kernels are compiled for."""
    kind = matrix.dtype if matrix.dtype in (np.uint8, np.float32) else np.float64
    return read_only(np.require(matrix, kind, ["C", "A"]))


class Moments(NamedTuple):
    """For some columns, of the values that are not missing."""

    columns: Array
    size: Array
    mean: Array
    deviation: Array  # the sum of the squared differences from the mean
    nonzero: Array  # how many
    least: Array  # NaN without values
    most: Array

    @classmethod
    def of_zeros(cls, size: Array) -> Moments:
        """Of so many zeros in each column."""
        zeros, extreme = np.zeros(len(size)), np.where(size > 0, 0.0, np.nan)
        return cls(np.arange(len(size)), size.astype(float), zeros, zeros, zeros, extreme, extreme)

    @classmethod
    def of(cls, rows: Rows) -> Moments:
        """Of sparse rows, only the stored values are counted; see `with_zeros`."""
        if isinstance(rows, SparseRows):
            known = np.abs(rows.values) > 0
            values = rows.values[known].astype(float)
            ones = np.ones(len(values))
            return _by_column(
                cls(rows.columns[known], ones, values, 0 * ones, ones, values, values)
            )
        sums = np.zeros((4, rows.shape[1]))
        kernels.column_moments(rows := kernel_ready(rows), *sums)
        extremes = (extreme.reduce(rows).astype(float) for extreme in (np.fmin, np.fmax))
        return cls(np.arange(rows.shape[1]), *sums, *extremes)

    def with_zeros(self, rows: int, width: int) -> Moments:
        """Of every column of sparse rows, in which what is not stored is zero."""
        stored = np.bincount(self.columns, self.size, width)
        return pooled([self, Moments.of_zeros(rows - stored)])

    def replaced(self, columns: Array, other: Moments) -> Moments:
        """With `other`'s figures for those columns, as if it had measured as many values."""
        whole = Moments(*(part.copy() for part in self))
        growth = self.size[columns] / np.maximum(other.size, 1)
        whole.deviation[columns] = other.deviation * growth
        whole.nonzero[columns] = other.nonzero * growth
        whole.mean[columns], whole.least[columns] = other.mean, other.least
        whole.most[columns] = other.most
        return whole

    @property
    def are_rare(self) -> Array:
        """Whether each column is mostly zeros."""
        return 2 * self.nonzero < self.size

    @property
    def spread(self) -> Array:
        """The standard deviation."""
        return np.sqrt(self.deviation / np.maximum(self.size, 1))

    @property
    def magnitude(self) -> Array:
        """The root mean square of the values that are not zero."""
        return np.hypot(self.spread, self.mean) * np.sqrt(self.size / np.maximum(self.nonzero, 1))


def _numbered(columns: Array) -> tuple[Array, Array]:
    """The distinct ones, and each one's place among those. Counting is quicker than sorting."""
    if columns.max(initial=0) > len(columns):
        return np.unique(columns, return_inverse=True)
    is_used = np.bincount(columns) > 0
    return np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[columns]


def pooled(parts: Sequence[Moments]) -> Moments:
    return _by_column(Moments(*map(np.concatenate, zip(*parts, strict=True))))


def _by_column(whole: Moments) -> Moments:
    """From deviations and not raw squares, which lose a small spread among large values."""
    columns, owners = _numbered(whole.columns)
    size, nonzero = np.bincount(owners, whole.size), np.bincount(owners, whole.nonzero)
    least, most = np.full((2, len(columns)), np.nan)
    np.fmin.at(least, owners, whole.least)
    np.fmax.at(most, owners, whole.most)
    mean = np.bincount(owners, whole.size * whole.mean) / np.maximum(size, 1)
    between = whole.size * (whole.mean - mean[owners]) ** 2
    deviation = np.bincount(owners, whole.deviation + between)
    return Moments(columns, size, mean, deviation, nonzero, least, most)
