"""Weights for numbers that follow from each class's mean: linear discriminant analysis.

SGD needs hundreds of steps for each class, which many classes of few rows do not give it. Their
means are known after one pass, so it starts from those.
"""

from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, Rows, SparseRows
from streamclf.features.numeric.survey import dense_columns
from streamclf.kernels.descent.losses import Targets
from streamclf.models.linear.examples import label_places

_MOST_CORRELATED = 2048  # columns; the work grows with the cube of their number
_LEAST_SPREAD = 1e-4  # within the classes, as a share of a column's variance
_HALVES = np.s_[0::2], np.s_[1::2]  # of the classes
_LARGEST_SCORE = 128  # of a typical row: all but certain, and well within SGD's fixed point


class Discriminant(NamedTuple):
    weights: Array  # [columns, classes]
    bias: Array
    information: float  # that the columns have about a row's class, in nats


def sums_bytes(classes: int, columns: int) -> int:
    """At the peak, while the discriminant is found."""
    return 8 * (5 * classes * columns + 12 * columns**2 * (columns <= _MOST_CORRELATED))


def _principal_axes(one: Array, other: Array) -> tuple[Array, Array]:
    """Of the sum of two independent scatter matrices; and the scatter along each axis.

    Eigenvalues would overstate the wide axes and understate the narrow ones, which were chosen for
    being so. Each half therefore measures the other's axes.
    """

    def along(axes: Array, scatter: Array) -> Array:
        return np.einsum("ij,ij->j", axes, scatter @ axes).clip(min=0)

    of_both, of_one, of_other = (np.linalg.eigh(own)[1] for own in (one + other, one, other))
    return of_both, along(of_one, other) + along(of_other, one)


class ClassSums:
    """Of weighted rows: all their columns, or some of sparse ones.

    A row counts once for each of its classes.
    """

    def __init__(self, classes: int, columns: Array) -> None:
        self._columns, width = columns, len(columns)
        self.rows, self.weights = np.zeros(classes), np.zeros(classes)
        self.sums, self.squares = np.zeros((classes, width)), np.zeros(width)
        self.products = np.zeros((2, width, width)) if width <= _MOST_CORRELATED else None

    def add(self, rows: Rows, targets: Targets) -> None:
        owners, classes = label_places(targets)
        values = dense_columns(rows, self._columns) if isinstance(rows, SparseRows) else rows
        values, weights = values[owners], targets.weights[owners].astype(float)
        weighted = values * weights[:, None]
        np.add.at(self.rows, classes, (weights > 0).astype(float))
        np.add.at(self.weights, classes, weights)
        np.add.at(self.sums, classes, weighted)
        self.squares += np.einsum("ij,ij->j", weighted, values)
        if self.products is not None:
            for half, products in enumerate(self.products):
                own = classes % 2 == half
                products += weighted[own].T @ values[own]

    def _whitening(self, means: Array, centre: Array) -> tuple[Array, Array | None, Array]:
        """A factor for each column, then a matrix; and the variances in a class after both."""
        total, rows = self.weights.sum(), self.rows.sum()
        freedom = max(rows - np.count_nonzero(self.rows), 1)
        variance = (self.squares / total - centre**2).clip(min=0)
        within = (self.squares - np.einsum("ij,ij->j", self.sums, means)) * rows / total
        # One more row of the whole spread, in case hardly any class has two.
        within = np.maximum((within + variance) / (freedom + 1), _LEAST_SPREAD * variance)
        factors = np.where(variance > 1e-9 * self.squares / total, within, np.inf) ** -0.5
        if self.products is None:
            return factors, None, np.ones(len(factors))
        units = np.outer(factors, factors) * rows / total
        halves = zip(self.products, _HALVES, strict=True)
        axes, scatter = _principal_axes(
            *((products - self.sums[own].T @ means[own]) * units for products, own in halves)
        )
        spreads = ((scatter + 1) / (freedom + 1)).clip(_LEAST_SPREAD)
        # Stretching a narrow axis stretches the errors of the means too. Those can be told from
        # their signal only as far as the classes outnumber the columns.
        padded = spreads + len(spreads) / np.count_nonzero(self.rows)
        padded *= (spreads / padded).max()
        return factors, axes / np.sqrt(padded), spreads / padded

    def discriminant(self, *, one_against_all: bool = False) -> Discriminant:
        """As if the classes were normal, with one covariance."""
        seen = self.rows > 0
        centre = self.sums.sum(axis=0) / self.weights.sum()
        means = self.sums / np.where(seen, self.weights, 1)[:, None]
        factors, turn, noise = self._whitening(means, centre)
        means -= centre
        means *= factors * seen[:, None]
        if turn is None:
            scatter = np.einsum("i,ij,ij->j", self.rows, means, means)
        else:
            means = means @ turn
            halves = ((means[own].T * self.rows[own]) @ means[own] for own in _HALVES)
            axes, scatter = _principal_axes(*halves)
            means, turn, noise = means @ axes, turn @ axes, noise @ axes**2
        # Along each axis, noise alone gives a ratio of 1, and only the rest is trusted.
        ratios = (scatter / noise / max(seen.sum() - 1, 1)).clip(min=1)
        between = (ratios - 1) / self.rows[seen].mean()  # the variance of the true means
        trust = (1 - 1 / ratios) / (1 + between * one_against_all)
        trust *= _LARGEST_SCORE / max(trust @ between / 2, _LARGEST_SCORE)
        bias = -np.einsum("ij,ij,j->i", means, means, trust) / 2
        means *= trust
        weights = (means.T if turn is None else turn @ means.T) * factors[:, None]
        shares = np.where(seen, self.weights, self.weights[seen].min() / 2) / self.weights.sum()
        bias += np.log(shares) - centre @ weights
        if not one_against_all:  # so that the zeros of a later class stand for a typical share
            bias += np.log(len(bias))
        return Discriminant(weights, bias, float(np.log1p(between).sum() / 2))


def information_in(rows: Rows, targets: Targets, columns: Array) -> float:
    """What those columns of a sample say about a row's class, in nats."""
    names, classes = np.unique(targets.classes, return_inverse=True)
    if not len(columns):
        return 0
    sums = ClassSums(len(names), columns)
    sums.add(rows, targets._replace(classes=classes))
    return sums.discriminant().information if sums.rows.any() else 0
