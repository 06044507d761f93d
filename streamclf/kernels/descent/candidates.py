"""Scores a row without visiting every class, for weights that have no head.

A row's candidates are the classes that its features have weights for. Every other class scores its
bias alone, so those can be summed up without being looked at.
"""

from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, SparseRows
from streamclf.kernels.descent.linear import Weights, entries_of, tail_of
from streamclf.kernels.descent.losses import exponential
from streamclf.kernels.jit import kernel, step
from streamclf.kernels.simd import (
    VECTOR_SIZE,
    first_items,
    load,
    lowest_bit,
    not_below,
    prefetch,
    splat,
    sum_of_items,
)

_AHEAD = 6  # entries whose weights are on their way from memory; their offsets are twice as far


class Candidates(NamedTuple):
    """One thread's scratch space. Each array has a place for every class, and a vector of slack."""

    sums: Array  # float32, by class: zeros between rows
    classes: Array  # uint32
    scores: Array  # float32, of those classes
    biases: Array  # float32, of those classes


class Priors(NamedTuple):
    """What the bias says of all classes together."""

    ranking: Array  # uint32: by falling bias
    log_total: float  # of exp(bias)


class Shortlists(NamedTuple):
    classes: Array  # uint32 [rows, width], best first
    scores: Array  # float32 [rows, width]
    rest: Array  # float32 [rows]: log of the sum of exp(score), over all but the leading classes


@step
def prefetch_lists(columns: Array, at: int, weights: Weights) -> None:
    last = len(columns) - 1
    prefetch(weights.tail_offsets, np.int64(columns[min(at + 2 * _AHEAD, last)]))
    start = weights.tail_offsets[columns[min(at + _AHEAD, last)]]
    for line in (0, VECTOR_SIZE):
        prefetch(weights.tail_classes, start + line)
        prefetch(weights.values, start + line)


@step
def add_up(rows: SparseRows, row: int, weights: Weights, sums: Array) -> None:
    """sums += Wx"""
    for at in range(rows.offsets[row], rows.offsets[row + 1]):
        prefetch_lists(rows.columns, at, weights)
        (classes, own), value = tail_of(weights, np.int64(rows.columns[at])), rows.values[at]
        for entry in range(len(classes)):
            sums[classes[entry]] += value * own[entry]


@step
def take(found: Candidates, place: int, label: int, bias: Array) -> bool:
    """Move a class's sum into the list. Returns whether it had one."""
    at, total, own = np.uint64(place), found.sums[label], bias[label]
    found.classes[at], found.scores[at], found.biases[at] = label, total + own, own
    found.sums[label] = 0
    return total != 0


@step
def take_all(rows: SparseRows, row: int, weights: Weights, found: Candidates, count: int) -> int:
    """List each class that still has a sum, after the first `count`. Returns the new count."""
    for feature in entries_of(rows, row)[0]:
        classes, _ = tail_of(weights, np.int64(feature))
        for entry in range(len(classes)):
            count += take(found, count, classes[entry], weights.bias)
    return count


@step
def sum_of_powers(values: Array, count: int, top: float) -> float:
    """Of exp(value - top), over the first `count`."""
    total = splat(0)
    for block in range(0, count, VECTOR_SIZE):
        total = total + first_items(exponential(load(values, block) - splat(top)), count - block, 0)
    return sum_of_items(total)


@step
def log_of_others(found: Candidates, count: int, log_total: float) -> float:
    """The log of the sum of exp(bias), over the classes that are not listed."""
    return log_total + np.log(max(1 - sum_of_powers(found.biases, count, log_total), 1e-30))


@step
def places_from(values: Array, block: int, count: int, least: float) -> int:
    """As bits: which values of a vector are at least so large, among the first `count` of all."""
    within = (1 << min(count - block, VECTOR_SIZE)) - 1
    return not_below(load(values, block), splat(least)) & within


@step
def _rank(found: Candidates, count: int, places: Array, scores: Array) -> None:
    """The best candidates, by insertion. A tie goes to the lower class."""
    last, filled, least = len(scores) - 1, 0, np.float32(-np.inf)
    for block in range(0, count, VECTOR_SIZE):
        bits = places_from(found.scores, block, count, least)
        while bits:
            place, bits = block + lowest_bit(bits), bits & bits - 1
            score, label, at = found.scores[place], found.classes[place], filled
            while at and (
                scores[at - 1] < score
                or (scores[at - 1] == score and found.classes[places[at - 1]] > label)
            ):
                if at <= last:
                    scores[at], places[at] = scores[at - 1], places[at - 1]
                at -= 1
            if at <= last:
                scores[at], places[at] = score, place
            filled = min(filled + 1, last + 1)
        least = scores[last] if filled > last else least


@kernel
def shortlist_rows(
    rows: SparseRows,
    weights: Weights,
    priors: Priors,
    asked: SparseRows,
    leading: int,
    found: Candidates,
    out: Shortlists,
) -> None:
    """Each row's best classes. `asked.values` gets the scores of the classes in `asked.columns`."""
    width = out.scores.shape[1]
    for row in range(len(out.rest)):
        add_up(rows, row, weights, found.sums)
        for at in range(asked.offsets[row], asked.offsets[row + 1]):
            asked.values[at] = found.sums[asked.columns[at]] + weights.bias[asked.columns[at]]
        count = 0
        for label in priors.ranking:  # the best of those that are no candidates
            if count == width:
                break
            if found.sums[label] == 0:
                take(found, count, label, weights.bias)
                count += 1
        count = take_all(rows, row, weights, found, count)
        best = out.classes[row]
        _rank(found, count, best, out.scores[row])
        for rank in range(width):
            if rank < leading:
                found.scores[best[rank]] = -np.inf
            best[rank] = found.classes[best[rank]]
        others = log_of_others(found, count, priors.log_total)
        top = max(out.scores[row, leading - 1], others)
        total = sum_of_powers(found.scores, count, top) + np.exp(others - top)
        out.rest[row] = top + np.log(total)
