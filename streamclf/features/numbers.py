"""The encoder of numeric rows: matrices, vectors and LIBSVM files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_matrix

from streamclf.arrays import (
    Array,
    Inputs,
    Rows,
    SparseRows,
    offsets_of,
    unpack_rows,
)
from streamclf.budget import Budget
from streamclf.errors import DataError, expect_only
from streamclf.features.encoder import (
    Arrays,
    Encoder,
    EncoderSpec,
    Fitted,
    Packed,
    Totals,
)
from streamclf.features.numeric.moments import Moments, kernel_ready, pooled
from streamclf.features.numeric.outliers import FEWEST_VALUES, Limits, usual_range
from streamclf.features.numeric.scaling import Scaling, units_of
from streamclf.features.numeric.survey import NumberRows, Survey
from streamclf.features.room import too_wide
from streamclf.options import TextOptions
from streamclf.spaces import FeatureSpace

__all__ = ["NumberEncoder", "NumberRows"]

_SETTLED_ROWS = 10_000  # a running scaling is then known to about 1%, and stays as it is


def _ranks(uses: Array, first: int) -> Array:
    """Numbers from `first` for the columns from `first`, in order of falling use."""
    ranks = np.empty(len(uses) - first, np.uint32)
    ranks[np.argsort(-uses[first:], kind="stable")] = np.arange(first, len(uses))
    return ranks


@dataclass(frozen=True, eq=False)
class NumberEncoder(Encoder):
    """Dense rows become `(x - mean) * factor` if scaled; sparse rows `x * factor`.

    A missing value takes its column's mean in dense rows, and is zero in sparse ones.
    """

    scaling: Scaling
    sparse: bool
    scaled: bool
    precise: bool  # dense rows keep 64 bits where the input has them, for exact distances
    # uint32: each sparse column's place in the encoded rows. With many classes only the first
    # places have a weight for every class, so the commonest columns must come first.
    ranks: Array | None = None
    moments: Moments | None = None  # of all rows so far, if the scaling is to follow further ones
    always_scaled: tuple[int, ...] = ()  # the columns that are, though the others are not

    kind = "numbers"

    @classmethod
    def prepare(cls, inputs: Any, options: TextOptions) -> NumberRows:
        return NumberRows(inputs)

    @classmethod
    def unpack_prepared(cls, arrays: Arrays) -> NumberRows:
        return NumberRows(unpack_rows(arrays))

    @classmethod
    def running(cls, space: FeatureSpace, scaled: bool = True) -> NumberEncoder:
        """One that has seen no rows yet, and whose scaling follows them until it has settled."""
        zeros = np.zeros(space.width or 0)
        return cls(
            Scaling(zeros, zeros), space.sparse, scaled, False, None, Moments.of_zeros(zeros)
        )

    @classmethod
    def fit(cls, totals: Totals, spec: EncoderSpec, earlier: NumberEncoder | None) -> Fitted:
        spec.text.refuse("applies to text, and these are numbers")
        if earlier:
            if spec.rows.scale not in (None, earlier.scaled):
                spec.rows.refuse("was settled by the earlier model, and cannot change", "scale")
            earlier.check(totals.space)
            if not earlier._has_more_to_learn(totals.width):
                return Fitted(earlier)
        if totals.width > spec.most_features:
            dense_classes = 0 if totals.space.sparse or spec.for_distances else spec.classes
            raise too_wide(totals.width, Budget(spec.memory), spec.most_features, dense_classes)
        if not earlier:
            scaled = not spec.for_distances if spec.rows.scale is None else spec.rows.scale
            earlier = cls(
                Scaling(*np.zeros((2, 0))), totals.space.sparse, scaled, spec.for_distances
            )
            earlier = cls.running(totals.space, scaled) if spec.expects_more else earlier
            earlier = replace(earlier, always_scaled=() if scaled else spec.always_scaled)
        return Fitted(earlier._following(Survey.of_corpus(totals, sampled=earlier.scaled)))

    def updated(self, rows: Rows) -> NumberEncoder:
        """Ready for these further training rows. The weights of a model stay as they are."""
        if isinstance(rows, SparseRows):
            width = int(rows.columns.max(initial=0)) + 1
        else:
            width = rows.shape[1]
        if not self._has_more_to_learn(width):
            return self
        return self._following(Survey.of_rows(rows, width))

    def _has_more_to_learn(self, width: int) -> bool:
        if width > self.width:
            return self.sparse  # dense rows of another width are refused as they are encoded
        return self.moments is not None or not self.scaling.factor.all()

    def _following(self, survey: Survey) -> NumberEncoder:
        """Columns that had a scale keep it, unless the scaling is a running one."""
        width = max(self.width, survey.width)
        if width > self.width > 0 and not self.sparse:
            return self  # sparse rows that are too wide for it, as encoding them will tell
        moments, limits = survey.of_width(width, tamed=self.scaled)
        if self.moments is None:
            # A column that was constant has a scale as soon as one row differs from that constant.
            mean = self.scaling.mean
            constants = Moments.of_zeros(np.ones(self.width))
            moments = pooled([moments, constants._replace(mean=mean, least=mean, most=mean)])
            scaling = self.scaling.completed(self._scaling_for(moments, limits))
        else:
            moments, scaling = self._run_on(survey, moments, limits)
        ranks = self.ranks
        if self.sparse and not self.precise:
            known = np.arange(self.width, dtype=np.uint32) if ranks is None else ranks
            ranks = np.append(known, _ranks(moments.nonzero, self.width))
        is_running = self.moments is not None and moments.size.max() < _SETTLED_ROWS
        return replace(self, scaling=scaling, ranks=ranks, moments=moments if is_running else None)

    def _run_on(self, survey: Survey, new: Moments, limits: Limits) -> tuple[Moments, Scaling]:
        """Weights are in standard units, so they stay right as the units become better known."""
        assert self.moments is not None
        width = len(new.size)
        unseen = self.moments.size.max(initial=0) * (np.arange(width) >= self.width)
        before = pooled([self.moments, Moments.of_zeros(unseen)])
        if not self.scaled:
            moments = pooled([before, new])
            return moments, self._scaling_for(moments, limits)
        if survey.rows < FEWEST_VALUES and survey.sample is not None:
            # Too few to show their own outliers, so the rows before them judge.
            tamed = usual_range(before).apply(survey.sample)
            new = Survey.of_rows(tamed, width).of_width(width, tamed=False)[0]
        moments = pooled([before, new])
        seen = pooled([before, survey.of_width(width, tamed=False)[0]])
        moments = moments._replace(least=seen.least, most=seen.most)
        usual, known = usual_range(moments), limits.unknown
        if self.scaling.limits:
            known[: self.width] = np.fmin(known[: self.width], self.scaling.limits.unknown)
        low = np.where(seen.least < usual.low, usual.low, -np.inf)
        high = np.where(seen.most > usual.high, usual.high, np.inf)
        return moments, self._scaling_for(moments, Limits(low, high, known))

    def _scaling_for(self, moments: Moments, limits: Limits) -> Scaling:
        # Training centres the common columns of sparse rows itself, but not of a few at a time.
        centred = not self.sparse or self.moments is None
        units = units_of(moments, centred=centred) if self.scaled else np.ones(len(moments.size))
        if own := list(self.always_scaled):
            units[own] = units_of(moments)[own]
        if self.sparse:  # a constant is not centred away here, and may be serving as the bias
            units = np.where(units > 0, units, moments.magnitude)
        if self.precise:  # a query is far from every row if it differs where they all agree
            units = np.where(units > 0, units, np.maximum(np.abs(moments.mean), 1))
        return Scaling.from_units(moments, units, limits)

    @property
    def width(self) -> int:
        return len(self.scaling.mean)

    def check(self, space: FeatureSpace) -> None:
        if space.kind != self.kind or space.vectoriser is not None:
            raise DataError(f"This model was trained on numbers, but was given {space}.")
        if space.width not in (None, self.width):
            raise DataError(
                f"X has {space.width} features, but streamclf is expecting {self.width} features"
                " as input. Give it the columns that it was trained on, or train a model on these."
            )

    def _encode_sparse(self, rows: SparseRows) -> SparseRows:
        """A column that training never saw is left out, as an unknown word is."""
        kept = (rows.columns < self.width) & (np.abs(rows.values) > 0)
        columns, offsets = rows.columns[kept], offsets_of(kept)[rows.offsets]
        values = self.scaling.apply_to_entries(columns, rows.values[kept])
        return SparseRows(offsets, columns if self.ranks is None else self.ranks[columns], values)

    def encode(self, inputs: Inputs, space: FeatureSpace) -> Rows:
        self.check(space)
        if isinstance(inputs, SparseRows) and self.sparse:
            return self._encode_sparse(inputs)
        if isinstance(inputs, SparseRows):
            if (highest := int(inputs.columns.max(initial=0))) >= self.width:
                raise DataError(
                    f"A row has index {highest}, and this model's {self.width} columns count from"
                    " 0. If the rows count from 1, pass --index-shift -1."
                )
            inputs = inputs.to_scipy(self.width).toarray()
        matrix = kernel_ready(np.asarray(inputs))
        self.check(space._replace(width=matrix.shape[1]))
        if self.sparse:
            return self._encode_sparse(SparseRows.from_scipy(csr_matrix(matrix)))
        exact = self.precise and matrix.dtype == np.float64
        centred = self.scaled or list(self.always_scaled) or False
        return self.scaling.apply(matrix, np.float64 if exact else np.float32, centred=centred)

    def encode_prepared(
        self, prepared: NumberRows, space: FeatureSpace, unnamed: Array | None, exporting: bool
    ) -> tuple[Rows, None]:
        return self.encode(prepared.rows, space), None

    def name_columns(self, columns: Array, input_names: Sequence[str]) -> list[str]:
        columns = columns if self.ranks is None else np.argsort(self.ranks)[columns]
        is_named = len(input_names) == self.width
        return [input_names[column] if is_named else f"[{column}]" for column in columns.tolist()]

    def in_input_order(self, coefficients: Any) -> Any:
        return coefficients if self.ranks is None else coefficients[:, self.ranks]

    def pack(self) -> Packed:
        meta: dict[str, Any] = {
            "sparse": self.sparse,
            "scaled": self.scaled,
            "precise": self.precise,
        }
        arrays = self.scaling.pack()
        if self.scaling.limits:  # so that a release that would ignore them refuses the file
            meta["limited"] = True
        if self.always_scaled:
            meta["always_scaled"] = list(self.always_scaled)
        if self.moments is not None:
            arrays["moments"] = np.array(self.moments[1:])
        return meta, arrays if self.ranks is None else arrays | {"ranks": self.ranks}

    @classmethod
    def unpack(cls, meta: Mapping[str, Any], arrays: Arrays) -> NumberEncoder:
        expect_only(meta, "sparse", "scaled", "precise", "limited", "always_scaled")
        scaling, ranks, moments = Scaling.unpack(arrays), arrays.get("ranks"), None
        mean = scaling.mean
        if "moments" in arrays:
            moments = Moments(np.arange(len(mean)), *arrays["moments"].reshape(6, len(mean)))
        if ranks is not None and not (
            ranks.shape == mean.shape and ranks.dtype == np.uint32 and ranks.max() < len(mean)
        ):
            raise ValueError("the order of the columns does not fit them")
        always = tuple(meta.get("always_scaled", ()))
        if not all(type(column) is int and 0 <= column < len(mean) for column in always):
            raise ValueError("a scaled column does not exist")
        return cls(scaling, meta["sparse"], meta["scaled"], meta["precise"], ranks, moments, always)
