"""What a linear model makes of some rows."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from streamclf.arrays import Rows, SparseRows, offsets_of, owners_of, row_count, to_arrow
from streamclf.kernels.rows import take_rows
from streamclf.models.answers import Answers, Distribution, Question, answer_from, stretches
from streamclf.models.classifier import Explaining

if TYPE_CHECKING:
    from streamclf.models.linear.softmax import Softmax


def _as_sparse(rows: Rows) -> SparseRows:
    if isinstance(rows, SparseRows):
        return rows
    columns = np.tile(np.arange(rows.shape[1]), len(rows))
    return SparseRows(np.arange(len(rows) + 1) * rows.shape[1], columns, rows.ravel())


class LinearEvidence(NamedTuple):
    softmax: Softmax
    rows: Rows

    def _distributions(self) -> Iterator[Distribution]:
        for stretch in stretches(row_count(self.rows), self.softmax.layout.classes):
            own = take_rows(self.rows, stretch)
            probabilities = self.softmax.probabilities(own)
            if isinstance(own, SparseRows):
                informed = own.offsets[1:] > own.offsets[:-1]
            else:
                informed = np.ones(len(own), bool)
            yield Distribution(stretch, probabilities, probabilities, informed)

    def answer(self, question: Question) -> Answers:
        return answer_from(self._distributions(), question)

    def reasons(self, explaining: Explaining) -> dict[str, pa.Array]:
        """The bias, the terms' contributions and the other terms' add up to the label's score."""
        chosen, readable, name_entries, top = explaining
        rows, count = _as_sparse(self.rows), len(chosen)
        owners = owners_of(rows.offsets)
        parts = self.softmax.weights_at(rows.columns, chosen[owners]) * rows.values.astype(float)
        bias = self.softmax.bias[chosen].astype(float)
        order = np.lexsort((-np.abs(parts), owners))
        ranks = np.arange(len(order)) - rows.offsets[owners]
        is_shown = (ranks < (top or len(order))) & readable[owners]
        shown, others = order[is_shown], order[~is_shown]
        fields = [name_entries(rows.columns).take(to_arrow(shown)), to_arrow(parts[shown])]
        terms = pa.StructArray.from_arrays(fields, ["term", "contribution"])
        offsets = offsets_of(np.bincount(owners[shown], minlength=count))
        return {
            "score": to_arrow(bias + np.bincount(owners, parts, count), readable),
            "bias": to_arrow(bias, readable),
            "terms": pa.LargeListArray.from_arrays(to_arrow(offsets), terms),
            "other_terms": to_arrow(np.bincount(owners[others], parts[others], count), readable),
        }
