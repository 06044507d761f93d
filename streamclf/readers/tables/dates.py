"""Dates and times, as the seconds since 1970 on the clock of one place."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamclf.arrays import Array, to_arrow, to_numpy

_DAY = 86_400
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_LAST_SHORT_YEAR = 68  # 68 is 2068 and 69 is 1969, as in POSIX
_MONTH = np.timedelta64(1, "M")
# Hours east of UTC. CST, IST and BST each name several zones, and so count as none.
_ZONES = {"z": 0, "ut": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2}
_ZONES |= {"eest": 3, "jst": 9, "kst": 9, "aest": 10, "aedt": 11, "est": -5, "edt": -4, "cdt": -5}
_ZONES |= {"mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_OFFSET = re.compile(r"[a-z ]*([-+])(\d\d):?(\d\d)?")

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_NAME = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_NTH = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<micro>\d{1,6})\d*)?)?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>(?:z|utc|gmt|[a-z]{1,3}t)? ?(?:[-+]\d\d:?(?:\d\d)?)?)"
    r"(?: \([a-z ]+\))?"  # the zone's name once more, as in e-mail
)
_TIME = rf"(?:(?:t|:|,? +(?:at )?){_CLOCK})?"
# In the last but one, `first` and `next` are a day and a month in either order.
_FORMS = [
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)" + _TIME,
    rf"{_WEEKDAY}{_NTH}[-/ ]?{_NAME}[-/, ]*(?P<year>\d{{4}}|\d\d){_TIME}",
    rf"{_WEEKDAY}{_NAME}[-/ ]{_NTH}[-/, ]+(?P<year>\d{{4}}|\d\d){_TIME}",
    r"(?P<first>\d\d?)[-/.](?P<next>\d\d?)[-/.](?P<year>\d{4}|\d\d)" + _TIME,
    r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)",
    _CLOCK,
]


def floats(column: pa.Array) -> Array:
    """With NaN for null."""
    if not column.null_count:
        return to_numpy(column.cast(pa.float64(), safe=False))
    numbers = np.full(len(column), np.nan)
    numbers[to_numpy(column.is_valid())] = floats(column.drop_null())
    return numbers


def offset_of(zone: str) -> float:
    """In seconds east of UTC. NaN for a place, whose offset may change, and for no zone."""
    if not (written := _OFFSET.fullmatch(zone)):
        return 0 if zone == "UTC" else 3600 * _ZONES.get(zone.strip(), np.nan)
    sign, hours, minutes = written.groups("0")
    return int(sign + "60") * (60 * int(hours) + int(minutes))


def zone_at(offset: float) -> str:
    hours, minutes = divmod(int(abs(offset)) // 60, 60)
    return f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}" if offset else "UTC"


def on_clock_of(zone: str, instants: Array) -> Array:
    """From seconds in UTC."""
    if not np.isnan(offset := offset_of(zone)):
        return instants + offset
    whole = to_arrow(np.floor(np.nan_to_num(instants)).astype(np.int64), ~np.isnan(instants))
    return seconds_of(pc.local_timestamp(whole.view(pa.timestamp("s", zone))))


def seconds_of(column: pa.Array) -> Array:
    """Of one of Arrow's own dates, times or durations; in UTC if it has a zone."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    counts = column.view(pa.int64() if column.type.bit_width == 64 else pa.int32())
    return floats(counts) / _PER_SECOND[column.type.unit]


def iso_seconds(texts: pa.Array, kind: pa.DataType) -> Array | None:
    """The quick way, if each text is like 2024-03-31 17:45:00."""
    with suppress(pa.ArrowInvalid):
        return seconds_of(texts.cast(kind))
    return None


def _part(found: pa.Array, name: str, default: int) -> Array:
    """A group of a pattern as whole numbers. Each distinct spelling is converted once."""
    if found.type.get_field_index(name) < 0:
        return np.full(len(found), default)
    spelled = found.field(name).dictionary_encode()
    words = {"": default, "am": 0, "pm": 12} | {month: n for n, month in enumerate(_MONTHS, 1)}
    values = [
        words[text] if text in words else int(text) for text in spelled.dictionary.to_pylist()
    ]
    return np.array(values)[to_numpy(spelled.indices)]


def _midnights(year: Array, month: Array, day: Array) -> Array:
    """NaN for a day that the calendar does not have."""
    year = np.where(year < 100, year + np.where(year <= _LAST_SHORT_YEAR, 2000, 1900), year)
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    first, following = (own.astype("M8[D]").astype(np.int64) for own in (months, months + _MONTH))
    exists = (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    return np.where(exists, (first + day - 1) * float(_DAY), np.nan)


def _readings(found: pa.Array) -> Array:
    hour, minute, second = (_part(found, name, 0) for name in ("hour", "minute", "second"))
    half = _part(found, "half", -1)
    hour = np.where(half < 0, hour, hour % 12 + half)
    exists = (hour <= 24) & (minute < 60) & (second <= 60)
    clock = np.where(exists, 3600 * hour + 60 * minute + second, np.nan)
    if found.type.get_field_index("micro") >= 0:
        clock += floats(pc.ascii_rpad(found.field("micro"), 6, "0")) / 1e6
    year = _part(found, "year", 1970)
    if found.type.get_field_index("first") < 0:
        return _midnights(year, _part(found, "month", 1), _part(found, "day", 1)) + clock
    one, other = _part(found, "first", 0), _part(found, "next", 0)
    return np.stack([_midnights(year, one, other), _midnights(year, other, one)]) + clock


def _offsets(found: pa.Array) -> Array:
    if found.type.get_field_index("zone") < 0:
        return np.full(len(found), np.nan)
    zones = found.field("zone").dictionary_encode()
    return np.array([*map(offset_of, zones.dictionary.to_pylist())])[to_numpy(zones.indices)]


def read_dates(texts: pa.Array) -> Array:
    """[3, texts]: as written with the month first, and with the day first; and the zone's offset.

    NaN where that is no date, or it has no zone.
    """
    readings, places = np.full((3, len(texts)), np.nan), np.arange(len(texts))
    texts = pc.ascii_lower(texts)
    # A version such as 1.2.10 is no date, but 01.02.10 is one.
    is_version = to_numpy(pc.match_substring_regex(texts, r"^(\d\.\d\d?|\d\d\.\d)\.\d\d$"))
    texts, places = texts.filter(to_arrow(~is_version)), places[~is_version]
    for form in _FORMS:
        found = pc.extract_regex(texts, f"^{form}$")
        if (fits := to_numpy(found.is_valid())).any():
            readings[:2, places[fits]] = _readings(found := found.drop_null())
            readings[2, places[fits]] = _offsets(found)
            texts, places = texts.filter(to_arrow(~fits)), places[~fits]
    return readings
