"""Turns scores into probabilities that can be taken at their word, fitted on held-out rows."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array
from streamclf.kernels.linear import squash_rows
from streamclf.kernels.sgd import Targets
from streamclf.models.examples import label_places

_TINY = 1e-15
_GOLDEN = (math.sqrt(5) - 1) / 2


class Calibration(NamedTuple):
    """Softmax takes `scores * scale / lead ** damping`, where the lead is the row's top score less
    its mean score: one temperature for all rows would overrate the clear ones and underrate the
    rest. Sigmoids take `scores * scale + shift`. Neither changes the order of a row's classes.
    """

    scale: float = 1.0
    damping: float = 0.0
    shift: float = 0.0

    def probabilities(self, scores: Array, classes: int, independent: bool) -> Array:
        """[rows, classes], from scores that are padded to whole vectors."""
        calibrated = np.empty_like(scores)
        squash_rows(scores, classes, independent, *self, calibrated)
        return calibrated[:, :classes]


class Assessment(NamedTuple):
    loss: float  # after calibration
    accuracy: float  # of the first choice
    rows: int
    scale: float
    damping: float
    shift: float

    @property
    def calibration(self) -> Calibration:
        return Calibration(self.scale, self.damping, self.shift)


def _loss(probabilities: Array, targets: Targets, independent: bool) -> float:
    rows, classes = label_places(targets)
    total = -targets.weights[rows] @ np.log(probabilities[rows, classes].clip(_TINY), dtype=float)
    if independent:
        absent = 1 - probabilities
        absent[rows, classes] = 1
        total -= targets.weights @ np.log(absent.clip(1e-7)).sum(axis=1, dtype=float)
    return float(total / targets.weights.sum(dtype=float))


def _first_choice_loss(claimed: Array, is_right: Array, weights: Array) -> float:
    """Log loss of the claim that the likeliest label is right, which is what users act on."""
    claimed = claimed.astype(float).clip(_TINY, 1 - 1e-7)
    # One row's worth of doubt, or a flawless sample would call for certainty.
    truth = (is_right * len(is_right) + 0.5) / (len(is_right) + 1)
    losses = truth * np.log(claimed) + (1 - truth) * np.log1p(-claimed)
    return float(-weights @ losses / weights.sum(dtype=float))


def _least(function: Callable[[float], float], low: float, high: float) -> float:
    """Where a function with one valley is least, by golden sections."""
    best = low + _GOLDEN * (high - low)
    at_best = function(best)
    while abs(high - low) > 0.03:
        trial = low + _GOLDEN * (best - low)
        if (at_trial := function(trial)) < at_best:
            high, best, at_best = best, trial, at_trial
        else:
            low, high = high, trial
    return best


def assess(scores: Array, classes: int, independent: bool, targets: Targets) -> Assessment:
    own, (rows, labels), every = scores[:, :classes], label_places(targets), np.arange(len(scores))
    first = own.argmax(axis=1)
    is_right = np.bincount(rows, first[rows] == labels, len(own))
    # Measured from a typical score, the two parameters hardly affect each other.
    tops = own[every, first]
    typical = float(np.median(tops if independent else (tops - own.mean(axis=1)).clip(1e-6)))

    def calibration(log_scale: float, bend: float) -> Calibration:
        scale = math.exp(log_scale)
        if independent:
            return Calibration(scale, 0.0, 4 * bend + typical * (1 - scale))
        return Calibration(scale * typical**bend, bend)

    def fault(log_scale: float, bend: float) -> float:
        probabilities = calibration(log_scale, bend).probabilities(scores, classes, independent)
        if independent:
            return _loss(probabilities, targets, True)
        caution = 2 * bend**2 / len(own)  # few rows should not bend it far
        return _first_choice_loss(probabilities[every, first], is_right, targets.weights) + caution

    rough = _least(lambda value: fault(value, 0), -2.3, 2.3)
    bend = _least(lambda value: fault(rough, value), -0.8, 0.8)
    log_scale = _least(lambda value: fault(value, bend), rough - 0.4, rough + 0.4)
    best = Calibration(*(float(f"{value:.4g}") for value in calibration(log_scale, bend)))
    loss = _loss(best.probabilities(scores, classes, independent), targets, independent)
    accuracy = np.average(is_right, weights=targets.weights)
    return Assessment(float(f"{loss:.6g}"), float(f"{accuracy:.6g}"), len(own), *best)
