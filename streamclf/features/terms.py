"""From tokens to the terms that the options ask for."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from streamclf.arrays import Array, Strings
from streamclf.features.tokens import Tokens, tokenise
from streamclf.kernels import terms as kernels
from streamclf.kernels.unicode import PUNCTUATION, UNSPACED
from streamclf.options import TextOptions


@dataclass(frozen=True)
class CountedTerms:
    """Each document's distinct terms, with what it takes to spell them."""

    terms: kernels.Terms
    word_ids: Array
    words: kernels.Words
    pieces: kernels.Pieces

    def spell(self, entries: Array) -> Strings:
        """The names of `terms.keys[entries]`."""
        room = np.empty(len(entries) * kernels.SPELLED_BYTES, np.uint8)
        names = Strings(np.zeros(len(entries) + 1, np.int64), room)
        kernels.spell(self.terms.origins[entries], self.word_ids, self.words, self.pieces, names)
        return Strings(names.offsets, room[: names.offsets[-1]].copy())


@cache
def _stop_prints(options: TextOptions) -> Array:
    words = options.stop_words or ()
    if words == "english":
        english = (files(__package__) / "english.txt").read_text("utf-8")
        words = english, english.title(), english.upper()
    return tokenise(Strings.of(words), options).prints


def bucket_shift(hash_bits: int) -> np.uint64:
    """A bucket's key has the bucket in its top bits, where tables and shards look."""
    return np.uint64(64 - hash_bits)


def _word_keys(tokens: Tokens, hash_bits: int | None) -> Array:
    if not hash_bits:
        return tokens.prints
    return np.abs(tokens.murmurs.astype(np.int64)).astype(np.uint64) << bucket_shift(hash_bits)


def _pieces(spelling: Strings, lengths: tuple[int, int] | None) -> kernels.Pieces:
    offsets = np.zeros(len(spelling.offsets), np.int64)
    if not lengths:
        return kernels.Pieces(offsets, np.empty(0, np.uint64), np.empty((0, 2), np.uint32))
    starts = np.minimum(np.diff(spelling.offsets) + 1, kernels.PIECED_CHARACTERS).sum()
    room = starts * (lengths[1] - lengths[0] + 1)
    pieces = kernels.Pieces(offsets, np.empty(room, np.uint64), np.empty((room, 2), np.uint32))
    kernels.cut_pieces(spelling, *lengths, pieces)
    return pieces


def growth_of(options: TextOptions) -> float:
    """Roughly how many times more terms these options give than words and pairs do."""
    shortest, longest = options.char_ngrams or (1, 0)
    return max((options.ngrams + 3 * (longest - shortest + 1)) / 2, 1)


def count_terms(tokens: Tokens, options: TextOptions) -> CountedTerms:
    kinds = tokens.kinds()
    # Tuning tokenises once, with punctuation, and then tries the terms without it too.
    dropped = kinds == (-1 if options.punctuation else PUNCTUATION)
    if options.stop_words:
        dropped |= np.isin(tokens.prints, _stop_prints(options))
    if dropped.any():
        tokens = tokens.without(dropped)
    unspaced = kinds == UNSPACED
    keys = _word_keys(tokens, options.hash_bits)
    words = kernels.Words(tokens.spelling, tokens.prints, keys, unspaced)
    pieces = _pieces(tokens.spelling, options.char_ngrams)

    # Without spaces a single character says little, so pairs are terms whatever the options.
    unspaced_ngrams = max(2, options.char_ngrams[1] if options.char_ngrams else 0)
    mask = ~np.uint64(0) << bucket_shift(options.hash_bits or 64)
    shapes = kernels.Shapes(options.ngrams, unspaced_ngrams * bool(unspaced.any()), mask)
    runs = max(shapes.ngrams, shapes.unspaced_ngrams)
    longest = int(np.diff(tokens.offsets).max(initial=0))
    room, row_room = len(tokens.word_ids) * runs + 1, longest * runs
    if options.char_ngrams:
        per_word = np.diff(pieces.offsets)
        room += int(per_word[tokens.word_ids].sum())
        row_room += min(int(pieces.offsets[-1]), longest * int(per_word.max(initial=0)))

    terms = kernels.Terms(
        np.zeros(len(tokens.offsets), np.int64),
        np.empty(room, np.uint64),
        np.empty(room, np.uint32),
        np.empty(room, np.uint32),
    )
    seen = np.zeros(1 << max(row_room * 5 // 4, 4095).bit_length(), np.uint32)
    latest = np.zeros(len(keys), np.uint32)
    kernels.count_terms(tokens.offsets, tokens.word_ids, words, pieces, shapes, seen, latest, terms)
    end = terms.offsets[-1]
    terms = kernels.Terms(terms.offsets, *(part[:end] for part in terms[1:]))
    return CountedTerms(terms, tokens.word_ids, words, pieces)
