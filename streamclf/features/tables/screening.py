"""A rough model of the sample, which tells whether a group of terms would add anything to it."""

import numpy as np

from streamclf.arrays import Array
from streamclf.kernels.tables import weigh_cells

_MOST_TARGETS = 5  # further classes share these, since the cost grows with each
_NEWTON_STEPS, _RIDGE, _OUTLIER = 5, 1.0, 8.0
_PRIOR = 3.0  # the curvature that holds a cell's weight at 0: as of a dozen doubtful rows
_NO_STEPS = np.empty((0, 0), np.float32)


def _targets(labels: Array) -> Array:
    """[rows, targets]: each class against the others."""
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    count = 1 if len(counts) <= 2 else min(len(counts), _MOST_TARGETS)
    return ((ranks % _MOST_TARGETS)[classes, None] == np.arange(count)).astype(np.float32)


def _sigmoid(scores: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(scores / 2)


def _linear_scores(numbers: Array, targets: Array) -> Array:
    """Of a ridge logistic regression for each target."""
    known = ~np.isnan(numbers)
    counts = known.sum(axis=0).clip(1)
    rows = np.where(known, numbers - np.where(known, numbers, 0).sum(axis=0) / counts, 0)
    rows /= np.sqrt(np.einsum("ij,ij->j", rows, rows) / counts).clip(1e-30)
    rows = np.column_stack([np.ones(len(rows)), rows.clip(-_OUTLIER, _OUTLIER)]).astype(np.float32)
    ridge, scores = _RIDGE * np.eye(rows.shape[1]), np.zeros_like(targets)
    for wanted, own in zip(targets.T, scores.T, strict=True):
        weights = np.zeros(rows.shape[1])
        for _ in range(_NEWTON_STEPS):
            chance = _sigmoid(own)
            curvature = (rows.T * (chance * (1 - chance))) @ rows + ridge
            weights += np.linalg.solve(curvature, (wanted - chance) @ rows - _RIDGE * weights)
            own[:] = rows @ weights.astype(np.float32)
    return scores


class Screen:
    """It starts as a linear model of the numbers, and learns one group after another."""

    def __init__(self, numbers: Array, labels: Array) -> None:
        self._targets = _targets(labels)
        self._scores = _linear_scores(numbers, self._targets)
        self._errors = np.empty((*self._targets.shape, 2), np.float32)
        self._find_errors()

    @property
    def targets(self) -> int:
        return self._targets.shape[1]

    def _find_errors(self) -> None:
        chance = _sigmoid(self._scores)
        self._errors[..., 0], self._errors[..., 1] = self._targets - chance, chance * (1 - chance)

    def loss(self) -> float:
        return float(np.logaddexp(0, (1 - 2 * self._targets) * self._scores).sum(dtype=float))

    def _weigh(self, ones: Array, others: Array, cells: int, steps: Array) -> tuple[float, ...]:
        slots = 1 << (8 * min(cells, len(ones) // 2)).bit_length()  # few cells then share one
        sums = np.zeros((slots, self.targets, 2), np.float32)
        return weigh_cells(ones, others, self._errors, _PRIOR, sums, steps)

    def judge(self, ones: Array, others: Array, cells: int) -> tuple[float, float]:
        """The loss that a term for each pair of cells would save, and how many standard errors
        that is from chance.
        """
        slope, curvature, variance = self._weigh(ones, others, cells, _NO_STEPS)
        if slope <= 0 or not (curvature and variance):
            return 0, 0
        stride = min(slope / curvature, 1)
        return stride * slope - stride**2 * curvature / 2, slope / variance**0.5

    def learn(self, ones: Array, others: Array, cells: int) -> None:
        steps = np.empty_like(self._scores)
        self._weigh(ones, others, cells, steps)
        self._scores += steps.clip(-2, 2)  # a longer Newton step overshoots
        self._find_errors()
