"""How much each term says about the class. The counts are laid out as the weights are."""

import numpy as np

from streamclf.arrays import Array, SparseRows
from streamclf.kernels.jit import kernel, step
from streamclf.kernels.linear import ENTRIES_AHEAD, Weights, place_of, prefetch_weights, tail_of
from streamclf.kernels.losses import Targets


@kernel
def count_classes(rows: SparseRows, targets: Targets, counts: Weights, others: Array) -> None:
    """`others` [tail features] counts the rows whose class a feature has no place for."""
    columns, last = rows.columns, len(rows.columns) - 1
    for row in range(len(rows.offsets) - 1):
        for label in targets.classes[targets.offsets[row] : targets.offsets[row + 1]]:
            for at in range(rows.offsets[row], rows.offsets[row + 1]):
                prefetch_weights(counts, np.int64(columns[min(at + ENTRIES_AHEAD, last)]))
                feature = np.int64(columns[np.uint64(at)])
                if feature < counts.head:
                    counts.values[np.uint64(feature * counts.classes + label)] += 1
                    continue
                classes, own = tail_of(counts, feature)
                place = place_of(classes, label)
                if len(classes) and classes[place] == label:
                    own[place] += 1
                else:
                    others[feature - counts.head] += 1


@step
def _part(share: float, prior: float) -> float:
    return share * np.log(share / prior)


@kernel
def divergences(
    counts: Weights, others: Array, prior: Array, doubt: float, first: int, out: Array
) -> None:
    """KL(p ‖ prior) of the features from `first`, where p = (counts + doubt · prior) / its sum.

    The classes without a count are taken together, since they all share one ratio to the prior.
    """
    for feature in range(first, first + len(out)):
        in_head, left = feature < counts.head, 0
        if in_head:
            classes, own = counts.tail_classes, counts.values[feature * counts.classes :]
            own = own[: counts.classes]
        else:
            (classes, own), left = tail_of(counts, feature), others[feature - counts.head]
        scale = np.float32(1 / (own.sum() + left + doubt))
        divergence, rest = np.float32(0), np.float32(1)
        for entry in range(len(own)):
            if own[entry]:
                expected = prior[entry if in_head else np.int64(classes[entry])]
                share = (np.float32(own[entry]) + np.float32(doubt) * expected) * scale
                divergence += _part(share, expected)
                rest -= expected
        if rest > 1e-6:
            divergence += _part(np.float32(left + doubt * rest) * scale, rest)
        out[feature - first] = max(divergence, 0)
