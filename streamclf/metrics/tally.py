"""Counts from which every figure follows. Their size does not grow with the rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, owners_of
from streamclf.models.answers import SMALLEST_PROBABILITY, Answers, Question
from streamclf.models.results import MULTILABEL_THRESHOLD

CALIBRATION_BINS = 15
RANKS = (1, 3, 5)  # of precision and recall at k
MISTAKES = 40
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
    return np.log(probabilities.clip(SMALLEST_PROBABILITY), dtype=float)


@dataclass
class Tally:
    rows_read: int = 0
    rows: int = 0  # that are scored
    unlabelled: int = 0
    uninformed: int = 0
    loss: float = 0.0
    weight: float = 0.0  # of the scored rows
    right_weight: float = 0.0  # of those whose first choice is right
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


class Truth(NamedTuple):
    """The true labels of some rows, as (row, class) pairs in order of row."""

    rows: Array
    classes: Array
    names: Sequence[str]  # the model's classes, and then labels that it does not know
    known: int  # the number of the model's classes
    multilabel: bool

    def question(self) -> Question:
        """What `tally` needs to be answered."""
        is_known = self.classes < self.known
        pairs = self.rows[is_known], self.classes[is_known]
        if self.multilabel:
            return Question(max(RANKS), MULTILABEL_THRESHOLD, pairs, absence=True)
        return Question(2 if self.known == 2 else 1, pairs=pairs)


def _binary_logits(answers: Answers, truth: Truth) -> Counter[int]:
    logs = np.log(answers.probabilities.clip(1e-30), dtype=float)
    signed = np.where(answers.classes == 1, logs, -logs)
    logits = np.bincount(owners_of(answers.offsets), signed, len(truth.rows))
    steps = np.rint(logits * _STEPS_PER_LOGIT).astype(int) * 2 + truth.classes
    steps, counts = np.unique(steps[truth.classes < 2], return_counts=True)
    return Counter(dict(zip(steps.tolist(), counts.tolist(), strict=True)))


def tally(answers: Answers, truth: Truth, weights: Array | None = None) -> Tally:
    rows, classes, names, known, multilabel = truth
    count, ranks = len(answers.informed), min(max(RANKS) if multilabel else 1, known)
    first, confidence = answers.classes[answers.firsts], answers.probabilities[answers.firsts]
    of_truth = np.zeros(len(rows))
    of_truth[classes < known] = answers.of_pairs
    found = answers.classes[answers.firsts[rows, None] + np.arange(ranks)] == classes[:, None]
    right = np.bincount(rows, found[:, 0], count)

    result = Tally(rows=count, loss=-float(_log(of_truth).sum()), truths=_counted(names, classes))
    weights = np.ones(count) if weights is None else weights.astype(float)
    result.weight, result.right_weight = float(weights.sum()), float(weights @ right)
    result.uninformed = int(np.count_nonzero(~answers.informed))
    result.hits = np.array([np.count_nonzero(found[:, :rank]) for rank in RANKS])
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    result.bins = np.array(
        [np.bincount(bins, each, CALIBRATION_BINS) for each in (None, confidence, right)]
    )
    if multilabel:
        result.loss -= float(answers.log_absence.sum())
        guessed = answers.classes[answers.probabilities >= MULTILABEL_THRESHOLD]
        both = classes[of_truth >= MULTILABEL_THRESHOLD]
        result.guesses, result.pairs = _counted(names, guessed), _counted(names, both, both)
    else:
        result.guesses = _counted(names, first)
        result.pairs = _counted(names, classes, first)
    if known == 2 and not multilabel:
        result.logits = _binary_logits(answers, truth)

    wrong = np.flatnonzero(right == 0)
    for row in wrong[np.argsort(-confidence[wrong], kind="stable")[:MISTAKES]].tolist():
        own = classes[np.searchsorted(rows, row) : np.searchsorted(rows, row, "right")]
        label = ", ".join(names[each] for each in own)
        result.mistakes.append(Mistake(float(confidence[row]), row, label, names[first[row]]))
    return result
