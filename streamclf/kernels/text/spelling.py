"""Recovers the names of terms, which are counted as fingerprints."""

import numpy as np

from streamclf.arrays import Array, Strings
from streamclf.kernels.jit import kernel, step
from streamclf.kernels.text.terms import SHAPE_BITS, Pieces, Words
from streamclf.kernels.text.unicode import SPACE

SPELLED_BYTES = 256  # of one term's name
_OPENING, _CLOSING = b"[]"


@kernel
def first_uses(columns: Array, wanted: Array, uses: Array) -> int:
    """Where each column in the bit set `wanted` first occurs. Empties the set."""
    count = 0
    for at in range(len(columns)):
        column = columns[at]
        if column >= 0 and wanted[column >> 3] >> (column & 7) & 1:
            wanted[column >> 3] ^= 1 << (column & 7)
            uses[count] = at
            count += 1
    return count


@step
def _append(data: Array, start: int, stop: int, limit: int, out: Array, end: int) -> int:
    """Copy whole characters, as far as `limit`."""
    cut = min(stop, start + limit - end)
    while start < cut < stop and data[cut] & 0xC0 == 0x80:
        cut -= 1
    for at in range(start, cut):
        out[end] = data[at]
        end += 1
    return end


@kernel
def spell(origins: Array, word_ids: Array, words: Words, pieces: Pieces, names: Strings) -> None:
    """Words are joined by a space, unspaced ones by nothing; a piece stands in brackets."""
    data, offsets, end = words.spelling.data, words.spelling.offsets, 0
    for term in range(len(origins)):
        place = np.int64(origins[term] >> SHAPE_BITS)
        length = np.int64(origins[term] & 7)
        limit = end + SPELLED_BYTES
        if length == 0:
            names.data[end] = _OPENING
            start = np.int64(pieces.spans[place, 0])
            stop = np.int64(pieces.spans[place, 1])
            end = _append(pieces.letters, start, stop, limit - 1, names.data, end + 1)
            names.data[end] = _CLOSING
            end += 1
        for token in range(place, place + length):
            word = place if length == 1 else np.int64(word_ids[token])
            joined = token == place or words.unspaced[word] & words.unspaced[word_ids[token - 1]]
            if not joined and end < limit:
                names.data[end] = SPACE
                end += 1
            end = _append(data, offsets[word] + 1, offsets[word + 1], limit, names.data, end)
        names.offsets[term + 1] = end
