"""95% confidence intervals, for rows that were drawn independently.

They follow from a tally's counts by formula, so they need no second look at the rows.
"""

import math
from collections import Counter

import numpy as np

from streamclf.arrays import Array
from streamclf.metrics.tally import Tally

Interval = list[float]
_Z = 1.959964  # standard errors


def of_share(share: float, count: float) -> Interval:
    """Wilson's, which stays honest for few rows and for shares of 0 or 1."""
    if not count:
        return [0.0, 1.0]
    pull = _Z**2 / count
    middle = (share + pull / 2) / (1 + pull)
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return [min(max(middle - half, 0.0), share), max(min(middle + half, 1.0), share)]


def of_score(score: float, variance: float, count: float) -> Interval:
    """For a figure from 0 to 1: that of a share which varies as much, or else of `count` rows."""
    spread = score * (1 - score)
    return of_share(score, spread / variance if min(spread, variance) > 1e-15 else count)


def of_mean(mean: float, variance: float) -> Interval:
    """For a figure that cannot be negative."""
    half = _Z * math.sqrt(variance)
    return [max(mean - half, 0.0), mean + half]


def ratio_variance(tally: Tally, name: str, ratio: float, whole: float) -> float:
    """Of Σ part / Σ whole over the rows, by the delta method."""
    parts, mixed, wholes = (tally.squares[name, power] for power in range(3))
    return max(parts - 2 * ratio * mixed + ratio**2 * wholes, 0) / max(whole, 1) ** 2


def f1_variance(tally: Tally, f1: dict[str, float], *, weighted: bool) -> float:
    """Of the mean of the classes' F1: the sum of each row's squared effect on that mean."""
    labels = max(tally.truths.total(), 1)
    share = {name: tally.truths[name,] / labels if weighted else 1 / len(f1) for name in f1}
    mean = sum(share[name] * f1[name] for name in f1)
    step = {name: share[name] / (tally.truths[name,] + tally.guesses[name,]) for name in f1}

    def effect(true: str | None, guess: str | None) -> float:
        own = weighted * (f1[true] - mean) / labels if true is not None else 0.0
        if true is not None and true == guess:
            return own + 2 * (1 - f1[true]) * step[true]
        return own - sum(f1[name] * step[name] for name in (true, guess) if name is not None)

    # With several labels to a row, a missed label and a wrong one have no partner.
    missed, wrong, total = Counter(tally.truths), Counter(tally.guesses), 0.0
    for (true, guess), rows in sorted(tally.pairs.items()):
        total += rows * effect(true, guess) ** 2
        missed[true,] -= rows
        wrong[guess,] -= rows
    for name in f1:
        total += missed[name,] * effect(name, None) ** 2 + wrong[name,] * effect(None, name) ** 2
    return total


def auc_variance(hits: Array, alarms: Array, auc: float) -> float:
    """DeLong's, from the positive and the negative rows at each score, highest first."""
    variance = 0.0
    for own, others in ((alarms, hits), (hits[::-1], alarms[::-1])):
        outranked = (np.cumsum(others) - others / 2) / others.sum()
        variance += own @ (outranked - auc) ** 2 / own.sum() ** 2
    return float(variance)


def of_calibration_error(error: float, tally: Tally) -> Interval:
    """Chance alone opens a gap in each bin, so the lower end also allows for that."""
    rows, _, right = tally.bins
    shares = (right + 1) / (rows + 2)
    variances = rows * shares * (1 - shares) / max(tally.rows, 1) ** 2
    low, high = of_mean(error, float(variances.sum()))
    return [max(low - float(np.sqrt(2 / np.pi * variances).sum()), 0.0), min(high, 1.0)]
