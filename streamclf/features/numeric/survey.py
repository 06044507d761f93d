"""Numeric rows between the two passes, and what is measured of them there."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, Rows, SparseRows, offsets_of, owners_of, pack_rows, row_count
from streamclf.features.encoder import Arrays, Totals
from streamclf.features.numeric.moments import Moments, kernel_ready, pooled
from streamclf.features.numeric.outliers import Limits
from streamclf.features.numeric.scaling import without_outliers
from streamclf.features.randomness import is_among
from streamclf.kernels import numbers as kernels
from streamclf.kernels.hashing import GOLDEN, fingerprint_rows
from streamclf.kernels.rows import take_rows

# Outliers are looked for in a sample of so many values, within these numbers of rows.
_SAMPLE_VALUES, _FEWEST_ROWS, _MOST_ROWS = 1 << 18, 256, 4096
_SPARSE_COLUMNS = 512  # only the commonest have enough values in a sample
_MOST_COPIES = 4  # of one row in the sample, which they would otherwise flood
_SAMPLE_SEED = 3 << 32  # unrelated to the choice of held-out rows


class NumberRows(NamedTuple):
    """Numbers wait for pass 2 as they came."""

    rows: Rows

    @property
    def entries(self) -> int:
        return len(self.rows.columns) if isinstance(self.rows, SparseRows) else self.rows.size

    def take(self, rows: Array) -> NumberRows:
        return NumberRows(take_rows(self.rows, rows))

    def row_prints(self) -> Array:
        rows, prints = self.rows, np.empty(row_count(self.rows), np.uint64)
        if isinstance(rows, SparseRows):
            items = rows.values.view(np.uint32) ^ rows.columns
            fingerprint_rows(rows.offsets, items, np.empty(0, np.uint64), prints)
        else:
            powers = GOLDEN ** np.arange(rows.shape[1], dtype=np.uint64)[::-1]
            kernels.fingerprint_matrix(kernel_ready(rows), powers, prints)
        return prints

    def pack(self) -> Arrays:
        return pack_rows(self.rows)


def _sample_arrays(rows: Rows, prints: Array) -> dict[str, Array]:
    """In the order of their fingerprints, which is the same however the rows were divided."""
    order = np.argsort(prints, kind="stable")
    copy_numbers = np.arange(len(order)) - np.searchsorted(prints[order], prints[order])
    order = order[copy_numbers < _MOST_COPIES]
    rows, arrays = take_rows(rows, order), {"prints": prints[order]}
    if not isinstance(rows, SparseRows):
        return arrays | {"matrix": rows}
    return arrays | {
        "lengths": np.diff(rows.offsets),
        "places": rows.columns,
        "values": rows.values,
    }


def _sample_rows(arrays: Arrays) -> Rows:
    if "matrix" in arrays:
        return arrays["matrix"]
    return SparseRows(offsets_of(arrays["lengths"]), arrays["places"], arrays["values"])


def _measure(share: float, block: NumberRows) -> Arrays:
    arrays = Moments.of(block.rows)._asdict()
    if not share:
        return arrays
    prints = block.row_prints()
    chosen = np.flatnonzero(is_among(prints, share, _SAMPLE_SEED))
    return arrays | _sample_arrays(block.take(chosen).rows, prints[chosen])


def _moments(arrays: Arrays) -> Moments:
    return Moments(*(arrays[name] for name in Moments._fields))


def _pool(parts: Sequence[Arrays]) -> Arrays:
    arrays = pooled([_moments(part) for part in parts])._asdict()
    if "prints" not in parts[0]:
        return arrays
    joined = {
        name: np.concatenate([part[name] for part in parts]) for name in {*parts[0]} - {*arrays}
    }
    return arrays | _sample_arrays(_sample_rows(joined), joined["prints"])


class Survey(NamedTuple):
    """The moments of some rows, and a sample of them that was chosen by content."""

    rows: int
    width: int
    sparse: bool
    moments: Moments
    sample: Rows | None

    @classmethod
    def of_corpus(cls, totals: Totals, *, sampled: bool) -> Survey:
        wanted = _SAMPLE_VALUES * totals.rows // max(totals.entries, 1)
        share = sampled * min(max(wanted, _FEWEST_ROWS), _MOST_ROWS) / totals.rows
        found = totals.summary(partial(_measure, share), _pool)
        sample = _sample_rows(found) if sampled else None
        return cls(totals.rows, totals.width, totals.space.sparse, _moments(found), sample)

    @classmethod
    def of_rows(cls, rows: Rows, width: int) -> Survey:
        count = row_count(rows)
        sample = take_rows(rows, np.arange(0, count, count // _MOST_ROWS + 1))
        return cls(count, width, isinstance(rows, SparseRows), Moments.of(rows), sample)

    def of_width(self, width: int, *, tamed: bool) -> tuple[Moments, Limits]:
        """For every column. If `tamed`, outliers get limits, and do not count in the moments."""
        moments = self.moments.with_zeros(self.rows, width) if self.sparse else self.moments
        if not tamed or self.sample is None:
            return moments, Limits.none(width)
        if not isinstance(self.sample, SparseRows):
            return without_outliers(moments, self.sample.astype(float), np.arange(width))
        columns = np.argsort(-moments.nonzero, kind="stable")[:_SPARSE_COLUMNS]
        _, places, values = self.sample
        is_indicator = moments.least == 0  # and it has one other value, so it has no outliers
        is_indicator[places[values != moments.most[places]]] = False
        columns = columns[~is_indicator[columns]]
        return without_outliers(moments, dense_columns(self.sample, columns), columns)


def dense_columns(rows: SparseRows, columns: Array) -> Array:
    """Those columns as a float64 matrix."""
    places = np.full(max(rows.columns.max(initial=0), columns.max(initial=0)) + 1, len(columns))
    places[columns] = np.arange(len(columns))
    matrix = np.zeros((row_count(rows), len(columns) + 1))
    matrix[owners_of(rows.offsets), places[rows.columns]] = rows.values
    return matrix[:, :-1]
