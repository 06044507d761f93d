"""How much each term says about the class. The counts are laid out as the weights are."""

import numpy as np

from streamclf.arrays import Array, SparseRows
from streamclf.kernels.descent.linear import (
    ENTRIES_AHEAD,
    Weights,
    place_of,
    prefetch_tail,
    prefetch_weights,
    tail_of,
)
from streamclf.kernels.descent.losses import Targets
from streamclf.kernels.hashing import AHEAD
from streamclf.kernels.jit import kernel, step


@kernel
def count_classes(rows: SparseRows, targets: Targets, counts: Weights, carries: Array) -> None:
    """The counts are bytes, which stay in the cache, and few of them ever carry over.

    After the bias, each tail feature has a count of the rows whose class it has no place for.
    """
    columns, last = rows.columns, len(rows.columns) - 1
    tail_start, others = counts.head * counts.classes, len(carries) - len(counts.tail_offsets) + 1
    for row in range(len(rows.offsets) - 1):
        for label in targets.classes[targets.offsets[row] : targets.offsets[row + 1]]:
            for at in range(rows.offsets[row], rows.offsets[row + 1]):
                prefetch_weights(
                    counts, np.int64(columns[np.uint64(min(at + ENTRIES_AHEAD, last))])
                )
                prefetch_tail(counts, np.int64(columns[np.uint64(min(at + AHEAD, last))]))
                feature = np.int64(columns[np.uint64(at)])
                place = np.uint64(feature * counts.classes + label)
                if feature >= counts.head:
                    classes, place = (
                        tail_of(counts, feature)[0],
                        np.uint64(others + feature - counts.head),
                    )
                    entry = place_of(classes, label)
                    if len(classes) and classes[entry] == label:
                        place = np.uint64(
                            tail_start + counts.tail_offsets[feature - counts.head] + entry
                        )
                counts.values[place] += 1
                if not counts.values[place]:
                    carries[place] += 1


@step
def _part(share: float, prior: float) -> float:
    return share * np.log(share / prior)


@kernel
def divergences(
    offsets: Array,
    counts: Array,
    classes: Array,
    others: Array,
    prior: Array,
    doubt: float,
    out: Array,
) -> None:
    """KL(p ‖ prior) of some features, where p = (counts + doubt · prior) / its sum.

    They are all in the tail, and have `classes` and `others`, or all in the head. The classes
    without a count are taken together, since they all share one ratio to the prior.
    """
    for feature in range(len(out)):
        first, left = offsets[feature], others[feature] if len(others) else 0
        own = counts[first : offsets[feature + 1]]
        total = np.uint64(left)
        for count in own:  # Numba's own sum would import SciPy's BLAS at every start
            total += count
        scale = np.float32(1 / (total + doubt))
        divergence, rest = np.float32(0), np.float32(1)
        for entry in range(len(own)):
            if own[entry]:
                expected = prior[np.int64(classes[first + entry]) if len(others) else entry]
                share = (np.float32(own[entry]) + np.float32(doubt) * expected) * scale
                divergence += _part(share, expected)
                rest -= expected
        if rest > 1e-6:
            divergence += _part(np.float32(left + doubt * rest) * scale, rest)
        out[feature] = max(divergence, 0)
