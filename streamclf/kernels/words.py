"""Turns folded text into numbered words."""

import numpy as np

from streamclf.arrays import Array, Strings
from streamclf.kernels.hashing import AHEAD, GOLDEN, fingerprint, home, next_slot
from streamclf.kernels.jit import kernel
from streamclf.kernels.simd import WINDOW, bytes_equal, lowest_bit, prefetch
from streamclf.kernels.unicode import SPACE, decode, kind_of


@kernel
def find_tokens(folded: Strings, edges: Array, token_offsets: Array) -> int:
    """Token i is `folded.data[edges[2 * i] : edges[2 * i + 1]]`. Returns the number of tokens."""
    count, row, carry, rows = 0, 0, 0, len(token_offsets) - 1
    for window in range(0, folded.offsets[rows], WINDOW):
        inside = ~bytes_equal(folded.data, window, SPACE)
        changes = inside ^ (inside << 1 | carry)
        carry = inside >> 63 & 1
        while changes:
            edges[count] = window + lowest_bit(changes)
            changes &= changes - 1
            count += 1
        while row < rows and folded.offsets[row + 1] <= window + WINDOW:
            row += 1
            last = count
            while last and edges[last - 1] >= folded.offsets[row]:
                last -= 1
            token_offsets[row] = last >> 1
    return count >> 1


@kernel
def number_words(
    folded: Array, edges: Array, slots: Array, keys: Array, word_ids: Array, words: Strings
) -> int:
    """Give each token the number of its word, in order of first use. Returns the number of words.

    `keys[:words]` ends up with the words' fingerprints. Each word is spelled in `words` with a
    space before it, and the last with one after it too.
    """
    tokens, count, end = len(word_ids), 0, 0
    for token in range(tokens):
        keys[token] = fingerprint(
            folded, np.int64(edges[2 * token]), np.int64(edges[2 * token + 1]), GOLDEN
        )
    for token in range(tokens):
        prefetch(slots, home(keys[min(token + AHEAD, tokens - 1)], len(slots)))
        key = keys[token]
        slot = home(key, len(slots))
        while slots[slot] and keys[slots[slot] - 1] != key:
            slot = next_slot(slot, len(slots))
        if not slots[slot]:
            keys[count] = key  # never ahead of `token`, so it overwrites nothing unread
            count += 1
            slots[slot] = count
            words.data[end] = SPACE
            end += 1
            for at in range(edges[2 * token], edges[2 * token + 1]):
                words.data[end] = folded[at]
                end += 1
            words.offsets[count] = end
        word_ids[token] = slots[slot] - 1
    words.data[end] = SPACE
    return count


@kernel
def word_kinds(words: Strings, traits: Array, kinds: Array) -> None:
    """The kind of each word's first character."""
    for word in range(len(kinds)):
        point, _ = decode(words.data, words.offsets[word] + 1)
        kinds[word] = kind_of(np.int64(traits[point]))
