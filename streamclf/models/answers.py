"""What either classifier says about some rows, and the decisions that follow from it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array

_CELLS = 1 << 20  # of a [rows, classes] matrix that is held at once


class Answer(NamedTuple):
    rows: slice  # of the batch
    probabilities: Array  # [rows, classes]
    preference: Array  # orders classes as `probabilities` does, and settles their ties
    informed: Array  # bool [rows]: the input had something that the model knows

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


def slices(rows: int, classes: int) -> Iterator[slice]:
    """Stretches of rows that are few enough to hold a probability for every class."""
    size = max(_CELLS // classes, 1)
    return (slice(start, min(start + size, rows)) for start in range(0, max(rows, 1), size))
