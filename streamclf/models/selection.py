"""Which rows a filter keeps."""

from dataclasses import dataclass

import numpy as np

from streamclf.arrays import Array
from streamclf.errors import OptionError
from streamclf.models.answers import Question
from streamclf.models.model import Model
from streamclf.models.results import (
    MULTILABEL_THRESHOLD,
    BatchPrediction,
    class_numbers,
    pairs_with,
)
from streamclf.options.output import FilterOptions
from streamclf.readers.batch import Batch

UNSCORED = -1.0  # for a malformed row: below any threshold


def count_of(share: float, rows: int) -> int:
    return min(max(round(share * rows), 1), rows)


def above(scores: Array, threshold: float, ties: int) -> Array:
    """With the first so many of the rows that score exactly the threshold."""
    is_tied = scores == np.float32(threshold)
    return (scores > np.float32(threshold)) | (is_tied & (np.cumsum(is_tied) <= ties))


@dataclass(frozen=True)
class Verdicts:
    """A formatter. It gives float32 [rows, 2]: each row's score, and 1 if that row is kept.

    Under --top, only the whole corpus can tell which are.
    """

    classes: tuple[int, ...]
    threshold: float | None

    @classmethod
    def of(cls, options: FilterOptions, model: Model) -> Verdicts:
        numbers = set(class_numbers(model, options.keep or (), "--keep"))
        highest = len(numbers) if model.classes.multilabel else 1  # each label may be certain
        if (options.threshold or 0) > highest:
            raise OptionError(
                f"--threshold must be at most {highest}, the highest score that a row can have,"
                f" not {options.threshold:g}."
            )
        return cls(tuple(sorted(numbers)), options.threshold)

    def question(self, model: Model, batch: Batch) -> Question:
        return Question(pairs=pairs_with(self.classes, len(batch)))

    def format(self, prediction: BatchPrediction) -> Array:
        model, batch, _, answers = prediction
        assert answers
        own = answers.of_pairs.reshape(len(batch), len(self.classes))
        scores = own.sum(axis=1, dtype=float).astype(np.float32)
        scores = scores if model.classes.multilabel else np.minimum(scores, np.float32(1))
        if self.threshold is not None:
            kept = scores >= np.float32(self.threshold)
        elif model.classes.multilabel:
            kept = (own.astype(np.float32) >= MULTILABEL_THRESHOLD).any(axis=1)
        else:
            kept = np.isin(answers.classes[answers.firsts], self.classes)
        scores = np.where(batch.readable, scores, np.float32(UNSCORED))
        return np.column_stack([scores, kept & batch.readable])
