"""Counts from which every figure follows. Their size does not grow with the rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array

CALIBRATION_BINS = 15
RANKS = (1, 3, 5)  # of precision and recall at k
MISTAKES = 40
_SMALLEST_PROBABILITY = 1e-15
_STEPS_PER_LOGIT = 2000  # closer scores count as tied in ROC AUC and average precision


class Mistake(NamedTuple):
    probability: float
    row: int
    label: str
    predicted: str
    text: str = ""


def _counted(names: Sequence[str], *numbers: Array) -> Counter[tuple[str, ...]]:
    """How often each combination of names occurs."""
    shape = (len(names),) * len(numbers)
    cells, counts = np.unique(np.ravel_multi_index(numbers, shape), return_counts=True)
    columns = [np.array(names, object)[each] for each in np.unravel_index(cells, shape)]
    return Counter(dict(zip(zip(*columns, strict=True), counts.tolist(), strict=True)))


def _log(probabilities: Array) -> Array:
    return np.log(probabilities.clip(_SMALLEST_PROBABILITY), dtype=float)


@dataclass
class Tally:
    rows_read: int = 0
    rows: int = 0  # that are scored
    unlabelled: int = 0
    uninformed: int = 0
    loss: float = 0.0
    truths: Counter[tuple[str, ...]] = field(default_factory=Counter)
    guesses: Counter[tuple[str, ...]] = field(default_factory=Counter)
    pairs: Counter[tuple[str, ...]] = field(default_factory=Counter)  # (true, predicted)
    hits: Array = field(default_factory=lambda: np.zeros(len(RANKS), int))  # within each rank
    # By the first choice's probability: rows, the sum of that probability, and right rows.
    bins: Array = field(default_factory=lambda: np.zeros((3, CALIBRATION_BINS)))
    logits: Counter[int] = field(default_factory=Counter)  # of two classes: step * 2 + true class
    mistakes: list[Mistake] = field(default_factory=list)

    def add(self, later: "Tally") -> "Tally":
        """Take in the rows that follow these."""
        moved = [each._replace(row=each.row + self.rows_read) for each in later.mistakes]
        mistakes = sorted(self.mistakes + moved, key=lambda each: -each.probability)[:MISTAKES]
        for name, value in vars(later).items():
            vars(self)[name] += value
        self.mistakes = mistakes
        return self


def tally(
    probabilities: Array,
    ranking: Array,
    truth: tuple[Array, Array],
    names: Sequence[str],
    multilabel: bool,
) -> Tally:
    """`truth` is (row, class) pairs. `names` goes on past the model's classes, to unknown ones."""
    (rows, classes), (count, known) = truth, probabilities.shape
    first, is_known = ranking[:, 0], classes < known
    confidence = probabilities[np.arange(count), first]
    of_truth = probabilities[rows, classes * is_known] * is_known
    found = ranking[rows] == classes[:, None]
    right = np.bincount(rows, found[:, 0], count)

    result = Tally(rows=count, loss=-float(_log(of_truth).sum()), truths=_counted(names, classes))
    result.hits = np.array([np.count_nonzero(found[:, :rank]) for rank in RANKS])
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    result.bins = np.array(
        [np.bincount(bins, each, CALIBRATION_BINS) for each in (None, confidence, right)]
    )
    if multilabel:
        absent = 1 - probabilities
        absent[rows[is_known], classes[is_known]] = 1
        result.loss -= float(_log(absent).sum())
        result.guesses = _counted(names, np.nonzero(probabilities >= 0.5)[1])
        result.pairs = _counted(names, classes[of_truth >= 0.5], classes[of_truth >= 0.5])
    else:
        result.guesses = _counted(names, first)
        result.pairs = _counted(names, classes, first)
    if known == 2 and not multilabel:
        logits = np.log(probabilities.clip(1e-30), dtype=float) @ [-1, 1]
        steps = np.rint(logits * _STEPS_PER_LOGIT).astype(int) * 2 + classes
        steps, counts = np.unique(steps[is_known], return_counts=True)
        result.logits = Counter(dict(zip(steps.tolist(), counts.tolist(), strict=True)))

    wrong = np.flatnonzero(right == 0)
    for row in wrong[np.argsort(-confidence[wrong], kind="stable")[:MISTAKES]].tolist():
        own = classes[np.searchsorted(rows, row) : np.searchsorted(rows, row, "right")]
        label = ", ".join(names[each] for each in own)
        result.mistakes.append(Mistake(float(confidence[row]), row, label, names[first[row]]))
    return result
