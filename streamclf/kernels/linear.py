"""The linear model's scores and probabilities."""

from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, SparseRows
from streamclf.kernels.jit import kernel, step
from streamclf.kernels.simd import (
    LANES,
    Vector,
    first_lanes,
    largest_lane,
    load,
    maximum,
    prefetch,
    splat,
    split_power,
    store,
    sum_of_lanes,
)

# Keeps probabilities above 1e-18, so that their squares are not denormal numbers, which are slow.
_FLOOR = -40.0
_LOG2_E = 1.4426950408889634
# 2 ** x on [-1, 0], highest power first; the relative error is below 1e-7.
_POWER_SERIES = (0.00010889277, 0.0012743431, 0.0095787043, 0.055490498, 0.2402243, 0.69314706, 1.0)


class Weights(NamedTuple):
    """The first `head` features have a weight for every class; the rest for a few classes each."""

    values: Array  # float32 [head * classes + tail entries + LANES of slack]
    bias: Array  # float32 [classes, rounded up to LANES]
    classes: int
    head: int
    tail_offsets: Array  # int64 [features - head + 1], into `tail_classes`
    tail_classes: Array  # uint16 [tail entries]


@step
def is_one_vector(weights: Weights) -> bool:
    """Whether each feature's weights are, which is the usual case."""
    return weights.classes <= LANES and len(weights.tail_offsets) == 1


@step
def prefetch_weights(weights: Weights, feature: int) -> None:
    if feature < weights.head:
        prefetch(weights.values, feature * weights.classes)
    else:
        prefetch(weights.tail_offsets, feature - weights.head)


@step
def tail_of(weights: Weights, feature: int) -> tuple[Array, Array]:
    """The classes that a tail feature bears on, and its weights for them."""
    start = weights.tail_offsets[feature - weights.head]
    stop = weights.tail_offsets[feature - weights.head + 1]
    base = weights.head * weights.classes
    return weights.tail_classes[start:stop], weights.values[base + start : base + stop]


@step
def score(columns: Array, values: Array, upcoming: Array, weights: Weights, scores: Array) -> None:
    """scores = Wx + b. Meanwhile the weights of the `upcoming` columns are fetched."""
    classes, head = weights.classes, weights.head
    for at in range(len(columns), len(upcoming)):
        prefetch_weights(weights, np.int64(upcoming[at]))
    if is_one_vector(weights):  # the sum stays in a register
        total = load(weights.bias, 0)
        for at in range(len(columns)):
            if at < len(upcoming):
                prefetch(weights.values, np.int64(upcoming[at]) * classes)
            own = load(weights.values, np.int64(columns[at]) * classes)
            total = total + splat(values[at]) * own
        store(scores, 0, total)
        return

    for block in range(0, classes, LANES):
        store(scores, block, load(weights.bias, block))
    for at in range(len(columns)):
        if at < len(upcoming):
            prefetch_weights(weights, np.int64(upcoming[at]))
        feature, value = np.int64(columns[at]), splat(values[at])
        if feature < head:
            for block in range(0, classes, LANES):
                term = value * load(weights.values, feature * classes + block)
                store(scores, block, load(scores, block) + term)
        else:
            start = weights.tail_offsets[feature - head]
            prefetch(weights.tail_classes, start)
            prefetch(weights.values, head * classes + start)
    for at in range(len(columns)):
        if columns[at] >= head:
            own_classes, own_weights = tail_of(weights, np.int64(columns[at]))
            for entry in range(len(own_classes)):
                scores[own_classes[entry]] += values[at] * own_weights[entry]


@step
def _exp(exponent: Vector) -> Vector:
    """For exponents of at most 0."""
    scale, fraction = split_power(maximum(splat(_FLOOR), exponent) * splat(_LOG2_E))
    total = splat(0)
    for coefficient in _POWER_SERIES:
        total = total * fraction + splat(coefficient)
    return scale * total


@step
def _softmax(scores: Array) -> None:
    top = load(scores, 0)
    for block in range(LANES, len(scores), LANES):
        top = maximum(top, load(scores, block))
    top, total = splat(largest_lane(top)), splat(0)
    for block in range(0, len(scores), LANES):
        power = _exp(load(scores, block) - top)
        store(scores, block, power)
        total = total + power
    share = splat(1 / sum_of_lanes(total))
    for block in range(0, len(scores), LANES):
        store(scores, block, load(scores, block) * share)


@step
def _sigmoid(scores: Array) -> None:
    """Each score's softmax against a score of zero."""
    for block in range(0, len(scores), LANES):
        top = maximum(splat(0), load(scores, block))
        power = _exp(load(scores, block) - top)
        store(scores, block, power / (power + _exp(splat(0) - top)))


@step
def _pad(scores: Array, classes: int, padding: float) -> None:
    """Overwrite what follows the classes in the last vector."""
    last = len(scores) - LANES
    store(scores, last, first_lanes(load(scores, last), classes - last, padding))


@step
def squash(scores: Array, classes: int, independent: bool) -> None:
    """Scores to probabilities, in place. The padding after the classes becomes zero."""
    _pad(scores, classes, -np.inf)
    if independent:
        _sigmoid(scores)
    else:
        _softmax(scores)
    _pad(scores, classes, 0)


@step
def entries_of(rows: SparseRows, row: int) -> tuple[Array, Array]:
    start, stop = rows.offsets[row], rows.offsets[row + 1]
    return rows.columns[start:stop], rows.values[start:stop]


@kernel
def score_rows(rows: SparseRows, weights: Weights, scores: Array) -> None:
    """`scores` is [rows, len(weights.bias)]."""
    for row in range(len(scores)):
        columns, values = entries_of(rows, row)
        upcoming, _ = entries_of(rows, min(row + 1, len(scores) - 1))
        score(columns, values, upcoming, weights, scores[row])


@step
def _top_and_mean(scores: Array, classes: int) -> tuple[float, float]:
    top, total = splat(-np.inf), splat(0)
    for block in range(0, classes, LANES):
        top = maximum(top, first_lanes(load(scores, block), classes - block, -np.inf))
        total = total + first_lanes(load(scores, block), classes - block, 0)
    return largest_lane(top), sum_of_lanes(total) / np.float32(classes)


@kernel
def calibrated_softmax(
    scores: Array, classes: int, scale: float, damping: float, out: Array
) -> None:
    """Of `scores * scale / (top - mean) ** damping`."""
    factors, tops = out[:, 0], out[:, 1]  # two short loops overlap their rows better than one
    for row in range(len(scores)):
        tops[row], mean = _top_and_mean(scores[row], classes)
        lead = max(tops[row] - mean, np.float32(1e-6))
        factors[row] = np.float32(scale) * lead ** np.float32(-damping)
    for row in range(len(scores)):
        own, factor, top = out[row], splat(factors[row]), splat(tops[row])
        for block in range(0, len(own), LANES):
            store(own, block, (load(scores[row], block) - top) * factor)
        squash(own, classes, False)


@kernel
def calibrated_sigmoids(
    scores: Array, classes: int, scale: float, damping: float, shift: float, pull: float, out: Array
) -> None:
    """Of `scores * scale + shift - top * pull`, less `damping` times the part above zero."""
    for row in range(len(scores)):
        own = out[row]
        offset = splat(shift - _top_and_mean(scores[row], classes)[0] * pull)
        for block in range(0, len(own), LANES):
            logits = load(scores[row], block) * splat(scale) + offset
            store(own, block, logits - splat(damping) * maximum(splat(0), logits))
        squash(own, classes, True)
