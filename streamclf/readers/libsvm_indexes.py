"""Writers of LIBSVM files count from 0 or from 1. This notices when two of them differ."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamclf.arrays import SparseRows
from streamclf.errors import DataError
from streamclf.records import record

_CHANCE = 1e-6  # of so many rows all lacking index 0, below which something else explains it


@record
class IndexUse(NamedTuple):
    """What some sparse rows show of the way their writer counts."""

    rows: int = 0
    with_zero: int = 0  # rows that have index 0
    highest: int = -1
    width: int | None = None  # of a matrix; a file states none

    @classmethod
    def of(cls, rows: SparseRows) -> "IndexUse":
        highest = int(rows.columns.max()) if len(rows.columns) else -1
        return cls(len(rows.offsets) - 1, int(np.count_nonzero(rows.columns == 0)), highest)

    def plus(self, other: "IndexUse") -> "IndexUse":
        sums = self.rows + other.rows, self.with_zero + other.with_zero
        return IndexUse(*sums, max(self.highest, other.highest), self.width)

    def is_surprising_after(self, known: "IndexUse") -> bool:
        """Whether these rows lack index 0 more than chance explains."""
        return not self.with_zero and (1 - known.with_zero / known.rows) ** self.rows < _CHANCE


def _mismatch(source: str, finding: str, doubt: str, shift: int) -> DataError:
    return DataError(
        f"{source}: {finding}. Some programs count indexes from 0 and others from 1. If {doubt},"
        f" pass --index-shift {shift}; if both count alike, pass --index-shift 0."
    )


def check_against_training(source: str, use: IndexUse, trained: IndexUse, *, whole: bool) -> None:
    """The lack of index 0 means something only in the `whole` of a file."""
    if use.with_zero and not trained.with_zero:
        finding = "these rows have index 0, which the training rows never had"
        raise _mismatch(source, finding, "they count from 0 and training counted from 1", 1)
    is_one_higher = not use.with_zero and use.highest == trained.highest + 1
    if whole and trained.with_zero and (is_one_higher or use.is_surprising_after(trained)):
        finding = "no row has index 0, which the training rows had"
        raise _mismatch(source, finding, "they count from 1 and training counted from 0", -1)


def check_among_files(uses: Mapping[str, IndexUse]) -> None:
    """Shards that are sorted by class may lack an index, so it takes both signs to stop a job."""
    from_zero = {name: use for name, use in uses.items() if use.with_zero}
    if not from_zero:
        return
    first, known = max(from_zero.items(), key=lambda item: item[1].highest)
    for name, use in uses.items():
        if use.highest == known.highest + 1 and use.is_surprising_after(known):
            raise DataError(
                f"{name} seems to count indexes from 1, and {first} from 0. Write both the same"
                " way; or, if they do count alike, pass --index-shift 0."
            )


def shifted(rows: SparseRows, shift: int, source: str) -> SparseRows:
    if shift < 0 and not rows.columns.all():
        raise DataError(f"{source} has index 0, which --index-shift -1 cannot lower.")
    return rows._replace(columns=(rows.columns.astype(np.int64) + shift).astype(np.uint32))
