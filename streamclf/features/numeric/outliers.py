"""Finds values that stand far apart from the rest of their column, and tames them.

A long tail is not an outlier, since its values may be just what tells the classes apart. So the
test is a gap, and columns without one stay exactly linear.
"""

from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, Rows, SparseRows
from streamclf.features.numeric.moments import Moments

FEWEST_VALUES = 30  # fewer have wide gaps by chance
_GAP = 5  # an outlier is this many times as far from the median as the value before it
_ROOM = 1.5  # a limit is this many times as far, so that clipped values still stand out
_HARM = 1.5  # outliers are left alone unless they multiply the standard deviation by this much
_USUAL_REACH = 8  # standard deviations; see `usual_range`


class Limits(NamedTuple):
    """For each column."""

    low: Array
    high: Array
    unknown: Array  # a value, such as -999, that stands for a missing one; NaN if there is none

    @classmethod
    def none(cls, width: int) -> Limits:
        return cls(*(np.full(width, value) for value in (-np.inf, np.inf, np.nan)))

    @property
    def columns(self) -> Array:
        """Those that have any."""
        return np.flatnonzero(np.isfinite(self).any(axis=0))

    def take(self, columns: Array) -> Limits:
        return Limits(*(part[columns] for part in self))

    def placed(self, columns: Array, other: Limits) -> Limits:
        """With `other` for those columns."""
        parts = np.array(self)
        parts[:, columns] = other
        return Limits(*parts)

    def tame(self, values: Array) -> Array:
        """The last axis of `values` runs along these limits."""
        return np.where(values == self.unknown, np.nan, values.clip(self.low, self.high))

    def apply(self, rows: Rows) -> Rows:
        if isinstance(rows, SparseRows):
            return rows._replace(values=self.take(rows.columns).tame(rows.values))
        if not len(columns := self.columns):
            return rows
        rows = rows.astype(np.float64)
        rows[:, columns] = self.take(columns).tame(rows[:, columns])
        return rows


def _ordinary_reach(sample: Array) -> tuple[Array, Array]:
    """Each column's median, and how far from it the values go before the first gap."""
    columns = np.sort(np.ascontiguousarray(sample.T))
    counts, each = np.count_nonzero(columns == columns, axis=1), np.arange(len(columns))
    median = columns[each, counts // 2]
    distances = np.sort(np.abs(columns - median[:, None]))
    # Values at the median say nothing of the scale: most of a column may be zeros.
    apart = np.count_nonzero(distances > 0, axis=1)
    is_last = np.ones(distances.shape, bool)
    is_last[:, :-1] = ~(distances[:, 1:] / _GAP <= distances[:, :-1])
    is_last &= np.arange(len(sample)) >= (counts - 1 - apart // 2)[:, None]
    return median, np.where(apart >= FEWEST_VALUES, distances[each, is_last.argmax(axis=1)], np.inf)


def find_limits(sample: Array, least: Array, most: Array, spread: Array) -> Limits:
    """From a fair sample [rows, columns], and each whole column's extremes and deviation."""
    limits = Limits.none(len(least))
    if len(sample) < FEWEST_VALUES:
        return limits
    median, reach = _ordinary_reach(sample)
    below, above = (median - least) / _GAP > reach, (most - median) / _GAP > reach
    if not (below | above).any():
        return limits
    ordinary = np.where(np.abs(sample - median) <= reach, sample, np.nan)
    harmed = ~(spread <= _HARM * Moments.of(ordinary).spread)
    below, above = below & harmed, above & harmed
    limits.low[below] = (median - _ROOM * reach)[below]
    limits.high[above] = (median + _ROOM * reach)[above]
    # One outlier that several columns share is no measurement, but a code for a missing value.
    extremes, counts = np.unique(np.append(least[below], most[above]), return_counts=True)
    if counts.max(initial=0) > 1:
        code = extremes[counts.argmax()]
        limits.unknown[np.abs(code - median) / _GAP > reach] = code
    return limits


def usual_range(moments: Moments) -> Limits:
    """For rows that come a few at a time. Clipped to this, an outlier barely moves the moments,
    while a lasting change soon widens the range."""
    reach = _USUAL_REACH * np.where(moments.are_rare, moments.magnitude, moments.spread)
    reach[(moments.nonzero < FEWEST_VALUES) | ~(reach > 0)] = np.inf
    return Limits(moments.mean - reach, moments.mean + reach, np.full(len(reach), np.nan))
