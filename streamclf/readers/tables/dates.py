"""Dates and times, as the seconds since 1970 on the clock of the place where they were written."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamclf.arrays import Array, to_arrow, to_numpy

_DAY = 86_400
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_LAST_SHORT_YEAR = 68  # 68 is 2068 and 69 is 1969, as in POSIX

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_NAME = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_NTH = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt|[a-z]{1,3}t)? ?(?:[-+]\d\d:?(?:\d\d)?)?"
)
_TIME = rf"(?:(?:t|:|,? +(?:at )?){_CLOCK})?"
# In the last but one, `first` and `next` are a day and a month in either order.
_FORMS = [
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)" + _TIME,
    rf"{_WEEKDAY}{_NTH}[-/ ]?{_NAME}[-/, ]*(?P<year>\d{{4}}|\d\d){_TIME}",
    rf"{_WEEKDAY}{_NAME}[-/ ]{_NTH}[-/, ]+(?P<year>\d{{4}}|\d\d){_TIME}",
    r"(?P<first>\d\d?)[-/.](?P<next>\d\d?)[-/.](?P<year>\d{4}|\d\d)" + _TIME,
    _CLOCK,
]


def floats(column: pa.Array) -> Array:
    """With NaN for null."""
    if not column.null_count:
        return to_numpy(column.cast(pa.float64(), safe=False))
    numbers = np.full(len(column), np.nan)
    numbers[to_numpy(column.is_valid())] = floats(column.drop_null())
    return numbers


def seconds_of(column: pa.Array) -> Array:
    """Of one of Arrow's own dates, times or durations."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    if getattr(column.type, "tz", None):
        column = pc.local_timestamp(column)
    counts = column.view(pa.int64() if column.type.bit_width == 64 else pa.int32())
    seconds = floats(counts) / _PER_SECOND[column.type.unit]
    return seconds if pa.types.is_duration(column.type) else np.floor(seconds)


def iso_seconds(texts: pa.Array) -> Array | None:
    """The quick way, if each text is like 2024-03-31 17:45:00."""
    with suppress(pa.ArrowInvalid):
        texts[:16].cast(pa.timestamp("us"))  # a cast that fails still goes through every cell
        return seconds_of(texts.cast(pa.timestamp("us")))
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
    first, following = (own.astype("M8[D]").astype(np.int64) for own in (months, months + 1))
    exists = (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    return np.where(exists, (first + day - 1) * float(_DAY), np.nan)


def _readings(found: pa.Array) -> Array:
    hour, minute, second = (_part(found, name, 0) for name in ("hour", "minute", "second"))
    half = _part(found, "half", -1)
    hour = np.where(half < 0, hour, hour % 12 + half)
    exists = (hour <= 24) & (minute < 60) & (second <= 60)
    clock = np.where(exists, 3600 * hour + 60 * minute + second, np.nan)
    year = _part(found, "year", 1970)
    if found.type.get_field_index("first") < 0:
        return _midnights(year, _part(found, "month", 1), _part(found, "day", 1)) + clock
    one, other = _part(found, "first", 0), _part(found, "next", 0)
    return np.stack([_midnights(year, one, other), _midnights(year, other, one)]) + clock


def read_dates(texts: pa.Array) -> Array:
    """[2, texts]: each with the month first and with the day first; NaN where that is no date."""
    readings, places = np.full((2, len(texts)), np.nan), np.arange(len(texts))
    texts = pc.ascii_lower(texts)
    # A version such as 1.2.10 is no date, but 01.02.10 is one.
    is_version = to_numpy(pc.match_substring_regex(texts, r"^(\d\.\d\d?|\d\d\.\d)\.\d\d$"))
    texts, places = texts.filter(to_arrow(~is_version)), places[~is_version]
    for form in _FORMS:
        found = pc.extract_regex(texts, f"^{form}$")
        if (fits := to_numpy(found.is_valid())).any():
            readings[:, places[fits]] = _readings(found.drop_null())
            texts, places = texts.filter(to_arrow(~fits)), places[~fits]
    return readings
