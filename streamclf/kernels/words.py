"""Turns folded text into numbered words."""

import numpy as np

from streamclf.arrays import Array, Strings
from streamclf.kernels.hashing import GOLDEN, fingerprint, home, next_slot
from streamclf.kernels.jit import kernel
from streamclf.kernels.simd import WINDOW, bytes_equal, lowest_bit, prefetch
from streamclf.kernels.unicode import SPACE, decode, kind_of

STRETCH = 128  # tokens whose slots are fetched together; `keys` needs this much scratch space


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
    """Give each token the number of its word, in order of first use.

    Returns the number of words, or -1 if they would fill more than half of `slots`. `keys` gets
    their fingerprints. Each is spelled in `words` with a space before it, the last with one after.
    """
    count, end, prints = 0, 0, keys[len(keys) - STRETCH :]
    for first in range(0, len(word_ids), STRETCH):
        size = min(STRETCH, len(word_ids) - first)
        if 2 * (count + size) > len(slots):
            return -1
        own_edges, own_ids = edges[2 * first :], word_ids[first:]
        for token in range(size):
            start, stop = np.int64(own_edges[2 * token]), np.int64(own_edges[2 * token + 1])
            prints[token] = fingerprint(folded, start, stop, GOLDEN)
            prefetch(slots, home(prints[token], len(slots)))
        for token in range(size):
            key = prints[token]
            slot = np.uint64(home(key, len(slots)))
            while slots[slot] and keys[slots[slot] - np.uint32(1)] != key:
                slot = np.uint64(next_slot(np.int64(slot), len(slots)))
            if not slots[slot]:
                keys[count] = key
                count += 1
                slots[slot] = count
                words.data[end] = SPACE
                end += 1
                for at in range(own_edges[2 * token], own_edges[2 * token + 1]):
                    words.data[end] = folded[at]
                    end += 1
                words.offsets[count] = end
            own_ids[token] = slots[slot] - 1
    words.data[end] = SPACE
    return count


@kernel
def word_kinds(words: Strings, traits: Array, kinds: Array) -> None:
    """The kind of each word's first character."""
    for word in range(len(kinds)):
        point, _ = decode(words.data, words.offsets[word] + 1)
        kinds[word] = kind_of(np.int64(traits[point]))
