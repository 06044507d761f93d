"""Loss on held-out rows, and the temperature that makes it least."""

from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array
from streamclf.kernels.sgd import Targets
from streamclf.models.examples import Examples, label_places
from streamclf.models.softmax import Softmax, to_probabilities

_LIMITS = 0.1, 10.0  # of the temperature
_TINY = 1e-15


class Assessment(NamedTuple):
    loss: float
    calibrated_loss: float
    temperature: float
    accuracy: float  # of the first choice


def _probabilities(model: Softmax, scores: Array, sharpness: float) -> Array:
    return to_probabilities(scores * np.float32(sharpness), model.layout.classes, model.independent)


def _loss(model: Softmax, probabilities: Array, targets: Targets) -> float:
    rows, classes = label_places(targets)
    total = -targets.weights[rows] @ np.log(probabilities[rows, classes].clip(_TINY), dtype=float)
    if model.independent:
        absent = 1 - probabilities
        absent[rows, classes] = 1
        total -= targets.weights @ np.log(absent.clip(1e-7)).sum(axis=1, dtype=float)
    return float(total / targets.weights.sum(dtype=float))


def _best_sharpness(model: Softmax, scores: Array, targets: Targets) -> float:
    """The loss is convex in 1 / temperature: Newton's method, kept inside a bracket."""
    rows, classes = label_places(targets)
    own = scores[:, : model.layout.classes]
    true = targets.weights[rows] @ own[rows, classes].astype(float)
    if not model.independent:  # doubt one row in all, or a flawless sample would mean certainty
        true += (targets.weights @ own.mean(axis=1, dtype=float) - true) / (len(own) + 2)
    low, high, sharpness = 1 / _LIMITS[1], 1 / _LIMITS[0], 1.0
    for _ in range(20):
        probabilities = _probabilities(model, scores, sharpness)
        weighted = probabilities * own
        expected = weighted.sum(axis=1, dtype=float)
        if model.independent:
            variance = np.einsum("ij,ij->i", weighted, own - weighted)
        else:
            variance = np.einsum("ij,ij->i", weighted, own) - expected**2
        slope = targets.weights @ expected - true
        low, high = (low, sharpness) if slope > 0 else (sharpness, high)
        guess = sharpness - slope / max(targets.weights @ variance, _TINY)
        guess = guess if low < guess < high else np.sqrt(low * high)
        if abs(guess - sharpness) < 2e-3 * sharpness:
            break
        sharpness = guess
    return float(f"{guess:.4g}")


def assess(model: Softmax, held_out: Examples) -> Assessment:
    scores, targets = model.scores(held_out.rows), held_out.targets
    raw = _probabilities(model, scores, 1)
    rows, classes = label_places(targets)
    right = targets.weights[rows] @ (raw.argmax(axis=1)[rows] == classes) / targets.weights.sum()
    sharpness = _best_sharpness(model, scores, targets)
    calibrated = _loss(model, _probabilities(model, scores, sharpness), targets)
    figures = _loss(model, raw, targets), calibrated, 1 / sharpness, right
    return Assessment(*(float(f"{figure:.6g}") for figure in figures))
