"""Turns text into numbered words, a few rows at a time so that all steps work in the cache."""

from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, Strings
from streamclf.kernels.hashing import (
    GOLDEN,
    fingerprint,
    home,
    next_slot,
    short_print,
    sixteen_bytes,
)
from streamclf.kernels.jit import kernel, step
from streamclf.kernels.simd import WINDOW, bytes_equal, copy_window, count_bits, lowest_bit
from streamclf.kernels.text.unicode import SPACE, UnicodeTable, decode, fold, kind_of

GROUP_BYTES = 1 << 14  # of folded text: once rows have filled as many, they are numbered
STRETCH = 256  # tokens that go through each step together


class Lexicon(NamedTuple):
    """The distinct words so far, in order of first use."""

    slots: Array  # uint32: a hash table of word numbers plus one
    prints: Array  # uint64 [room], by word number plus one
    kinds: Array  # uint8 [room]: of each word's first character
    spelling: Strings  # each word has a space before it


class Buffers(NamedTuple):
    folded: Array  # uint8: a group of rows
    edges: Array  # uint32: token i is `folded[edges[2 * i] : edges[2 * i + 1]]`
    cluster: Array  # int64 [MAX_CLUSTER]
    prints: Array  # uint64 [STRETCH]
    tails: Array  # uint64 [STRETCH]: bytes 8 to 16 of each token
    chosen: Array  # uint64 [STRETCH]: the tokens that need a second look


@step
def _find_edges(folded: Array, start: int, stop: int, edges: Array, count: int) -> int:
    """Append the places where tokens start and end. Spaces must follow `stop`."""
    carry = 0
    for window in range(start, stop, WINDOW):
        inside = ~bytes_equal(folded, window, SPACE)
        changes, carry = inside ^ (inside << 1 | carry), inside >> 63 & 1
        at, count = np.uint64(count), count + count_bits(changes)
        # Writing too many is quicker than a loop whose end the processor cannot foresee.
        while changes:
            for _ in range(WINDOW // 2):
                edges[at] = window + lowest_bit(changes)
                changes &= changes - 1
                at += np.uint64(1)
    return count


@step
def _span(edges: Array, token: np.uint64) -> tuple[int, int]:
    return np.int64(edges[token + token]), np.int64(edges[token + token + np.uint64(1)])


@step
def _fingerprint_tokens(edges: Array, size: int, buffers: Buffers) -> None:
    """The middle loop fills whole vectors; the last is for the few tokens above 16 bytes."""
    folded, prints, tails = buffers.folded, buffers.prints, buffers.tails
    longest = 0
    for token in range(np.uint64(size)):
        start, stop = _span(edges, token)
        prints[token], tails[token] = sixteen_bytes(folded, start, stop)
        longest |= stop - start - 1
    for token in range(size):
        prints[token] = short_print(prints[token], tails[token], GOLDEN)
    for token in range(np.uint64(size * (longest >= 16))):
        start, stop = _span(edges, token)
        if stop - start > 16:
            prints[token] = fingerprint(folded, start, stop, GOLDEN)


@step
def _spell(folded: Array, start: int, stop: int, spelling: Strings, word: int) -> None:
    first = spelling.offsets[word] + 1
    spelling.data[first - 1] = SPACE
    for at in range(start, stop, WINDOW):
        copy_window(spelling.data, first + at - start, folded, at)
    spelling.offsets[word + 1] = first + stop - start


@step
def _number_tokens(edges: Array, buffers: Buffers, lexicon: Lexicon, words: int, ids: Array) -> int:
    """Fill `ids`, and return the new number of words."""
    slots, missed = lexicon.slots, np.uint64(0)
    # Nearly every token is found in the first slot, which takes no branch.
    for token in range(len(ids)):
        key = buffers.prints[token]
        entry = slots[np.uint64(home(key, len(slots)))]
        ids[token], buffers.chosen[missed] = entry - 1, token
        missed += np.uint64((lexicon.prints[entry] != key) | (entry == 0))
    for token in buffers.chosen[:missed]:
        key = buffers.prints[token]
        slot = home(key, len(slots))
        while slots[slot] and lexicon.prints[slots[slot]] != key:
            slot = next_slot(slot, len(slots))
        if not slots[slot]:
            start, stop = _span(edges, token)
            _spell(buffers.folded, start, stop, lexicon.spelling, words)
            words += 1
            slots[slot], lexicon.prints[words] = words, key
        ids[token] = slots[slot] - 1
    return words


@kernel
def number_words(
    texts: Strings,
    table: UnicodeTable,
    buffers: Buffers,
    lexicon: Lexicon,
    offsets: Array,
    word_ids: Array,
) -> int:
    """Row i gets the words `word_ids[offsets[i] : offsets[i + 1]]`.

    Returns the number of words; -1 if they or the tokens need more room.
    """
    folded, rows, row, words = buffers.folded, len(offsets) - 1, 0, 0
    while row < rows:
        first_token, end, edges = offsets[row], 0, 0
        while row < rows and end < GROUP_BYTES:
            start, at, last = end, texts.offsets[row], texts.offsets[row + 1]
            end = fold(table, texts.data, at, last, buffers.cluster, folded, end)
            folded[end : end + WINDOW] = SPACE
            edges = _find_edges(folded, start, end, buffers.edges, edges)
            row += 1
            offsets[row] = first_token + edges // 2
        if offsets[row] > len(word_ids):
            return -1
        for first in range(0, edges // 2, STRETCH):
            size = min(STRETCH, edges // 2 - first)
            own_edges = buffers.edges[2 * first :]
            letters = lexicon.spelling.offsets[words] + own_edges[2 * size - 1] - own_edges[0]
            spare = len(lexicon.spelling.data) - letters
            if words + size >= len(lexicon.prints) or spare < 2 * WINDOW:
                return -1
            _fingerprint_tokens(own_edges, size, buffers)
            ids = word_ids[first_token + first : first_token + first + size]
            words = _number_tokens(own_edges, buffers, lexicon, words, ids)
    for word in range(words):
        point, _ = decode(lexicon.spelling.data, lexicon.spelling.offsets[word] + 1)
        lexicon.kinds[word] = kind_of(np.int64(table.traits[point]))
    return words
