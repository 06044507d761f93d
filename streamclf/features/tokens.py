"""The tokeniser. Saved models depend on its output, so a change to it needs a new version."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, Strings, byte_count, largest, offsets_of
from streamclf.features.counts import narrowest
from streamclf.features.hashes import murmurs_of
from streamclf.kernels import hashing
from streamclf.kernels.rows import take_segments
from streamclf.kernels.simd import WINDOW
from streamclf.kernels.text import unicode, words
from streamclf.options import TextOptions

TOKENISER_VERSION = 1
_SHORT_IDS = 1 << 16
_OFFSETS = ("offsets", "spelling_offsets")
_NO_MURMURS = np.empty(0, np.int32)


class Tokens(NamedTuple):
    """A batch of documents as sequences of word numbers."""

    offsets: Array  # int64 [rows + 1]
    word_ids: Array  # uint32 [tokens]
    prints: Array  # uint64 [words]
    kinds: Array  # uint8 [words]: letters, an unspaced character, an emoji or a punctuation mark
    spelling_offsets: Array  # int64 [words + 1]
    spelling_data: Array  # uint8: " word word ... ", then slack for the kernels
    murmurs: Array  # int32 [words]: their MurmurHash3, if the options ask for hashing

    @property
    def spelling(self) -> Strings:
        return Strings(self.spelling_offsets, self.spelling_data)

    @property
    def entries(self) -> int:
        return len(self.word_ids)

    def row_prints(self) -> Array:
        """A fingerprint of each document; documents with the same tokens share one."""
        prints = np.empty(len(self.offsets) - 1, np.uint64)
        hashing.fingerprint_rows(self.offsets, self.word_ids, self.prints, prints)
        return prints

    def pack(self) -> dict[str, Array]:
        """Words are numbered in order of first use, so nearly all tokens fit in 16 bits."""
        arrays, late = self._asdict(), np.empty(0, np.int64)
        if len(self.prints) > _SHORT_IDS:
            late = np.flatnonzero(self.word_ids >= _SHORT_IDS)
        arrays["word_ids"] = self.word_ids.astype(np.uint16)
        arrays |= {name: narrowest(np.diff(arrays[name])) for name in _OFFSETS}
        del arrays["prints"]  # which would take as much room as the words
        return arrays | {"late": late.astype(np.uint32), "late_ids": self.word_ids[late]}

    @classmethod
    def unpack(cls, arrays: Mapping[str, Array]) -> Tokens:
        word_ids = arrays["word_ids"].astype(np.uint32)
        word_ids[arrays["late"]] = arrays["late_ids"]
        fields = {name: arrays[name] for name in cls._fields if name in arrays}
        fields |= {name: offsets_of(arrays[name]) for name in _OFFSETS} | {"word_ids": word_ids}
        tokens = cls(prints=np.empty(len(arrays["kinds"]), np.uint64), **fields)
        hashing.fingerprint_words(tokens.spelling, tokens.prints)
        return tokens

    def take(self, rows: Array) -> Tokens:
        offsets, word_ids = take_segments(self.offsets, rows, self.word_ids)
        return self._replace(offsets=offsets, word_ids=word_ids)

    def without(self, dropped_tokens: Array) -> Tokens:
        kept = ~dropped_tokens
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


def _buffers(longest_row: int) -> words.Buffers:
    # Sized for the worst case; pages that are never written cost nothing.
    room = words.GROUP_BYTES + longest_row * unicode.MAX_GROWTH + unicode.SLACK
    return words.Buffers(
        np.empty(room, np.uint8),
        np.empty(room, np.uint32),
        np.empty(unicode.MAX_CLUSTER, np.int64),
        *[np.empty(words.STRETCH, np.uint64) for _ in range(3)],
    )


def _lexicon(room: int) -> words.Lexicon:
    spelling = Strings(np.empty(room + 1, np.int64), np.empty(16 * room, np.uint8))
    spelling.offsets[0] = 0
    slots = np.zeros(room * 5 // 4, np.uint32)
    return words.Lexicon(slots, np.empty(room, np.uint64), np.empty(room, np.uint8), spelling)


def tokenise(texts: Strings, options: TextOptions) -> Tokens:
    table = _unicode_table(options.keep_case, bool(options.punctuation))
    buffers = _buffers(largest(texts.offsets[1:] - texts.offsets[:-1]))
    offsets = np.zeros(len(texts.offsets), np.int64)
    size = byte_count(texts)
    count = -1
    # Most text repeats its words, and a small table stays in the cache. Other text starts again.
    room = max(size // 16, min(size, 1 << 15)) + 2 * words.STRETCH
    while count < 0:
        lexicon, word_ids = _lexicon(room), np.empty(8 * room, np.uint32)
        count = words.number_words(texts, table, buffers, lexicon, offsets, word_ids)
        room *= 4

    ends = lexicon.spelling.offsets[: count + 1].copy()
    prints = lexicon.prints[1 : count + 1].copy()
    letters = lexicon.spelling.data[: ends[-1] + WINDOW].copy()
    letters[ends[-1] :] = unicode.SPACE
    kinds = lexicon.kinds[:count].copy()
    tokens = Tokens(offsets, word_ids[: offsets[-1]], prints, kinds, ends, letters, _NO_MURMURS)
    if not options.hash_bits:
        return tokens
    return tokens._replace(murmurs=murmurs_of(prints, tokens.spelling))
