"""From tokens to the terms that the options ask for."""

from dataclasses import dataclass

import numpy as np

from streamclf.arrays import Array, Strings
from streamclf.features.counts import add_up, count_keys
from streamclf.features.hashes import bucket_keys, bucket_shift, first_in_bucket
from streamclf.features.romanizing import romanized
from streamclf.features.stop_words import stopped_tokens
from streamclf.features.tokens import Tokens
from streamclf.kernels.counting import Counts
from streamclf.kernels.text import spelling
from streamclf.kernels.text import terms as kernels
from streamclf.kernels.text.unicode import PUNCTUATION, UNSPACED
from streamclf.options import TextOptions
from streamclf.options.text import PIECE_LENGTHS

_PIECED_IN_A_WORD, _PIECED_IN_A_ROW = 64, 1024  # characters; those after them begin no piece
_NO_WORDS, _ALL_BITS = np.empty(0, np.uint32), ~np.uint64(0)


@dataclass(frozen=True)
class CountedTerms:
    """Each document's distinct terms, with what it takes to spell them."""

    terms: kernels.Terms
    bags: kernels.Bags
    word_ids: Array
    words: kernels.Words
    pieces: kernels.Pieces

    def spell(self, terms: Array) -> Strings:
        room = np.empty(len(terms) * spelling.SPELLED_BYTES, np.uint8)
        names = Strings(np.zeros(len(terms) + 1, np.int64), room)
        spelling.spell(self.terms.origins[terms], self.word_ids, self.words, self.pieces, names)
        return Strings(names.offsets, room[: names.offsets[-1]].copy())

    def document_frequency(self) -> Counts:
        """This sorts the terms' keys in place, so nothing else may use them afterwards."""
        keys, documents = self.terms.keys, self.terms.documents
        used = np.flatnonzero(documents)
        used = used[np.argsort(keys[used])]
        of_words = Counts(
            keys[used], documents[used].astype(np.int64), np.zeros(len(used), np.uint32)
        )
        return add_up([of_words, count_keys(keys[len(documents) :])])


def _pieces(tokens: Tokens, options: TextOptions) -> kernels.Pieces:
    of_rows = bool(options.romanize)
    words = romanized(tokens) if of_rows else tokens.spelling
    count, most = len(words.offsets) - 1, _PIECED_IN_A_ROW if of_rows else _PIECED_IN_A_WORD
    shortest, longest = options.char_ngrams or (1, 0)
    room = min(int(words.offsets[-1]) + count, count * most) * (longest - shortest + 1)
    arrays = np.zeros(count + 1, np.int64), np.empty(room, np.uint64), np.empty((room, 2), "u4")
    pieces = kernels.Pieces(*arrays, words.data, of_rows)
    if options.char_ngrams:
        kernels.cut_pieces(words, shortest, longest, most, pieces)
    return pieces


def growth_of(options: TextOptions) -> float:
    """Roughly how many times more terms these options give than words and pairs do."""
    shortest, longest = options.char_ngrams or (PIECE_LENGTHS if options.implies_pieces else (1, 0))
    return max((options.ngrams + 3 * (longest - shortest + 1)) / 2, 1)


def _without_unwanted(tokens: Tokens, options: TextOptions) -> Tokens:
    # Tuning tokenises once, with punctuation, and then tries the terms without it too.
    if not options.punctuation and (is_mark := tokens.kinds == PUNCTUATION).any():
        tokens = tokens.without(is_mark[tokens.word_ids])
    return tokens.without(stopped_tokens(tokens, options)) if options.stop_words else tokens


def _shapes(options: TextOptions) -> kernels.Shapes:
    # Without spaces a single character says little, so pairs are terms whatever the options.
    unspaced = max(2, options.ngrams, options.char_ngrams[1] if options.char_ngrams else 0)
    mask = _ALL_BITS << bucket_shift(options.hash_bits) if options.hash_bits else _ALL_BITS
    return kernels.Shapes(options.ngrams, unspaced, mask)


def _room(tokens: Tokens, runs: int, pieces: kernels.Pieces) -> tuple[int, int]:
    """The most entries that all rows, and that one row, can have."""
    if len(tokens.offsets) == 2:  # one row has every word, and is often awaited
        room = len(tokens.word_ids) * runs + int(pieces.offsets[-1])
        return room, room
    longest = int((tokens.offsets[1:] - tokens.offsets[:-1]).max(initial=0))
    room, row_room = len(tokens.word_ids) * runs, longest * runs
    if pieces.of_rows:
        room += int(pieces.offsets[-1])
        row_room += int(np.diff(pieces.offsets).max(initial=0))
    elif len(pieces.keys):
        per_word = np.diff(pieces.offsets)
        room += int(per_word[tokens.word_ids].sum())
        row_room += min(int(pieces.offsets[-1]), longest * int(per_word.max()))
    return room, row_room


def _word_terms(tokens: Tokens, hash_bits: int | None, room: int) -> kernels.Terms:
    """The words as terms, with `room` for others."""
    count = len(tokens.prints)
    keys = np.empty(count + room, np.uint64)
    origins = np.empty(count + room, np.uint32)
    keys[:count] = bucket_keys(tokens.murmurs, hash_bits) if hash_bits else tokens.prints
    origins[:count] = np.arange(1, count << kernels.SHAPE_BITS, 1 << kernels.SHAPE_BITS)
    return kernels.Terms(keys, origins, np.zeros(count, np.uint32))


def count_terms(tokens: Tokens, options: TextOptions) -> CountedTerms:
    tokens, shapes = _without_unwanted(tokens, options), _shapes(options)
    words = kernels.Words(tokens.spelling, tokens.prints, tokens.kinds == UNSPACED)
    pieces = _pieces(tokens, options)
    runs = shapes.unspaced_ngrams if np.count_nonzero(words.unspaced) else shapes.ngrams
    room, row_room = _room(tokens, runs, pieces)

    word_entries = len(tokens.word_ids) if shapes.ngrams else 0
    terms = _word_terms(tokens, options.hash_bits, room - word_entries)
    entries, offsets = np.empty((2, room + 1), np.uint32), np.zeros(len(tokens.offsets), np.int64)
    bags = kernels.Bags(offsets, entries[0], entries[1])
    counted_as, may_run = _NO_WORDS, words.unspaced
    if options.hash_bits:
        counted_as = first_in_bucket(terms.keys[: len(tokens.prints)])
        may_run = np.zeros_like(may_run)
        may_run[counted_as[words.unspaced]] = True
    seen = np.zeros(1 << max(row_room * 5 // 4, 4095).bit_length(), np.uint32)
    stretches = np.empty((3, kernels.STRETCH + kernels.UNSPACED_RUN), np.uint64)
    scratch = kernels.Scratch(seen, np.zeros(len(terms.documents), np.uint32), stretches)
    count = kernels.count_terms(
        tokens.offsets,
        tokens.word_ids,
        counted_as,
        may_run,
        words,
        pieces,
        shapes,
        scratch,
        terms,
        bags,
    )
    terms = kernels.Terms(terms.keys[:count], terms.origins[:count], terms.documents)
    bags = kernels.Bags(offsets, entries[0, : offsets[-1]], entries[1, : offsets[-1]])
    return CountedTerms(terms, bags, tokens.word_ids, words, pieces)
