"""Separates fastText's `__label__` tags from the text around them."""

import numpy as np

from streamclf.arrays import Array, Strings
from streamclf.kernels.jit import kernel
from streamclf.kernels.simd import load_word

PREFIX = b"__label__"
_PREFIX_END = PREFIX[-1]
_PREFIX_START = np.uint64(int.from_bytes(PREFIX[:8], "little"))
_PREFIX_LENGTH = len(PREFIX)


@kernel
def lift_tags(lines: Strings, tag_offsets: Array, tags: Strings) -> int:
    """Copy each line's tags out, and blank them in `lines`. Returns the number of tags."""
    data, count, end = lines.data, 0, 0
    for line in range(len(lines.offsets) - 1):
        for start in range(lines.offsets[line], lines.offsets[line + 1]):
            if load_word(data, start) != _PREFIX_START or data[start + 8] != _PREFIX_END:
                continue
            if start and data[start - 1] > 32:
                continue
            at = start
            while data[at] > 32 and not (data[at] == 0xC2 and data[at + 1] == 0xA0):  # any space
                if at >= start + _PREFIX_LENGTH:
                    tags.data[end] = data[at]
                    end += 1
                data[at] = 32
                at += 1
            count += 1
            tags.offsets[count] = end
        tag_offsets[line + 1] = count
    return count
