"""64-bit fingerprints, and tables keyed by them. Saved models depend on these exact values."""

import numpy as np

from streamclf.arrays import Array, Strings
from streamclf.kernels.jit import kernel, step
from streamclf.kernels.simd import load_word, prefetch

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
AHEAD = 24  # look-ups in flight: enough to hide a trip to memory
_FIRST_BYTES = (np.tri(17, 16, -1, np.uint8) * np.uint8(255)).view(np.uint64)  # by their number

# One entry answers a look-up in one cache miss. `rank` is the column plus one; 0 is a free slot.
ENTRY = np.dtype([("key", np.uint64), ("rank", np.uint32), ("weight", np.float32)])


@step
def mix(value: np.uint64) -> np.uint64:
    """SplitMix64's finaliser: a bijection in which every bit moves every other."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@step
def extend(prefix: np.uint64, key: np.uint64) -> np.uint64:
    """The fingerprint of a sequence with one more item. Order matters."""
    return mix(prefix * GOLDEN + key)


@step
def sixteen_bytes(data: Array, start: int, stop: int) -> tuple[np.uint64, np.uint64]:
    """From `start`, with zeros from `stop` on."""
    masks = _FIRST_BYTES[np.uint64(min(stop - start, 16))]
    return load_word(data, start) & masks[0], load_word(data, start + 8) & masks[1]


@step
def short_print(first: np.uint64, second: np.uint64, seed: np.uint64) -> np.uint64:
    """The fingerprint of up to 16 bytes, zero-padded."""
    return mix(mix(seed ^ first) ^ second)


@step
def fingerprint(data: Array, start: int, stop: int, seed: np.uint64) -> np.uint64:
    """Of `data[start:stop]`."""
    first, second = sixteen_bytes(data, start, stop)
    value = short_print(first, second, seed)
    for at in range(start + 16, stop, 8):
        value = mix(value ^ sixteen_bytes(data, at, stop)[0])
    return value


@step
def home(key: np.uint64, slots: int) -> int:
    """The first slot to try, from both halves of the key.

    A hash bucket fills only the top bits, and a capped dictionary favours keys with small ones.
    """
    folded = (key ^ key >> np.uint64(32)) & np.uint64(0xFFFFFFFF)
    return np.int64(folded * np.uint64(slots) >> np.uint64(32))


@step
def next_slot(slot: int, slots: int) -> int:
    return slot + 1 if slot + 1 < slots else 0


@step
def find(table: Array, key: np.uint64) -> int:
    """The slot that holds `key`, or the free one where it belongs."""
    slot = home(key, len(table))
    while table[slot].key != key and table[slot].rank != 0:
        slot = next_slot(slot, len(table))
    return slot


@kernel
def fill_table(keys: Array, weights: Array, table: Array) -> None:
    """Enter `keys[column]` for every column. Early columns get the slots that are found first."""
    for column in range(len(keys)):
        prefetch(table, home(keys[min(column + AHEAD, len(keys) - 1)], len(table)))
        entry = table[find(table, keys[column])]
        entry.key = keys[column]
        entry.rank = column + 1
        entry.weight = weights[column]


@kernel
def fingerprint_words(spelling: Strings, prints: Array) -> None:
    """Of words that each follow a space."""
    for word in range(len(prints)):
        start, stop = spelling.offsets[word] + 1, spelling.offsets[word + 1]
        prints[word] = fingerprint(spelling.data, start, stop, GOLDEN)


@kernel
def mix_all(values: Array, seed: np.uint64, mixed: Array) -> None:
    for at in range(len(values)):
        mixed[at] = extend(mix(seed + GOLDEN), values[at])


@kernel
def fingerprint_rows(offsets: Array, items: Array, keys: Array, prints: Array) -> None:
    """One fingerprint for each row's sequence of `keys[items]`; without keys, of the items."""
    for row in range(len(prints)):
        total = np.uint64(0)
        for at in range(offsets[row], offsets[row + 1]):
            total = total * GOLDEN + (keys[items[at]] if len(keys) else np.uint64(items[at]))
        prints[row] = mix(total)
