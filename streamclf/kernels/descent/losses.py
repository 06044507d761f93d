"""Each loss's probabilities and gradient, for one row of scores."""

from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array
from streamclf.kernels.jit import kernel, step
from streamclf.kernels.simd import (
    VECTOR_SIZE,
    Vector,
    first_items,
    largest_item,
    load,
    maximum,
    splat,
    split_power,
    store,
    sum_of_items,
)

SOFTMAX, SIGMOIDS = range(2)  # how kernels are told the loss

# Keeps probabilities above 1e-18, so that their squares are not denormal numbers, which are slow.
_FLOOR = -40.0
_LOG2_E = 1.4426950408889634
# 2 ** x on [-1, 0], highest power first; the relative error is below 1e-7.
_POWER_SERIES = (0.00010889277, 0.0012743431, 0.0095787043, 0.055490498, 0.2402243, 0.69314706, 1.0)


class Targets(NamedTuple):
    """Each row's classes (one, unless the data is multi-label) and its weight."""

    offsets: Array  # int64 [rows + 1]
    classes: Array  # uint32
    weights: Array  # float32 [rows]


@step
def exponential(exponent: Vector) -> Vector:
    """For exponents of at most 0."""
    scale, fraction = split_power(maximum(splat(_FLOOR), exponent) * splat(_LOG2_E))
    total = splat(0)
    for coefficient in _POWER_SERIES:
        total = total * fraction + splat(coefficient)
    return scale * total


@step
def _softmax(scores: Array) -> None:
    top = load(scores, 0)
    for block in range(VECTOR_SIZE, len(scores), VECTOR_SIZE):
        top = maximum(top, load(scores, block))
    top, total = splat(largest_item(top)), splat(0)
    for block in range(0, len(scores), VECTOR_SIZE):
        power = exponential(load(scores, block) - top)
        store(scores, block, power)
        total = total + power
    share = splat(1 / sum_of_items(total))
    for block in range(0, len(scores), VECTOR_SIZE):
        store(scores, block, load(scores, block) * share)


@step
def _sigmoid(scores: Array) -> None:
    """Each score's softmax against a score of zero."""
    for block in range(0, len(scores), VECTOR_SIZE):
        top = maximum(splat(0), load(scores, block))
        power = exponential(load(scores, block) - top)
        store(scores, block, power / (power + exponential(splat(0) - top)))


@step
def _pad(scores: Array, classes: int, padding: float) -> None:
    """Overwrite what follows the classes in the last vector."""
    last = len(scores) - VECTOR_SIZE
    store(scores, last, first_items(load(scores, last), classes - last, padding))


@step
def squash(scores: Array, classes: int, loss: int) -> None:
    """Scores to probabilities, in place. The padding after the classes becomes zero."""
    _pad(scores, classes, -np.inf)
    if loss == SIGMOIDS:
        _sigmoid(scores)
    else:
        _softmax(scores)
    _pad(scores, classes, 0)


@step
def to_errors(scores: Array, classes: int, targets: Targets, row: int, loss: int) -> float:
    """Scores become the loss's gradient, weight * (p - y). Returns its squared length."""
    squash(scores, classes, loss)
    for at in range(targets.offsets[row], targets.offsets[row + 1]):
        scores[targets.classes[at]] -= np.float32(1)
    weight, squares = splat(targets.weights[row]), splat(0)
    for block in range(0, len(scores), VECTOR_SIZE):
        error = load(scores, block) * weight
        store(scores, block, error)
        squares = squares + error * error
    return sum_of_items(squares)


@step
def _top_and_mean(scores: Array, classes: int) -> tuple[float, float]:
    top, total = splat(-np.inf), splat(0)
    for block in range(0, classes, VECTOR_SIZE):
        top = maximum(top, first_items(load(scores, block), classes - block, -np.inf))
        total = total + first_items(load(scores, block), classes - block, 0)
    return largest_item(top), sum_of_items(total) / np.float32(classes)


@kernel
def calibrated_softmax(
    scores: Array, classes: int, scale: float, bend: float, clear_lead: float, out: Array
) -> None:
    """Of the scores times a factor that follows each row's lead. See `Calibration`."""
    factors, tops = out[:, 0], out[:, 1]  # two short loops overlap their rows better than one
    for row in range(len(scores)):
        tops[row], mean = _top_and_mean(scores[row], classes)
        lead = max(tops[row] - mean, np.float32(1e-6))
        factors[row] = np.float32(scale) * lead ** np.float32(-bend)
        if lead < clear_lead and factors[row] > 1:
            share = lead / np.float32(clear_lead)
            factors[row] = factors[row] ** (share * share)
    for row in range(len(scores)):
        own, factor, top = out[row], splat(factors[row]), splat(tops[row])
        for block in range(0, len(own), VECTOR_SIZE):
            store(own, block, (load(scores[row], block) - top) * factor)
        squash(own, classes, SOFTMAX)


@kernel
def calibrated_sigmoids(
    scores: Array, classes: int, scale: float, bend: float, shift: float, pull: float, out: Array
) -> None:
    """Of `scores * scale + shift - top * pull`, less `bend` times the part above zero."""
    for row in range(len(scores)):
        own = out[row]
        offset = splat(shift - _top_and_mean(scores[row], classes)[0] * pull)
        for block in range(0, len(own), VECTOR_SIZE):
            logits = load(scores[row], block) * splat(scale) + offset
            store(own, block, logits - splat(bend) * maximum(splat(0), logits))
        squash(own, classes, SIGMOIDS)
