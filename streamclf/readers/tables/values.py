"""A column's values as text, in one spelling whichever program wrote them."""

import unicodedata
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamclf.arrays import Array, Strings, to_arrow, to_numpy
from streamclf.readers import numerals
from streamclf.readers.tables.dates import floats

BOOLEANS = Strings.of(["true", "false"])
_WHOLE_BOUNDS = r"^([(\[]-?\d+)\.0(, \S+[)\]])$", r"^([(\[]\S+, -?\d+)\.0([)\]])$"  # of intervals
# The accents, Korean letters and kana marks that macOS writes apart; and their first bytes.
_COMBINING, _COMBINING_STARTS = (
    r"[\x{300}-\x{33f}\x{1161}-\x{11c2}\x{3099}\x{309a}]",
    b"\xcc\xe1\xe3",
)


def is_in(texts: pa.Array, wanted: Strings) -> Array:
    return to_numpy(pc.is_in(texts, wanted.to_arrow()))


def only(values: pa.Array, kept: Array) -> pa.Array:
    """With null for the others."""
    return values if kept.all() else values.take(to_arrow(np.arange(len(kept)), kept))


def spelled(column: pa.Array) -> pa.Array:
    """Values as text, with whole numbers in full, and null for NaN."""
    if pa.types.is_floating(column.type):
        column = only(column, ~np.isnan(floats(column)))
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.int64())
    return column.cast(pa.large_string())


def _composed(values: pa.Array) -> pa.Array:
    if not numerals.holds(values, _COMBINING_STARTS):
        return values
    are_apart = to_arrow(numerals.matching(values, _COMBINING))
    texts = (unicodedata.normalize("NFC", text) for text in values.filter(are_apart).to_pylist())
    return pc.replace_with_mask(values, are_apart, Strings.of(texts).to_arrow())


def distinct(texts: pa.Array) -> tuple[pa.Array, Array]:
    """The values, each in one spelling, and each cell's place among them; -1 if it is blank.

    pandas writes the code 7 as 7.0 once its column has a gap, (0, 7] likewise, and true as True.
    """
    encoded = texts.dictionary_encode()
    values = _composed(pc.utf8_trim_whitespace(encoded.dictionary))
    if numerals.holds(values, b"."):
        values = pc.replace_substring_regex(values, r"^(-?\d+)\.0$", r"\1")
        for bound in _WHOLE_BOUNDS:
            values = pc.replace_substring_regex(values, bound, r"\1\2")
    short = only(values, np.diff(Strings.from_arrow(values).offsets) <= len("false"))
    if (is_boolean := is_in(lowered := pc.ascii_lower(short), BOOLEANS)).any():
        values = pc.if_else(to_arrow(is_boolean), lowered, values)
    is_filled = np.diff(Strings.from_arrow(values).offsets) > 0
    places = np.append(np.where(is_filled, np.arange(len(values)), -1), -1).astype(np.int32)
    if not encoded.indices.null_count:
        return values, places[to_numpy(encoded.indices)]
    return values, places[np.nan_to_num(floats(encoded.indices), nan=-1).astype(np.intp)]
