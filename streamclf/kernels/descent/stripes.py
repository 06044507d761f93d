"""SGD by several threads, with the same result for any number of them.

The features are divided into stripes, and a thread reads and writes the weights of its own stripe
only. For each minibatch:

1. Each thread sums its stripe's part of every row's scores. It does so in fixed point, where the
   order of additions makes no difference.
2. Each thread adds those parts up for some of the rows, and turns them into errors.
3. Each thread updates its stripe.

The threads meet before and after step 2.
"""

from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, SparseRows
from streamclf.kernels.descent.dense import DenseStripe, descend_dense, sum_dense
from streamclf.kernels.descent.linear import (
    ENTRIES_AHEAD,
    Weights,
    entries_of,
    is_one_vector,
    prefetch_tail,
    prefetch_weights,
    tail_of,
)
from streamclf.kernels.descent.losses import Targets, to_errors
from streamclf.kernels.descent.sgd import (
    LIMIT,
    UNIT,
    Settings,
    descend_bias,
    descend_block,
    rate_at,
)
from streamclf.kernels.jit import kernel, step
from streamclf.kernels.simd import (
    VECTOR_SIZE,
    add_integers,
    from_integers,
    load,
    not_below,
    observe,
    prefetch,
    publish,
    splat,
    square_root,
    store,
    to_integers,
)

# Neighbouring features share cache lines, so stripes are made of bands of 16. Band b is in the same
# stripe as band b + BANDS.
BAND_BITS, BANDS = 4, 4096
APART = 16  # int64s between two threads' counters, so that they share no cache line
_SPINS = 200_000  # looks at a late thread before this one gives up its core: some 50 µs


class Exchange(NamedTuple):
    """What the threads share for one minibatch. `width` is the classes, padded to whole vectors."""

    steps: Array  # int64 [threads * APART]: how many each thread has finished
    sums: Array  # float32 [threads, rows, width], which holds int32s
    integer_sums: Array  # the same memory as int32
    errors: Array  # float32 [rows, width]
    squares: Array  # float32 [rows]: of a row's errors
    blocks: Array  # int32 [rows, 1 + width / VECTOR_SIZE]: a count, and the vectors that matter
    scores: Array  # float32 [all rows or none, width]: each row's, before it was learned


@step
def _stripe_of(column: int, owners: Array) -> int:
    return owners[column >> np.uint32(BAND_BITS) & np.uint32(BANDS - 1)]


@kernel
def count_bands(columns: Array, counts: Array) -> None:
    for column in columns:
        counts[column >> np.uint32(BAND_BITS) & np.uint32(BANDS - 1)] += 1


@kernel
def split_rows(rows: SparseRows, owners: Array, ends: Array, out: SparseRows) -> None:
    """Deal rows out to stripes, which start at `ends`. `out.offsets` is [stripes, rows + 1]."""
    for row in range(len(rows.offsets) - 1):
        for at in range(np.uint64(rows.offsets[row]), np.uint64(rows.offsets[row + 1])):
            stripe = _stripe_of(rows.columns[at], owners)
            end = ends[stripe]
            out.columns[end], out.values[end] = rows.columns[at], rows.values[at]
            ends[stripe] = end + np.uint64(1)
        for stripe in range(len(ends)):
            out.offsets[stripe, row + 1] = ends[stripe]


@step
def _sum_one_vector(
    stripe: SparseRows, row: int, weights: Weights, accumulators: Array, sums: Array
) -> None:
    total = splat(0)
    for at in range(np.uint64(stripe.offsets[row]), np.uint64(stripe.offsets[row + 1])):
        later = np.int64(stripe.columns[at + np.uint64(ENTRIES_AHEAD)])
        prefetch(weights.values, later * weights.classes)
        prefetch(accumulators, later)
        own = load(weights.values, np.int64(stripe.columns[at]) * weights.classes)
        total = add_integers(total, to_integers(splat(stripe.values[at] * UNIT) * own, LIMIT))
    store(sums, 0, total)


@step
def _sum_any(
    stripe: SparseRows,
    row: int,
    weights: Weights,
    accumulators: Array,
    sums: Array,
    integers: Array,
) -> None:
    classes, head = weights.classes, weights.head
    start, stop = stripe.offsets[row], stripe.offsets[row + 1]
    for block in range(0, classes, VECTOR_SIZE):
        store(sums, block, splat(0))
    for at in range(start, stop):
        prefetch_weights(weights, np.int64(stripe.columns[at + ENTRIES_AHEAD]))
        prefetch(accumulators, np.int64(stripe.columns[at + ENTRIES_AHEAD]))
        prefetch_tail(weights, np.int64(stripe.columns[at + ENTRIES_AHEAD // 2]))
        feature, value = np.int64(stripe.columns[at]), splat(stripe.values[at] * UNIT)
        if feature < head:
            for block in range(0, classes, VECTOR_SIZE):
                term = to_integers(value * load(weights.values, feature * classes + block), LIMIT)
                store(sums, block, add_integers(load(sums, block), term))
    for at in range(start, stop):
        if stripe.columns[at] >= head:
            own_classes, own_weights = tail_of(weights, np.int64(stripe.columns[at]))
            scaled = stripe.values[at] * UNIT
            for entry in range(len(own_classes)):
                cut = min(max(scaled * own_weights[entry], -LIMIT), LIMIT)
                integers[own_classes[entry]] += np.int32(cut)


@step
def _find_errors(
    row: int, member: int, targets: Targets, settings: Settings, weights: Weights, shared: Exchange
) -> None:
    errors, blocks = shared.errors[member], shared.blocks[member]
    for block in range(0, len(errors), VECTOR_SIZE):
        total = load(shared.sums[0, member], block)
        for thread in range(1, len(shared.sums)):
            total = add_integers(total, load(shared.sums[thread, member], block))
        store(errors, block, from_integers(total) * splat(1 / UNIT) + load(weights.bias, block))
        if len(shared.scores):
            store(shared.scores[row], block, load(errors, block))
    if settings.margin_pace:
        margin = settings.margin_pace * rate_at(settings, row / len(targets.weights))
        errors[targets.classes[targets.offsets[row]]] -= margin
    shared.squares[member] = to_errors(errors, weights.classes, targets, row, settings.loss)
    count, least = 0, splat((settings.negligible * targets.weights[row]) ** 2)
    for block in range(0, len(errors), VECTOR_SIZE):
        blocks[count + 1] = block
        count += not_below(load(errors, block) * load(errors, block), least) != 0
    blocks[0] = count


@step
def _find_moves(
    stripe: SparseRows, row: int, squares: float, rate: float, accumulators: Array, moves: Array
) -> None:
    """Each entry's value times its AdaGrad stride."""
    columns, values = entries_of(stripe, row)
    for at in range(len(columns)):
        accumulators[columns[at]] += values[at] * values[at] * squares
        moves[at] = accumulators[columns[at]]
    # In whole vectors: the compiler would round differently in a loop's last few turns.
    for at in range(0, len(columns), VECTOR_SIZE):
        scaled = load(stripe.values, stripe.offsets[row] + at) * splat(rate)
        store(moves, at, scaled / square_root(load(moves, at)))


@step
def _descend_row(
    columns: Array, moves: Array, errors: Array, blocks: Array, weights: Weights
) -> None:
    if is_one_vector(weights):
        for at in range(len(columns)):
            descend_block(weights, np.int64(columns[at]), 0, moves[at], errors)
        return
    for at in range(len(columns)):
        feature, move = np.int64(columns[at]), moves[at]
        if feature < weights.head:
            for block in blocks:
                descend_block(weights, feature, np.int64(block), move, errors)
        else:
            own_classes, own_weights = tail_of(weights, feature)
            for entry in range(len(own_classes)):
                own_weights[entry] -= move * errors[own_classes[entry]]


@step
def _sum_sparse(
    stripe: SparseRows,
    first: int,
    members: int,
    weights: Weights,
    accumulators: Array,
    shared: Exchange,
    thread: int,
) -> None:
    for member in range(members):
        sums = shared.sums[thread, member]
        if is_one_vector(weights):
            _sum_one_vector(stripe, first + member, weights, accumulators, sums)
        else:
            integers = shared.integer_sums[thread, member]
            _sum_any(stripe, first + member, weights, accumulators, sums, integers)


@step
def _descend_sparse(
    stripe: SparseRows,
    rows: tuple[int, int],
    shared: Exchange,
    rate: float,
    weights: Weights,
    accumulators: Array,
    moves: Array,
) -> None:
    """Few rows of a minibatch share a feature, so each row takes its own steps."""
    for member in range(rows[1] - rows[0]):
        row, blocks = rows[0] + member, shared.blocks[member]
        if blocks[0]:
            _find_moves(stripe, row, shared.squares[member], rate, accumulators, moves)
            columns, _ = entries_of(stripe, row)
            _descend_row(columns, moves, shared.errors[member], blocks[1 : 1 + blocks[0]], weights)


@step
def have_all_finished(steps: Array, count: int) -> bool:
    spins = 0
    for counter in range(0, len(steps), APART):
        while observe(steps, counter) < count:
            spins += 1
            if spins > _SPINS:
                return False
    return True


@kernel
def descend_stripe(
    sparse: SparseRows | None,
    dense: DenseStripe | None,
    targets: Targets,
    settings: Settings,
    weights: Weights,
    accumulators: Array,
    shared: Exchange,
    thread: int,
    most_steps: int,
    moves: Array,
) -> bool:
    """Go on with one thread's part of a pass over all the rows. Returns whether it is finished.

    It stops after `most_steps`, or if another thread keeps it waiting. `moves` [longest row] is
    scratch. The stripe is either `dense`, or `sparse` with `ENTRIES_AHEAD` entries of slack.
    """
    rows, size, threads = len(targets.weights), settings.batch_size, len(shared.sums)
    begun = shared.steps[thread * APART]
    for number in range(begun, begun + most_steps):
        if not have_all_finished(shared.steps, number):
            return False
        first = number // 2 * size
        members = min(size, rows - first)
        if number % 2:
            for member in range(members * thread // threads, members * (thread + 1) // threads):
                _find_errors(first + member, member, targets, settings, weights, shared)
        else:
            learned = max(first - size, 0), min(first, rows)
            rate = rate_at(settings, learned[0] / rows)
            if sparse is not None:
                _descend_sparse(sparse, learned, shared, rate, weights, accumulators, moves)
            if dense is not None:
                batch = dense.rows[learned[0] : learned[1]]
                descend_dense(dense, batch, shared.errors, rate, weights, accumulators)
            for member in range(0 if thread else learned[1] - learned[0]):
                descend_bias(weights.bias, shared.errors[member], rate * settings.bias_pace)
            if members <= 0:
                return True
            if sparse is not None:
                _sum_sparse(sparse, first, members, weights, accumulators, shared, thread)
            if dense is not None:
                sum_dense(dense, first, members, weights, shared.sums[thread])
        publish(shared.steps, thread * APART, number + 1)
    return False
