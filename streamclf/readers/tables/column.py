"""One column of one block: what its cells look like, and their values as any kind."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamclf.arrays import Array, Lists, Strings, is_list, offsets_of, to_arrow, to_numpy
from streamclf.errors import DataError
from streamclf.readers import numerals
from streamclf.readers.columns import Cells, is_text
from streamclf.readers.labels import items_of
from streamclf.readers.tables.census import VARIED, Seen
from streamclf.readers.tables.dates import (
    floats,
    iso_seconds,
    offset_of,
    on_clock_of,
    read_dates,
    seconds_of,
    zone_at,
)
from streamclf.readers.tables.values import BOOLEANS, distinct, is_in, only, spelled

_LONGEST_VALUE = 64  # bytes of a number or a date
_TRIED_FIRST = 16  # cells. A cast that fails still goes through all the others, slowly
_BLANKS = Strings.of(
    {f(text) for text in numerals.MISSING for f in (str, str.upper, str.title)} | {"NaN", "NaT"}
)
_PLAIN_NUMBER = r"^-?\d+(\.\d*)?([eE][-+]?\d+)?$"
_LONGEST_BLANK = max(map(len, numerals.MISSING))
_TEXT = pa.large_string()


def _without_blanks(texts: pa.Array) -> pa.Array:
    """With null for the usual ways to write a missing value."""
    lengths = np.diff(Strings.from_arrow(texts).offsets)
    if lengths.min(initial=_LONGEST_VALUE) > _LONGEST_BLANK:
        return texts
    return only(texts, ~is_in(texts, _BLANKS))


def _has_points(cells: Cells, name: str) -> bool:
    notation = cells.notations.get(name)
    return not notation or notation.mark == "."


def plain_numbers_among(cells: Cells, names: Sequence[str]) -> dict[str, Array]:
    """The `plain_numbers` of the written columns that start with numbers, if all go on so.

    A block of a wide table has few rows, so a call for each column would outweigh the work.
    """
    names = [n for n in names if cells.columns[n].type == _TEXT and _has_points(cells, n)]
    if not (names and cells.rows):
        return {}
    firsts = pa.concat_arrays([cells.columns[name][:_TRIED_FIRST] for name in names])
    are_blank = ~to_numpy(_without_blanks(firsts).is_valid()).reshape(len(names), -1)
    are_plain = numerals.matching(firsts, _PLAIN_NUMBER).reshape(len(names), -1)
    chosen = (are_plain | are_blank).all(axis=1) & are_plain.any(axis=1)
    with suppress(pa.ArrowInvalid):
        if names := list(compress(names, chosen)):
            texts = _without_blanks(pa.concat_arrays([cells.columns[name] for name in names]))
            return dict(zip(names, floats(texts).reshape(len(names), -1), strict=True))
    return {}


class Column:
    def __init__(self, cells: Cells, name: str, numbers: Array | None = None) -> None:
        """`numbers` are its `plain_numbers`, if they are known."""
        if numbers is not None:
            self.plain_numbers = numbers
        self.cells, self.name, values = cells, name, cells.columns[name]
        if pa.types.is_dictionary(values.type):
            values = values.dictionary_decode()
        is_written = is_text(values.type) or pa.types.is_null(values.type)
        needs_cast = is_written and values.type != _TEXT
        self.values = values.cast(_TEXT) if needs_cast else values
        self.is_written = is_written  # as text, so its type says nothing

    def refusal(self, cause: str) -> DataError:
        return DataError(f"{self.cells.place(0)}: column {self.name!r} {cause}")

    def _spelled(self, values: pa.Array) -> pa.Array:
        try:
            return spelled(values)
        except pa.ArrowException:
            cause = f"holds {self.values.type}, which is no number, date, text or list of those."
            raise self.refusal(f"{cause} Leave it out with --ignore.") from None

    @cached_property
    def distinct(self) -> tuple[pa.Array, Array]:
        return distinct(self._spelled(self.values))

    def text_at(self, row: int) -> str:
        return str(self.values[row].as_py())[:40]

    @cached_property
    def _filled(self) -> pa.Array:
        return _without_blanks(self.values)

    @cached_property
    def _first_filled(self) -> pa.Array:
        return _without_blanks(self.values[:_TRIED_FIRST])

    def _starts_as(self, kind: pa.DataType) -> bool:
        with suppress(pa.ArrowInvalid):
            return self._first_filled.cast(kind) is not None
        return False

    @cached_property
    def plain_numbers(self) -> Array | None:
        """If the column's type is a number's, or each cell is blank or as Python writes one."""
        values, types = self.values, pa.types
        if types.is_duration(values.type):
            return seconds_of(values)
        checks = types.is_integer, types.is_floating, types.is_decimal, types.is_boolean
        if any(check(values.type) for check in checks):
            return floats(values)
        if self.is_written and _has_points(self.cells, self.name) and self._starts_as(pa.float64()):
            with suppress(pa.ArrowInvalid):
                return floats(self._filled)
        return None

    @cached_property
    def _zone(self) -> str:
        """Of `plain_dates`: that of the column's type, or UTC if each text ends in Z."""
        if self.is_written and self._starts_as(pa.timestamp("us", "UTC")):
            return "UTC" if pc.all(pc.ends_with(self._filled, "Z")).as_py() else ""
        return getattr(self.values.type, "tz", None) or ""

    @cached_property
    def plain_dates(self) -> Array | None:
        if self.is_written:
            kind = pa.timestamp("us", self._zone or None)
            return iso_seconds(self._filled, kind) if self._starts_as(kind) else None
        is_date = pa.types.is_temporal(self.values.type) and self.plain_numbers is None
        return seconds_of(self.values) if is_date else None

    @cached_property
    def _short_values(self) -> pa.Array:
        """The distinct ones, with null for those too long to be anything but words."""
        values = self.distinct[0]
        return only(values, np.diff(Strings.from_arrow(values).offsets) <= _LONGEST_VALUE)

    @cached_property
    def _is_blank(self) -> Array:
        """For each distinct value, and then for the cells that have none."""
        missing = Strings.of(numerals.MISSING)
        return np.append(is_in(pc.ascii_lower(self._short_values), missing), True)

    @cached_property
    def _date_readings(self) -> Array:
        """[3, distinct values + 1]; see `read_dates`."""
        values = self._short_values
        may_be = numerals.matching(values, r"\d(?i:[-/.:, ]|st|nd|rd|th).*\d|\d[A-Za-z]{3}\d")
        readings = np.full((3, len(values) + 1), np.nan)
        if may_be.any():
            readings[:, np.flatnonzero(may_be)] = read_dates(values.filter(to_arrow(may_be)))
        return readings

    @cached_property
    def are_clocks(self) -> Array:
        """Which cells start with a time of day, and so have no date."""
        if self.is_written and self.plain_dates is None:
            found = numerals.matching(self._short_values, r"^\d\d?:\d\d")
            return (np.append(found, False) & ~np.isnan(self._date_readings[0]))[self.distinct[1]]
        if pa.types.is_time(self.values.type):
            return to_numpy(self.values.is_valid())
        return np.zeros(self.cells.rows, bool)

    @property
    def has_only_booleans(self) -> bool:
        if not self.is_written:
            return pa.types.is_boolean(self.values.type) and bool(self.seen.looks.total())
        if not numerals.holds(self.values, b"tTfF") or self.plain_numbers is not None:
            return False
        return set(+self.seen.looks) == {"boolean"}

    def dates(self, day_first: bool | None, zone: str) -> tuple[Array, Array]:
        """The seconds, and which cells are neither a date nor blank.

        A time that has a zone is read on the clock of `zone`, or without that on its own.
        """
        if (seconds := self.plain_dates) is not None:
            seconds = on_clock_of(zone or self._zone, seconds) if self._zone else seconds
            return seconds, np.zeros(self.cells.rows, bool)
        seconds, offsets = self._date_readings[[int(bool(day_first)), 2]]
        if zone:
            seconds = np.where(np.isnan(offsets), seconds, on_clock_of(zone, seconds - offsets))
        places = self.distinct[1]
        return seconds[places], (np.isnan(seconds) & ~self._is_blank)[places]

    @cached_property
    def as_lists(self) -> pa.Array | None:
        """If the cells are lists, or most of the filled ones are lists that were printed."""
        if not self.is_written:
            return self.values if is_list(self.values.type) else None
        if not numerals.holds(self.values, b"[{"):
            return None
        of_numbers = numerals.matching(self.values, r"^\s*[\[{][-+.,\s\deEnaif]*[\]}]\s*$")
        if (of_numbers | ~to_numpy(self._filled.is_valid())).all():  # vectors are long, and many
            return numerals.split_lists(self._filled)
        values, places = self.distinct
        texts = [*values.to_pylist(), ""]
        lists = [
            items_of(text, None) if text[:1] in "[{" and "..." not in text else None
            for text in texts
        ]
        is_listed = np.array([own is not None for own in lists])
        if 2 * np.count_nonzero(is_listed[places]) <= np.count_nonzero(~self._is_blank[places]):
            return None
        items = [[text] if own is None else own for text, own in zip(texts, lists, strict=True)]
        offsets = to_arrow(offsets_of([len(own) for own in items]))
        whole = pa.LargeListArray.from_arrays(offsets, Strings.of(chain(*items)).to_arrow())
        return whole.take(to_arrow(places % len(texts), places >= 0))

    def items(self) -> tuple[pa.Array, Lists]:
        """The distinct items of the lists, and the lists of their places; -1 for an empty one.

        An item that is null or blank is no item.
        """
        assert self.as_lists is not None
        values, places = distinct(self._spelled(self.as_lists.flatten()))
        lengths = np.nan_to_num(floats(self.as_lists.value_lengths())).astype(np.int64)
        if not (is_item := places >= 0).all():
            lengths, places = np.diff(offsets_of(is_item)[offsets_of(lengths)]), places[is_item]
        places = np.insert(places, offsets_of(lengths)[:-1][lengths == 0], -1)
        return values, Lists(offsets_of(lengths.clip(1)), places)

    @cached_property
    def as_vectors(self) -> pa.Array | None:
        """The lists, if most of their items are numbers; converted already, if all of them are."""
        if (lists := self.as_lists) is None:
            return None
        if not is_text(kind := lists.type.value_type):
            return lists if pa.types.is_integer(kind) or pa.types.is_floating(kind) else None
        first = lists.flatten()[:_TRIED_FIRST].cast(pa.large_string())
        if 2 * numerals.parse_numbers(first)[1].sum() >= max(len(first), 1):
            return None
        with suppress(pa.ArrowInvalid):
            return lists.cast(pa.large_list(pa.float64()))
        return lists

    def _see_lists(self, lists: pa.Array, seen: Seen) -> None:
        seen.looks["list"] = len(lists) - lists.null_count
        if self.as_vectors is None:
            return
        lengths = to_numpy(lists.value_lengths().drop_null())
        seen.lengths.update(map(str, lengths[lengths > 0].tolist()))
        items = self.as_vectors.flatten()
        if is_text(items.type):
            items = numerals.parse_numbers(items.cast(pa.large_string()))[0]
        if pa.types.is_floating(items.type):
            stretches = (floats(own) for own in (items[:_TRIED_FIRST], items))
            seen.has_fractions = any((own > np.floor(own)).any() for own in stretches)

    def _are_numbers(self, values: pa.Array) -> Array:
        """In any notation. Reading them settles which."""
        found = numerals.matching(values, r"(?i)^[-+−$€£¥ ]*([.,]?\d|inf)").copy()
        if found.any():
            texts = numerals.without_signs(values.filter(to_arrow(found)))
            unclear = np.zeros(len(texts), bool)
            if self.name in self.cells.notations:  # only CSV has numbers with commas
                texts, unclear = numerals.with_decimal_points(texts, numerals.Notation())
            found[found] = unclear | ~numerals.parse_numbers(texts)[1]
        return found

    def _see_amounts(self, seen: Seen, are_words: Array, uses: Array) -> Array:
        """Which of the words are amounts all the same, such as 12 kg."""
        # The full pattern takes long to compile, and most columns have no word that could fit it.
        may_be = are_words & numerals.matching(self._short_values, r"^[^A-Za-z]*\p{Nd}")
        if not may_be.any():
            return may_be
        values = self.distinct[0]
        found, amounts, units = numerals.split_units(only(self._short_values, may_be))
        if found.any():
            units = only(units, self._are_numbers(amounts)).fill_null("").dictionary_encode()
            names, codes = units.dictionary.to_pylist(), to_numpy(units.indices)
            counts = np.bincount(codes, uses[found]).astype(int).tolist()
            firsts = np.flatnonzero(found)[np.unique(codes, return_index=True)[1]]
            seen.units = Counter(dict(zip(names, counts, strict=True)))
            seen.examples = dict(zip(names, values.take(to_arrow(firsts)).to_pylist(), strict=True))
        return found

    def _see_texts(self, seen: Seen) -> None:
        values, places = self.distinct
        uses = np.bincount(places + 1, minlength=len(values) + 1)[1:]
        month_first, day_first, offsets = self._date_readings[:, :-1]
        by_month, by_day = ~np.isnan(month_first), ~np.isnan(day_first)
        looks = {
            "boolean": is_in(values, BOOLEANS),
            "number": self._are_numbers(self._short_values),
            "date": by_month | by_day,
        }
        looks["word"] = ~(self._is_blank[:-1] | np.any(list(looks.values()), axis=0))
        are_amounts = self._see_amounts(seen, looks["word"], uses)
        seen.words, seen.values = (
            values.take(to_arrow(np.flatnonzero(chosen)[:VARIED])).to_pylist()
            for chosen in (
                looks["word"] & ~are_amounts,
                looks["number"] | looks["date"] | are_amounts,
            )
        )
        for offset in np.unique(offsets[looks["date"] & ~np.isnan(offsets)]).tolist():
            seen.zones[zone_at(offset)] = int(uses[offsets == offset].sum())
        orders = {
            "day first": by_day & ~by_month,
            "month first": by_month & ~by_day,
            "either": by_month & by_day & (month_first != day_first),
        }
        seen.looks, seen.orders = (
            Counter({name: int(uses[chosen].sum()) for name, chosen in own.items()})
            for own in (looks, orders)
        )

    @cached_property
    def seen(self) -> Seen:
        seen = Seen(self.cells.rows)
        if (numbers := self.plain_numbers) is not None:
            look = "boolean" if pa.types.is_boolean(self.values.type) else "number"
            look = "duration" if pa.types.is_duration(self.values.type) else look
            first = np.unique(numbers[: 2 * VARIED])
            seen.values = [f"{own:.15g}" for own in first[~np.isnan(first)].tolist()]
            seen.looks[look] = int(np.count_nonzero(~np.isnan(numbers)))
        elif (dates := self.plain_dates) is not None:
            seen.looks["date"] = int(np.count_nonzero(~np.isnan(dates)))
            if self.is_written:
                seen.values = self._filled[: 2 * VARIED].drop_null().unique().to_pylist()
            if zone := self._zone:
                offset = offset_of(zone)
                seen.zones[zone if np.isnan(offset) else zone_at(offset)] = seen.looks["date"]
        elif self.as_lists is not None:
            self._see_lists(self.as_lists, seen)
        else:
            self._see_texts(seen)
        if seen.looks["date"]:
            seen.clocks = int(np.count_nonzero(self.are_clocks))
        return seen
