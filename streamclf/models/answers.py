"""What a classifier is asked about some rows, and what it answers: the likeliest classes first.

Nothing here has a place for every class unless the question asks for that, so a classifier need
not score them all.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, offsets_of
from streamclf.kernels.rows import take_segments

SMALLEST_PROBABILITY = 1e-15  # in a logarithm
_CELLS = 1 << 20  # of a [rows, classes] matrix that is held at once
_NOTHING = np.empty(0)


class Question(NamedTuple):
    top: int = 1  # the likeliest classes to give for each row
    floor: float | None = None  # also give every class that is at least this likely
    pairs: tuple[Array, Array] | None = None  # (ascending rows, classes): how likely is each?
    absence: bool = False  # how likely is it that a row has no class but its `pairs`?
    matrix: bool = False  # how likely is every class?


class Answers(NamedTuple):
    """Row i's classes are `classes[offsets[i]:offsets[i + 1]]`, best first."""

    offsets: Array
    classes: Array
    probabilities: Array
    informed: Array  # bool [rows]: the input had something that the model knows
    of_pairs: Array = _NOTHING
    log_absence: Array = _NOTHING  # [rows]
    matrix: Array = _NOTHING  # [rows, classes]

    @property
    def firsts(self) -> Array:
        """The place of each row's best class."""
        return self.offsets[:-1]

    def of_rows(self, rows: Array) -> Answers:
        """The `rows` must include all that the question paired with a class."""
        lists = take_segments(self.offsets, rows, self.classes, self.probabilities)
        absence = self.log_absence[rows] if len(self.log_absence) else _NOTHING
        return Answers(*lists, self.informed[rows], self.of_pairs, absence)  # type: ignore[call-arg]


class Distribution(NamedTuple):
    """For a stretch of rows, from a classifier that does score every class."""

    rows: slice
    probabilities: Array  # [rows, classes]
    preference: Array  # orders classes as `probabilities` does, and settles their ties
    informed: Array

    def ranking(self, count: int) -> Array:
        """[rows, count]: the preferred classes, best first."""
        if count == 1:
            return self.preference.argmax(axis=1)[:, None]
        if count > 8:
            return np.argsort(-self.preference, axis=1, kind="stable")[:, :count]
        left, ranks = self.preference.copy(), []
        for _ in range(min(count, left.shape[1])):
            ranks.append(left.argmax(axis=1))
            left[np.arange(len(left)), ranks[-1]] = -1
        return np.column_stack(ranks)


def stretches(rows: int, classes: int) -> Iterator[slice]:
    """Rows that are few enough to hold a probability for every class."""
    size = max(_CELLS // classes, 1)
    return (slice(start, min(start + size, rows)) for start in range(0, max(rows, 1), size))


def _likeliest(own: Distribution, question: Question) -> tuple[Array, Array, Array]:
    """The lengths of the rows' lists, and their classes and probabilities."""
    rows, classes = own.probabilities.shape
    lengths = np.full(rows, longest := min(question.top, classes))
    if question.floor is not None:
        likely = own.probabilities.astype(np.float32, copy=False) >= np.float32(question.floor)
        lengths = np.maximum(lengths, likely.sum(axis=1))
        longest = int(lengths.max(initial=longest))
    ranking = own.ranking(longest)
    probabilities = own.probabilities[np.arange(rows)[:, None], ranking]
    if question.floor is None:
        return lengths, ranking.ravel(), probabilities.ravel()
    listed = np.arange(longest) < lengths[:, None]
    return lengths, ranking[listed], probabilities[listed]


def _of_pairs(own: Distribution, question: Question) -> tuple[Array, Array]:
    if question.pairs is None:
        return _NOTHING, _NOTHING
    rows, classes = question.pairs
    within = slice(*np.searchsorted(rows, [own.rows.start, own.rows.stop]))
    cells = rows[within] - own.rows.start, classes[within]
    if not question.absence:
        return own.probabilities[cells], _NOTHING
    absent = 1 - own.probabilities
    absent[cells] = 1
    logs = np.log(absent.clip(SMALLEST_PROBABILITY), dtype=float)
    return own.probabilities[cells], logs.sum(axis=1)


def answer_from(distributions: Iterable[Distribution], question: Question) -> Answers:
    parts = [
        (
            *_likeliest(own, question),
            own.informed,
            *_of_pairs(own, question),
            own.probabilities if question.matrix else _NOTHING,
        )
        for own in distributions
    ]
    lengths, *rest = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    return Answers(offsets_of(lengths), *rest)
