"""What the first pass learns about a corpus, and the checks that follow from it."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from streamclf.errors import DataError
from streamclf.models.layout import MAX_CLASSES
from streamclf.readers.batch import Skipped
from streamclf.store.model import Classes

log = logging.getLogger(__name__)


class BlockCount(NamedTuple):
    name: str
    read: int  # rows
    kept: int
    size: int  # bytes of input


def _common_type(kinds: set[str]) -> str:
    """Of labels from blocks that may differ in type."""
    if len(kinds) == 1:
        return min(kinds)
    if kinds & {"str", "bool"}:
        return "str"
    return "float64" if any(kind.startswith("float") for kind in kinds) else "int64"


@dataclass
class Census:
    parts: list[BlockCount] = field(default_factory=list)
    unlabelled: int = 0
    skipped: Skipped = field(default_factory=Skipped)
    entries: int = 0  # tokens, or stored numbers
    counted_keys: int = 0  # distinct terms of each block, added up
    id_types: list[str] = field(default_factory=list)
    class_rows: Counter[str] = field(default_factory=Counter)
    label_types: list[str] = field(default_factory=list)
    multilabel: bool = False
    forms: list[str] = field(default_factory=list)  # text, sparse, or so many numbers
    width: int = 0

    @property
    def rows(self) -> int:
        return sum(part.kept for part in self.parts)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"skipped": asdict(self.skipped)}

    @classmethod
    def total(cls, parts: Iterable[Mapping[str, Any]]) -> "Census":
        total = cls()
        for part in parts:
            total.parts += map(BlockCount._make, part["parts"])
            for name in ("unlabelled", "entries", "counted_keys"):
                vars(total)[name] += part[name]
            for name in ("id_types", "label_types", "forms"):
                vars(total)[name] = sorted({*vars(total)[name], *part[name]})
            total.skipped.add(Skipped(**part["skipped"]))
            total.class_rows.update(part["class_rows"])
            total.multilabel |= part["multilabel"]
            total.width = max(total.width, part["width"])
            total.check()
        return total

    def check(self) -> None:
        if len(self.class_rows) > MAX_CLASSES:
            raise DataError(
                f"There are more than {MAX_CLASSES:,} different labels, which is the limit."
                " The label column probably holds ids or free text; choose another with --label."
            )
        if len(self.forms) > 1:
            raise DataError(f"The input mixes different kinds of row: {', '.join(self.forms)}.")

    def report(self, what: str) -> None:
        """Account for every row that is not used."""
        if self.skipped.rows:
            log.warning("Skipped %s", self.skipped)
        if self.unlabelled:
            log.warning(
                "Left out %s rows of the %s that have no label.", f"{self.unlabelled:,}", what
            )
        if not self.rows:
            read = sum(part.read for part in self.parts)
            cause = "check --label and --sample" if read else "it is empty"
            raise DataError(f"The {what} has no usable rows ({read:,} were read): {cause}.")

    def classes(self, earlier: Classes) -> Classes:
        """The classes found, together with those of an `earlier` model."""
        rows = self.class_rows + Counter()
        rows.update(dict(zip(earlier.names, earlier.rows, strict=True)))
        kind = _common_type({*self.label_types, *([earlier.type] if earlier.names else [])})
        names = sorted(rows) if kind in ("str", "bool") else sorted(rows, key=float)
        return Classes(
            names, [rows[name] for name in names], kind, self.multilabel or earlier.multilabel
        )


def check_classes(classes: Classes, column: str | None, *, may_be_unique: bool) -> None:
    if len(classes) < 2:
        only = f"one class only, {classes.names[0]!r}" if classes.names else "no class"
        raise DataError(f"Column {column!r} holds {only}; a classifier needs two. Check --label.")
    rows = sum(classes.rows)
    if not (may_be_unique or classes.multilabel) and rows >= 20 and len(classes) > 0.9 * rows:
        raise DataError(
            f"Column {column!r} has {len(classes):,} different labels in {rows:,} rows, so it"
            " probably holds unique ids and not classes. Choose another with --label."
        )
    spellings = defaultdict(list)
    for name in classes.names:
        spellings[name.casefold()].append(name)
    if alike := [names for names in spellings.values() if len(names) > 1]:
        shown = "; ".join(" and ".join(map(repr, names)) for names in alike[:3])
        log.warning("Labels that differ only in case are kept apart: %s.", shown)
