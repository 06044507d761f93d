"""Counts what the cells of each column look like, and settles its kind from the counts.

Each block reads a column as the kind that its own cells suggest. If all the rows together suggest
another, the corpus is read again.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from streamclf.errors import DataError
from streamclf.records import record
from streamclf.spaces import (
    BOOLEAN,
    CATEGORIES,
    CATEGORY,
    CLOCK,
    CODES,
    DATE,
    DURATION,
    NUMBER,
    NUMBER_OR_BOOLEAN,
    UNSETTLED,
    VECTOR,
    Kind,
)

SHOWN_STRAYS = 5
VARIED_NUMBERS = 20  # so many different ones are amounts, and no scale such as 1, 2, 3 and 4+
# Up to here, cells that are unlike the rest are mistakes. Beyond it they are what the column holds,
# as in 1, 2, 3 and 4+.
_FEW_STRAYS, _STRAY_SHARE = 3, 0.05


def _are_nearly_all(alike: int, filled: int) -> bool:
    strays = filled - alike
    return alike > strays and strays <= max(_FEW_STRAYS, _STRAY_SHARE * filled)


@record
@dataclass
class Seen:
    """The cells of one column."""

    rows: int = 0
    # By their look: number, boolean, duration, date, word or list. Blanks and NA have none.
    looks: Counter[str] = field(default_factory=Counter)
    orders: Counter[str] = field(default_factory=Counter)  # day first, month first or either
    lengths: Counter[str] = field(default_factory=Counter)  # of the lists that hold only numbers
    has_fractions: bool = False  # in those lists, which codes would not have
    clocks: int = 0  # of the dates, those that are only a time of day
    has_blank_block: bool = False
    words: list[str] = field(default_factory=list)  # up to two different ones
    numbers: list[str] = field(default_factory=list)  # up to `VARIED_NUMBERS` different ones
    read_as: list[Kind] = field(default_factory=list)  # by the blocks in which it matters
    strays: int = 0  # cells that could not be read so, and have not been skipped
    places: list[str] = field(default_factory=list)  # of the first of those

    def add(self, later: Seen) -> None:
        self.rows += later.rows
        self.looks += later.looks
        self.orders += later.orders
        self.lengths += later.lengths
        self.has_fractions |= later.has_fractions
        self.clocks += later.clocks
        self.words = sorted({*self.words, *later.words})[:2]
        self.numbers = sorted({*self.numbers, *later.numbers})[:VARIED_NUMBERS]
        self.has_blank_block |= later.has_blank_block
        self.read_as = list(dict.fromkeys([*self.read_as, *later.read_as]))
        self.strays += later.strays
        self.places = (self.places + later.places)[:SHOWN_STRAYS]

    @property
    def has_word_among_amounts(self) -> bool:
        """Such as `unknown`. As categories, the amounts would say nothing of new ones."""
        return len(self.words) == 1 and len(self.numbers) >= VARIED_NUMBERS

    def _kind_of_lists(self) -> Kind:
        [(length, alike)] = self.lengths.most_common(1) or [("0", 0)]
        if self.has_fractions or (alike and _are_nearly_all(alike, self.rows)):
            return VECTOR._replace(width=int(length))
        return CATEGORIES

    def kind(self, is_category: bool) -> Kind:
        """Unsettled if every cell is blank. Free text is told from categories later."""
        looks, filled = self.looks, self.looks.total()
        if looks["list"]:
            return CATEGORIES if is_category else self._kind_of_lists()
        if is_category or not filled:
            return CODES if is_category else UNSETTLED
        if looks["duration"]:
            return DURATION
        if looks["boolean"] == filled:
            return BOOLEAN
        if _are_nearly_all(looks["number"] + looks["boolean"], filled) and looks["number"]:
            return NUMBER_OR_BOOLEAN if looks["boolean"] else NUMBER
        if _are_nearly_all(self.clocks, filled):
            return CLOCK
        if _are_nearly_all(looks["date"] - self.clocks, filled):
            days, months = self.orders["day first"], self.orders["month first"]
            return DATE._replace(day_first=days > months if days or months else None)
        return CATEGORY if looks["word"] == filled else CODES


def _reads_alike(read_as: Kind, kind: Kind) -> bool:
    for alike in (NUMBER, BOOLEAN, NUMBER_OR_BOOLEAN), (CATEGORY, CODES, CATEGORIES):
        if read_as in alike and kind in alike:
            return True
    return read_as == kind or (read_as == DATE and kind.name == DATE.name)


def unclear_order(name: str, place: str = "") -> DataError:
    return DataError(
        f"{place and place + ': '}no date in column {name!r} shows whether the day or the month"
        " comes first. Write them as 2024-03-31, or leave the column out with --ignore."
    )


@record
@dataclass
class Census:
    """Of a table. Where a block has nothing but numbers in a column, it has no entry for it."""

    rows: int = 0
    columns: dict[str, Seen] = field(default_factory=dict)

    def add(self, later: Census) -> None:
        self.rows += later.rows
        for name, seen in later.columns.items():
            self.columns.setdefault(name, Seen()).add(seen)

    def _seen(self, name: str) -> Seen:
        whole = Seen()
        whole.add(self.columns.get(name, whole))
        if rest := self.rows - whole.rows:
            whole.add(Seen(rest, Counter(number=rest), read_as=[NUMBER]))
        return whole

    def settle(self, names: Sequence[str], categories: Sequence[str], has_text: bool) -> list[Kind]:
        """A blank column among numbers is one too. Elsewhere it may come to hold anything."""
        kinds = []
        for name in names:
            if name not in self.columns:
                kinds.append(NUMBER)
                continue
            seen = self._seen(name)
            kinds.append(kind := seen.kind(name in categories))
            if kind == DATE and seen.orders["either"]:
                raise unclear_order(name)
            if kind == CODES and name not in categories and seen.has_word_among_amounts:
                raise DataError(
                    f"Column {name!r} holds numbers, and {seen.words[0][:40]!r} in"
                    f" {seen.looks['word']:,} rows. If that means missing, leave those cells blank"
                    " or write NA. If the numbers are codes, name the column with --categories."
                )
        are_numbers = not has_text and all(kind.is_numeric or kind == UNSETTLED for kind in kinds)
        blank = NUMBER if are_numbers else CODES
        return [blank if kind == UNSETTLED else kind for kind in kinds]

    def has_lists_of_words(self, name: str) -> bool:
        seen = self._seen(name)
        return bool(seen.looks["list"] and not seen.lengths)

    def is_misread(self, name: str, kind: Kind) -> bool:
        seen = self._seen(name)
        has_gaps = kind.name == VECTOR.name and seen.has_blank_block
        return has_gaps or not all(_reads_alike(own, kind) for own in seen.read_as)

    def refuse_strays(self, name: str, kind: Kind, may_skip: bool) -> None:
        if not (seen := self._seen(name)).strays:
            return
        more = seen.strays - len(seen.places)
        places = "; ".join(seen.places) + (f"; and {more:,} more" if more else "")
        remedy = "Mend the row" + "s" * (seen.strays > 1) + ", or pass --skip-bad-rows" * may_skip
        other = (
            ""
            if kind.name == VECTOR.name
            else " If the column holds codes, name it with --categories."
        )
        raise DataError(f"{places}. {remedy}.{other}")
