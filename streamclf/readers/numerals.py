"""Numbers written as text: missing values, units, decimal commas, thousands separators, lists."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamclf.arrays import Array, Strings, to_arrow, to_numpy

MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "?", "\\n"]
MISSING += ["unknown", "missing", "n.a.", "<na>", "nat"]
_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_SIGN = r"^\s*[-+−]?"
_CURRENCY = "[$€£¥]"
_SPACES = "[ '’\u00a0\u202f\u2009]"
_SPACED = _SIGN + rf"\d{{1,3}}({_SPACES}\d{{3}})+([.,]\d+)?\s*$"
_AMOUNT = rf"(?:\d{{1,3}}(?:(?:[.,]|{_SPACES})\d{{3}})+|\p{{Nd}}+)(?:[.,．]\p{{Nd}}+)?|[.,]\d+"
_UNIT = r"[\pL°][\pL°/²³]{0,11}\.?|[ck]?m[23]"
_OTHER = {".": ",", ",": "."}


class Notation(NamedTuple):
    """What the points and commas in a column's numbers mean."""

    mark: str = ""  # the decimal mark; if it is unknown, only numbers that show it can be read
    is_proven: bool = False  # and so the other mark separates thousands
    is_named: bool = False  # by the user, so a number that contradicts it is merely malformed


def matching(texts: pa.Array, pattern: str) -> Array:
    matches = pc.match_substring_regex(texts, pattern)
    return to_numpy(pc.and_kleene(matches, matches.is_valid()))


def _ambiguous(texts: pa.Array, mark: str) -> Array:
    """Such as 1.200, which may be just over one or twelve hundred."""
    return matching(texts, _SIGN + rf"[1-9]\d{{0,2}}[{mark}]\d{{3}}\s*$")


def _written_with(texts: pa.Array, mark: str) -> Array:
    """The numbers with a point or comma that make sense if `mark` is the decimal one."""
    other, fraction = f"[{_OTHER[mark]}]", rf"[{mark}]\d*([eE][-+]?\d+)?"
    grouped = rf"[1-9]\d{{0,2}}({other}\d{{2}})*({other}\d{{3}})+"  # pairs are Indian
    return matching(texts, _SIGN + rf"({grouped}({fraction})?|\d+{fraction}|[{mark}]\d+)\s*$")


def _replace(texts: pa.Array, where: Array, pattern: str, replacement: str) -> pa.Array:
    if not where.any():
        return texts
    return pc.if_else(
        to_arrow(where), pc.replace_substring_regex(texts, pattern, replacement), texts
    )


def _without_spaces(texts: pa.Array) -> pa.Array:
    return _replace(texts, matching(texts, _SPACED), _SPACES, "")


def marks_shown(columns: Sequence[pa.Array]) -> list[set[str]]:
    """For each column, the decimal marks that some number in it cannot do without."""
    texts = _without_spaces(pa.concat_arrays(columns))
    point, comma = (_written_with(texts, mark).reshape(len(columns), -1) for mark in ".,")
    proofs = np.stack([point & ~comma, comma & ~point], axis=1).sum(axis=2)
    return [set(compress(".,", pair)) for pair in proofs]


def has_possible_decimal_comma(texts: pa.Array) -> bool:
    return bool(_ambiguous(texts, ",").any())


def holds(texts: pa.Array, characters: bytes) -> bool:
    """Whether any text has one of these bytes. Far quicker than a search of each text."""
    offsets, data = Strings.from_arrow(texts)
    written = data[offsets[0] : offsets[-1]].tobytes()
    return any(byte in written for byte in characters)


def without_signs(texts: pa.Array) -> pa.Array:
    """$5, 5 € and 5% as 5."""
    if not holds(texts, b"$%\xa3\xa5\xac"):
        return texts
    signed = rf"^\s*([-+−]?){_CURRENCY} ?([-\d.][\d.,]*)\s*$|^(.*\d)\s?(?:{_CURRENCY}|%)\s*$"
    return pc.replace_substring_regex(texts, signed, r"\1\2\3")


def split_units(texts: pa.Array) -> tuple[Array, pa.Array, pa.Array]:
    """Which texts are an amount with something round it, such as 12 kg, <0.5 or (3.50).

    Also what comes before the unit in each of those, and the unit, which may be empty.
    """
    amount = rf"[-+−(<>=~≤≥≈\p{{Sc}} ]*(?:{_AMOUNT})[)+\p{{Sc}}]?"
    found = pc.extract_regex(texts, rf"^(?P<amount>{amount})\p{{Zs}}?(?P<unit>{_UNIT})?$")
    amounts, units = found.drop_null().flatten()
    return to_numpy(found.is_valid()), amounts, units


def stem_of(unit: str) -> str:
    """What lb, lbs and Lbs. have in common."""
    unit = unit.lower().removesuffix(".")
    return unit.removesuffix("s") if len(unit) > len("ms") else unit


def without_unit(texts: pa.Array, unit: str) -> pa.Array:
    stem = stem_of(unit)
    plural = "s?" * (stem_of(stem + "s") == stem)
    written = rf"(?i)([\d\p{{Sc}}])\p{{Zs}}?{re.escape(stem)}{plural}\.?\s*$"
    return pc.replace_substring_regex(texts, written, r"\1")


def with_decimal_points(texts: pa.Array, notation: Notation) -> tuple[pa.Array, Array]:
    """The numbers as Python writes them, and which of them the notation does not explain."""
    mark, unclear = notation.mark, np.zeros(len(texts), bool)
    if not holds(texts, _OTHER.get(mark, ".,").encode() + b" '\xa0\xe2"):
        return (pc.replace_substring(texts, ",", ".") if mark == "," else texts), unclear
    texts = _without_spaces(texts)
    fits = {each: _written_with(texts, each) for each in ".,"}
    if not mark:
        unclear = fits["."] & fits[","]
    else:
        other = _OTHER[mark]
        contrary, fits[other] = fits[other] & ~fits[mark], unclear
        unclear = contrary if notation.is_proven else contrary | _ambiguous(texts, other)
    texts = _replace(_replace(texts, fits["."], ",", ""), fits[","], r"\.", "")
    return _replace(texts, fits[","], ",", "."), unclear


def parse_numbers(texts: pa.Array) -> tuple[pa.Array, Array]:
    """The numbers, and which texts are neither a number nor a way to write a missing one."""
    with suppress(pa.ArrowInvalid):
        return texts.cast(pa.float64()), np.zeros(len(texts), bool)
    texts = pc.utf8_lower(pc.utf8_trim_whitespace(texts)).fill_null("")
    for pattern, replacement in [("^true$", "1"), ("^false$", "0"), ("^−", "-")]:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    numeric = pc.match_substring_regex(texts, _NUMBER)
    understood = pc.or_(numeric, pc.is_in(texts, Strings.of(MISSING).to_arrow()))
    return pc.if_else(numeric, texts, None).cast(pa.float64()), ~to_numpy(understood)


def split_lists(texts: pa.Array) -> pa.Array:
    """Cells such as `[0.1, 0.2]`, NumPy's `[0.1 0.2]` or SQL's `{0.1,0.2}` as lists of texts.

    A column in which most filled cells are not lists comes back as it is.
    """
    if not holds(texts, b"[{"):
        return texts
    listed = matching(texts, r"(?s)^\s*[\[{].*[\]}]\s*$")
    if 2 * listed.sum() < matching(texts, r"\S").sum():
        return texts
    inner = pc.ascii_trim(pc.if_else(to_arrow(listed), texts, None), "[]{} \t\r\n")
    return pc.ascii_split_whitespace(pc.replace_substring(inner, ",", " "))
