"""Turns scores into probabilities that can be taken at their word, fitted on held-out rows."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array
from streamclf.kernels.linear import calibrated_sigmoids, calibrated_softmax
from streamclf.kernels.sgd import Targets
from streamclf.models.examples import label_places, take_targets

_FITTED_CELLS = 1 << 21  # of [rows, labels]; more would cost time and change nothing
_FIRST_CHOICE_WEIGHT = 5  # beside the loss of all labels, which the absent ones dominate
_TINY = 1e-15
_GOLDEN = (math.sqrt(5) - 1) / 2


class Calibration(NamedTuple):
    """Neither of these changes the order of a row's classes.

    Softmax takes `scores * scale / lead ** damping`, where the lead is the row's top score less its
    mean score: one temperature for all rows would overrate the clear ones and underrate the rest.

    Sigmoids take `scores * scale + shift - top * pull`, since a row that suits no label well still
    tends to have one. Where that is positive, it is multiplied by `1 - damping`: the countless
    absent labels set a scale that would overrate the likely ones.
    """

    scale: float = 1.0
    damping: float = 0.0
    shift: float = 0.0
    pull: float = 0.0

    def probabilities(self, scores: Array, classes: int, independent: bool) -> Array:
        """[rows, classes], from scores that are padded to whole vectors."""
        calibrated = np.empty_like(scores)
        if independent:
            calibrated_sigmoids(scores, classes, *self, calibrated)
        else:
            calibrated_softmax(scores, classes, self.scale, self.damping, calibrated)
        return calibrated[:, :classes]


class Assessment(NamedTuple):
    loss: float  # after calibration
    accuracy: float  # of the first choice
    rows: int
    scale: float
    damping: float
    shift: float
    pull: float

    @property
    def calibration(self) -> Calibration:
        return Calibration(self.scale, self.damping, self.shift, self.pull)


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


def _fit_softmax(scores: Array, classes: int, is_right: Array, weights: Array) -> Calibration:
    own, every = scores[:, :classes], np.arange(len(scores))
    first = own.argmax(axis=1)
    # Measured from a typical lead, the two parameters hardly affect each other.
    typical = float(np.median((own[every, first] - own.mean(axis=1)).clip(1e-6)))

    def calibration(log_scale: float, damping: float) -> Calibration:
        return Calibration(math.exp(log_scale) * typical**damping, damping)

    def fault(log_scale: float, damping: float) -> float:
        probabilities = calibration(log_scale, damping).probabilities(scores, classes, False)
        caution = 2 * damping**2 / len(own)  # few rows should not bend it far
        return _first_choice_loss(probabilities[every, first], is_right, weights) + caution

    rough = _least(lambda value: fault(value, 0.0), -2.3, 2.3)
    damping = _least(lambda value: fault(rough, value), -0.8, 0.8)
    log_scale = _least(lambda value: fault(value, damping), rough - 0.4, rough + 0.4)
    return calibration(log_scale, damping)


def _fit_sigmoids(scores: Array, classes: int, is_right: Array, targets: Targets) -> Calibration:
    scores = scores[: _FITTED_CELLS // classes]
    targets = take_targets(targets, np.arange(len(scores)))
    is_right = is_right[: len(scores)]
    typical = float(np.median(scores[:, :classes].max(axis=1)))

    def calibration(log_scale: float, lift: float, damping: float, pull: float) -> Calibration:
        """Only the lift moves a typical top score, so that the four hardly affect each other."""
        scale = math.exp(log_scale)
        return Calibration(scale, damping, 4 * lift + typical * (1 - scale + pull), pull)

    def fault(name: str, value: float) -> float:
        trial = calibration(**best | {name: value}).probabilities(scores, classes, True)
        on_top = _first_choice_loss(trial.max(axis=1), is_right, targets.weights)
        return _loss(trial, targets, True) + _FIRST_CHOICE_WEIGHT * on_top

    best = {"log_scale": 0.0, "lift": 0.0, "damping": 0.3, "pull": 0.2}
    bounds = {"log_scale": (-2.3, 2.3), "lift": (-0.8, 0.8), "damping": (0, 0.8), "pull": (0, 0.8)}
    for name in [*bounds] * 2:
        best[name] = _least(partial(fault, name), *bounds[name])
    return calibration(**best)


def assess(scores: Array, classes: int, independent: bool, targets: Targets) -> Assessment:
    rows, labels = label_places(targets)
    is_right = np.bincount(rows, scores[:, :classes].argmax(axis=1)[rows] == labels, len(scores))
    if independent:
        fitted = _fit_sigmoids(scores, classes, is_right, targets)
    else:
        fitted = _fit_softmax(scores, classes, is_right, targets.weights)
    best = Calibration(*(float(f"{value:.4g}") for value in fitted))
    loss = _loss(best.probabilities(scores, classes, independent), targets, independent)
    accuracy = np.average(is_right, weights=targets.weights)
    return Assessment(float(f"{loss:.6g}"), float(f"{accuracy:.6g}"), len(scores), *best)
