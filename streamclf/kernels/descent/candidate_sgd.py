"""SGD on each row's candidates, by several threads, with the same result for any number of them.

For each minibatch, as in `stripes`, the threads meet twice:

1. Each thread scores some whole rows, and lists the few errors of each that matter.
2. Each thread updates its own stripe of the features, for all the rows.

The bias stays as it is, since every row would move it for every class.
"""

from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, SparseRows
from streamclf.kernels.descent.candidates import (
    Candidates,
    add_up,
    log_of_others,
    places_from,
    prefetch_lists,
    take,
)
from streamclf.kernels.descent.linear import Weights, entries_of, place_of, tail_of
from streamclf.kernels.descent.losses import SOFTMAX, Targets, squash
from streamclf.kernels.descent.sgd import Settings, rate_at
from streamclf.kernels.descent.stripes import APART, BAND_BITS, have_all_finished
from streamclf.kernels.jit import kernel, step
from streamclf.kernels.simd import VECTOR_SIZE, count_bits, lowest_bit, prefetch, publish

MOST_RIVALS = 64  # wrong classes that one row teaches
_OUT_OF_REACH = np.float32(9)  # a class whose sum is so far behind another's scores its bias alone
_ENTRIES_PER_SEARCH = 16  # of a list, that can be gone through in the time of one bisection


class Errors(NamedTuple):
    """What the threads share for one minibatch."""

    steps: Array  # int64 [threads * APART]: how many each thread has finished
    counts: Array  # int64 [rows]
    classes: Array  # uint32 [rows, most labels of a row + MOST_RIVALS]
    values: Array  # float32, of those classes


@step
def _take_rivals(
    rows: SparseRows, row: int, weights: Weights, found: Candidates, first: int, loss: int
) -> int:
    """As `take_all`, but a softmax leaves out most of those that are out of reach."""
    count, bar = np.uint64(first), np.float32(0)
    for feature in entries_of(rows, row)[0]:
        classes, best = tail_of(weights, np.int64(feature))[0], bar
        for entry in range(len(classes)):
            label = classes[entry]
            total, found.sums[label] = found.sums[label], 0
            found.classes[count], found.scores[count] = label, total
            count += np.uint64(total > bar)
            best = max(best, total - _OUT_OF_REACH)
        bar = best if loss == SOFTMAX else bar
    for place in range(np.uint64(first), count):
        found.biases[place] = weights.bias[found.classes[place]]
        found.scores[place] += found.biases[place]
    return np.int64(count)


@step
def _probabilities(found: Candidates, count: int, log_total: float, loss: int) -> None:
    """In place of the scores. In a softmax, all other classes take part as one more."""
    if loss == SOFTMAX:
        found.scores[count] = log_of_others(found, count, log_total)
    squash(found.scores[: (count // VECTOR_SIZE + 1) * VECTOR_SIZE], count + 1, loss)


@step
def _bar(probabilities: Array, count: int, negligible: float) -> float:
    """A probability that at most `MOST_RIVALS` reach."""
    bar = np.float32(max(negligible, 1e-6))
    while bar <= 1:
        rivals = 0
        for block in range(0, count, VECTOR_SIZE):
            rivals += count_bits(places_from(probabilities, block, count, bar))
        if rivals <= MOST_RIVALS or 2 * bar > 1:
            break
        bar *= np.float32(2)
    return bar


@step
def _list_errors(
    found: Candidates, count: int, true: int, negligible: float, classes: Array, errors: Array
) -> int:
    """The first `true` candidates are the row's own classes. Returns the length of the list."""
    listed = 0
    for place in range(true):
        classes[listed], errors[listed] = found.classes[place], found.scores[place] - 1
        listed += not -errors[listed] < negligible
    rivals, most = found.scores[true:], listed + MOST_RIVALS
    bar = _bar(rivals, count - true, negligible)
    for block in range(0, count - true, VECTOR_SIZE):
        bits = places_from(rivals, block, count - true, bar)
        while bits and listed < most:
            place, bits = true + block + lowest_bit(bits), bits & bits - 1
            classes[listed], errors[listed] = found.classes[place], found.scores[place]
            listed += 1
    return listed


@step
def _find_errors(
    rows: SparseRows,
    row: int,
    targets: Targets,
    settings: Settings,
    weights: Weights,
    log_total: float,
    found: Candidates,
    shared: Errors,
) -> None:
    add_up(rows, row, weights, found.sums)
    true = targets.classes[targets.offsets[row] : targets.offsets[row + 1]]
    margin = settings.margin_pace * rate_at(settings, row / len(targets.weights))
    for place in range(len(true)):
        take(found, place, true[place], weights.bias)
        found.scores[place] -= margin
    count = _take_rivals(rows, row, weights, found, len(true), settings.loss)
    member = row % settings.batch_size
    _probabilities(found, count, log_total, settings.loss)
    out = shared.classes[member], shared.values[member]
    shared.counts[member] = _list_errors(found, count, len(true), settings.negligible, *out)


@step
def _own_entries(rows: SparseRows, row: int, thread: int, threads: int, out: SparseRows) -> int:
    columns, values = entries_of(rows, row)
    count = 0
    for at in range(len(columns)):
        out.columns[count], out.values[count] = columns[at], values[at]
        count += np.uint32(columns[at] >> np.uint32(BAND_BITS)) % np.uint32(threads) == thread
    return count


@step
def _descend_row(
    columns: Array,
    values: Array,
    classes: Array,
    errors: Array,
    weight: float,
    rate: float,
    weights: Weights,
    accumulators: Array,
    by_class: Array,
) -> None:
    """`by_class` is all zeros, before and after."""
    squares = np.float32(0)
    for place in range(len(classes)):
        error = errors[place] * weight
        by_class[classes[place]] = error
        squares += error * error
    for feature in columns:
        prefetch(accumulators, np.int64(feature))
    for at in range(len(columns)):
        prefetch_lists(columns, at, weights)
        feature, value = np.int64(columns[at]), values[at]
        accumulators[feature] += value * value * squares
        move = np.float32(rate) * value / np.sqrt(accumulators[feature])
        own_classes, own = tail_of(weights, feature)
        if len(own) > _ENTRIES_PER_SEARCH * len(classes):
            for label in classes:
                entry = place_of(own_classes, label)
                if own_classes[entry] == label:
                    own[entry] -= move * by_class[label]
            continue
        for entry in range(len(own)):
            if by_class[own_classes[entry]] != 0:  # other threads keep unwritten lines cached
                own[entry] -= move * by_class[own_classes[entry]]
    for label in classes:
        by_class[label] = 0


@kernel
def descend_candidates(
    rows: SparseRows,
    targets: Targets,
    settings: Settings,
    weights: Weights,
    accumulators: Array,
    log_total: float,
    shared: Errors,
    found: Candidates,
    stripe: SparseRows,
    thread: int,
    most_steps: int,
) -> bool:
    """As `stripes.descend_stripe`. `stripe` is scratch space for the entries of the longest row."""
    count, size, threads = len(targets.weights), settings.batch_size, len(shared.steps) // APART
    begun = shared.steps[thread * APART]
    for number in range(begun, begun + most_steps):
        if not have_all_finished(shared.steps, number):
            return False
        first = number // 2 * size
        members = min(size, count - first)
        if members <= 0:
            return True
        if number % 2 == 0:
            for member in range(members * thread // threads, members * (thread + 1) // threads):
                row = first + member
                _find_errors(rows, row, targets, settings, weights, log_total, found, shared)
        else:
            rate = rate_at(settings, first / count)
            for member in range(members):
                listed = shared.counts[member]
                if listed:
                    own = _own_entries(rows, first + member, thread, threads, stripe)
                    _descend_row(
                        stripe.columns[:own],
                        stripe.values[:own],
                        shared.classes[member, :listed],
                        shared.values[member, :listed],
                        targets.weights[first + member],
                        rate,
                        weights,
                        accumulators,
                        found.sums,
                    )
        publish(shared.steps, thread * APART, number + 1)
    return False
