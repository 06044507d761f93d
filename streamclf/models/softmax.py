"""A trained linear classifier."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from streamclf.arrays import Array, Rows, SparseRows, offsets_of, owners_of, row_count
from streamclf.kernels import linear
from streamclf.kernels.rows import take_rows
from streamclf.models.answers import Answer, slices
from streamclf.models.calibration import Calibration
from streamclf.models.layout import Layout

_LARGEST_SCORE = np.float32(1e30)


@dataclass(frozen=True, eq=False)
class Softmax:
    """p = softmax(Wx + b), or a sigmoid for each class if `independent`; then calibrated."""

    layout: Layout
    parameters: Array  # float32 [layout.size]
    accumulators: Array  # float32 [features + 1]: AdaGrad's state, so that training can go on
    independent: bool = False
    calibration: Calibration = field(default_factory=Calibration)
    compact: bool = False  # stored with 16-bit weights

    @cached_property
    def weights(self) -> linear.Weights:
        return self.layout.view(self.parameters)

    @property
    def bias(self) -> Array:
        return self.weights.bias[: self.layout.classes]

    def scores(self, rows: Rows) -> Array:
        """Wx + b, as [rows, classes padded to whole vectors]."""
        scores = np.zeros((row_count(rows), len(self.weights.bias)), np.float32)
        if isinstance(rows, SparseRows):
            linear.score_rows(rows, self.weights, scores)
            return scores
        # In float64, so that the result does not depend on which rows BLAS is given together.
        products = rows.astype(np.float64) @ self.layout.matrix(self.parameters) + self.bias
        scores[:, : self.layout.classes] = np.nan_to_num(products).clip(
            -_LARGEST_SCORE, _LARGEST_SCORE
        )
        return scores

    def answers(self, rows: Rows) -> Iterator[Answer]:
        for stretch in slices(row_count(rows), self.layout.classes):
            own = take_rows(rows, stretch)
            probabilities = self.calibration.probabilities(
                self.scores(own), self.layout.classes, self.independent
            )
            if isinstance(own, SparseRows):
                informed = own.offsets[1:] > own.offsets[:-1]
            else:
                informed = np.ones(len(own), bool)
            yield Answer(stretch, probabilities, probabilities, informed)

    @cached_property
    def _tail_pairs(self) -> Array:
        return self.layout.pairs()

    def weights_at(self, features: Array, classes: Array) -> Array:
        """For each pair of a feature and a class; 0 where the layout has no such weight."""
        layout, features = self.layout, features.astype(np.int64)
        places = features * layout.classes + classes
        exists = features < layout.head
        if len(self._tail_pairs):
            pairs = (features << 16 | classes)[~exists]
            entries = np.searchsorted(self._tail_pairs, pairs).clip(max=len(self._tail_pairs) - 1)
            places[~exists] = layout.head * layout.classes + entries
            exists[~exists] = self._tail_pairs[entries] == pairs
        return self.parameters[places * exists] * exists

    def coefficients(self) -> Any:
        """[classes, features]: an array, or a SciPy matrix if the layout has a tail."""
        layout, head = self.layout, self.layout.matrix(self.parameters)
        if layout.head == layout.features:
            return head.T
        from scipy import sparse

        values = self.parameters[head.size : layout.weight_count]
        entries = values, layout.tail_classes, layout.tail_offsets
        tail = sparse.csr_matrix(entries, shape=(layout.features - layout.head, layout.classes))
        return sparse.vstack([sparse.csr_matrix(head), tail]).T.tocsr()

    def regrown(self, layout: Layout, class_numbers: Array, fresh_accumulator: float) -> "Softmax":
        """The same function in a larger layout, where old class i has become `class_numbers[i]`."""
        old, parameters = self.layout, layout.zeros()
        layout.matrix(parameters)[: old.head, class_numbers] = old.matrix(self.parameters)
        pairs = old.pairs() >> 16 << 16 | class_numbers[old.tail_classes]
        places = layout.head * layout.classes + np.searchsorted(layout.pairs(), pairs)
        parameters[places] = self.parameters[old.head * old.classes : old.weight_count]
        parameters[layout.weight_count + class_numbers] = self.bias
        accumulators = np.full(layout.features + 1, fresh_accumulator, np.float32)
        accumulators[: old.features] = self.accumulators[:-1]
        accumulators[-1] = self.accumulators[-1]
        return replace(self, layout=layout, parameters=parameters, accumulators=accumulators)

    def squared_weights(self) -> Array:
        """Summed for each feature."""
        layout, matrix = self.layout, self.layout.matrix(self.parameters)
        tail = self.parameters[matrix.size : layout.weight_count] ** 2
        in_tail = np.bincount(owners_of(layout.tail_offsets), tail, layout.features - layout.head)
        return np.append(np.einsum("ij,ij->i", matrix, matrix), in_tail)

    def compacted(self, features: Array, factor: float) -> "Softmax":
        """With only the given ascending features, their weights times `factor` and in 16 bits."""
        kept = np.zeros(self.layout.features + 1, bool)
        kept[features] = kept[-1] = True
        lengths = np.diff(self.layout.starts(np.arange(len(kept) + 1)))
        layout = self.layout.keep(features)
        parameters = layout.zeros()
        parameters[:] = self.parameters[np.repeat(kept, lengths)]
        parameters[: layout.weight_count] *= factor
        parameters[:] = _halved(parameters)
        accumulators = _halved(self.accumulators[kept])
        accumulators = accumulators.astype(np.float32)
        return replace(
            self, layout=layout, parameters=parameters, accumulators=accumulators, compact=True
        )

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        meta = {
            "kind": "softmax",
            "classes": self.layout.classes,
            "head": self.layout.head,
            "independent": self.independent,
            "calibration": self.calibration._asdict(),
        }
        kind = np.float16 if self.compact else np.float32
        return meta, {
            "parameters": self.parameters.astype(kind, copy=False),
            "accumulators": self.accumulators.astype(kind, copy=False),
            "tail_lengths": np.diff(self.layout.tail_offsets).astype(np.uint16),
            "tail_classes": self.layout.tail_classes,
        }

    @classmethod
    def unpack(cls, meta: Mapping[str, Any], arrays: Mapping[str, Array]) -> "Softmax":
        tail_classes = arrays["tail_classes"].astype(np.uint16, copy=False)
        tail = offsets_of(arrays["tail_lengths"]), tail_classes
        layout = Layout(int(meta["classes"]), int(meta["head"]), *tail)
        stored = arrays["parameters"]
        # Kernels check no bounds, so a file must not be able to send them astray.
        if (
            layout.head < 0
            or arrays["tail_lengths"].dtype != np.uint16
            or stored.shape != (layout.size,)
            or arrays["accumulators"].shape != (layout.features + 1,)
            or layout.tail_classes.shape != (layout.tail_offsets[-1],)
            or layout.tail_classes.max(initial=0) >= layout.classes
        ):
            raise ValueError("the weights do not fit their layout")
        calibration = Calibration(
            **{name: float(value) for name, value in meta["calibration"].items()}
        )
        parameters = stored.astype(np.float32, copy=False)
        accumulators = arrays["accumulators"].astype(np.float32)
        compact = stored.dtype == np.float16
        return cls(layout, parameters, accumulators, meta["independent"], calibration, compact)


def _halved(values: Array) -> Array:
    largest = np.finfo(np.float16).max
    return values.clip(-largest, largest).astype(np.float16)
