"""Counts what the cells of each column look like, and settles its kind from the counts.

Each block reads a column as the kind that its own cells suggest. If all the rows together suggest
another, the corpus is read again.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from streamclf.errors import DataError
from streamclf.readers.numerals import stem_of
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
VARIED = 20  # so many different numbers are amounts, and no scale such as 1, 2, 3 and 4+
_MOST_UNITS = 8  # more are the letters of codes, such as Dutch postcodes
_NO_UNITS = {"a", "th"}  # with others beside them: seats and house numbers, and 1st to 4th
# Up to here, cells that are unlike the rest are mistakes. Beyond it they are what the column holds,
# as in 1, 2, 3 and 4+.
_FEW_STRAYS, _STRAY_SHARE = 3, 0.05


def _are_nearly_all(alike: int, filled: int) -> bool:
    strays = filled - alike
    return alike > strays and strays <= max(_FEW_STRAYS, _STRAY_SHARE * filled)


def _commonest(counts: Counter[str]) -> str:
    """The same in whatever order they were counted."""
    return max(counts, key=lambda name: (counts[name], name), default="")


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
    zones: Counter[str] = field(default_factory=Counter)  # of the dates that have one
    # Of the words that are amounts, such as 12 kg. Those such as <0.5 count under "".
    units: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)  # of each of those
    # About `VARIED` different ones of each: the other words; the numbers, dates and amounts.
    words: list[str] = field(default_factory=list)
    values: list[str] = field(default_factory=list)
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
        self.zones += later.zones
        self.units = Counter(dict((self.units + later.units).most_common(VARIED)))
        self.examples = {
            unit: self.examples.get(unit) or later.examples[unit] for unit in self.units
        }
        self.words = sorted({*self.words, *later.words})[:VARIED]
        self.values = sorted({*self.values, *later.values})[:VARIED]
        self.has_blank_block |= later.has_blank_block
        self.read_as = list(dict.fromkeys([*self.read_as, *later.read_as]))
        self.strays += later.strays
        self.places = (self.places + later.places)[:SHOWN_STRAYS]

    @property
    def has_untidy_values(self) -> bool:
        """Amounts or dates beside a few words, or in several units. As categories, they would say
        nothing of new ones.
        """
        units = set(map(stem_of, self.units))
        are_codes = len(self.words) >= VARIED or len(units) > _MOST_UNITS or units & _NO_UNITS
        return len(self.values) >= VARIED and bool(self.words or units) and not are_codes

    def lacks_order(self, kind: Kind) -> bool:
        """Of the day and the month, though some date needs it."""
        return kind.name == DATE.name and kind.day_first is None and bool(self.orders["either"])

    def _unit(self) -> str:
        """That nearly all cells have. A bare number may be in another, as 500 is beside 10k."""
        unit = _commonest(self.units)
        alike = sum(count for own, count in self.units.items() if stem_of(own) == stem_of(unit))
        is_shared = _are_nearly_all(alike, self.looks.total()) and not self.looks["number"]
        return unit if is_shared and stem_of(unit) != "th" else ""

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
            day_first = days > months if days or months else None
            return DATE._replace(day_first=day_first, zone=_commonest(self.zones))
        if unit := self._unit():
            return NUMBER._replace(unit=unit)
        return CATEGORY if looks["word"] == filled else CODES


def _reads_alike(read_as: Kind, kind: Kind) -> bool:
    for alike in (NUMBER, BOOLEAN, NUMBER_OR_BOOLEAN), (CATEGORY, CODES, CATEGORIES):
        if read_as in alike and kind in alike:
            return True
    if read_as.name == kind.name == DATE.name:  # a block may have had no need of either
        return read_as.day_first in (None, kind.day_first) and read_as.zone in ("", kind.zone)
    return read_as == kind or stem_of(read_as.unit) == stem_of(kind.unit) != ""


def _untidy(name: str, seen: Seen) -> DataError:
    odd = [*seen.words, *seen.examples.values()][:SHOWN_STRAYS]
    return DataError(
        f"Column {name!r} holds {'dates' if seen.looks['date'] else 'numbers'}, but"
        f" {seen.looks['word']:,} of its cells are like"
        f" {' or '.join(repr(cell[:40]) for cell in odd)}. Write them all in one plain way, and"
        " leave missing ones blank. If the column holds codes, name it with --categories."
    )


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
            if seen.lacks_order(kind):
                raise unclear_order(name)
            if kind.name == CATEGORY.name and name not in categories and seen.has_untidy_values:
                raise _untidy(name, seen)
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
        raise DataError(
            f"{places}. {remedy}. If the column holds codes, name it with --categories."
        )
