"""Minibatch SGD on cross-entropy, with one AdaGrad accumulator for each feature."""

from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, SparseRows
from streamclf.kernels.jit import blas_kernel, kernel, step
from streamclf.kernels.linear import Weights, entries_of, is_one_vector, score, tail_of
from streamclf.kernels.losses import Targets, to_errors
from streamclf.kernels.simd import (
    VECTOR_SIZE,
    Vector,
    load,
    not_below,
    prefetch,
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


@step
def _stride(accumulator: float, rate: float) -> float:
    """AdaGrad: the rate over the root of all squared gradients so far."""
    return np.float32(rate) / np.sqrt(accumulator)


@step
def _descend_bias(bias: Array, errors: Array, stride: float) -> None:
    for block in range(0, len(errors), VECTOR_SIZE):
        store(bias, block, load(bias, block) - splat(stride) * load(errors, block))


@step
def _blocks_that_matter(errors: Array, negligible: float, blocks: Array) -> int:
    count, least = 0, splat(negligible * negligible)
    for block in range(0, len(errors), VECTOR_SIZE):
        blocks[count] = block
        count += not_below(load(errors, block) * load(errors, block), least) != 0
    return count


@step
def _find_moves(
    columns: Array, values: Array, squares: float, rate: float, accumulators: Array, moves: Array
) -> None:
    """Each entry's value times its stride. Apart, the roots and quotients fill whole vectors."""
    for at in range(len(columns)):
        accumulators[columns[at]] += values[at] * values[at] * squares
        moves[at] = accumulators[columns[at]]
    for at in range(len(columns)):
        moves[at] = values[at] * _stride(moves[at], rate)


@step
def _descend_block(weights: Weights, place: int, move: float, errors: Vector) -> None:
    """A last block spills into the next feature's weights, where its errors are zero."""
    store(weights.values, place, load(weights.values, place) - splat(move) * errors)


@step
def _descend_row(
    columns: Array, moves: Array, errors: Array, blocks: Array, weights: Weights
) -> None:
    if is_one_vector(weights):
        only = load(errors, 0)
        for at in range(len(columns)):
            _descend_block(weights, np.int64(columns[at]) * weights.classes, moves[at], only)
        return
    for at in range(len(columns)):
        feature, move = np.int64(columns[at]), moves[at]
        if feature < weights.head:
            for block in blocks:
                _descend_block(
                    weights, feature * weights.classes + block, move, load(errors, block)
                )
        else:
            own_classes, own_weights = tail_of(weights, feature)
            for entry in range(len(own_classes)):
                own_weights[entry] -= move * errors[own_classes[entry]]


@step
def _prefetch_rows(rows: SparseRows, targets: Targets, row: int, later_row: int) -> None:
    """One row's entries, and where those of a later one are."""
    prefetch(rows.offsets, later_row)
    prefetch(targets.offsets, later_row)
    prefetch(targets.weights, row)
    prefetch(targets.classes, targets.offsets[row])
    for at in range(rows.offsets[row], rows.offsets[row + 1] + VECTOR_SIZE, VECTOR_SIZE):
        prefetch(rows.columns, at)
        prefetch(rows.values, at)


@step
def _rate_at(settings: Settings, progress: float) -> float:
    return settings.first_rate + (settings.last_rate - settings.first_rate) * progress


@kernel
def descend_sparse(
    rows: SparseRows,
    targets: Targets,
    order: Array,
    settings: Settings,
    weights: Weights,
    accumulators: Array,
    errors: Array,
    blocks: Array,
    moves: Array,
) -> None:
    """One pass over `rows[order]`.

    `errors` [batch size, len(bias)], `blocks` [len(bias)] and `moves` [longest row] are scratch.
    """
    last = len(order) - 1
    for first in range(0, len(order), settings.batch_size):
        size = min(settings.batch_size, len(order) - first)
        for member in range(size):
            at = first + member
            _prefetch_rows(rows, targets, order[min(at + 4, last)], order[min(at + 8, last)])
            columns, values = entries_of(rows, order[at])
            upcoming, _ = entries_of(rows, order[min(at + 1, last)])
            score(columns, values, upcoming, weights, errors[member])
            for column in columns:
                prefetch(accumulators, np.int64(column))

        rate = _rate_at(settings, first / len(order))
        for member in range(size):
            row, own = order[first + member], errors[member]
            squares = to_errors(own, weights.classes, targets, row, settings.loss)
            count = _blocks_that_matter(own, settings.negligible * targets.weights[row], blocks)
            if count:
                columns, values = entries_of(rows, row)
                _find_moves(columns, values, squares, rate, accumulators, moves)
                _descend_row(columns, moves, own, blocks[:count], weights)
                _descend_bias(weights.bias, own, rate * settings.bias_pace)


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
    """As `descend_sparse`, by two matrix products a minibatch. `matrix` is the weights as 2-D."""
    width, classes = matrix.shape
    gathered = np.empty((settings.batch_size, width), np.float32)
    for first in range(0, len(order), settings.batch_size):
        batch = gathered[: min(settings.batch_size, len(order) - first)]
        for member in range(len(batch)):
            source, target = rows[order[first + member]], batch[member]
            for feature in range(width):
                target[feature] = source[feature]

        rate = _rate_at(settings, first / len(order))
        products = np.dot(batch, matrix)
        for member in range(len(batch)):
            for label in range(classes):
                errors[member, label] = products[member, label] + weights.bias[label]
        for member in range(len(batch)):
            own = errors[member]
            to_errors(own, classes, targets, order[first + member], settings.loss)
            _descend_bias(weights.bias, own, rate * settings.bias_pace)
            for label in range(classes):
                products[member, label] = own[label]

        gradient = np.dot(batch.T, products)
        for feature in range(width):
            squares = np.float32(0)
            for label in range(classes):
                squares += gradient[feature, label] * gradient[feature, label]
            accumulators[feature] += squares
            stride = _stride(accumulators[feature], rate)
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
