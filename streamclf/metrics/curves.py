"""How many right and wrong answers each threshold would keep.

The thresholds are a fixed list of short decimals, and probabilities are compared with them as
`predict` and `filter` do: in 32 bits, and kept when equal. So the counts take the same room for any
number of rows, and are exact for the threshold as it is printed.
"""

from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array


@cache
def thresholds() -> Array:
    """Four decimals; three digits near 0, and near 1 as many as 32 bits tell apart."""
    near_zero = [np.arange(100, 1000) / 10.0**decimals for decimals in range(5, 13)]
    near_one = [(10**d - np.arange(1, 1000)) / 10**d for d in (5, 6, 7)]
    return np.unique(np.concatenate([np.arange(10_001) / 10_000, *near_zero, *near_one]))


class Points(NamedTuple):
    """One for each threshold that keeps more than the one before it, from the highest down."""

    thresholds: Array
    kept: Array
    right: Array

    @property
    def precision(self) -> Array:
        return self.right / self.kept


@dataclass(frozen=True)
class Curve:
    # [thresholds, 2]: the wrong and the right answers from each up to the next. At first, empty.
    counts: Array = field(default_factory=lambda: np.zeros((0, 2), int))

    @classmethod
    def of(cls, probabilities: Array, is_right: Array) -> Curve:
        steps = thresholds().astype(np.float32)
        places = np.searchsorted(steps, probabilities.astype(np.float32), "right") - 1
        return cls(np.bincount(2 * places + is_right, minlength=2 * len(steps)).reshape(-1, 2))

    def __add__(self, other: Curve) -> Curve:
        return Curve(self.counts + other.counts) if self and other else self or other

    def __bool__(self) -> bool:
        return bool(len(self.counts))

    def points(self) -> Points:
        places = np.flatnonzero(self.counts.any(axis=1))[::-1]
        wrong, right = self.counts[places].cumsum(axis=0).T
        return Points(thresholds()[places], wrong + right, right)

    def kept_at(self, threshold: float) -> int:
        return int(self.counts[thresholds() >= threshold].sum())
