"""Weights that make room for new features and classes, at a cost that follows what is new."""

from dataclasses import replace

import numpy as np

from streamclf.arrays import Array, SparseRows, owners_of
from streamclf.errors import JobError
from streamclf.features.counts import count_keys
from streamclf.features.growing import Growing
from streamclf.features.room import memory_advice
from streamclf.kernels.descent.losses import Targets
from streamclf.kernels.rows import take_rows
from streamclf.kernels.text.vocabulary import find_missing
from streamclf.models.linear.calibration import Calibration
from streamclf.models.linear.examples import Examples
from streamclf.models.linear.layout import TAIL_CLASSES, Layout, head_size, to_pairs
from streamclf.models.linear.softmax import Softmax
from streamclf.models.linear.track_record import TrackRecord
from streamclf.wording import readable_size

_PAIR_BYTES = 64  # that a weight of the tail takes while the tail is laid out again


def _tail_pairs(rows: SparseRows, targets: Targets, head: int) -> Array:
    """Each use of a tail feature with each of its row's classes."""
    own = take_rows(rows, owners_of(targets.offsets))
    assert isinstance(own, SparseRows)
    classes, in_tail = np.repeat(targets.classes, np.diff(own.offsets)), own.columns >= head
    return to_pairs(own.columns[in_tail], classes[in_tail])


def _best_pairs(uses: Array, layout: Layout, limit: int) -> Array:
    """The commonest of some pairs that their features have places for, ascending."""
    pairs, counts, _ = count_keys(uses.view(np.uint64))
    features = (pairs >> np.uint64(32)).astype(np.int64)
    order = np.argsort(features << 24 | 0xFFFFFF - np.minimum(counts, 0xFFFFFF), kind="stable")
    taken = layout.starts(np.minimum(features + 1, layout.features))
    taken -= layout.starts(np.minimum(features, layout.features))
    ranks = np.arange(len(order)) - np.searchsorted(features, features)
    chosen = order[ranks + taken < TAIL_CLASSES]
    if len(chosen) > limit:
        chosen = chosen[np.argsort(-counts[chosen], kind="stable")[: max(limit, 0)]]
    return pairs[np.sort(chosen)].view(np.int64)


class GrowingWeights:
    """New features go at the end. But a new class, or a new class for a feature of the tail, moves
    every weight. So the tail's wait until they are enough to pay for that.
    """

    def __init__(self, earlier: Softmax) -> None:
        self.softmax = earlier
        self._arrays: list[Growing] = []  # none as long as the weights are another model's
        self._wanted: list[Array] = []  # pairs of the tail that had no weight when they were used
        self._wanted_count = 0

    def _lay_out(self, layout: Layout, numbers: Array, room: int, fresh: float) -> None:
        """Anew, with the pairs that wait. Old class i becomes `numbers[i]`."""
        old = self.softmax.layout
        if old.head < old.features:
            wanted = np.concatenate([np.empty(0, np.int64), *self._wanted])
            wanted = _best_pairs(wanted, old, room // _PAIR_BYTES - len(old.tail_classes))
            wanted = to_pairs(wanted >> 32, numbers[wanted & 0xFFFFFFFF])
            pairs = np.sort(np.append(old.pairs(numbers), wanted))
            layout = Layout.from_pairs(old.features, layout.classes, old.head, pairs)
        self.softmax = own = replace(self.softmax.regrown(layout, numbers, fresh), compact=False)
        self._arrays = [Growing(a) for a in (own.parameters, own.accumulators, *layout[2:])]
        self._wanted, self._wanted_count = [], 0

    def _append(self, features: int, head: int, pairs: Array, fresh: float) -> None:
        """The bias comes after the weights, so it moves along."""
        old, bias = self.softmax.layout, self.softmax.weights.bias.copy()
        parameters, accumulators, offsets, classes = self._arrays
        added = Layout.from_pairs(features, old.classes, max(head, old.features), pairs)
        offsets.extend(added.tail_offsets[1:] + len(classes))
        classes.extend(added.tail_classes)
        layout = Layout(old.classes, head, offsets.values, classes.values)
        parameters.lengthen(layout.size)
        parameters.values[old.weight_count : old.size] = 0
        parameters.values[layout.weight_count :] = bias
        accumulators.lengthen(features + 1)
        accumulators.values[-1] = accumulators.values[old.features]
        accumulators.values[old.features : -1] = fresh
        arrays = {"parameters": parameters.values, "accumulators": accumulators.values}
        self.softmax = replace(self.softmax, layout=layout, **arrays)  # type: ignore[arg-type]

    def _head(self, features: int, classes: int, is_sparse: bool, room: int) -> int:
        old = self.softmax.layout
        head = head_size(features, classes, room) if is_sparse else features
        head = old.head if old.head < old.features else max(min(head, features), old.head)
        if 4 * head * classes > room:
            raise JobError(
                f"The weights for {classes:,} classes would take"
                f" {readable_size(4 * head * classes)}. {memory_advice(4 * head * classes)}"
            )
        return head

    def _note_wanted(self, pairs: Array) -> None:
        """Keep those of some pairs of the tail that have no weight."""
        layout = self.softmax.layout
        missing = np.empty(len(pairs), bool)
        find_missing(pairs, *layout[1:], TAIL_CLASSES, missing)
        self._wanted.append(pairs[missing])
        self._wanted_count += len(self._wanted[-1])

    def fit_to(
        self, shape: tuple[int, int], numbers: Array, examples: Examples, room: int, fresh: float
    ) -> Softmax:
        """Grown to (features, classes) for these examples, where old class i is now `numbers[i]`.

        `room` is in bytes, and `fresh` is the accumulator of a new feature.
        """
        (features, classes), old, rows = shape, self.softmax.layout, examples.rows
        head = self._head(features, classes, isinstance(rows, SparseRows), room)
        if classes > old.classes or not self._arrays:
            self._lay_out(Layout.dense(old.features, classes), numbers, room, fresh)
        pairs = np.empty(0, np.int64)
        if head < features:
            assert isinstance(rows, SparseRows)
            pairs, layout = _tail_pairs(rows, examples.targets, head), self.softmax.layout
            is_new, free = (
                pairs >> 32 >= old.features,
                room // _PAIR_BYTES - len(layout.tail_classes),
            )
            if free > 0:
                self._note_wanted(pairs[~is_new])
            if self._wanted_count > len(layout.tail_classes) // 2 or classes > old.classes:
                self._lay_out(layout, np.arange(classes), room, fresh)
            pairs = _best_pairs(pairs[is_new], layout, free)
        if features > old.features:
            self._append(features, head, pairs, fresh)
        return self.softmax

    def published(self, calibration: Calibration, record: TrackRecord | None) -> Softmax:
        """For other threads to score with. It has a bias of its own, since this one will move."""
        softmax = replace(self.softmax, calibration=calibration, record=record)
        weights = self.softmax.weights
        vars(softmax)["weights"] = weights._replace(bias=weights.bias.copy())
        return softmax
