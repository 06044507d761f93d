"""Counts each document's terms (words, word n-grams, pieces of words) and weighs them."""

from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, SparseRows, Strings
from streamclf.kernels.hashing import AHEAD, extend, find, fingerprint, home
from streamclf.kernels.jit import kernel, step
from streamclf.kernels.simd import prefetch
from streamclf.kernels.unicode import SPACE

PIECED_CHARACTERS = 64  # of one word; the rest of a longer one gives no pieces
SPELLED_BYTES = 256  # of one term's name
_PIECE_SEED = np.uint64(0xD1B54A32D192ED03)
_LOW_BITS = 4  # of an origin: the term's length in words, plus UNSPACED_RUN if they are unspaced
UNSPACED_RUN = 8


class Words(NamedTuple):
    """A batch's distinct words."""

    spelling: Strings  # each with a space before it
    prints: Array  # uint64 fingerprints, from which n-grams are made
    keys: Array  # uint64: the word as a term; its fingerprint, or its bucket under hashing
    unspaced: Array  # bool


class Pieces(NamedTuple):
    """The character n-grams of each distinct word, as spans of its spelling."""

    offsets: Array  # int64 [words + 1]
    keys: Array  # uint64
    spans: Array  # uint32 [pieces, 2]


class Shapes(NamedTuple):
    """Runs of up to `ngrams` words are terms, as are runs of `unspaced_ngrams` unspaced ones."""

    ngrams: int
    unspaced_ngrams: int
    key_mask: np.uint64  # all ones, or under hashing a bucket's bits


class Terms(NamedTuple):
    """Each row's distinct terms."""

    offsets: Array  # int64 [rows + 1]
    keys: Array  # uint64
    counts: Array  # uint32
    origins: Array  # uint32: first token << 4 | shape, or piece << 4


@step
def _next_character(data: Array, at: int) -> int:
    at += 1
    while data[at] & 0xC0 == 0x80:
        at += 1
    return at


@kernel
def cut_pieces(spelling: Strings, shortest: int, longest: int, pieces: Pieces) -> int:
    """Every run of `shortest` to `longest` characters in a word with a space on either side."""
    data, count = spelling.data, 0
    for word in range(len(spelling.offsets) - 1):
        start, end = spelling.offsets[word], spelling.offsets[word + 1] + 1
        for _ in range(PIECED_CHARACTERS):
            stop, length = start, 0
            while stop < end and length < longest:
                stop, length = _next_character(data, stop), length + 1
                if length >= shortest:
                    pieces.keys[count] = fingerprint(data, start, stop, _PIECE_SEED)
                    pieces.spans[count, 0], pieces.spans[count, 1] = start, stop
                    count += 1
            start = _next_character(data, start)
            if start >= end:
                break
        pieces.offsets[word + 1] = count
    return count


@step
def _tally(key: np.uint64, origin: int, seen: Array, first: int, end: int, terms: Terms) -> int:
    """Count one use of a term. `seen` finds the terms from `first` on; older entries are free."""
    slot = home(key, len(seen))
    while seen[slot] > first:
        if terms.keys[seen[slot] - 1] == key:
            terms.counts[seen[slot] - 1] += 1
            return end
        slot = (slot + 1) & (len(seen) - 1)
    terms.keys[end], terms.counts[end], terms.origins[end] = key, 1, origin
    seen[slot] = end + 1
    return end + 1


@step
def _tally_words(
    word_ids: Array, first_token: int, words: Words, latest: Array, first: int, terms: Terms
) -> int:
    """As `_tally` for a row's words, but without a branch: `latest[word]` is its entry plus one."""
    end = np.uint64(first)
    for token in range(len(word_ids)):
        word = word_ids[token]
        is_new = latest[word] <= first
        terms.keys[end], terms.counts[end] = words.keys[word], 0
        terms.origins[end] = (first_token + token) << _LOW_BITS | 1
        end += np.uint64(is_new)
        latest[word] = end if is_new else np.uint64(latest[word])
        terms.counts[np.uint64(latest[word]) - np.uint64(1)] += np.uint32(1)
    return np.int64(end)


@step
def _tally_runs(
    word_ids: Array,
    first_token: int,
    words: Words,
    shapes: Shapes,
    seen: Array,
    first: int,
    end: int,
    terms: Terms,
) -> int:
    for token in range(len(word_ids) - 1):
        unspaced, run = words.unspaced[word_ids[token]], words.prints[word_ids[token]]
        longest = max(shapes.ngrams, shapes.unspaced_ngrams) if unspaced else shapes.ngrams
        for length in range(2, min(longest, len(word_ids) - token) + 1):
            word = word_ids[token + length - 1]
            unspaced &= words.unspaced[word]
            if length > shapes.ngrams and not unspaced:
                break
            run = extend(run, words.prints[word])
            origin = (first_token + token) << _LOW_BITS | length | UNSPACED_RUN * unspaced
            end = _tally(run & shapes.key_mask, origin, seen, first, end, terms)
    return end


@kernel
def count_terms(
    token_offsets: Array,
    word_ids: Array,
    words: Words,
    pieces: Pieces,
    shapes: Shapes,
    seen: Array,
    latest: Array,
    terms: Terms,
) -> None:
    """`seen` and `latest` start as zeros. `terms` needs one entry to spare."""
    end = 0
    for row in range(len(token_offsets) - 1):
        first, first_token = end, token_offsets[row]
        own = word_ids[first_token : token_offsets[row + 1]]
        if shapes.ngrams and not ~shapes.key_mask:
            end = _tally_words(own, first_token, words, latest, first, terms)
        elif shapes.ngrams:  # under hashing, a word may share its key with any other term
            for token in range(len(own)):
                origin = (first_token + token) << _LOW_BITS | 1
                end = _tally(words.keys[own[token]], origin, seen, first, end, terms)
        if max(shapes.ngrams, shapes.unspaced_ngrams) > 1:
            end = _tally_runs(own, first_token, words, shapes, seen, first, end, terms)
        if len(pieces.keys):
            for word in own:
                for piece in range(pieces.offsets[word], pieces.offsets[word + 1]):
                    key = pieces.keys[piece] & shapes.key_mask
                    end = _tally(key, piece << _LOW_BITS, seen, first, end, terms)
        terms.offsets[row + 1] = end


@kernel
def look_up(keys: Array, table: Array, columns: Array, weights: Array) -> None:
    """Each key's column and weight in a dictionary's table; -1 and 0 for an unknown key."""
    for at in range(len(keys)):
        prefetch(table, home(keys[min(at + AHEAD, len(keys) - 1)], len(table)))
        entry = table[find(table, keys[at])]
        columns[at], weights[at] = np.int64(entry.rank) - 1, entry.weight


@kernel
def weigh(
    terms: Terms,
    columns: Array,
    idf: Array,
    frequency: Array,
    by_shape: Array,
    rows: SparseRows,
) -> None:
    """Unit rows of `frequency[count] * idf * by_shape[the term's shape]`, known terms only."""
    end = 0
    for row in range(len(terms.offsets) - 1):
        first = end
        for at in range(terms.offsets[row], terms.offsets[row + 1]):
            value = idf[at] * by_shape[terms.origins[at] & 15]
            rows.columns[end] = columns[at]
            rows.values[end] = value * frequency[terms.counts[at]]
            end += columns[at] >= 0
        values = rows.values[first:end]
        squares = 0.0
        for at in range(len(values)):
            squares += np.float64(values[at]) ** 2
        scale = np.float32(1 / np.sqrt(squares) if squares else 0)
        for at in range(len(values)):
            values[at] *= scale
        rows.offsets[row + 1] = end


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
        place, length = np.int64(origins[term] >> _LOW_BITS), np.int64(origins[term] & 7)
        limit = end + SPELLED_BYTES
        if length == 0:
            names.data[end] = ord("[")
            start, stop = np.int64(pieces.spans[place, 0]), np.int64(pieces.spans[place, 1])
            end = _append(data, start, stop, limit - 1, names.data, end + 1)
            names.data[end] = ord("]")
            end += 1
        for token in range(place, place + length):
            word = word_ids[token]
            joined = token == place or (
                words.unspaced[word] and words.unspaced[word_ids[token - 1]]
            )
            if not joined and end < limit:
                names.data[end] = SPACE
                end += 1
            end = _append(data, offsets[word] + 1, offsets[word + 1], limit, names.data, end)
        names.offsets[term + 1] = end
