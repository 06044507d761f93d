"""The hashing trick's buckets for words, which are scikit-learn's."""

import threading

import mmh3
import numpy as np

from streamclf.arrays import Array, Strings
from streamclf.kernels.rows import take_strings

_CACHE_BITS = 18


class _Murmurs:
    """Calling mmh3 holds the GIL, and most of a batch's words were in an earlier one."""

    def __init__(self) -> None:
        # A slot is empty while it holds a fingerprint that cannot belong there.
        self._prints = np.zeros(1 << _CACHE_BITS, np.uint64)
        self._prints[0] = 1
        self._hashes = np.zeros(1 << _CACHE_BITS, np.int32)
        self._lock = threading.Lock()

    def __call__(self, prints: Array, spelling: Strings) -> Array:
        """The MurmurHash3 of words with these fingerprints, each spelled with a space before it."""
        slots = (prints & np.uint64((1 << _CACHE_BITS) - 1)).astype(np.intp)
        with self._lock:
            hashes, new = self._hashes[slots], np.flatnonzero(self._prints[slots] != prints)
        words = take_strings(spelling, new).data.tobytes().split(b" ")[1:]
        hashes[new] = np.fromiter(map(mmh3.hash, words), np.int32, len(new))
        with self._lock:
            self._prints[slots[new]] = prints[new]
            winners = new[self._prints[slots[new]] == prints[new]]
            self._hashes[slots[winners]] = hashes[winners]
        return hashes


murmurs_of = _Murmurs()


def bucket_shift(hash_bits: int) -> np.uint64:
    """A bucket's key has the bucket in its top bits, where tables and shards look."""
    return np.uint64(64 - hash_bits)


def bucket_keys(murmurs: Array, hash_bits: int) -> Array:
    return np.abs(murmurs.astype(np.int64)).astype(np.uint64) << bucket_shift(hash_bits)


def first_in_bucket(keys: Array) -> Array:
    """For each word, the first that has its key."""
    places = np.arange(len(keys), dtype=np.uint32)
    ordered = np.sort(keys | places)  # a bucket leaves the lower half free
    words, buckets = ordered.astype(np.uint32), ordered >> np.uint64(32)
    starts = np.maximum.accumulate(places * (buckets != np.roll(buckets, 1)))
    firsts = np.empty_like(words)
    firsts[words] = words[starts]
    return firsts
