"""A change of coordinates for numeric rows, in which SGD converges where it otherwise would not.

SGD barely moves along a direction in which the rows barely vary, such as the difference of two
prices, and it is slow to learn a bias that must offset large means. So training sees some columns
centred and stretched, and its weights are turned back at the end. A model never holds a basis.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, Rows, SparseRows, offsets_of, row_count
from streamclf.features.numeric.survey import dense_columns
from streamclf.models.linear.softmax import Softmax

_LASSO_STEPS, _LASSO_TOLERANCE = 500, 1e-7
_ROUNDING = 4 * np.finfo(np.float32).eps


class Basis(NamedTuple):
    """Training sees the values x of `columns` as `(x - centre) @ stretch`."""

    columns: Array  # ascending
    centre: Array
    stretch: Array | None = None  # symmetric, so that each column stays as much itself as it can

    def pack(self) -> dict[str, Array]:
        return {name: array for name, array in self._asdict().items() if array is not None}

    def _block(self, values: Array) -> Array:
        values = values - self.centre
        return (values if self.stretch is None else values @ self.stretch).astype(np.float32)

    def apply(self, rows: Rows) -> Rows:
        if not isinstance(rows, SparseRows):
            rows = rows.copy()
            rows[:, self.columns] = self._block(rows[:, self.columns])
            return rows
        count, size = row_count(rows), len(self.columns)
        others = ~np.isin(rows.columns, self.columns, kind="table")
        offsets = offsets_of(others)[rows.offsets] + size * np.arange(count + 1)
        in_block = np.zeros(offsets[-1], bool)
        in_block[(offsets[:-1, None] + np.arange(size)).ravel()] = True
        columns, values = np.empty(len(in_block), np.uint32), np.empty(len(in_block), np.float32)
        columns[in_block] = np.tile(self.columns, count)
        values[in_block] = self._block(dense_columns(rows, self.columns)).ravel()
        columns[~in_block], values[~in_block] = rows.columns[others], rows.values[others]
        return SparseRows(offsets, columns, values)

    def _with(self, softmax: Softmax, weights: Array, shift: Array) -> Softmax:
        parameters = softmax.layout.zeros()
        parameters[:] = softmax.parameters
        softmax = replace(softmax, parameters=parameters)
        softmax.layout.matrix(parameters)[self.columns] = weights
        softmax.bias[:] += shift
        return softmax

    def enter(self, softmax: Softmax) -> Softmax:
        """The same scores, for rows to which this basis was applied."""
        plain = softmax.layout.matrix(softmax.parameters)[self.columns].astype(float)
        weights = plain if self.stretch is None else np.linalg.solve(self.stretch, plain)
        return self._with(softmax, weights, self.centre @ plain)

    def _plain(self, weights: Array) -> Array:
        weights = weights.astype(float)
        if self.stretch is None:
            return weights
        # What lasso made zero comes back as rounding error.
        plain, error = self.stretch @ weights, _ROUNDING * np.abs(self.stretch) @ np.abs(weights)
        return np.where(np.abs(plain) <= error, 0, plain)

    def leave(self, softmax: Softmax) -> Softmax:
        """The reverse of `enter`."""
        plain = self._plain(softmax.layout.matrix(softmax.parameters)[self.columns])
        return self._with(softmax, plain, -self.centre @ plain)

    def penalised(
        self, before: Array, weights: Array, strides: Array, l1: float, l2: float
    ) -> Array:
        """The proximal step of a penalty on the plain weights, for those of `columns` in training.

        It minimises `Σ (u - weights)² / (2 strides) + penalty(stretch @ u)`. The search starts
        from the result of the step `before`.
        """
        assert self.stretch is not None
        inverse = np.linalg.inv(self.stretch)
        pull = inverse / strides
        curvature, slope = pull @ inverse + l2 * np.eye(len(inverse)), pull @ weights
        if not l1:
            return inverse @ np.linalg.solve(curvature, slope)
        starts = zip(slope.T, self._plain(before).T, strict=True)
        return inverse @ np.column_stack([_lasso(curvature, own, l1, at) for own, at in starts])


def _lasso(curvature: Array, slope: Array, l1: float, start: Array) -> Array:
    """Minimises `w·curvature·w / 2 - slope·w + l1 Σ|w|`, by Lee's feature-sign search.

    Coordinate descent would be as slow on correlated columns as SGD is.
    """
    weights, signs = start.copy(), np.sign(start)
    for _ in range(_LASSO_STEPS + 2 * len(start)):
        active, goal = signs != 0, np.zeros_like(weights)
        goal[active] = np.linalg.solve(
            curvature[np.ix_(active, active)], (slope - l1 * signs)[active]
        )
        if len(crossing := np.flatnonzero(goal * signs < 0)):  # stop at the first zero on the way
            shares = weights[crossing] / (weights - goal)[crossing]
            weights += shares.min() * (goal - weights)
            weights[crossing[shares.argmin()]] = signs[crossing[shares.argmin()]] = 0
            continue
        weights = goal
        pressure = np.where(active, 0, slope - curvature @ weights)
        if abs(pressure[strongest := np.abs(pressure).argmax()]) <= l1 * (1 + _LASSO_TOLERANCE):
            break
        signs[strongest] = np.sign(pressure[strongest])
    return weights
