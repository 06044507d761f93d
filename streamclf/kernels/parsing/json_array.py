"""Rewrites JSON that is spread over lines, or wrapped in an array, with one item on each line."""

from streamclf.arrays import Array
from streamclf.kernels.jit import kernel, step

_NEWLINE, _SPACE, _QUOTE, _BACKSLASH, _COMMA = b'\n "\\,'
_OBJECT, _OBJECT_END, _ARRAY, _ARRAY_END = b"{}[]"


@step
def closing_quote(data: Array, opening: int, size: int) -> int:
    """Its place; `size` or more if the string is not closed."""
    at = opening + 1
    while at < size and data[at] != _QUOTE:
        at += 2 if data[at] == _BACKSLASH else 1
    return at


@step
def _item_end(data: Array, at: int, size: int) -> int:
    """The place after the value that starts at `at`; -1 if it may go on past `size`."""
    depth, start = 0, at
    while at < size:
        byte = data[at]
        if byte == _QUOTE:
            at = closing_quote(data, at, size)
        elif byte in (_OBJECT, _ARRAY):
            depth += 1
        elif depth and byte in (_OBJECT_END, _ARRAY_END):
            depth -= 1
            if not depth:
                return at + 1
        elif not depth and at > start and byte in (_COMMA, _ARRAY_END, _NEWLINE):
            return at
        at += 1
    return -1


@kernel
def items_to_lines(
    data: Array, size: int, in_array: bool, most: int, out: Array
) -> tuple[int, int, int, bool]:
    """Copy up to `most` whole items to `out`, which has room for twice the data.

    Returns where the next item starts, the size in `out`, the number of items, and `in_array`.
    """
    at, end, items = 0, 0, 0
    while at < size:
        byte = data[at]
        if byte == (_ARRAY_END if in_array else _ARRAY):
            at, in_array = at + 1, not in_array
        elif byte <= _SPACE or byte == _COMMA:
            at += 1
        else:
            stop = _item_end(data, at, size)
            if stop < 0 or items == most:
                break
            for place in range(at, stop):
                out[end + place - at] = _SPACE if data[place] == _NEWLINE else data[place]
            end += stop - at + 1
            out[end - 1] = _NEWLINE
            at, items = stop, items + 1
    return at, end, items, in_array
