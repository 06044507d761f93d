"""Counts each document's terms (words, word n-grams and pieces of words)."""

from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, Strings
from streamclf.kernels.hashing import extend, fingerprint, home
from streamclf.kernels.jit import kernel, step

_PIECE_SEED = np.uint64(0xD1B54A32D192ED03)
# A term's shape is its length in words (0 for a piece), plus UNSPACED_RUN if they are unspaced.
SHAPE_BITS = 4
UNSPACED_RUN = 8
STRETCH = 256  # tokens whose runs go through each step together

Ends = tuple[np.uint32, np.uint32]  # of the bags' entries, and of the terms


class Words(NamedTuple):
    """A batch's distinct words."""

    spelling: Strings  # each with a space before it
    prints: Array  # uint64 fingerprints, from which n-grams are made
    unspaced: Array  # bool


class Pieces(NamedTuple):
    """The character n-grams of each distinct word, or of each row, as spans of its spelling."""

    offsets: Array  # int64 [words + 1], or [rows + 1]
    keys: Array  # uint64
    spans: Array  # uint32 [pieces, 2]
    letters: Array  # uint8: what the spans are of
    of_rows: bool


class Shapes(NamedTuple):
    """Runs of up to `ngrams` words are terms; of unspaced ones, up to `unspaced_ngrams`."""

    ngrams: int
    unspaced_ngrams: int
    key_mask: np.uint64  # all ones, or under hashing a bucket's bits


class Scratch(NamedTuple):
    seen: Array  # uint32 zeros: a hash table of one row's entries
    latest: Array  # uint32 zeros [words]
    runs: Array  # uint64 [3, STRETCH + UNSPACED_RUN]


class Terms(NamedTuple):
    """A batch's terms: each word once, then each use of another term by a row."""

    keys: Array  # uint64: a fingerprint, or a bucket under hashing
    origins: Array  # uint32: (word, first token of a run, or piece) << 4 | shape
    documents: Array  # uint32 [words]: the rows that have each word


class Bags(NamedTuple):
    """Each row's distinct terms, and how often it has them."""

    offsets: Array  # int64 [rows + 1]
    terms: Array  # uint32
    counts: Array  # uint32


@step
def _next_character(data: Array, at: int) -> int:
    at += 1
    while data[at] & 0xC0 == 0x80:
        at += 1
    return at


@kernel
def cut_pieces(spelling: Strings, shortest: int, longest: int, starts: int, pieces: Pieces) -> int:
    """Every run of `shortest` to `longest` characters in a word with a space on either side.

    Only the first `starts` characters of a word begin one.
    """
    data, count = spelling.data, 0
    for word in range(len(spelling.offsets) - 1):
        start, end = spelling.offsets[word], spelling.offsets[word + 1] + 1
        for _ in range(starts if end - start > 2 else 0):  # two spaces alone say nothing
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
def _tally_words(word_ids: Array, counted_as: Array, latest: Array, first: int, bags: Bags) -> int:
    """Start a bag at `first`, without a branch. `latest[word]` is its last entry plus one."""
    end = np.uint32(first)
    for spelled in word_ids:
        word = counted_as[spelled] if len(counted_as) else spelled
        place = latest[word]
        is_new = place <= first
        bags.terms[end], bags.counts[end] = word, 0
        end = np.uint32(end + is_new)
        latest[word] = place = end if is_new else place
        bags.counts[np.uint32(place - 1)] += np.uint32(1)
    return np.int64(end)


@step
def _tally(
    key: np.uint64, origin: int, seen: Array, first: int, ends: Ends, terms: Terms, bags: Bags
) -> Ends:
    """Count one use of a term. `seen` finds the entries from `first` on; older ones are free."""
    (entry, term), slot = ends, np.uint32(home(key, len(seen)))
    while seen[slot] > first:
        earlier = np.uint32(seen[slot] - 1)
        if terms.keys[bags.terms[earlier]] == key:
            bags.counts[earlier] += np.uint32(1)
            return ends
        slot = np.uint32((slot + 1) & (len(seen) - 1))
    terms.keys[term], terms.origins[term] = key, origin
    bags.terms[entry], bags.counts[entry], seen[slot] = term, 1, entry + 1
    return np.uint32(entry + 1), np.uint32(term + 1)


@step
def _remember(seen: Array, first: int, end: int, terms: Terms, bags: Bags) -> None:
    """Let `_tally` find a row's words: under hashing, another term may share a word's bucket."""
    for entry in range(first, end):
        slot = home(terms.keys[bags.terms[entry]], len(seen))
        while seen[slot] > first:
            slot = (slot + 1) & (len(seen) - 1)
        seen[slot] = entry + 1


@step
def _tally_runs(
    word_ids: Array,
    first_token: int,
    longest: int,
    words: Words,
    shapes: Shapes,
    scratch: Scratch,
    first: int,
    ends: Ends,
    terms: Terms,
    bags: Bags,
) -> Ends:
    """The runs that start at the first `STRETCH` tokens. Hashing them apart fills whole vectors."""
    prints, runs, unspaced = scratch.runs[0], scratch.runs[1], scratch.runs[2]
    tokens = min(len(word_ids), STRETCH + longest - 1)
    for token in range(tokens):
        runs[token] = prints[token] = words.prints[word_ids[token]]
        unspaced[token] = words.unspaced[word_ids[token]] * np.uint64(UNSPACED_RUN)
    for length in range(2, longest + 1):
        starts, later = min(tokens - length + 1, STRETCH), prints[length - 1 :]
        for token in range(starts):
            runs[token] = extend(runs[token], later[token])
        for token in range(tokens - length + 1):
            unspaced[token] &= unspaced[token + 1]
        for token in range(starts):
            if length <= shapes.ngrams or unspaced[token]:
                origin = (first_token + token) << SHAPE_BITS | length | np.int64(unspaced[token])
                key = runs[token] & shapes.key_mask
                ends = _tally(key, origin, scratch.seen, first, ends, terms, bags)
    return ends


@kernel
def count_terms(
    token_offsets: Array,
    word_ids: Array,
    counted_as: Array,
    may_run: Array,
    words: Words,
    pieces: Pieces,
    shapes: Shapes,
    scratch: Scratch,
    terms: Terms,
    bags: Bags,
) -> int:
    """Returns the number of terms. The words' own keys and origins must be in place.

    Under hashing, `counted_as` gives each word the one that stands for its bucket. `may_run`
    marks the words that are or stand for an unspaced one. `bags` needs one entry to spare.
    """
    seen, latest, _ = scratch
    ends = (np.uint32(0), np.uint32(len(words.prints)))
    for row in range(len(token_offsets) - 1):
        first = np.int64(ends[0])
        start = token_offsets[row]
        stop = token_offsets[row + 1]
        own, end, unspaced = word_ids[start:stop], first, not shapes.ngrams
        if shapes.ngrams:
            end = _tally_words(own, counted_as, latest, first, bags)
        for word in bags.terms[first:end]:
            terms.documents[word] += np.uint32(1)
            unspaced |= may_run[word]
        ends, has_runs = (np.uint32(end), ends[1]), shapes.ngrams > 1 or unspaced
        if ~shapes.key_mask and (has_runs or len(pieces.keys)):
            _remember(seen, first, end, terms, bags)
        longest = shapes.unspaced_ngrams if unspaced else shapes.ngrams
        for token in range(start, stop - 1 if has_runs else start, STRETCH):
            rest = word_ids[token:stop]
            ends = _tally_runs(
                rest, token, longest, words, shapes, scratch, first, ends, terms, bags
            )
        if len(pieces.keys):
            for token in range(1 if pieces.of_rows else len(own)):
                owner = row if pieces.of_rows else np.int64(own[token])
                for piece in range(pieces.offsets[owner], pieces.offsets[owner + 1]):
                    key = pieces.keys[piece] & shapes.key_mask
                    ends = _tally(key, piece << SHAPE_BITS, seen, first, ends, terms, bags)
        bags.offsets[row + 1] = ends[0]
    return np.int64(ends[1])
