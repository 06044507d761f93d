"""Writers of LIBSVM files count from 0 or from 1. This notices when two of them differ."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamclf.arrays import SparseRows
from streamclf.errors import DataError
from streamclf.records import record

_CHANCE = 1e-6  # of so many rows all lacking index 0, below which something else explains it
_CHANCE_AT_ONE_END = 0.1  # above this, an end is a sparse tail, which shows nothing


@record
class IndexUse(NamedTuple):
    """What some sparse rows show of the way their writer counts."""

    rows: int = 0
    with_zero: int = 0  # rows that have index 0
    highest: int = -1
    width: int | None = None  # of a matrix; a file states none
    lowest: int = -1
    with_lowest: int = 0  # rows that have that index; none if it is not known
    with_highest: int = 0

    @classmethod
    def of(cls, rows: SparseRows) -> IndexUse:
        if not len(rows.columns):
            return cls(len(rows.offsets) - 1)
        lowest, highest = int(rows.columns.min()), int(rows.columns.max())
        low, high = (int(np.count_nonzero(rows.columns == end)) for end in (lowest, highest))
        return cls(len(rows.offsets) - 1, 0 if lowest else low, highest, None, lowest, low, high)

    def plus(self, other: IndexUse) -> IndexUse:
        sums = self.rows + other.rows, self.with_zero + other.with_zero
        both, highest = (self, other), max(self.highest, other.highest)
        lowest = min((use.lowest for use in both if use.with_lowest), default=-1)
        low = sum(use.with_lowest for use in both if use.lowest == lowest)
        high = sum(use.with_highest for use in both if use.highest == highest)
        return IndexUse(*sums, highest, self.width, lowest, low, high)

    def is_one_above(self, other: IndexUse) -> bool:
        """Whether both ends are one higher, and too well used for that to be chance."""
        if (self.lowest, self.highest) != (other.lowest + 1, other.highest + 1):
            return False
        # Were they counted alike, a row with either index could have fallen on either side.
        share = self.rows / (self.rows + other.rows)
        low, high = (1 - share) ** other.with_lowest, share**self.with_highest
        return low * high < _CHANCE and max(low, high) < _CHANCE_AT_ONE_END

    def is_surprising_after(self, known: IndexUse) -> bool:
        """Whether these rows lack index 0 more than chance explains."""
        return not self.with_zero and (1 - known.with_zero / known.rows) ** self.rows < _CHANCE


class IndexBaseError(DataError):
    """Rows seem to count differently from the training rows."""

    source: str


def _mismatch(source: str, finding: str, shift: int) -> IndexBaseError:
    own, trained = (0, 1) if shift > 0 else (1, 0)
    error = IndexBaseError(
        f"{source}: {finding}. Some programs count indexes from 0 and others from 1. If they count"
        f" from {own} and training counted from {trained}, pass --index-shift {shift}; if both"
        " count alike, pass --index-shift 0."
    )
    error.source = source
    return error


def counted_differently(one: str, other: str) -> DataError:
    """For files that are read together, so that no shift could apply to just one."""
    return DataError(
        f"{one} and {other} seem to count indexes differently, one from 0 and one from 1. Write"
        " both the same way; or, if they do count alike, pass --index-shift 0."
    )


def check_against_training(source: str, use: IndexUse, trained: IndexUse, *, whole: bool) -> None:
    """The lack of index 0 means something only in the `whole` of a file."""
    if use.with_zero and not trained.with_zero:
        finding = "these rows have index 0, which the training rows never had"
        raise _mismatch(source, finding, 1)
    is_one_higher = not use.with_zero and use.highest == trained.highest + 1
    if whole and trained.with_zero and (is_one_higher or use.is_surprising_after(trained)):
        finding = "no row has index 0, which the training rows had"
        raise _mismatch(source, finding, -1)
    if whole and (use.is_one_above(trained) or trained.is_one_above(use)):
        finding = (
            f"these rows have indexes {use.lowest} to {use.highest}, and the training rows had"
            f" {trained.lowest} to {trained.highest}"
        )
        raise _mismatch(source, finding, trained.lowest - use.lowest)


def check_among_files(uses: Mapping[str, IndexUse]) -> None:
    """Shards that are sorted by class may lack an index, so it takes both signs to stop a job."""
    used = {name: use for name, use in uses.items() if use.with_lowest}
    if not used:
        return
    first, known = min(used.items(), key=lambda item: (item[1].lowest, -item[1].highest))
    for name, use in uses.items():
        lacks_zero = use.highest == known.highest + 1 and use.is_surprising_after(known)
        if lacks_zero or use.is_one_above(known):
            raise counted_differently(name, first)


def shifted(rows: SparseRows, shift: int, source: str) -> SparseRows:
    if shift < 0 and not rows.columns.all():
        raise DataError(f"{source} has index 0, which --index-shift -1 cannot lower.")
    return rows._replace(columns=(rows.columns.astype(np.int64) + shift).astype(np.uint32))
