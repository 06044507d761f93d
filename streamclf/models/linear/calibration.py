"""Turns scores into probabilities that can be taken at their word, fitted on held-out rows."""

import math
from collections.abc import Callable
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streamclf.arrays import Array
from streamclf.kernels.descent.losses import Targets
from streamclf.models.answers import SMALLEST_PROBABILITY
from streamclf.models.linear.examples import label_places, take_targets
from streamclf.records import record

if TYPE_CHECKING:
    from streamclf.models.linear.losses import Loss

_FITTED_CELLS = 1 << 21  # of [rows, labels]; more would cost time and change nothing
_FIRST_CHOICE_WEIGHT = 20  # beside the loss of all labels, which the absent ones dominate
# In log likelihood. Fitting a few numbers to noise gains about this much, so it proves nothing.
_GAIN_BY_CHANCE = 2.0
_FEWEST_ROWS = 40  # fewer are too easily all right, which any sharpening would seem to fit
# Caution for small leads reaches as many of the held-out rows as it can, of these shares, while
# lowering their mean confidence by no more than its price.
_PRICE_OF_CAUTION = 0.01
_CLEAR_SHARES = (0.5, 0.4, 0.3, 0.2, 0.1, 0.05, 0.02)
_MOST_LOG_SCALE = 2.3  # a factor of ten, either way
_LEAST_NOISE, _MOST_NOISE = 1e-4, 0.9
_MOST_DISCOUNT = 10  # by which the classes beyond a shortlist have next to nothing left
_NUDGE, _NEWTON_STEPS = 0.03, 10
_DAMPINGS = (0, 0.001, 0.01, 0.1, 1, 10)  # tried in turn, until a step goes downhill
_GOLDEN = (math.sqrt(5) - 1) / 2


@record
class Calibration(NamedTuple):
    """Neither of its two forms changes the order of a row's classes.

    Softmax multiplies the scores by `scale / lead ** bend`, where the lead is the row's top score
    less its mean score: one temperature for all rows would overrate the clear ones. Rows of a class
    that was never trained on have small leads, and no held-out row speaks for them. So below
    `clear_lead`, a factor above 1 is raised to the power `(lead / clear_lead) ** 2`.

    Sigmoids take `scores * scale + shift - top * pull`, since a row that suits no label well still
    tends to have one. Where that is positive, it is multiplied by `1 - bend`: the countless absent
    labels set a scale that would overrate the likely ones.

    Classes beyond a shortlist have their probability divided by `exp(discount)`. A scale that suits
    the leading classes would give those countless others far too much between them. Instead,
    a shortlist's softmax spreads the share `noise` evenly, for labels that nothing foretells.
    """

    scale: float = 1.0
    bend: float = 0.0
    shift: float = 0.0
    pull: float = 0.0
    clear_lead: float = 0.0
    discount: float = 0.0
    noise: float = 0.0

    def towards(self, other: Calibration, share: float) -> Calibration:
        """That `share` of the way to another, with each number rounded to what it can tell."""
        scale = self.scale ** (1 - share) * other.scale**share
        clear = (other.clear_lead or self.clear_lead) if share else self.clear_lead
        between = Calibration(*(a + share * (b - a) for a, b in zip(self, other, strict=True)))
        between = between._replace(scale=scale, clear_lead=clear)
        return Calibration(*(float(f"{value:.4g}") for value in between))


UNCALIBRATED = Calibration()


class HeldOut(NamedTuple):
    scores: Array  # [rows, classes padded to whole vectors]
    classes: int
    targets: Targets
    is_right: Array  # [rows]: 1 if the top score is a true label's

    @classmethod
    def of(cls, scores: Array, classes: int, targets: Targets) -> HeldOut:
        rows, labels = label_places(targets)
        hits = scores[:, :classes].argmax(axis=1)[rows] == labels
        return cls(scores, classes, targets, np.bincount(rows, hits, len(scores)))

    @property
    def leads(self) -> Array:
        """See `Calibration`."""
        own = self.scores[:, : self.classes]
        return (own.max(axis=1) - own.mean(axis=1)).clip(1e-6)

    @property
    def effective_rows(self) -> float:
        """Rows of equal weight that would give as much evidence."""
        weights = self.targets.weights.astype(float)
        return float(weights.sum() ** 2 / (weights @ weights))

    def first_choice_loss(self, claimed: Array) -> float:
        """Log loss of the claim that the likeliest label is right, which is what users act on."""
        claimed = claimed.astype(float).clip(SMALLEST_PROBABILITY, 1 - 1e-7)
        losses = np.where(self.is_right, np.log(claimed), np.log1p(-claimed))
        return float(-self.targets.weights @ losses / self.targets.weights.sum(dtype=float))


@record
class Assessment(NamedTuple):
    loss: float  # after calibration
    accuracy: float  # of the first choice
    rows: int
    calibration: Calibration


def _least(function: Callable[[float], float], low: float, high: float) -> float:
    """Where a function with one valley is least, by golden sections.

    SciPy has this too, but importing its optimisers takes longer than training a small model.
    """
    best = low + _GOLDEN * (high - low)
    at_best = function(best)
    while abs(high - low) > 0.03:
        trial = low + _GOLDEN * (best - low)
        if (at_trial := function(trial)) < at_best:
            high, best, at_best = best, trial, at_trial
        else:
            low, high = high, trial
    return best


def _least_of_several(function: Callable[..., float], start: Array, bounds: Array) -> Array:
    """By Newton's method on finite differences, which follows a slanting valley."""
    point, steps = start, _NUDGE * np.eye(len(start))
    for _ in range(_NEWTON_STEPS):
        here = function(*point)
        up, down = (np.array([function(*point + way * s) for s in steps]) for way in (1, -1))
        bends = np.diag(up + down - 2 * here)
        for a, b in combinations(range(len(start)), 2):
            bends[a, b] = bends[b, a] = (
                function(*point + steps[a] + steps[b]) - up[a] - up[b] + here
            )
        is_free = np.where(down < up, point > bounds[0], point < bounds[1])
        sizes, axes = np.linalg.eigh(bends * np.outer(is_free, is_free))
        slopes, sizes = axes.T @ ((down - up) * is_free) * _NUDGE / 2, np.abs(sizes) + 1e-12
        moves = (axes @ (slopes / (sizes + damping * sizes.max())) for damping in _DAMPINGS)
        trials = ((point + move).clip(*bounds) for move in moves)
        before, point = point, next((own for own in trials if function(*own) < here), point)
        if np.abs(point - before).max() < _NUDGE:
            break
    return point


def _as_far_as_proven(
    fault: Callable[[Calibration], float], fallback: Calibration, fitted: Calibration, rows: float
) -> Calibration:
    """A class with two rows among those held out, or none, thus moves nothing far."""
    gain = rows * (fault(fallback) - fault(fitted))
    proven = 1 - _GAIN_BY_CHANCE / max(gain, _GAIN_BY_CHANCE)
    return fallback.towards(fitted, proven * min(rows / _FEWEST_ROWS, 1) ** 2)


def _with_caution(loss: Loss, held_out: HeldOut, best: Calibration, leads: Array) -> Calibration:
    def confidence(trial: Calibration) -> float:
        claimed = loss.probabilities(held_out.scores, held_out.classes, trial)
        claimed = claimed[:, : held_out.classes].max(axis=1)
        return float(np.average(claimed, weights=held_out.targets.weights))

    if best == UNCALIBRATED:
        return best
    least = confidence(best._replace(clear_lead=0.0)) - _PRICE_OF_CAUTION
    clear_leads = (float(f"{lead:.4g}") for lead in np.quantile(leads, _CLEAR_SHARES))
    cautious = (best._replace(clear_lead=lead) for lead in clear_leads)
    return next((each for each in cautious if confidence(each) >= least), best)


def fit_softmax(loss: Loss, held_out: HeldOut, fallback: Calibration) -> Calibration:
    scores, classes, targets, _ = held_out
    own, every = scores[:, :classes], np.arange(len(scores))
    first, leads = own.argmax(axis=1), held_out.leads
    typical = float(np.median(leads))

    def calibration(
        log_scale: float, bend: float, discount: float = 0.0, log_noise: float = -math.inf
    ) -> Calibration:
        """Measured from a typical lead, scale and bend hardly affect each other."""
        scale, noise = math.exp(log_scale) * typical**bend, math.exp(log_noise)
        return Calibration(scale, bend, discount=discount, noise=noise)

    def fault(trial: Calibration) -> float:
        probabilities = loss.probabilities(scores, classes, trial)
        stiffness = 2 * trial.bend**2 / len(own)  # few rows should not bend it far
        on_top = held_out.first_choice_loss(probabilities[every, first])
        return (on_top + loss.mean(probabilities, targets)) / 2 + stiffness

    # A penalty can leave leads far below the log of the classes, which a likely class needs.
    highest = _MOST_LOG_SCALE + max(math.log(math.log(classes) / typical), 0)
    rough = _least(lambda value: fault(calibration(value, 0.0)), -_MOST_LOG_SCALE, highest)
    bend = _least(lambda value: fault(calibration(rough, value)), -0.8, 0.8)
    log_scale = _least(lambda value: fault(calibration(value, bend)), rough - 0.4, rough + 0.4)
    numbers = [log_scale, bend]
    if loss.shortlists:
        unlisted = np.mean(targets.classes == classes).clip(_LEAST_NOISE, _MOST_NOISE)
        start = np.array([*numbers, 1, math.log(unlisted)])
        bounds = np.array(
            [
                [-_MOST_LOG_SCALE, -0.8, 0, math.log(_LEAST_NOISE)],
                [highest, 0.8, _MOST_DISCOUNT, math.log(_MOST_NOISE)],
            ]
        )
        numbers = _least_of_several(lambda *own: fault(calibration(*own)), start, bounds).tolist()
    best = _as_far_as_proven(fault, fallback, calibration(*numbers), held_out.effective_rows)
    return _with_caution(loss, held_out, best, leads)


def fit_sigmoids(loss: Loss, held_out: HeldOut, fallback: Calibration) -> Calibration:
    classes, scores = held_out.classes, held_out.scores[: _FITTED_CELLS // held_out.classes]
    targets = take_targets(held_out.targets, np.arange(len(scores)))
    held_out = HeldOut(scores, classes, targets, held_out.is_right[: len(scores)])
    typical = float(np.median(scores[:, :classes].max(axis=1)))

    def calibration(
        log_scale: float, lift: float, bend: float, pull: float, discount: float = 0.0
    ) -> Calibration:
        """Only the lift moves a typical top score, so that they hardly affect each other."""
        scale = math.exp(log_scale)
        shift = 4 * lift + typical * (1 - scale + pull)
        return Calibration(scale, bend, shift, pull, discount=discount)

    def fault(trial: Calibration) -> float:
        probabilities = loss.probabilities(scores, classes, trial)
        on_top = held_out.first_choice_loss(probabilities[:, :classes].max(axis=1))
        total = loss.mean(probabilities, targets) + _FIRST_CHOICE_WEIGHT * on_top
        return total / (1 + _FIRST_CHOICE_WEIGHT)

    start, bounds = np.array([0, 0, 0.3, 0.2]), np.array([[-2.3, -1, 0, 0], [2.3, 1, 0.85, 0.8]])
    if loss.shortlists:
        start, bounds = np.append(start, 1), np.column_stack([bounds, [0, _MOST_DISCOUNT]])
    best = _least_of_several(lambda *own: fault(calibration(*own)), start, bounds).tolist()
    return _as_far_as_proven(fault, fallback, calibration(*best), held_out.effective_rows)


def assess(loss: Loss, held_out: HeldOut, fallback: Calibration = UNCALIBRATED) -> Assessment:
    scores, classes, targets, is_right = held_out
    calibration = loss.calibrate(held_out, fallback)
    mean = loss.mean(loss.probabilities(scores, classes, calibration), targets)
    accuracy = np.average(is_right, weights=targets.weights)
    return Assessment(float(f"{mean:.6g}"), float(f"{accuracy:.6g}"), len(scores), calibration)
