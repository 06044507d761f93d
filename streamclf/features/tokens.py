"""The tokeniser. Saved models depend on its output, so a change to it needs a new version."""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import mmh3
import numpy as np

from streamclf.arrays import Array, Strings, byte_count, row_count
from streamclf.kernels import hashing, unicode, words
from streamclf.kernels.rows import take_segments
from streamclf.kernels.simd import WINDOW
from streamclf.options import TextOptions

TOKENISER_VERSION = 1


class Tokens(NamedTuple):
    """A batch of documents as sequences of word numbers."""

    offsets: Array  # int64 [rows + 1]
    word_ids: Array  # uint32 [tokens]
    prints: Array  # uint64 [words]
    spelling_offsets: Array  # int64 [words + 1]
    spelling_data: Array  # uint8: " word word ... ", then slack for the kernels
    murmurs: Array  # int32 [words]: their MurmurHash3, if the options ask for hashing

    @property
    def spelling(self) -> Strings:
        return Strings(self.spelling_offsets, self.spelling_data)

    def words(self) -> list[bytes]:
        return self.spelling_data[: self.spelling_offsets[-1]].tobytes().split(b" ")[1:]

    def row_prints(self) -> Array:
        """A fingerprint of each document; documents with the same tokens share one."""
        prints = np.empty(len(self.offsets) - 1, np.uint64)
        hashing.fingerprint_rows(self.offsets, self.word_ids, self.prints, prints)
        return prints

    def take(self, rows: Array) -> "Tokens":
        offsets, word_ids = take_segments(self.offsets, rows, self.word_ids)
        return self._replace(offsets=offsets, word_ids=word_ids)

    def kinds(self) -> Array:
        """Of each word: letters, an unspaced character, an emoji or a punctuation mark."""
        kinds = np.empty(len(self.prints), np.uint8)
        words.word_kinds(self.spelling, _unicode_table(False, False).traits, kinds)
        return kinds

    def without(self, dropped_words: Array) -> "Tokens":
        kept = ~dropped_words[self.word_ids]
        offsets = np.searchsorted(np.flatnonzero(kept), self.offsets)
        return self._replace(offsets=offsets, word_ids=self.word_ids[kept])


@cache
def _unicode_table(keep_case: bool, punctuation: bool) -> unicode.UnicodeTable:
    """Unicode 15.1 as shipped in the package, whatever version Python or Arrow may know."""
    name = "cased" if keep_case else "folded"
    with (files(__package__) / "unicode-15.1.npz").open("rb") as file, np.load(file) as saved:
        traits, simple = (
            np.repeat(saved[f"{name}_{part}"], saved[f"{name}_{part}_repeats"])
            for part in ("traits", "simple")
        )
        rest = saved[f"{name}_replacements"], saved["pairs"], saved["composites"]
    return unicode.UnicodeTable(traits, simple, *rest, keep_case, punctuation)


def _fold(texts: Strings, table: unicode.UnicodeTable) -> Strings:
    rows = row_count(texts)
    # Sized for the worst case; pages that are never written cost nothing.
    room = byte_count(texts) * unicode.MAX_GROWTH + rows + 2 * WINDOW
    folded = Strings(np.zeros(rows + 1, np.int64), np.empty(room, np.uint8))
    unicode.fold(texts, table, np.empty(unicode.MAX_CLUSTER, np.int64), folded)
    end = folded.offsets[-1]
    folded.data[end : end + WINDOW] = unicode.SPACE
    return Strings(folded.offsets, folded.data[: end + WINDOW])


def tokenise(texts: Strings, options: TextOptions) -> Tokens:
    folded = _fold(texts, _unicode_table(options.keep_case, options.punctuation))
    edges = np.empty(len(folded.data), np.uint32)
    offsets = np.zeros(len(folded.offsets), np.int64)
    total = words.find_tokens(folded, edges, offsets)

    prints, word_ids = np.empty(total + words.STRETCH, np.uint64), np.empty(total, np.uint32)
    spelling = Strings(np.empty(total + 1, np.int64), np.empty(len(folded.data) + 1, np.uint8))
    spelling.offsets[0] = 0
    # Most text repeats its words, and a small table stays in the cache.
    for size in (total // 2 + 4096, 2 * total):
        count = words.number_words(
            folded.data, edges, np.zeros(size, np.uint32), prints, word_ids, spelling
        )
        if count >= 0:
            break
    data = np.zeros(spelling.offsets[count] + WINDOW, np.uint8)
    data[: 1 - WINDOW] = spelling.data[: spelling.offsets[count] + 1]
    prints, ends = prints[:count].copy(), spelling.offsets[: count + 1].copy()
    tokens = Tokens(offsets, word_ids, prints, ends, data, np.empty(0, np.int32))
    if not options.hash_bits:
        return tokens
    return tokens._replace(murmurs=np.fromiter(map(mmh3.hash, tokens.words()), np.int32, count))
