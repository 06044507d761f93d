"""Parsers for option values. Each takes a typed string or a Python value, or raises ValueError."""

import codecs
import json
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from numbers import Integral
from typing import Any

from streamclf.errors import OptionError

Parser = Callable[[Any], Any]
Path = str | os.PathLike[str]
Name = str | int
Names = Name | Iterable[Name]
Size = int | str
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}


def _number(value: Any, expected: str) -> float:
    try:
        if isinstance(value, bool):
            raise TypeError
        return float(value)
    except TypeError, ValueError:
        raise ValueError(expected) from None


def whole(low: int, high: int = 2**31 - 1) -> Parser:
    expected = f"a whole number from {low}" + (" up" if high == 2**31 - 1 else f" to {high}")

    def parse(value: Any) -> int:
        number = _number(value, expected)
        if not (number.is_integer() and low <= number <= high):
            raise ValueError(expected)
        return int(number)

    return parse


def real(low: float, high: float = math.inf, *, above: bool = False) -> Parser:
    expected = f"a number {'above' if above else 'of at least'} {low:g}"
    expected += f" and at most {high:g}" if math.isfinite(high) else ""

    def parse(value: Any) -> float:
        number = _number(value, expected)
        if not (math.isfinite(number) and low <= number <= high) or (above and number == low):
            raise ValueError(expected)
        return number

    return parse


def one_of(*choices: str) -> Parser:
    def parse(value: Any) -> str:
        if not isinstance(value, str) or value.lower() not in choices:
            raise ValueError("one of " + ", ".join(choices))
        return value.lower()

    return parse


def switch(value: Any) -> bool:
    if value not in (True, False):
        raise ValueError("true or false")
    return bool(value)


def name(value: Any) -> str:
    if (
        isinstance(value, bool)
        or not isinstance(value, str | Integral | os.PathLike)
        or value == ""
    ):
        raise ValueError("a name")
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def names(value: Any) -> tuple[str, ...]:
    return (name(value),) if isinstance(value, str | int) else tuple(map(name, value))


def listed_names(value: Any) -> tuple[str, ...]:
    return names(value.split(",") if isinstance(value, str) else value)


class StorageOptions(dict[str, Any]):
    """Keywords for an fsspec file system. They may be keys, so only their names are printed."""

    def __repr__(self) -> str:
        return repr(dict.fromkeys(self, "..."))


def storage_options(value: Any) -> StorageOptions:
    if isinstance(value, str):
        with suppress(ValueError):
            value = json.loads(value)
    if not isinstance(value, Mapping):
        # Not a plain ValueError, whose message would go on to quote the keys.
        raise OptionError('--storage-options must be a JSON object, such as {"anon": true}.')
    return StorageOptions(value)


def label_separator(value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError("the text that stands between two labels, or none")
    return {"none": "none", "space": " ", "tab": "\t"}.get(value.lower(), value)


def size(value: Any) -> int:
    """Bytes: 4GB is 4 * 10**9, and 4GiB is 4 * 2**30."""
    match = re.fullmatch(r"(\d+\.?\d*)\s*([kmgt]?)(i?)b?", str(value).strip().lower())
    if not match:
        raise ValueError("a size such as 500MB or 4GB")
    number, unit, binary = match.groups()
    return int(float(number) * (1024 ** list(_UNITS).index(unit) if binary else _UNITS[unit]))


def lengths(value: Any) -> tuple[int, int]:
    parts = value if isinstance(value, tuple | list) else str(value).split("-")
    if len(parts) not in (1, 2) or not all(re.fullmatch("[1-7]", str(part)) for part in parts):
        raise ValueError("a length or a range of lengths from 1 to 7, such as 3 or 2-5")
    if int(parts[0]) > int(parts[-1]):
        raise ValueError("a range with the shorter length first")
    return int(parts[0]), int(parts[-1])


def codec(value: Any) -> str:
    try:
        "".encode(value)
        return codecs.lookup(value).name
    except LookupError, TypeError:
        raise ValueError("a text encoding such as utf-8, utf-16 or cp1252") from None


def separator(value: Any) -> str:
    value = {"tab": "\t", "\\t": "\t"}.get(value, value)
    if not isinstance(value, str) or len(value.encode()) != 1 or value in '"\r\n':
        raise ValueError("one ASCII character, or tab")
    return value


def word_list(value: Any) -> str | tuple[str, ...]:
    return name(value) if isinstance(value, str | os.PathLike) else tuple(sorted(names(value)))


def class_weights(value: Any) -> str | dict[str, float]:
    if value == "balanced":
        return "balanced"
    try:
        if not isinstance(value, Mapping):
            value = dict(pair.rsplit("=", 1) for pair in value.split(","))
        return {str(label).strip(): real(0)(weight) for label, weight in value.items()}
    except ValueError, AttributeError:
        raise ValueError("balanced, or weights of at least 0 such as fraud=10,ok=1") from None
