"""What ends a round of SGD: the lanes' changes are added up, and the penalty is applied."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array
from streamclf.kernels.descent import sgd
from streamclf.kernels.descent.lanes import Moved, Sums, add_lane
from streamclf.models.linear.basis import Basis


class Shard(NamedTuple):
    """The weights of a range of features."""

    offsets: Array  # int64 [features + 1], into the parameters
    parameters: Array
    accumulators: Array
    has_bias: bool  # as its last feature


class Penalty(NamedTuple):
    """It is applied after a merge, since adding lanes up would undo lasso's zeros."""

    l1: float = 0
    l2: float = 0
    steps: float = 0  # the sum of the rates of all rows since it was last applied
    basis: Basis | None = None  # of the shard's first features


def _damping(before: Array, total: Array, squares: Array, rate: float) -> Array:
    """What to multiply the sum of the lanes' changes by, for each feature.

    A lane that saw a feature often has moved it most of the way to its optimum, so such changes
    must be averaged; the changes to a rare feature are small steps, which must be added up. With
    the growth g of its accumulator as the measure, a lane covers 1 - exp(-a g) of the way, and one
    lane with all the rows would have covered 1 - exp(-a sum(g)).
    """
    total = np.maximum(total, 1e-18)
    typical = np.maximum(squares / total, 1e-18)
    pace = np.float32(-1.5 * rate) / np.sqrt(before + typical / 2)
    return np.minimum(np.expm1(pace * total) / np.expm1(pace * typical) * typical / total, 1)


def _apply(shard: Shard, changes: Array, damping: Array, typical: Array, penalty: Penalty) -> None:
    """`typical` has the accumulators as they were during the round."""
    (offsets, parameters, *_), (l1, l2, steps, basis) = shard, penalty
    strides = damping * np.float32(steps) / np.sqrt(typical)
    if shard.has_bias:
        strides[-1] = 0
    apply = partial(sgd.apply_changes, offsets, parameters, changes, damping, strides, l1, l2)
    if not (basis and basis.stretch is not None and steps):
        return apply()
    places = offsets[basis.columns, None] + np.arange(offsets[1])
    old, own_strides = parameters[places], strides[basis.columns]
    strides[basis.columns] = 0  # the penalty is on their plain weights, which mix them all
    apply()
    parameters[places] = basis.penalised(old, parameters[places], own_strides, l1, l2)


def merge(shard: Shard, lanes: Iterable[Moved], rate: float, penalty: Penalty) -> None:
    """In place. `rate` is the round's mean rate."""
    before, count = shard.accumulators, 0
    sums = Sums(np.zeros_like(shard.parameters), *np.zeros((2, len(before)), np.float32))
    for moved in lanes:
        add_lane(shard.offsets, moved, sums)
        count += 1
    with np.errstate(all="ignore"):  # a run that diverged is reported by the caller
        damping = np.nan_to_num(_damping(before, sums.growth, sums.squared_growth, rate), nan=1)
        if shard.has_bias:  # every lane has moved it all the way
            damping[-1] = 1 / count
        _apply(shard, sums.changes, damping, before + sums.growth / (2 * count), penalty)
    before += sums.growth
