"""Pulls named fields out of JSON Lines, as the text that was written.

Arrow's reader fixes one type for a field, so it cannot read labels that mix 1 and "1" or keep 1.0
as written; nor can it name or skip a bad line. It is also the slowest part of a job that uses it.
"""

from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, Strings
from streamclf.kernels.jit import kernel, step
from streamclf.kernels.simd import WINDOW, bytes_equal, copy_window, load_word, lowest_bit
from streamclf.kernels.text.unicode import encode

ABSENT, NULL, STRING, BARE, LIST, NESTED = range(6)  # BARE is a number, true or false
HOLDS_NULL, HOLDS_OBJECT, HOLDS_VALUE = 1, 2, 4
MAX_DEPTH = 256
PATH_BASE = 1_099_511_628_211
_MIXER = 0x2545F4914F6CDD1D  # spreads names that differ only in their last letter
_NEWLINE, _QUOTE, _BACKSLASH, _COMMA, _COLON, _DOT = b'\n"\\,:.'
# Numba would compile its support for strings for each `ord` inside a kernel.
_UNICODE_ESCAPE, _MINUS, _ZERO, _NINE, _NULL_START = b"u-09n"
_OBJECT, _ARRAY = b"{["  # each is closed by the byte two further on
_ESCAPES = np.zeros(256, np.uint8)
_ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX = np.array([int(chr(b), 16) if b in b"0123456789abcdefABCDEF" else -1 for b in range(256)])
_IN_NUMBER = np.array([byte in b"0123456789+-.eE" for byte in range(256)])
_WORDS = (b"null", b"NaN", b"true", b"false", b"Infinity")  # the first two mean a missing value
_WORD_BYTES = np.array([int.from_bytes(word, "little") for word in _WORDS], np.uint64)
_WORD_LENGTHS = np.array([len(word) for word in _WORDS])


class Fields(NamedTuple):
    """Where each row's wanted fields are among the cells. All are [rows, wanted]."""

    kinds: Array  # uint8
    first_cells: Array  # int64
    lengths: Array  # int64: the cells of a list


class Keys(NamedTuple):
    """A hash table of the dotted names that occur. All but `used` are [slots], a power of two."""

    paths: Array  # int64: the hash of the name
    parents: Array  # int64: that of the enclosing object's name; 0 at the top
    places: Array  # int64: where the key is first written; 0 for a free slot
    fields: Array  # int64: its number among the wanted names, or -1
    holds: Array  # int64: a bit for each kind of value that it has in some row
    used: Array  # int64 [1]


@step
def _slot(keys: Keys, path: int, parent: int, place: int, wanted: Array) -> int:
    """Where a name is in the table, which it enters if it is new; -1 if the table is too full."""
    slot = (path * _MIXER >> 32) & (len(keys.paths) - 1)
    while keys.places[slot]:
        if keys.paths[slot] == path:
            return slot
        slot = (slot + 1) & (len(keys.paths) - 1)
    keys.used[0] += 1
    if 2 * keys.used[0] > len(keys.paths):
        return -1
    keys.paths[slot], keys.parents[slot], keys.places[slot] = path, parent, place
    keys.fields[slot] = -1
    for field in range(len(wanted)):
        if wanted[field] == path:
            keys.fields[slot] = field
    return slot


@step
def _skip_blanks(data: Array, at: int) -> int:
    while data[at] == 32 or data[at] == 9 or data[at] == 13:
        at += 1
    return at


@step
def _four_hex_digits(data: Array, at: int) -> int:
    """Negative if they are not."""
    value = 0
    for digit in range(at, at + 4):
        value = value << 4 | _HEX[data[digit]]
    return value


@step
def _string(data: Array, at: int, out: Array, end: int) -> tuple[int, int]:
    """Unescape from after an opening quote. Returns the places after it; -1 if it is malformed."""
    while True:
        copy_window(out, end, data, at)
        special = bytes_equal(data, at, _QUOTE) | bytes_equal(data, at, _BACKSLASH)
        plain = lowest_bit(special | bytes_equal(data, at, _NEWLINE))
        at, end = at + plain, end + plain
        if plain == WINDOW:
            continue
        if data[at] != _BACKSLASH:
            return (at + 1 if data[at] == _QUOTE else -1), end
        if _ESCAPES[data[at + 1]]:
            out[end] = _ESCAPES[data[at + 1]]
            at, end = at + 2, end + 1
            continue
        point = _four_hex_digits(data, at + 2)
        if data[at + 1] != _UNICODE_ESCAPE or point < 0:
            return -1, end
        at += 6
        if 0xD800 <= point < 0xE000:
            escaped = data[at] == _BACKSLASH and data[at + 1] == _UNICODE_ESCAPE
            low = _four_hex_digits(data, at + 2) if escaped else 0
            if point < 0xDC00 <= low < 0xE000:
                point, at = 0x10000 + ((point - 0xD800) << 10) + low - 0xDC00, at + 6
            else:
                point = 0xFFFD  # half a pair, as left by cutting a text short
        end = encode(point, out, end)


@step
def _bare_value(data: Array, at: int, out: Array, end: int) -> tuple[int, int]:
    """As `_string`, for a number or a keyword. A missing value writes nothing."""
    first = at + (data[at] == _MINUS)
    stop = first
    if _ZERO <= data[first] <= _NINE:
        while _IN_NUMBER[data[stop]]:
            stop += 1
    else:
        for word in range(len(_WORD_BYTES)):
            unused = np.uint64(64 - 8 * _WORD_LENGTHS[word])
            if load_word(data, first) << unused >> unused == _WORD_BYTES[word]:
                stop = first + _WORD_LENGTHS[word]
                if word < 2:
                    return stop, end
    for byte in range(at, stop):
        out[end + byte - at] = data[byte]
    return (stop if stop > first else -1), end + stop - at


@step
def _line(
    data: Array,
    at: int,
    wanted: Array,
    keys: Keys,
    stack: Array,
    cells: Strings,
    count: int,
    fields: Fields,
    row: int,
) -> tuple[int, int]:
    """Read one object. Returns the place of the newline (-1 if malformed) and the cell count.

    `stack[depth]` holds an open container's bracket, path hash and wanted field.
    """
    depth, path, field = 0, 0, -1
    while True:
        byte, end = data[at], cells.offsets[count]
        in_list = depth > 0 and stack[depth - 1, 0] == _ARRAY
        opened = (byte == _OBJECT) | (byte == _ARRAY)
        if opened:
            if depth == MAX_DEPTH:
                return -1, count
            if field >= 0:
                fields.kinds[row, field] = NESTED if in_list or byte == _OBJECT else LIST
                fields.first_cells[row, field], fields.lengths[row, field] = count, 0
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = byte, path, field
            depth, at = depth + 1, at + 1
        else:
            if byte == _QUOTE:
                at, stop = _string(data, at + 1, cells.data, end)
            else:
                at, stop = _bare_value(data, at, cells.data, end)
            if at < 0:
                return -1, count
            if field >= 0:
                if not in_list:
                    kind = STRING if byte == _QUOTE else BARE if stop > end else NULL
                    fields.kinds[row, field] = kind
                    fields.first_cells[row, field], fields.lengths[row, field] = count, 0
                fields.lengths[row, field] += 1
                count += 1
                cells.offsets[count] = end = stop

        at = _skip_blanks(data, at)
        while depth and data[at] == stack[depth - 1, 0] + 2:
            depth, at, opened = depth - 1, _skip_blanks(data, at + 1), False
        if not depth:
            return (at if data[at] == _NEWLINE else -1), count
        if not opened:
            if data[at] != _COMMA:
                return -1, count
            at = _skip_blanks(data, at + 1)

        path, field = stack[depth - 1, 1], stack[depth - 1, 2]
        if stack[depth - 1, 0] == _ARRAY:
            path = -1  # no dotted name leads into a list
            continue
        if data[at] != _QUOTE:
            return -1, count
        key, parent = at, path
        at, stop = _string(data, at + 1, cells.data, end)
        if at < 0 or data[_skip_blanks(data, at)] != _COLON:
            return -1, count
        at = _skip_blanks(data, _skip_blanks(data, at) + 1)
        path = path * PATH_BASE + _DOT
        for place in range(end, stop):
            path = path * PATH_BASE + cells.data[place]
        slot = _slot(keys, path, parent, key, wanted)
        if slot < 0:
            return -1, count
        field = keys.fields[slot]
        if data[at] == _OBJECT:
            keys.holds[slot] |= HOLDS_OBJECT
        else:
            keys.holds[slot] |= HOLDS_NULL if data[at] == _NULL_START else HOLDS_VALUE


@kernel
def extract_fields(
    data: Array,
    lines: int,
    wanted: Array,
    keys: Keys,
    stack: Array,
    cells: Strings,
    fields: Fields,
    status: Array,
) -> int:
    """One row of `fields` for each line; `status` is 1 for an object, 0 blank, -1 malformed.

    `wanted` holds the path hashes of dotted names. Returns the number of cells, or -1 if
    `keys` is too small.
    """
    at, count = 0, 0
    for row in range(lines):
        at = _skip_blanks(data, at)
        stop = -1
        if data[at] == _OBJECT:
            stop, count = _line(data, at, wanted, keys, stack, cells, count, fields, row)
        if 2 * keys.used[0] > len(keys.paths):
            return -1
        status[row] = 1 if stop >= 0 else 0 if data[at] == _NEWLINE else -1
        at = max(at, stop)
        while data[at] != _NEWLINE:
            at += 1
        at += 1
    return count
