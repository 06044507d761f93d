"""The linear model's scores."""

from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, SparseRows
from streamclf.kernels.jit import kernel, step
from streamclf.kernels.simd import VECTOR_SIZE, load, prefetch, splat, store

ENTRIES_AHEAD = 120  # whose weights are on their way from memory, which takes that long to answer


class Weights(NamedTuple):
    """The first `head` features have a weight for every class; the rest for a few classes each."""

    values: Array  # float32 [head * classes + tail entries + VECTOR_SIZE of slack]
    bias: Array  # float32 [classes, rounded up to VECTOR_SIZE]
    classes: int
    head: int
    tail_offsets: Array  # int64 [features - head + 1], into `tail_classes`
    tail_classes: Array  # unsigned [tail entries]


@step
def is_one_vector(weights: Weights) -> bool:
    """Whether each feature's weights are, which is the usual case."""
    return weights.classes <= VECTOR_SIZE and len(weights.tail_offsets) == 1


@step
def prefetch_weights(weights: Weights, feature: int) -> None:
    if feature < weights.head:
        prefetch(weights.values, feature * weights.classes)
    else:
        prefetch(weights.tail_offsets, feature - weights.head)


@step
def prefetch_tail(weights: Weights, feature: int) -> None:
    """Once `prefetch_weights` has told where they are. Few features have more than two vectors."""
    if feature >= weights.head:
        first, last = (
            weights.tail_offsets[feature - weights.head],
            weights.tail_offsets[feature - weights.head + 1] - 1,
        )
        base = weights.head * weights.classes
        for entry in (first, last):
            prefetch(weights.tail_classes, entry)
        for entry in (first, (first + last) >> 1, last):
            prefetch(weights.values, base + entry)


@step
def tail_of(weights: Weights, feature: int) -> tuple[Array, Array]:
    """The classes that a tail feature bears on, and its weights for them."""
    start = weights.tail_offsets[feature - weights.head]
    stop = weights.tail_offsets[feature - weights.head + 1]
    base = weights.head * weights.classes
    return weights.tail_classes[start:stop], weights.values[base + start : base + stop]


@step
def place_of(classes: Array, label: int) -> int:
    """Where a class is, if it is among these ascending ones. A bisection without branches."""
    place, size = np.uint64(0), np.uint64(len(classes))
    while size > 1:
        half = size >> np.uint64(1)
        place += half * np.uint64(classes[place + half] <= label)
        size -= half
    return place


@step
def _score(rows: SparseRows, row: int, weights: Weights, scores: Array) -> None:
    """scores = Wx + b. Meanwhile the weights of later entries are fetched."""
    classes, head = weights.classes, weights.head
    columns, values = entries_of(rows, row)
    upcoming = rows.columns[rows.offsets[row] + ENTRIES_AHEAD :]
    if is_one_vector(weights):  # the sum stays in a register
        total = load(weights.bias, 0)
        for at in range(len(columns)):
            if at < len(upcoming):
                prefetch(weights.values, np.int64(upcoming[at]) * classes)
            own = load(weights.values, np.int64(columns[at]) * classes)
            total = total + splat(values[at]) * own
        store(scores, 0, total)
        return

    for block in range(0, classes, VECTOR_SIZE):
        store(scores, block, load(weights.bias, block))
    for at in range(len(columns)):
        if at < len(upcoming):
            prefetch_weights(weights, np.int64(upcoming[at]))
        prefetch_tail(weights, np.int64(columns[at]))
        feature, value = np.int64(columns[at]), splat(values[at])
        if feature < head:
            for block in range(0, classes, VECTOR_SIZE):
                term = value * load(weights.values, feature * classes + block)
                store(scores, block, load(scores, block) + term)
    for at in range(len(columns)):
        if columns[at] >= head:
            own_classes, own_weights = tail_of(weights, np.int64(columns[at]))
            for entry in range(len(own_classes)):
                scores[own_classes[entry]] += values[at] * own_weights[entry]


@step
def entries_of(rows: SparseRows, row: int) -> tuple[Array, Array]:
    start, stop = rows.offsets[row], rows.offsets[row + 1]
    return rows.columns[start:stop], rows.values[start:stop]


@kernel
def score_rows(rows: SparseRows, weights: Weights, scores: Array) -> None:
    """`scores` is [rows, len(weights.bias)]."""
    for row in range(len(scores)):
        _score(rows, row, weights, scores[row])
