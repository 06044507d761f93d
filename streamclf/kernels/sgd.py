"""Minibatch SGD on cross-entropy, with one AdaGrad accumulator for each feature."""

from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array
from streamclf.kernels.jit import blas_kernel, kernel, step
from streamclf.kernels.linear import Weights
from streamclf.kernels.losses import Targets, to_errors
from streamclf.kernels.simd import (
    VECTOR_SIZE,
    load,
    splat,
    store,
)


class Settings(NamedTuple):
    first_rate: float
    last_rate: float
    batch_size: int
    loss: int  # see `kernels.losses`
    bias_pace: float  # the bias takes plain steps, of this many times the rate
    negligible: float  # an error this small moves no weights
    # The rate times this is taken off the true class's score. A row that its own rare terms have
    # already fitted then still teaches the other terms. It fades with the rate, so training ends on
    # the plain loss.
    margin_pace: float = 0.0


@step
def stride_of(accumulator: float, rate: float) -> float:
    """AdaGrad: the rate over the root of all squared gradients so far."""
    return np.float32(rate) / np.sqrt(accumulator)


@step
def descend_bias(bias: Array, errors: Array, stride: float) -> None:
    for block in range(0, len(errors), VECTOR_SIZE):
        store(bias, block, load(bias, block) - splat(stride) * load(errors, block))


@step
def rate_at(settings: Settings, progress: float) -> float:
    return settings.first_rate + (settings.last_rate - settings.first_rate) * progress


@blas_kernel
def descend_dense(
    rows: Array,
    targets: Targets,
    order: Array,
    settings: Settings,
    weights: Weights,
    accumulators: Array,
    errors: Array,
    matrix: Array,
) -> None:
    """One pass over `rows[order]`, by two products a minibatch. `matrix` is the weights as 2-D."""
    width, classes = matrix.shape
    gathered = np.empty((settings.batch_size, width), np.float32)
    for first in range(0, len(order), settings.batch_size):
        batch = gathered[: min(settings.batch_size, len(order) - first)]
        for member in range(len(batch)):
            source, target = rows[order[first + member]], batch[member]
            for feature in range(width):
                target[feature] = source[feature]

        rate = rate_at(settings, first / len(order))
        products = np.dot(batch, matrix)
        for member in range(len(batch)):
            for label in range(classes):
                errors[member, label] = products[member, label] + weights.bias[label]
        for member in range(len(batch)):
            own = errors[member]
            to_errors(own, classes, targets, order[first + member], settings.loss)
            descend_bias(weights.bias, own, rate * settings.bias_pace)
            for label in range(classes):
                products[member, label] = own[label]

        gradient = np.dot(batch.T, products)
        for feature in range(width):
            squares = np.float32(0)
            for label in range(classes):
                squares += gradient[feature, label] * gradient[feature, label]
            accumulators[feature] += squares
            stride = stride_of(accumulators[feature], rate)
            for label in range(classes):
                matrix[feature, label] -= stride * gradient[feature, label]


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
