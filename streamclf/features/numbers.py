"""Numeric rows: the statistics that scaling needs, and the scaling itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from streamclf.arrays import (
    Array,
    Inputs,
    Rows,
    SparseRows,
    offsets_of,
    pack_rows,
    read_only,
    row_count,
    unpack_rows,
)
from streamclf.errors import DataError, expect_only
from streamclf.features.encoder import (
    Arrays,
    Encoder,
    EncoderSpec,
    Fitted,
    Packed,
    Totals,
)
from streamclf.kernels import numbers as kernels
from streamclf.kernels.hashing import fingerprint_rows
from streamclf.kernels.rows import take_rows
from streamclf.options import TextOptions
from streamclf.spaces import FeatureSpace


class Moments(NamedTuple):
    """For some columns: values that are not missing, their mean, and their squared deviations."""

    columns: Array
    size: Array
    mean: Array
    deviation: Array

    @classmethod
    def of(cls, rows: Rows) -> "Moments":
        """Of sparse rows, only the stored values are counted."""
        if isinstance(rows, SparseRows):
            known = ~np.isnan(rows.values)
            ones = np.ones(np.count_nonzero(known))
            return pooled([cls(rows.columns[known], ones, rows.values[known], 0 * ones)])
        moments = cls(np.arange(rows.shape[1]), *np.zeros((3, rows.shape[1])))
        kernels.column_moments(_kernel_ready(rows), *moments[1:])
        return moments


def pooled(parts: Sequence[Moments]) -> Moments:
    """From deviations and not raw squares, which lose a small spread among large values."""
    whole = Moments(*map(np.concatenate, zip(*parts, strict=True)))
    columns, owners = np.unique(whole.columns, return_inverse=True)
    size = np.bincount(owners, whole.size)
    mean = np.bincount(owners, whole.size * whole.mean) / np.maximum(size, 1)
    between = whole.size * (whole.mean - mean[owners]) ** 2
    return Moments(columns, size, mean, np.bincount(owners, whole.deviation + between))


def _measure(prepared: "NumberRows") -> Arrays:
    return Moments.of(prepared.rows)._asdict()


def _pool(parts: Sequence[Arrays]) -> Arrays:
    return pooled([Moments(**part) for part in parts])._asdict()


class NumberRows(NamedTuple):
    """Numbers wait for pass 2 as they came."""

    rows: Rows

    @property
    def entries(self) -> int:
        return len(self.rows.columns) if isinstance(self.rows, SparseRows) else self.rows.size

    def take(self, rows: Array) -> "NumberRows":
        return NumberRows(take_rows(self.rows, rows))

    def row_prints(self) -> Array:
        rows = self.rows
        if isinstance(rows, SparseRows):
            offsets, items = rows.offsets, rows.values.view(np.uint32) ^ rows.columns
        else:
            offsets = np.arange(len(rows) + 1) * rows.shape[1]
            items = np.array(rows, np.float32, order="C").view(np.uint32).ravel()
        prints = np.empty(len(offsets) - 1, np.uint64)
        fingerprint_rows(offsets, items, np.empty(0, np.uint64), prints)
        return prints

    def pack(self) -> Arrays:
        return pack_rows(self.rows)


def _kernel_ready(matrix: Array) -> Array:
    """Read-only, in rows, and of a type that the kernels are compiled for."""
    kind = matrix.dtype if matrix.dtype in (np.uint8, np.float32) else np.float64
    return read_only(np.require(matrix, kind, ["C", "A"]))


def _scaling(moments: Moments, totals: Totals, scaled: bool) -> tuple[Array, Array]:
    """Each column's mean and factor."""
    if totals.space.sparse:
        zeros = np.zeros(len(moments.columns))
        unstored = Moments(moments.columns, totals.rows - moments.size, zeros, zeros)
        moments = pooled([moments, unstored])
    spread = np.sqrt(moments.deviation / np.maximum(moments.size, 1))
    varies = scaled & (spread > 1e-12 * np.abs(moments.mean))
    mean, factor = np.zeros(totals.width), np.ones(totals.width)
    mean[moments.columns] = moments.mean
    factor[moments.columns[varies]] = (1 / spread[varies]).astype(np.float32)
    return mean, factor


def _ranks(moments: Moments, first: int, width: int) -> Array:
    """Numbers from `first` for the columns from `first`, in order of falling use."""
    uses = np.zeros(width)
    uses[moments.columns] = moments.size
    ranks = np.empty(width - first, np.uint32)
    ranks[np.argsort(-uses[first:], kind="stable")] = np.arange(first, width)
    return ranks


@dataclass(frozen=True, eq=False)
class NumberEncoder(Encoder):
    """Dense rows become `(x - mean) * factor` if scaled; sparse rows `x * factor`.

    A missing value takes its column's mean in dense rows, and is zero in sparse ones.
    """

    mean: Array  # float64
    factor: Array  # float64
    sparse: bool
    scaled: bool
    precise: bool  # dense rows keep 64 bits where the input has them, for exact distances
    # uint32: each sparse column's place in the encoded rows. With many classes only the first
    # places have a weight for every class, so the commonest columns must come first.
    ranks: Array | None = None

    kind = "numbers"

    @classmethod
    def prepare(cls, inputs: Any, options: TextOptions) -> NumberRows:
        return NumberRows(inputs)

    @classmethod
    def unpack_prepared(cls, arrays: Arrays) -> NumberRows:
        return NumberRows(unpack_rows(arrays))

    @classmethod
    def fit(cls, totals: Totals, spec: EncoderSpec, earlier: "NumberEncoder | None") -> Fitted:
        spec.text.refuse("applies to text, and these are numbers")
        scaled = not spec.for_distances if spec.rows.scale is None else spec.rows.scale
        if earlier:
            if spec.rows.scale not in (None, earlier.scaled):
                spec.rows.refuse("was settled by the earlier model, and cannot change", "scale")
            earlier.check(totals.space)
            if totals.width <= earlier.width or not earlier.sparse:
                return Fitted(earlier)
        if totals.width > spec.most_features:
            message = f"Rows of {totals.width:,} columns need a model too large for --memory."
            raise DataError(message)
        moments = Moments(**totals.summary(_measure, _pool))
        if earlier:
            return Fitted(earlier._widened(moments, totals))
        sparse = totals.space.sparse
        ranks = _ranks(moments, 0, totals.width) if sparse and not spec.for_distances else None
        scaling = _scaling(moments, totals, scaled)
        return Fitted(cls(*scaling, sparse, scaled, spec.for_distances, ranks))

    def _widened(self, moments: Moments, totals: Totals) -> "NumberEncoder":
        mean, factor = _scaling(moments, totals, self.scaled)
        mean[: self.width], factor[: self.width] = self.mean, self.factor
        known = np.arange(self.width, dtype=np.uint32) if self.ranks is None else self.ranks
        ranks = np.append(known, _ranks(moments, self.width, totals.width))
        return replace(self, mean=mean, factor=factor, ranks=ranks)

    @property
    def width(self) -> int:
        return len(self.mean)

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
        values = (rows.values[kept] * self.factor[columns]).astype(np.float32)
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
        matrix = _kernel_ready(np.asarray(inputs))
        self.check(space._replace(width=matrix.shape[1]))
        if self.sparse:
            from scipy.sparse import csr_matrix

            return self._encode_sparse(SparseRows.from_scipy(csr_matrix(matrix)))
        exact = self.precise and matrix.dtype == np.float64
        rows = np.empty((row_count(matrix), self.width), np.float64 if exact else np.float32)
        centre = self.mean if self.scaled else np.zeros_like(self.mean)
        kernels.standardise(matrix, self.mean, centre, self.factor, rows)
        return rows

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
        meta = {"sparse": self.sparse, "scaled": self.scaled, "precise": self.precise}
        arrays = {"mean": self.mean, "factor": self.factor}
        return meta, arrays if self.ranks is None else arrays | {"ranks": self.ranks}

    @classmethod
    def unpack(cls, meta: Mapping[str, Any], arrays: Arrays) -> "NumberEncoder":
        expect_only(meta, "sparse", "scaled", "precise")
        mean, factor, ranks = arrays["mean"], arrays["factor"], arrays.get("ranks")
        if mean.shape != factor.shape:
            raise ValueError("the scaling has the wrong width")
        if ranks is not None and not (
            ranks.shape == mean.shape and ranks.dtype == np.uint32 and ranks.max() < len(mean)
        ):
            raise ValueError("the order of the columns does not fit them")
        return cls(mean, factor, meta["sparse"], meta["scaled"], meta["precise"], ranks)
