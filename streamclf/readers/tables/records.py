"""A few records as a table, in plain Python: Arrow takes longer for each column than this for all.

Whatever needs converting, or an error message, is left to the reader of blocks.
"""

import math
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from typing import Any

import numpy as np

from streamclf.arrays import Strings, Table
from streamclf.readers.columns import LARGEST_NUMBER
from streamclf.readers.tables.dates import offset_of
from streamclf.spaces import BOOLEAN, CATEGORIES, CLOCK, DATE, VECTOR, Kind

_START = datetime(1970, 1, 1)
_NUMBERS = int, float, np.integer, np.floating, np.bool_
_LARGEST_CODE = 2**53


def _number(value: Any, kind: Kind) -> float:
    if isinstance(value, np.timedelta64):  # which NumPy counts among its integers
        raise ValueError(value)
    if not isinstance(value, _NUMBERS) or abs(float(value)) > LARGEST_NUMBER:
        raise ValueError(value)
    is_unlike = value not in (0, 1) if kind == BOOLEAN else isinstance(value, bool | np.bool_)
    if is_unlike:
        raise ValueError(value)
    return float(value)


def _seconds(value: Any, kind: Kind) -> float:
    if type(value) is str and value[4:8:3] == "--":
        value = datetime.fromisoformat(value)
    elif type(value) is date:
        value = datetime(value.year, value.month, value.day)
    if not isinstance(value, datetime) or value != value:
        raise ValueError(value)
    if kind.zone and value.tzinfo:  # for a place's zone this is NaN, which `floor` refuses
        return math.floor(value.timestamp() + offset_of(kind.zone))
    return math.floor((value.replace(tzinfo=None) - _START).total_seconds())


def _text(value: Any, kind: Kind) -> str:
    if kind.numerals and type(value) in (int, np.int64) and abs(value) < _LARGEST_CODE:
        return str(value)
    if type(value) is not str or value != unicodedata.normalize("NFC", value.strip()):
        raise ValueError(value)
    if value.startswith(("(", "[")) and ".0" in value:
        raise ValueError(value)  # an interval has several spellings
    if value.endswith(".0") or (len(value) <= len("false") and value.lower() in ("true", "false")):
        raise ValueError(value)  # these have several spellings
    return value


def table_of_records(records: Sequence[Sequence[Any]], kinds: Sequence[Kind]) -> Table | None:
    """Each record has a value for each kind."""
    numbers: list[float] = []
    codes, texts = [], [""]
    with suppress(ValueError, OverflowError):
        for record in records:
            for value, kind in zip(record, kinds, strict=True):
                number, code = math.nan, 0
                if kind.name in (CATEGORIES.name, VECTOR.name, CLOCK.name):
                    return None
                if value is None or (type(value) is float and value != value):
                    pass
                elif kind.name == DATE.name:
                    number = _seconds(value, kind)
                elif kind.has_numbers:
                    number = _number(value, kind)
                else:
                    code = len(texts)
                    texts.append(_text(value, kind))
                numbers.append(number)
                codes.append(code)
        shape = len(records), len(kinds)
        arrays = np.array(numbers, float).reshape(shape), np.array(codes, np.int32).reshape(shape)
        return Table(*arrays, Strings.of(texts), {}, {})
    return None
