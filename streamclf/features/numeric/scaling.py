"""Brings numeric columns to like sizes, whatever their units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamclf.arrays import Array
from streamclf.features.encoder import Arrays
from streamclf.features.numeric.moments import Moments, kernel_ready
from streamclf.features.numeric.outliers import Limits, find_limits
from streamclf.kernels import numbers as kernels

_ROUNDING = 4 * float(np.finfo(np.float32).eps)  # of a value, after a few steps of arithmetic
_FINEST_ROUNDING = 4 * float(np.finfo(np.float64).eps)
_LARGE = 1e5  # from here on, float32 cannot even hold cents
# Weighted terms are many columns of values up to 1, nearly all of them zero.
_FEWEST_TERMS, _DENSEST_TERMS, _LIGHTEST_TERM = 100, 0.25, 1e-3
_SMALLEST_UNIT = float(np.finfo(np.float32).tiny)
_MEAN_BITS = 24  # kept below a column's unit; the rest depend on the order of summing


def _is_constant(moments: Moments) -> Array:
    """Or constant but for rounding. Large values, such as times, are taken to have 64 bits."""
    least, most = moments.least, moments.most
    noise = np.where(np.abs(most) < _LARGE, _ROUNDING, _FINEST_ROUNDING) * np.abs(most)
    return ~(most - least > noise)


def _are_weighted_terms(moments: Moments) -> Array:
    """Such as TF-IDF, whose columns were given their sizes on purpose."""
    small = (moments.least >= -1) & (moments.most <= 1) & (moments.magnitude >= _LIGHTEST_TERM)
    are_rare = moments.nonzero[small].sum() <= _DENSEST_TERMS * moments.size[small].sum()
    return small & (are_rare and np.count_nonzero(small) >= _FEWEST_TERMS)


def units_of(moments: Moments, *, centred: bool = True) -> Array:
    """What to divide each column by; 0 for a column that has nothing to tell.

    The deviation of a column that is mostly zeros shrinks with its use, so dividing by it would
    give the loudest voice to the columns of which least is known.
    """
    units = np.where(moments.are_rare | (not centred), moments.magnitude, moments.spread)
    units[_is_constant(moments)] = 0
    units[_are_weighted_terms(moments)] = 1
    return units


def without_outliers(moments: Moments, sample: Array, columns: Array) -> tuple[Moments, Limits]:
    """`sample` has some rows of those columns. It stands in for the ones that have outliers."""
    whole = (part[columns] for part in (moments.least, moments.most, moments.spread))
    limits = find_limits(sample, *whole)
    if len(wild := limits.columns):
        tamed = Moments.of(limits.take(wild).tame(sample[:, wild]))
        is_changed = np.isfinite([limits.low[wild], limits.high[wild]]).any(axis=0)
        tamed = Moments(*(part[is_changed] for part in tamed))
        moments = moments.replaced(columns[wild[is_changed]], tamed)
    return moments, Limits.none(len(moments.size)).placed(columns, limits)


@dataclass(frozen=True, eq=False)
class Scaling:
    """A value is brought within its `limits`, and then becomes `(x - mean) * factor`."""

    mean: Array  # float64
    factor: Array  # float64
    limits: Limits | None = None

    @classmethod
    def from_units(cls, moments: Moments, units: Array, limits: Limits | None) -> Scaling:
        factor = np.divide(1, units, out=np.zeros_like(units), where=units > _SMALLEST_UNIT)
        factor = factor.astype(np.float32).astype(float)
        step = np.ldexp(1.0, np.frexp(moments.spread)[1] - _MEAN_BITS)
        mean = np.where(
            moments.least == moments.most, moments.most, np.round(moments.mean / step) * step
        )
        return cls(np.nan_to_num(mean), factor, limits if limits and len(limits.columns) else None)

    @classmethod
    def of(cls, sample: Array) -> Scaling:
        """For the columns that these rows stand for."""
        moments, limits = without_outliers(Moments.of(sample), sample, np.arange(sample.shape[1]))
        return cls.from_units(moments, units_of(moments), limits)

    def completed(self, other: Scaling) -> Scaling:
        """With `other`'s figures for further columns, and for those that had nothing to tell."""
        known, width = np.flatnonzero(self.factor), len(other.mean)
        mean, factor, limits = other.mean.copy(), other.factor.copy(), other.limits
        mean[known], factor[known] = self.mean[known], self.factor[known]
        own = (self.limits or Limits.none(width)).take(known)
        limits = (limits or Limits.none(width)).placed(known, own)
        return Scaling(mean, factor, limits if len(limits.columns) else None)

    @cached_property
    def _tamed(self) -> tuple[Array, Limits]:
        limits = self.limits or Limits.none(0)
        return limits.columns, limits.take(limits.columns)

    def apply(
        self, matrix: Array, kind: type = np.float32, *, centred: bool | list[int] = True
    ) -> Array:
        """A missing value takes its column's mean. `centred` may list the columns that are."""
        rows: Array = np.empty(matrix.shape, kind)
        centre = self.mean if centred is True else np.zeros_like(self.mean)
        if isinstance(centred, list):
            centre[centred] = self.mean[centred]
        kernels.standardise(kernel_ready(matrix), self.mean, centre, self.factor, rows)
        if self.limits:
            columns, limits = self._tamed
            own = Scaling(self.mean[columns], self.factor[columns])
            rows[:, columns] = own.apply(
                limits.tame(matrix[:, columns]), kind, centred=centred is True
            )
        return rows

    def apply_to_entries(self, columns: Array, values: Array) -> Array:
        """Of sparse rows, which are not centred."""
        if self.limits:
            tamed = self.limits.take(columns).tame(values)
            values = np.where(np.isnan(tamed), self.mean[columns], tamed)
        return (values * self.factor[columns]).astype(np.float32)

    def pack(self) -> dict[str, Array]:
        limits = {"limits": np.array(self.limits)} if self.limits else {}
        return {"mean": self.mean, "factor": self.factor} | limits

    @classmethod
    def unpack(cls, arrays: Arrays) -> Scaling:
        mean, factor, limits = arrays["mean"], arrays["factor"], arrays.get("limits")
        if mean.shape != factor.shape or (limits is not None and limits.shape != (3, len(mean))):
            raise ValueError("the scaling has the wrong width")
        return cls(mean, factor, None if limits is None else Limits(*limits))
