"""Counts from which every figure follows. Their size does not grow with the rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, owners_of
from streamclf.metrics.curves import Curve
from streamclf.models.answers import SMALLEST_PROBABILITY, Answers, Question
from streamclf.models.results import MULTILABEL_THRESHOLD

CALIBRATION_BINS = 15
RANKS = (1, 3, 5)  # of precision and recall at k
MISTAKES = 40
FAINTEST_LABEL = 0.01  # a curve over all labels leaves out less likely ones, which are most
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
    columns = [[names[n] for n in each.tolist()] for each in np.unravel_index(cells, shape)]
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
    # Of class 1 of two, or else of the positive class: step * 2 + whether it is the true class.
    logits: Counter[int] = field(default_factory=Counter)
    # For a figure that is Σ part / Σ whole: by its name and n, the sum of part^(2-n) * whole^n.
    squares: Counter[tuple[str, int]] = field(default_factory=Counter)
    confident: Curve = field(default_factory=Curve)  # of each row's first choice
    found: Curve = field(default_factory=Curve)  # of the positive class, or else of every label
    mistakes: list[Mistake] = field(default_factory=list)

    def add(self, later: Tally) -> Tally:
        """Take in the rows that follow these."""
        moved = [each._replace(row=each.row + self.rows_read) for each in later.mistakes]
        mistakes = sorted(self.mistakes + moved, key=lambda each: -each.probability)[:MISTAKES]
        for name, value in vars(later).items():
            vars(self)[name] += value
        self.mistakes = mistakes
        return self


class Focus(NamedTuple):
    """What to tally beyond the usual figures, which costs time."""

    curves: bool = False
    positive: int | None = None
    every_label: bool = False


class Truth(NamedTuple):
    """The true labels of some rows, as (row, class) pairs in order of row."""

    rows: Array
    classes: Array
    names: Sequence[str]  # the model's classes, and then labels that it does not know
    known: int  # the number of the model's classes
    multilabel: bool
    focus: Focus = Focus()

    def has_positive(self, count: int) -> Array:
        return np.bincount(self.rows[self.classes == self.focus.positive], minlength=count) > 0

    def pairs(self, count: int) -> tuple[Array, Array, Array]:
        """The rows and classes whose probabilities matter, by row, and whether each is true."""
        is_known = self.classes < self.known
        rows, classes = self.rows[is_known], self.classes[is_known]
        if self.focus.positive is None:
            return rows, classes, np.ones(len(rows), bool)
        others = np.flatnonzero(~self.has_positive(count))
        order = np.argsort(both := np.append(rows, others), kind="stable")
        classes = np.append(classes, np.full(len(others), self.focus.positive))
        return both[order], classes[order], order < len(rows)

    def question(self, places: Array | None = None) -> Question:
        """What `tally` needs to be answered. With a focus, `places` is needed: where each of these
        rows is among those that are asked about."""
        assert places is not None or self.focus.positive is None
        rows, classes, _ = self.pairs(0 if places is None else len(places))
        pairs = rows if places is None else places[rows], classes
        floor = FAINTEST_LABEL if self.focus.every_label else None
        if self.multilabel:
            return Question(max(RANKS), floor or MULTILABEL_THRESHOLD, pairs, absence=True)
        return Question(2 if self.known == 2 else 1, floor, pairs)


def _counted_logits(logits: Array, is_true: Array) -> Counter[int]:
    steps = np.rint(logits * _STEPS_PER_LOGIT).astype(int) * 2 + is_true
    steps, counts = np.unique(steps, return_counts=True)
    return Counter(dict(zip(steps.tolist(), counts.tolist(), strict=True)))


def _binary_logits(answers: Answers, truth: Truth) -> Counter[int]:
    logs = np.log(answers.probabilities.clip(1e-30), dtype=float)
    signed = np.where(answers.classes == 1, logs, -logs)
    logits = np.bincount(owners_of(answers.offsets), signed, len(truth.rows))
    return _counted_logits(logits[truth.classes < 2], truth.classes[truth.classes < 2])


def _add_squares(result: Tally, name: str, parts: Array, wholes: Array) -> None:
    for power, (one, other) in enumerate([(parts, parts), (parts, wholes), (wholes, wholes)]):
        result.squares[name, power] = (one * other).sum().item()


def _add_label_sets(
    result: Tally, answers: Answers, truth: Truth, of_truth: Array, found: Array
) -> None:
    """`of_truth` has each true label's probability, and `found` its place among the first ranks."""
    count, names = result.rows, truth.names
    is_guessed = answers.probabilities >= MULTILABEL_THRESHOLD
    is_found = of_truth >= MULTILABEL_THRESHOLD
    result.guesses = _counted(names, answers.classes[is_guessed])
    result.pairs = _counted(names, truth.classes[is_found], truth.classes[is_found])
    labels = np.bincount(truth.rows, minlength=count)
    guesses = np.bincount(owners_of(answers.offsets), is_guessed, count)
    _add_squares(result, "micro_f1", 2 * np.bincount(truth.rows, is_found, count), labels + guesses)
    for rank in RANKS:
        hits = np.bincount(truth.rows, found[:, :rank].sum(axis=1), count)
        _add_squares(result, f"precision_at_{rank}", hits, np.full(count, min(rank, truth.known)))
        _add_squares(result, f"recall_at_{rank}", hits, labels)


def _every_label(answers: Answers, truth: Truth) -> Curve:
    listed = answers.probabilities.astype(np.float32) >= np.float32(FAINTEST_LABEL)
    cells = owners_of(answers.offsets) * len(truth.names) + answers.classes
    is_true = np.isin(cells[listed], truth.rows * len(truth.names) + truth.classes)
    return Curve.of(answers.probabilities[listed], is_true)


def tally(answers: Answers, truth: Truth, weights: Array | None = None) -> Tally:
    """Of the answers to `truth.question()`, whatever made them."""
    rows, classes, names, known, multilabel, focus = truth
    count, ranks = len(answers.informed), min(max(RANKS) if multilabel else 1, known)
    first, confidence = answers.classes[answers.firsts], answers.probabilities[answers.firsts]
    of_truth = np.zeros(len(rows))
    asked_rows, asked_classes, is_true = truth.pairs(count)
    of_truth[classes < known] = answers.of_pairs[is_true]
    found = answers.classes[answers.firsts[rows, None] + np.arange(ranks)] == classes[:, None]
    right = np.bincount(rows, found[:, 0], count)

    result = Tally(rows=count, truths=_counted(names, classes))
    weights = np.ones(count) if weights is None else weights.astype(float)
    result.weight, result.right_weight = float(weights.sum()), float(weights @ right)
    result.uninformed = int(np.count_nonzero(~answers.informed))
    result.hits = np.array([np.count_nonzero(found[:, :rank]) for rank in RANKS])
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    result.bins = np.array(
        [np.bincount(bins, each, CALIBRATION_BINS) for each in (None, confidence, right)]
    )
    losses = np.bincount(rows, -_log(of_truth), count).astype(float)
    if multilabel:
        losses -= answers.log_absence  # of every class but those that were asked about
        losses[asked_rows[~is_true]] -= _log(1 - answers.of_pairs[~is_true])
        _add_label_sets(result, answers, truth, of_truth, found)
    else:
        result.guesses = _counted(names, first)
        result.pairs = _counted(names, classes, first)
    result.loss = float(losses.sum())
    _add_squares(result, "log_loss", losses, np.ones(count))

    if focus.curves:
        result.confident = Curve.of(confidence, right > 0)
    if focus.positive is not None:
        scores = answers.of_pairs[asked_classes == focus.positive]
        result.found = Curve.of(scores, is_positive := truth.has_positive(count))
        result.logits = _counted_logits(_log(scores) - _log(1 - scores), is_positive)
    elif focus.every_label:
        result.found = _every_label(answers, truth)
    if known == 2 and not multilabel:
        result.logits = _binary_logits(answers, truth)

    wrong = np.flatnonzero(right == 0)
    for row in wrong[np.argsort(-confidence[wrong], kind="stable")[:MISTAKES]].tolist():
        own = classes[np.searchsorted(rows, row) : np.searchsorted(rows, row, "right")]
        label = ", ".join(names[each] for each in own)
        result.mistakes.append(Mistake(float(confidence[row]), row, label, names[first[row]]))
    return result
