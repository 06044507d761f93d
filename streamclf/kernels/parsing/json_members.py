"""Finds the members of JSON objects and the items of arrays, without reading their values."""

from streamclf.arrays import Array, Strings
from streamclf.kernels.jit import kernel
from streamclf.kernels.parsing.json_array import closing_quote

_SPACE, _QUOTE, _COMMA, _COLON = b' ",:'
_OBJECT, _OBJECT_END, _ARRAY, _ARRAY_END = b"{}[]"


@kernel
def find_members(containers: Strings, offsets: Array, bounds: Array) -> int:
    """Of well-formed JSON texts. Returns their number, and groups them by container in `offsets`.

    `bounds` [members, 4] gets the start and stop of each key, which an item lacks, and each value.
    """
    data, count = containers.data, 0
    for row in range(len(offsets) - 1):
        at, stop = containers.offsets[row], containers.offsets[row + 1]
        depth, start, colon, is_filled = 0, at, -1, False
        while at < stop:
            byte = data[at]
            if depth == 1 and byte in (_COMMA, _OBJECT_END, _ARRAY_END):
                if is_filled:
                    bounds[count, 0], bounds[count, 1] = start, max(colon, start)
                    bounds[count, 2], bounds[count, 3] = max(colon + 1, start), at
                    count += 1
                start, is_filled = at + 1, False
            elif not depth:
                start = at + 1
            elif byte > _SPACE:
                is_filled = True
            if byte == _QUOTE:
                at = closing_quote(data, at, stop)
            elif byte in (_OBJECT, _ARRAY):
                depth += 1
            elif byte in (_OBJECT_END, _ARRAY_END):
                depth -= 1
            elif byte == _COLON and depth == 1:
                colon = at
            at += 1
        offsets[row + 1] = count
    return count
