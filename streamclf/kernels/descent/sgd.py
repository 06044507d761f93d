"""Minibatch SGD on cross-entropy, with one AdaGrad accumulator for each feature."""

from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array
from streamclf.kernels.descent.linear import Weights
from streamclf.kernels.jit import kernel, step
from streamclf.kernels.simd import (
    VECTOR_SIZE,
    load,
    splat,
    store,
    store_first,
)

UNIT = np.float32(1 << 19)  # a score of 1 in fixed point, which then reaches ±4096
LIMIT = np.float32(512 << 19)  # of one part of a score, so that an outlier does not wrap around


class Settings(NamedTuple):
    first_rate: float
    last_rate: float
    batch_size: int
    loss: int  # see `kernels.descent.losses`
    bias_pace: float  # the bias takes plain steps, of this many times the rate
    negligible: float  # an error this small moves no weights
    # The rate times this is taken off the true class's score. A row that its own rare terms have
    # already fitted then still teaches the other terms. It fades with the rate, so training ends on
    # the plain loss.
    margin_pace: float = 0.0


@step
def descend_block(weights: Weights, feature: int, block: int, move: float, errors: Array) -> None:
    place = feature * weights.classes + block
    moved = load(weights.values, place) - splat(move) * load(errors, block)
    if block + VECTOR_SIZE <= weights.classes:
        store(weights.values, place, moved)
    else:
        store_first(weights.values, place, moved, weights.classes - block)


@step
def descend_bias(bias: Array, errors: Array, stride: float) -> None:
    for block in range(0, len(errors), VECTOR_SIZE):
        store(bias, block, load(bias, block) - splat(stride) * load(errors, block))


@step
def rate_at(settings: Settings, progress: float) -> float:
    return settings.first_rate + (settings.last_rate - settings.first_rate) * progress


@kernel
def apply_changes(
    offsets: Array,
    weights: Array,
    change: Array,
    damping: Array,
    strides: Array,
    l1: float,
    l2: float,
) -> None:
    """Add the damped change, then take the elastic net's proximal step, of length `strides`.

    Feature f owns `offsets[f]:offsets[f + 1]`.
    """
    for feature in range(len(damping)):
        factor, threshold = damping[feature], np.float32(l1) * strides[feature]
        decay = np.float32(1) / (np.float32(1) + np.float32(l2) * strides[feature])
        for at in range(np.uint64(offsets[feature]), np.uint64(offsets[feature + 1])):
            moved = weights[at] + factor * change[at]
            shrunk = (moved - np.copysign(threshold, moved)) * decay
            weights[at] = np.float32(0) if abs(moved) <= threshold else shrunk
