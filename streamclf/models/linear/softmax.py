"""A trained linear classifier."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
lazy from scipy import sparse

from streamclf.arrays import Array, Rows, SparseRows, offsets_of, owners_of, row_count
from streamclf.errors import UnknownContentError, expect_only
from streamclf.features.encoder import Arrays
from streamclf.kernels.descent import linear
from streamclf.kernels.descent.candidates import Priors
from streamclf.models.classes import Classes
from streamclf.models.classifier import StoredArrays
from streamclf.models.linear.calibration import UNCALIBRATED, Calibration
from streamclf.models.linear.evidence import LinearEvidence
from streamclf.models.linear.layout import SHORTLIST, Layout, class_type, halved, to_pairs
from streamclf.models.linear.losses import LOSSES, Loss
from streamclf.models.linear.shortlists import ShortlistEvidence, priors_of
from streamclf.models.linear.track_record import TrackRecord

_LARGEST_SCORE = np.float32(1e30)


@dataclass(frozen=True, eq=False)
class Softmax:
    """Scores Wx + b, which its loss and its calibration turn into probabilities."""

    layout: Layout
    parameters: Array  # float32 [layout.size]
    accumulators: Array  # float32 [features + 1]: AdaGrad's state, so that training can go on
    loss: Loss
    calibration: Calibration = UNCALIBRATED
    compact: bool = False  # stored with 16-bit weights
    record: TrackRecord | None = None  # of `partial_fit`, which may supersede the calibration
    class_totals: Array | None = None  # of the row weights in a shortlist's bias, for an update

    kind: ClassVar[str] = "softmax"
    file = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.layout.features, self.layout.classes

    @property
    def resident_bytes(self) -> int:
        return self.parameters.nbytes

    @cached_property
    def weights(self) -> linear.Weights:
        return self.layout.view(self.parameters)

    @property
    def bias(self) -> Array:
        return self.weights.bias[: self.layout.classes]

    @property
    def current_calibration(self) -> Calibration:
        judged = self.record and self.record.judged
        return judged.calibration if judged else self.calibration

    @cached_property
    def priors(self) -> Priors:
        """For shortlists, whose bias never moves."""
        return priors_of(self.bias)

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

    def probabilities(self, rows: Rows) -> Array:
        calibration = self.current_calibration
        return self.loss.probabilities(self.scores(rows), self.layout.classes, calibration)

    def examine(self, rows: Rows, settings: None = None) -> LinearEvidence:
        return (ShortlistEvidence if self.loss.shortlists else LinearEvidence)(self, rows)

    @cached_property
    def _tail_pairs(self) -> Array:
        return self.layout.pairs()

    def weights_at(self, features: Array, classes: Array) -> Array:
        """For each pair of a feature and a class; 0 where the layout has no such weight."""
        layout, features = self.layout, features.astype(np.int64)
        places = features * layout.classes + classes
        exists = features < layout.head
        if len(self._tail_pairs):
            pairs = to_pairs(features, classes)[~exists]
            entries = np.searchsorted(self._tail_pairs, pairs).clip(max=len(self._tail_pairs) - 1)
            places[~exists] = layout.head * layout.classes + entries
            exists[~exists] = self._tail_pairs[entries] == pairs
        return np.where(exists, self.parameters[np.where(exists, places, 0)], 0)

    def coefficients(self) -> Any:
        """[classes, features]: an array, or a SciPy matrix if the layout has a tail."""
        layout, head = self.layout, self.layout.matrix(self.parameters)
        if layout.head == layout.features:
            return head.T
        values = self.parameters[head.size : layout.weight_count]
        entries = values, layout.tail_classes, layout.tail_offsets
        tail = sparse.csr_matrix(entries, shape=(layout.features - layout.head, layout.classes))
        return sparse.vstack([sparse.csr_matrix(head), tail]).T.tocsr()

    def strongest_features(self, count: int) -> list[tuple[Array, Array]]:
        coefficients = self.coefficients()
        if isinstance(coefficients, np.ndarray):
            return [_largest(row, count) for row in coefficients]
        # SciPy takes too long to hand out a million rows one by one.
        cuts = coefficients.indptr[1:-1]
        rows = (np.split(own, cuts) for own in (coefficients.indices, coefficients.data))
        return [_largest(values, count, columns) for columns, values in zip(*rows, strict=True)]

    def regrown(self, layout: Layout, class_numbers: Array, fresh_accumulator: float) -> Softmax:
        """The same function in a larger layout, where old class i has become `class_numbers[i]`."""
        old, parameters = self.layout, layout.zeros()
        layout.matrix(parameters)[: old.head, class_numbers] = old.matrix(self.parameters)
        pairs = old.pairs(class_numbers)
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

    def compacted(self, features: Array, factor: float) -> Softmax:
        """With only the given ascending features, their weights times `factor` and in 16 bits."""
        kept = np.zeros(self.layout.features + 1, bool)
        kept[features] = kept[-1] = True
        lengths = np.diff(self.layout.starts(np.arange(len(kept) + 1)))
        layout = self.layout.keep(features)
        parameters = layout.zeros()
        parameters[:] = self.parameters[np.repeat(kept, lengths)]
        parameters[: layout.weight_count] *= factor
        parameters[:] = halved(parameters)
        accumulators = halved(self.accumulators[kept])
        accumulators = accumulators.astype(np.float32)
        return replace(
            self,
            layout=layout,
            parameters=parameters,
            accumulators=accumulators,
            compact=True,
            class_totals=None,
        )

    def pack(self) -> tuple[dict[str, Any], Iterator[Arrays]]:
        meta = {
            "classes": self.layout.classes,
            "head": self.layout.head,
            "loss": self.loss.kind,
            "calibration": self.current_calibration._asdict(),
        }
        kind = np.float16 if self.compact else np.float32
        arrays = {
            "parameters": self.parameters.astype(kind, copy=False),
            "accumulators": self.accumulators.astype(kind, copy=False),
            "tail_lengths": np.diff(self.layout.tail_offsets).astype(np.uint16),
            "tail_classes": self.layout.tail_classes,
        }
        if self.class_totals is not None:
            arrays["class_totals"] = self.class_totals
        if self.record:
            arrays |= {f"record/{name}": array for name, array in self.record.pack().items()}
        return meta, iter([arrays])

    @classmethod
    def unpack(cls, meta: Mapping[str, Any], file: StoredArrays, classes: Classes) -> Softmax:
        expect_only(meta, "classes", "head", "loss", "calibration")
        expect_only(meta["calibration"], *Calibration._fields)
        if meta["loss"] not in LOSSES:
            raise UnknownContentError(f"the loss {meta['loss']!r}")
        arrays, count = file.read("classifier/"), int(meta["classes"])
        tail_classes = arrays["tail_classes"].astype(class_type(count), copy=False)
        layout = Layout(count, int(meta["head"]), offsets_of(arrays["tail_lengths"]), tail_classes)
        stored, totals = arrays["parameters"], arrays.get("class_totals")
        # Kernels check no bounds, so a file must not be able to send them astray.
        if (
            layout.head < 0
            or (LOSSES[meta["loss"]].shortlists and (layout.head or count < SHORTLIST))
            or arrays["tail_lengths"].dtype != np.uint16
            or stored.shape != (layout.size,)
            or arrays["accumulators"].shape != (layout.features + 1,)
            or layout.tail_classes.shape != (layout.tail_offsets[-1],)
            or (totals is not None and totals.shape != (count,))
            or layout.tail_classes.max(initial=0) >= layout.classes
        ):
            raise ValueError("the weights do not fit their layout")
        calibration = Calibration(
            **{name: float(value) for name, value in meta["calibration"].items()}
        )
        parameters = stored.astype(np.float32, copy=False)
        accumulators = arrays["accumulators"].astype(np.float32)
        compact, loss = stored.dtype == np.float16, LOSSES[meta["loss"]]
        own = {n.removeprefix("record/"): a for n, a in arrays.items() if n.startswith("record/")}
        record = TrackRecord.unpack(own, loss, count) if own else None
        return cls(layout, parameters, accumulators, loss, calibration, compact, record, totals)


def _largest(values: Array, count: int, columns: Array | None = None) -> tuple[Array, Array]:
    """The columns and values of a row's largest positive entries."""
    best = np.flatnonzero(values > 0)
    if len(best) > count:
        best = best[np.argpartition(-values[best], count)[:count]]
    best = best[np.argsort(-values[best], kind="stable")]
    return best if columns is None else columns[best], values[best]
