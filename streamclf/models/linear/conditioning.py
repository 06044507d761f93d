"""Decides whether training needs a `Basis`, and which.

Stopping early keeps noise out of the weights. So a direction is stretched only if the labels show
that there is something to learn in it, and most data gets no basis at all.
"""

import numpy as np

from streamclf.arrays import Array, Rows, SparseRows, owners_of, row_count
from streamclf.features.numeric.survey import dense_columns
from streamclf.models.linear.basis import Basis
from streamclf.models.linear.examples import Examples

_MOST_STRETCHED = 1024  # columns; the work grows with the cube of their number
_MOST_CENTRED = 2048  # sparse columns, each of which then has a value in every row
# Variances, as shares of a typical column's. SGD copes above the first; below the last, 32 bits
# hold too little of the values.
_FLOORS = (3e-2, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-10)
_SIGNIFICANT = 4  # standard errors by which a band's signal must exceed that of noise
_MATERIAL = 0.05  # of the signal in all directions
_FAR_MEAN = 3  # standard deviations from zero, beyond which a sparse column is centred
# With few rows to a column, the weights fit the rows before the bias has moved, and so learn
# nothing along the mean. It matters once the mean is a fair part of a row's squared length.
_FEW_ROWS_PER_COLUMN, _FAIR_PART, _RAREST_CENTRED = 10, 0.03, 0.02


def _class_differences(values: Array, sample: Examples) -> Array:
    """[classes, columns]: the sum of each class's centred rows, over the root of their number."""
    _, classes, sizes = np.unique(sample.targets.classes, return_inverse=True, return_counts=True)
    rows = values[owners_of(sample.targets.offsets)[np.argsort(classes, kind="stable")]]
    sums = np.array([own.sum(axis=0) for own in np.split(rows, np.cumsum(sizes)[:-1])])
    return (sums - sizes[:, None] * values.mean(axis=0)) / np.sqrt(sizes)[:, None]


def _stretch(values: Array, sample: Examples) -> Array | None:
    """Whitens the rows down to the weakest band of directions that tells the classes apart."""
    if not 2 <= values.shape[1] <= _MOST_STRETCHED or not len(sample.targets.classes):
        return None
    differences = _class_differences(values, sample)
    variances, directions = np.linalg.eigh(values.T @ values / len(values))
    typical = np.median(np.einsum("ij,ij->j", values, values)) / len(values)
    variances = variances.clip(min=0) / typical
    # Along a direction of pure noise, this has a chi-squared distribution.
    signal = np.square(differences @ directions).sum(axis=0) / (variances + 1e-300) / typical
    freedom = max(len(differences) - 1, 1)
    material = _MATERIAL * (signal - freedom)[variances > _FLOORS[-1]].sum()
    for top in _FLOORS[-2::-1]:
        weak = (variances > _FLOORS[-1]) & (variances <= top)
        excess, noise = (signal - freedom)[weak].sum(), np.sqrt(2 * freedom * weak.sum())
        if excess > max(_SIGNIFICANT * (noise + 1), material):
            # What is weaker still is an exact dependence or noise, and keeps its size.
            gains = np.where(variances > max(top / 10, _FLOORS[-1]), variances, 1) ** -0.5
            return (directions * gains) @ directions.T
    return None


def _column_moments(rows: SparseRows, width: int) -> list[Array]:
    """For each of the first columns: its share of the rows, its mean and its mean square."""
    return [
        np.bincount(rows.columns, weights, width)[:width] / row_count(rows)
        for weights in (None, rows.values, np.square(rows.values, dtype=float))
    ]


def _are_measured(uses: Array, mean: Array, squares: Array) -> Array:
    """Indicators are left out: each group of them adds up to one, which is no news."""
    return (uses > 0.5) & ~np.isclose(mean * mean, squares * uses, 1e-12, 0)


def measured_columns(sample: Rows, width: int) -> Array:
    """Those of the first `width` in which most rows have a number."""
    if not isinstance(sample, SparseRows):
        return np.arange(width)
    return np.flatnonzero(_are_measured(*_column_moments(sample, width)))


def choose_basis(
    sample: Examples, rows: int, width: int, *, has_bias: bool, is_matrix: bool
) -> Basis | None:
    """From a random sample of all the `rows`. Only the first `width` columns may take part.

    The indicators of a table are many and have settings of their own, so only `is_matrix` lets
    rare columns be centred.
    """
    own = sample.plain_rows
    if not isinstance(own, SparseRows):
        varied = np.flatnonzero(own.min(axis=0) < own.max(axis=0))
        stretch = _stretch(own[:, varied].astype(float), sample)
        return None if stretch is None else Basis(varied, np.zeros(len(varied)), stretch)

    uses, mean, squares = _column_moments(own, width)
    commonest = np.argsort(-uses, kind="stable")[:_MOST_CENTRED]
    is_measured = _are_measured(uses, mean, squares)
    columns = np.sort(commonest[is_measured[commonest]])
    centre = mean * has_bias
    stretch = _stretch(dense_columns(own, columns) - centre[columns], sample)
    if stretch is not None or not has_bias:
        return None if stretch is None else Basis(columns, centre[columns], stretch)

    common = commonest[uses[commonest] >= _RAREST_CENTRED]
    is_centred = is_measured & (mean**2 > _FAR_MEAN**2 * (squares - mean**2))
    has_few_rows = is_matrix and rows < _FEW_ROWS_PER_COLUMN * len(common)
    is_centred[common] |= has_few_rows and (mean[common] ** 2).sum() > _FAIR_PART * squares.sum()
    columns = np.sort(commonest[is_centred[commonest]])
    return Basis(columns, mean[columns], None) if len(columns) else None
