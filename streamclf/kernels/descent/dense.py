"""A thread's part of a minibatch of dense rows: two matrix products. See `stripes`.

Both work on four rows or features at once, so that each vector that is loaded serves four times.
"""

from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array
from streamclf.kernels.descent.linear import Weights
from streamclf.kernels.descent.sgd import LIMIT, UNIT, descend_block
from streamclf.kernels.jit import step
from streamclf.kernels.simd import (
    VECTOR_SIZE,
    Vector,
    add_integers,
    load,
    splat,
    store,
    sum_of_items,
    to_integers,
)

BAND = 32  # features whose parts of a score are added as floats. No stripe divides a band
AT_ONCE = 4


class DenseStripe(NamedTuple):
    rows: Array  # float32 [rows, features]
    first: int  # of its features
    last: int
    gradients: Array  # scratch: float32 [AT_ONCE, classes padded to whole vectors]


@step
def _four_from(first: int, end: int) -> tuple[int, int, int, int]:
    """Past the end, the last one is repeated."""
    return first, min(first + 1, end - 1), min(first + 2, end - 1), min(first + 3, end - 1)


@step
def _with_part(total: Vector, part: Vector) -> Vector:
    return add_integers(total, to_integers(part * splat(UNIT), LIMIT))


@step
def sum_dense(stripe: DenseStripe, first: int, members: int, weights: Weights, sums: Array) -> None:
    batch = stripe.rows[first:]
    for member in range(0, members, AT_ONCE):
        a, b, c, d = _four_from(member, members)
        for block in range(0, weights.classes, VECTOR_SIZE):
            of_a = of_b = of_c = of_d = splat(0)
            for band in range(stripe.first, stripe.last, BAND):
                part_a = part_b = part_c = part_d = splat(0)
                for feature in range(np.uint64(band), np.uint64(min(band + BAND, stripe.last))):
                    own = load(weights.values, np.int64(feature) * weights.classes + block)
                    part_a = part_a + splat(batch[a, feature]) * own
                    part_b = part_b + splat(batch[b, feature]) * own
                    part_c = part_c + splat(batch[c, feature]) * own
                    part_d = part_d + splat(batch[d, feature]) * own
                of_a, of_b = _with_part(of_a, part_a), _with_part(of_b, part_b)
                of_c, of_d = _with_part(of_c, part_c), _with_part(of_d, part_d)
            store(sums[a], block, of_a)
            store(sums[b], block, of_b)
            store(sums[c], block, of_c)
            store(sums[d], block, of_d)


@step
def _find_gradients(stripe: DenseStripe, batch: Array, feature: int, errors: Array) -> None:
    a, b, c, d = _four_from(feature, stripe.last)
    for block in range(0, errors.shape[1], VECTOR_SIZE):
        of_a = of_b = of_c = of_d = splat(0)
        for member in range(len(batch)):
            error = load(errors[member], block)
            of_a = of_a + splat(batch[member, a]) * error
            of_b = of_b + splat(batch[member, b]) * error
            of_c = of_c + splat(batch[member, c]) * error
            of_d = of_d + splat(batch[member, d]) * error
        store(stripe.gradients[0], block, of_a)
        store(stripe.gradients[1], block, of_b)
        store(stripe.gradients[2], block, of_c)
        store(stripe.gradients[3], block, of_d)


@step
def descend_dense(
    stripe: DenseStripe,
    batch: Array,
    errors: Array,
    rate: float,
    weights: Weights,
    accumulators: Array,
) -> None:
    """Every row has every feature, so each takes one step for the whole minibatch."""
    for first in range(stripe.first, stripe.last, AT_ONCE):
        _find_gradients(stripe, batch, first, errors)
        for feature in range(first, min(first + AT_ONCE, stripe.last)):
            gradient, squares = stripe.gradients[feature - first], splat(0)
            for block in range(0, len(gradient), VECTOR_SIZE):
                squares = squares + load(gradient, block) * load(gradient, block)
            accumulators[feature] += sum_of_items(squares)
            stride = np.float32(rate) / np.sqrt(accumulators[feature])
            for block in range(0, len(gradient), VECTOR_SIZE):
                descend_block(weights, feature, block, stride, gradient)
