"""Numeric rows: the statistics that scaling needs, and the scaling itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamclf.arrays import (
    Array,
    Inputs,
    Rows,
    SparseRows,
    Strings,
    offsets_of,
    read_only,
    row_count,
)
from streamclf.errors import DataError
from streamclf.kernels import numbers as kernels
from streamclf.kernels.hashing import fingerprint_rows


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


def row_prints(rows: Rows) -> Array:
    """A fingerprint of each row's values."""
    if isinstance(rows, SparseRows):
        offsets, items = rows.offsets, rows.values.view(np.uint32) ^ rows.columns
    else:
        offsets = np.arange(len(rows) + 1) * rows.shape[1]
        items = np.array(rows, np.float32, order="C").view(np.uint32).ravel()
    prints = np.empty(len(offsets) - 1, np.uint64)
    fingerprint_rows(offsets, items, np.empty(0, np.uint64), prints)
    return prints


def _kernel_ready(matrix: Array) -> Array:
    """Read-only, in rows, and of a type that the kernels are compiled for."""
    kind = matrix.dtype if matrix.dtype in (np.uint8, np.float32) else np.float64
    return read_only(np.require(matrix, kind, ["C", "A"]))


@dataclass(frozen=True, eq=False)
class NumberEncoder:
    """Dense rows become `(x - mean) * factor` if scaled; sparse rows `x * factor`.

    A missing value takes its column's mean in dense rows, and is zero in sparse ones.
    """

    mean: Array  # float64
    factor: Array  # float64
    sparse: bool
    scaled: bool
    precise: bool  # dense rows keep 64 bits where the input has them, for exact distances

    @classmethod
    def fit(
        cls, moments: Moments, rows: int, width: int, *, sparse: bool, scaled: bool, precise: bool
    ) -> "NumberEncoder":
        if sparse:
            zeros = np.zeros(len(moments.columns))
            moments = pooled([moments, Moments(moments.columns, rows - moments.size, zeros, zeros)])
        spread = np.sqrt(moments.deviation / np.maximum(moments.size, 1))
        varies = scaled & (spread > 1e-12 * np.abs(moments.mean))
        mean, factor = np.zeros(width), np.ones(width)
        mean[moments.columns] = moments.mean
        factor[moments.columns[varies]] = (1 / spread[varies]).astype(np.float32)
        return cls(mean, factor, sparse, scaled, precise)

    @property
    def width(self) -> int:
        return len(self.mean)

    def check_width(self, width: int | None) -> None:
        if width not in (None, self.width):
            message = f"X has {width} features, but streamclf is expecting {self.width} features"
            raise DataError(f"{message} as input.")

    def _encode_sparse(self, rows: SparseRows) -> SparseRows:
        """A column that training never saw is left out, as an unknown word is."""
        kept = (rows.columns < self.width) & (np.abs(rows.values) > 0)
        columns, offsets = rows.columns[kept], offsets_of(kept)[rows.offsets]
        return SparseRows(
            offsets, columns, (rows.values[kept] * self.factor[columns]).astype(np.float32)
        )

    def encode(self, inputs: Inputs) -> Rows:
        if isinstance(inputs, Strings):
            raise DataError("This model was trained on numbers, but was given text.")
        if isinstance(inputs, SparseRows) and self.sparse:
            return self._encode_sparse(inputs)
        if isinstance(inputs, SparseRows):
            self.check_width(max(int(inputs.columns.max(initial=0)) + 1, self.width))
            inputs = inputs.to_scipy(self.width).toarray()
        matrix = _kernel_ready(np.asarray(inputs))
        self.check_width(matrix.shape[1])
        if self.sparse:
            from scipy.sparse import csr_matrix

            return self._encode_sparse(SparseRows.from_scipy(csr_matrix(matrix)))
        exact = self.precise and matrix.dtype == np.float64
        rows = np.empty((row_count(matrix), self.width), np.float64 if exact else np.float32)
        kernels.standardise(matrix, self.mean, self.mean * self.scaled, self.factor, rows)
        return rows

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        meta = {
            "kind": "numbers",
            "sparse": self.sparse,
            "scaled": self.scaled,
            "precise": self.precise,
        }
        return meta, {"mean": self.mean, "factor": self.factor}

    @classmethod
    def unpack(cls, meta: Mapping[str, Any], arrays: Mapping[str, Array]) -> "NumberEncoder":
        if arrays["mean"].shape != arrays["factor"].shape:
            raise ValueError("the scaling has the wrong width")
        return cls(
            arrays["mean"], arrays["factor"], meta["sparse"], meta["scaled"], meta["precise"]
        )
