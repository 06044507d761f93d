"""Folds text to normalised tokens separated by spaces, from a pinned table of Unicode traits.

Each code point is decomposed and case-folded by the table; marks are put in canonical order and
composed again. The result is NFKC with case folding.
"""

from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array
from streamclf.kernels.jit import step
from streamclf.kernels.simd import (
    WINDOW,
    bytes_equal,
    bytes_from,
    copy_window,
    load_word,
    lowest_bit,
    store_word,
)

SEPARATOR, LETTER, MARK, UNSPACED, EMOJI, IGNORED, PUNCTUATION = range(7)
SPACE, _DELETE = 32, 127
SLACK = 6 * WINDOW  # after the folded text: for whole windows, and for one to work in
MAX_GROWTH = 12  # U+FDFA becomes 33 bytes from 3
MAX_CLUSTER = 32  # marks ordered together; longer runs are ordered piece by piece
_VISIBLE_SPACE = ord("␣")
_HIGH_BITS = np.uint64(0x80808080)  # four ASCII bytes in a row are worth a window
_LETTERS_BEFORE_WINDOWS = 3  # and so are these; scripts that are full of marks seldom get so far
_UNSPACED_AS_IT_IS = UNSPACED << 1 | 1  # in `UnicodeTable.simple`
_HANGUL, _LEAD, _VOWEL, _TAIL = 0xAC00, 0x1100, 0x1161, 0x11A7


class UnicodeTable(NamedTuple):
    # Bits: 0-2 kind, 3 may compose with what precedes it, 4-11 combining class,
    # 12-16 length of its replacement (0 for itself), 17-31 where that starts.
    traits: Array  # uint32 [0x110000]
    # For a character that folds to one other and joins nothing before it: bit 0 is set, bits 1-3
    # are the result's kind, and the rest is the result less the character. Otherwise 0.
    simple: Array  # int32 [0x110000]
    replacements: Array  # uint32 code points
    pairs: Array  # int64, sorted: first << 21 | second
    composites: Array  # uint32 [pairs]
    keep_case: bool
    punctuation: bool  # whether each mark is a token, and not a separator


@step
def kind_of(traits: int) -> int:
    return traits & 7


@step
def _combining_class(traits: int) -> int:
    return traits >> 4 & 255


@step
def _byte(data: Array, at: int) -> int:
    """An unsigned index needs no check for counting from the end."""
    return np.int64(data[np.uint64(at)])


@step
def _write(out: Array, at: int, byte: int) -> int:
    out[np.uint64(at)] = byte
    return at + 1


@step
def decode(data: Array, at: int) -> tuple[int, int]:
    """The code point at `at` in valid UTF-8, and where the next one starts."""
    lead = _byte(data, at)
    if lead < 0x80:
        return lead, at + 1
    low = _byte(data, at + 1) & 63
    if lead < 0xE0:
        return (lead & 31) << 6 | low, at + 2
    low = low << 6 | _byte(data, at + 2) & 63
    if lead < 0xF0:
        return (lead & 15) << 12 | low, at + 3
    return min((lead & 7) << 18 | low << 6 | _byte(data, at + 3) & 63, 0x10FFFF), at + 4


@step
def encode(point: int, out: Array, at: int) -> int:
    """Write a code point as UTF-8, and return where it ends."""
    if point < 0x80:
        return _write(out, at, point)
    if point < 0x800:
        at = _write(out, at, 0xC0 | point >> 6)
    elif point < 0x10000:
        at = _write(out, at, 0xE0 | point >> 12)
        at = _write(out, at, 0x80 | point >> 6 & 63)
    else:
        at = _write(out, at, 0xF0 | point >> 18)
        at = _write(out, at, 0x80 | point >> 12 & 63)
        at = _write(out, at, 0x80 | point >> 6 & 63)
    return _write(out, at, 0x80 | point & 63)


@step
def _composite(table: UnicodeTable, first: int, second: int) -> int:
    """The one code point that stands for two, or 0."""
    if _LEAD <= first < _LEAD + 19 and _VOWEL <= second < _VOWEL + 21:
        return _HANGUL + ((first - _LEAD) * 21 + second - _VOWEL) * 28
    if _HANGUL <= first < _HANGUL + 11172:
        fits = (first - _HANGUL) % 28 == 0 and _TAIL < second < _TAIL + 28
        return first + second - _TAIL if fits else 0
    pair, low, span = first << 21 | second, 0, len(table.pairs)
    while span > 1:
        low += (span >> 1) * (table.pairs[low + (span >> 1)] <= pair)
        span -= span >> 1
    return np.int64(table.composites[low]) if table.pairs[low] == pair else 0


@step
def _compose(table: UnicodeTable, cluster: Array, size: int) -> int:
    """Compose a base with the ordered marks after it, in place. Returns the new size."""
    base, kept, blocking = 0, 1, -1
    for at in range(1, size):
        point = cluster[at]
        traits = np.int64(table.traits[point])
        if traits & 8 and blocking < _combining_class(traits):
            composite = _composite(table, cluster[base], point)
            if composite:
                cluster[base] = composite
                continue
        blocking = _combining_class(traits)
        if blocking == 0:
            base, blocking = kept, -1
        cluster[kept] = point
        kept += 1
    return kept


@step
def _insert(table: UnicodeTable, cluster: Array, place: int, point: int) -> None:
    """Add to a cluster that ends at `place`, keeping its marks in canonical order."""
    order = _combining_class(np.int64(table.traits[point]))
    while place and 0 < order < _combining_class(np.int64(table.traits[cluster[place - 1]])):
        cluster[place] = cluster[place - 1]
        place -= 1
    cluster[place] = point


@step
def _put(table: UnicodeTable, point: int, kind: int, previous: int, out: Array, end: int) -> int:
    """Write a character that is no mark, after a space unless it continues a word."""
    if table.punctuation and kind == SEPARATOR and previous == UNSPACED:
        point, kind = _VISIBLE_SPACE, PUNCTUATION  # where words have no spaces, a space is a pause
    _write(out, end, SPACE)
    end += (kind != LETTER) | (previous != LETTER)
    is_token = (kind != SEPARATOR) & ((kind != PUNCTUATION) | table.punctuation)
    return end + (encode(point, out, end) - end) * is_token


@step
def _emit(
    table: UnicodeTable, cluster: Array, size: int, previous: int, out: Array, end: int
) -> tuple[int, int]:
    """Write a cluster. Returns the kind of token now open, and the new end of `out`."""
    if size > 1:
        size = _compose(table, cluster, size)
    for at in range(size):
        kind = kind_of(np.int64(table.traits[cluster[at]]))
        if kind != MARK:
            previous, end = kind, _put(table, cluster[at], kind, previous, out, end)
        elif (previous == LETTER) | (previous == UNSPACED):
            end = encode(cluster[at], out, end)
    return previous, end


@step
def _fold_byte(byte: np.uint8, keep_case: bool) -> np.uint8:
    """What the table does to ASCII, in arithmetic that needs no branch and fills whole vectors."""
    letter = np.uint8((byte | 32) - 97) < 26
    other = (np.uint8(byte - 48) < 10) | (byte == 95) | (byte >= 0x80)
    folded = np.uint8(byte | (0 if keep_case else 32))
    return folded if letter else (byte if other else np.uint8(SPACE))


@step
def _fold_letters(table: UnicodeTable, data: Array, at: int, size: int, out: Array, to: int) -> int:
    """In a window that was copied `to` there, fold the letters beyond ASCII, where they stand.

    Returns the place of the first other character; if there is none, its `size`.
    """
    leads = bytes_from(data, at, 0xC0)
    while lowest_bit(leads) < size:
        place, leads = lowest_bit(leads), leads & leads - 1
        point, after = decode(data, at + place)
        entry = np.int64(table.simple[np.uint64(point)])
        if kind_of(entry >> 1) != LETTER:
            return place
        if entry >> 4 and encode(point + (entry >> 4), out, to + place) - to != after - at:
            return place
    return size


@step
def _start_of_character(data: Array, at: int) -> int:
    for _ in range(3):
        at -= _byte(data, at) & 0xC0 == 0x80
    return at


@step
def _fold_windows(
    table: UnicodeTable, data: Array, at: int, stop: int, out: Array, end: int
) -> tuple[int, int]:
    """Fold ASCII, and other letters that keep their length. Returns the new `at` and `end`.

    Short of `stop`, the last character is left, since what follows may join it.
    """
    spare, plain = len(out) - 2 * WINDOW, WINDOW
    while plain == WINDOW and at < min(stop, len(data) - WINDOW):
        source, words = data[at:], out[spare:]
        for byte in range(WINDOW):
            words[byte] = _fold_byte(source[byte], table.keep_case)
        size = plain = _fold_letters(table, data, at, min(stop - at, WINDOW), out, spare)
        if at + plain < stop:
            size = _start_of_character(data, at + max(plain - 1, 0)) - at
        copy_window(out, end, out, spare)
        if table.punctuation:
            marks = bytes_equal(out, spare, SPACE) & bytes_from(data, at, SPACE + 1)
            marks &= ~bytes_from(data, at, _DELETE)
            while lowest_bit(marks) < size:
                mark, marks = lowest_bit(marks), marks & marks - 1
                between_spaces = SPACE << 16 | _byte(source, mark) << 8 | SPACE
                store_word(out, end + mark, np.uint64(between_spaces))
                end += 2
                copy_window(out, end + mark + 1, out, spare + mark + 1)
        at, end = at + size, end + size
    return at, end


@step
def _fold_simple(
    table: UnicodeTable, data: Array, at: int, stop: int, previous: int, out: Array, end: int
) -> tuple[int, int, int]:
    """Write simple characters, but not one that the next may join. Most of any text goes here."""
    before_last, letters = (at, previous, end), 0
    limit = min(stop, len(data) - WINDOW - 1)
    while at < limit:
        point, after = decode(data, at)
        entry = np.int64(table.simple[np.uint64(point)])
        while entry == _UNSPACED_AS_IT_IS and after < limit:
            before_last = at, previous, end
            store_word(out, end, load_word(data, at) << np.uint64(8) | np.uint64(SPACE))
            at, previous, end = after, UNSPACED, end + 1 + after - at
            point, after = decode(data, at)
            entry = np.int64(table.simple[np.uint64(point)])
        if not entry:
            return before_last
        is_promising = not load_word(data, at) & _HIGH_BITS or letters >= _LETTERS_BEFORE_WINDOWS
        if is_promising and not (table.punctuation and previous == UNSPACED):
            end = _write(out, end, SPACE) - (previous == LETTER)
            at, end = _fold_windows(table, data, at, stop, out, end)
            previous = SEPARATOR if _byte(out, end - 1) == SPACE else LETTER
            before_last, letters = (at, previous, end), 0
            continue
        before_last, kind = (at, previous, end), kind_of(entry >> 1)
        if entry >> 4 or (table.punctuation and (kind != LETTER)):
            end = _put(table, point + (entry >> 4), kind, previous, out, end)
        else:  # it folds to itself
            end = _write(out, end, SPACE) - ((kind == LETTER) & (previous == LETTER))
            store_word(out, end, load_word(data, at))
            end += (after - at) * ((kind != SEPARATOR) & (kind != PUNCTUATION))
        at, previous, letters = after, kind, (letters + 1) * (kind == LETTER)
    return (at, previous, end) if at == stop else before_last


@step
def fold(
    table: UnicodeTable, data: Array, at: int, stop: int, cluster: Array, out: Array, end: int
) -> int:
    """Write a text as its tokens with spaces between and after them. Returns the end of `out`."""
    size, previous = 0, SEPARATOR
    while at < stop:
        if table.simple[decode(data, at)[0]]:
            previous, end = _emit(table, cluster, size, previous, out, end)
            at, previous, end = _fold_simple(table, data, at, stop, previous, out, end)
            size = 0
            if at == stop:
                break
        source, at = decode(data, at)
        entry = np.int64(table.traits[source])
        length = entry >> 12 & 31
        for part in range(max(length, 1)):
            point = np.int64(table.replacements[(entry >> 17) + part]) if length else source
            traits = np.int64(table.traits[point])
            if kind_of(traits) == IGNORED:
                continue
            if not traits & 0xFF8 or size == MAX_CLUSTER:  # nothing ties it to what came before
                previous, end = _emit(table, cluster, size, previous, out, end)
                size = 0
            _insert(table, cluster, size, point)
            size += 1
    return _write(out, _emit(table, cluster, size, previous, out, end)[1], SPACE)
