"""Finds lines, and CSV records: only a scan from the start can tell which quotes count."""

from typing import NamedTuple

from streamclf.arrays import Array
from streamclf.kernels.jit import kernel, step
from streamclf.kernels.simd import WINDOW, bytes_equal, count_bits, lowest_bit

SOUND, BLANK, UNCLOSED, STRAY_QUOTE, MERGED = range(5)
_NEWLINE, _RETURN, _QUOTE, _SPACE, _TAB = b'\n\r" \t'


class Records(NamedTuple):
    ends: Array  # int64: the place after each record's line break
    fields: Array  # int32
    lines: Array  # int32: more than one where a quoted field has line breaks
    status: Array  # uint8


@kernel
def count_lines(data: Array, size: int) -> int:
    """The last line of `data[:size]` need not end in a line break."""
    count, whole = 1, (size - 1) // WINDOW * WINDOW
    for at in range(0, whole, WINDOW):
        count += count_bits(bytes_equal(data, at, _NEWLINE))
    for at in range(whole, size - 1):
        count += data[at] == _NEWLINE
    return count


@step
def _next_of(data: Array, at: int, one: int, another: int) -> int:
    """The next of two bytes or a line break. The slack after the data is line breaks."""
    while True:
        found = bytes_equal(data, at, one) | bytes_equal(data, at, another)
        found |= bytes_equal(data, at, _NEWLINE) | bytes_equal(data, at, _RETURN)
        if found:
            return at + lowest_bit(found)
        at += WINDOW


@step
def _after_break(data: Array, at: int) -> int:
    return at + 1 + (data[at] == _RETURN and data[at + 1] == _NEWLINE)


@step
def _is_blank(data: Array, at: int, stop: int, separator: int) -> bool:
    while at < stop and (data[at] == separator or data[at] == _SPACE or data[at] == _TAB):
        at += 1
    return at == stop


@step
def _each_line_is_a_row(data: Array, at: int, stop: int, separator: int, fields: int) -> bool:
    """Whether a record of several lines would also be whole rows with quotes as plain text."""
    while at < stop:
        count, at = 1, _next_of(data, at, separator, separator)
        while data[at] == separator:
            count, at = count + 1, _next_of(data, at + 1, separator, separator)
        if count != fields:
            return False
        at = _after_break(data, at)
    return True


@step
def _record(
    data: Array, at: int, size: int, separator: int, quoted: bool
) -> tuple[int, int, int, int]:
    """The place of the record's line break, its fields, its lines and its status."""
    fields, lines, status = 1, 1, SOUND
    while True:
        if quoted and data[at] == _QUOTE:
            first_line = lines
            while True:
                at = _next_of(data, at + 1, _QUOTE, _QUOTE)
                if at >= size:
                    return size, fields, lines, UNCLOSED
                if data[at] != _QUOTE:
                    lines, at = lines + 1, _after_break(data, at) - 1
                    continue
                at += 1
                if data[at] != _QUOTE:
                    break
            closed = at
            at = _next_of(data, at, separator, separator)
            if not _is_blank(data, closed, at, _SPACE):
                # Text after the closing quote: across lines, that quote opens another field.
                if lines > first_line:
                    return at, fields, lines, UNCLOSED
                status = STRAY_QUOTE
        else:
            at = _next_of(data, at, separator, separator)
        if data[at] != separator:
            return at, fields, lines, status
        fields, at = fields + 1, at + 1


@kernel
def find_records(
    data: Array, size: int, separator: int, quoted: bool, final: bool, records: Records
) -> int:
    """Returns how many whole records start `data[:size]`. Unless `final`, more data follows."""
    start, count = 0, 0
    while start < size and count < len(records.ends):
        stop, fields, lines, status = _record(data, start, size, separator, quoted)
        if not final and stop + (data[stop] == _RETURN) >= size:
            break
        if status == UNCLOSED:  # only its first line is at fault; the rest are rows of their own
            stop, lines = _next_of(data, start, _NEWLINE, _NEWLINE), 1
        elif _is_blank(data, start, stop, separator):
            status = BLANK
        elif lines > 1 and fields > 1 and _each_line_is_a_row(data, start, stop, separator, fields):
            status = MERGED
        start = min(_after_break(data, stop), size)
        records.ends[count], records.fields[count] = start, fields
        records.lines[count], records.status[count] = lines, status
        count += 1
    return count
