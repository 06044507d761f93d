"""What the first pass learns about a corpus."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from streamclf.errors import DataError
from streamclf.readers.batch import RowReport
from streamclf.records import record
from streamclf.spaces import FeatureSpace
from streamclf.wording import counted

log = logging.getLogger(__name__)

MAX_CLASSES = 2_000_000


@record
class BlockStats(NamedTuple):
    name: str
    read: int  # rows
    kept: int
    size: int  # bytes of input


def _union(one: list, other: list) -> list:
    return list(dict.fromkeys([*one, *other]))


@record
@dataclass
class CorpusStats:
    blocks: list[BlockStats] = field(default_factory=list)
    spaces: list[FeatureSpace] = field(default_factory=list)  # a sound corpus has one
    width: int = 0  # of numeric rows
    entries: int = 0  # tokens, or stored numbers
    id_types: list[str] = field(default_factory=list)
    label_rows: Counter[str] = field(default_factory=Counter)  # for each spelling
    label_types: list[str] = field(default_factory=list)
    vector_lengths: list[int] = field(default_factory=list)  # of labels; 0 for labels by name
    multilabel: bool = False
    has_label_columns: bool = False  # then `label_rows` has them in order, even those with no row
    unlabelled: int = 0
    unlabelled_libsvm: int = 0  # of those; in multi-label data, they are rows with an empty list

    @property
    def rows(self) -> int:
        return sum(block.kept for block in self.blocks)

    @property
    def space(self) -> FeatureSpace:
        return self.spaces[0]

    @property
    def mistook_names_for_vectors(self) -> bool:
        """Some block had only lists like `[0, 1]`, and others show that those are two names."""
        return sorted(self.vector_lengths) == [0, 2]

    def add(self, later: CorpusStats) -> None:
        self.blocks += later.blocks
        self.spaces = _union(self.spaces, later.spaces)
        self.width = max(self.width, later.width)
        self.entries += later.entries
        self.id_types = _union(self.id_types, later.id_types)
        self.label_rows.update(later.label_rows)
        self.label_types = _union(self.label_types, later.label_types)
        self.vector_lengths = _union(self.vector_lengths, later.vector_lengths)
        self.multilabel |= later.multilabel
        self.has_label_columns |= later.has_label_columns
        self.unlabelled += later.unlabelled
        self.unlabelled_libsvm += later.unlabelled_libsvm
        self.check()

    @classmethod
    def total(cls, parts: Iterable[CorpusStats]) -> CorpusStats:
        total = cls()
        for part in parts:
            total.add(part)
        return total

    def check(self) -> None:
        if len(self.label_rows) > MAX_CLASSES:
            raise DataError(
                f"There are more than {MAX_CLASSES:,} different labels, which is the limit."
                " The label column probably holds ids or free text; choose another with --label."
                " If a cell joins several labels, pass --label-separator."
            )
        if len(self.spaces) > 1:
            kinds = ", ".join(map(str, self.spaces))
            raise DataError(f"The input mixes different kinds of row: {kinds}.")
        if len(self.vector_lengths) > 1 and not self.mistook_names_for_vectors:
            forms = [f"0/1 vectors of {n}" if n else "names" for n in self.vector_lengths]
            raise DataError(f"The labels are written in different ways: {' and '.join(forms)}.")

    def account(self, what: str, report: RowReport) -> None:
        """For every row that is not used."""
        if report.skipped:
            log.warning("Skipped %s", report.describe_skipped())
        if self.unlabelled:
            message = "Left out %s of the %s with no label."
            log.warning(message, counted(self.unlabelled, "row"), what)
        if not self.rows:
            read = sum(block.read for block in self.blocks)
            cause = "check --label and --sample" if read else "it is empty"
            raise DataError(f"The {what} has no usable rows ({read:,} were read): {cause}.")
