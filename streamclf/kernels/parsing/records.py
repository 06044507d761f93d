"""Finds lines, and CSV records: only a scan from the start can tell which quotes count."""

from typing import NamedTuple

from streamclf.arrays import Array
from streamclf.kernels.jit import kernel, step
from streamclf.kernels.simd import WINDOW, bytes_equal, copy_window, count_bits, lowest_bit

# A record's status. MERGED spans lines that would each be a row if its quotes were plain text.
SOUND, BLANK, UNCLOSED, STRAY_QUOTE, MERGED, ESCAPED = range(6)
# How a quote is written within a quoted field: never, "", \" or whichever makes the record sound.
UNQUOTED, DOUBLED, BACKSLASHED, EITHER = range(4)
_NEWLINE, _RETURN, _QUOTE, _SPACE, _TAB, _BACKSLASH = b'\n\r" \t\\'
_LONG_RECORD = 1 << 20  # a quote that is open for this many bytes was more likely escaped


class Records(NamedTuple):
    ends: Array  # int64: the place after each record's line break
    fields: Array  # int32
    lines: Array  # int32: more than one where a quoted field has line breaks
    status: Array  # uint8


@kernel
def count_byte(data: Array, size: int, byte: int) -> int:
    count, whole = 0, size // WINDOW * WINDOW
    for at in range(0, whole, WINDOW):
        count += count_bits(bytes_equal(data, at, byte))
    for at in range(whole, size):
        count += data[at] == byte
    return count


def count_lines(data: Array, size: int) -> int:
    """The last line of `data[:size]` need not end in a line break."""
    return count_byte(data, max(size - 1, 0), _NEWLINE) + 1


@kernel
def find_lines(data: Array, offsets: Array) -> None:
    """The place after each of the first line breaks goes into `offsets[1:]`."""
    at = 0
    for line in range(1, len(offsets)):
        while bytes_equal(data, at, _NEWLINE) == 0:
            at += WINDOW
        at += lowest_bit(bytes_equal(data, at, _NEWLINE)) + 1
        offsets[line] = at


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
    if data[at] == _RETURN and data[at + 1] == _RETURN and data[at + 2] == _NEWLINE:
        return at + 3  # as Python's csv module writes on Windows, if the file is opened as text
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
    data: Array, at: int, size: int, separator: int, quoting: int
) -> tuple[int, int, int, int, bool]:
    """The place of a record's line break; its fields, lines and status; whether it has a \\"."""
    fields, lines, status, backslashed = 1, 1, SOUND, False
    escape = _BACKSLASH if quoting == BACKSLASHED else _QUOTE
    while True:
        if quoting != UNQUOTED and data[at] == _QUOTE:
            first_line = lines
            while True:
                at = _next_of(data, at + 1, _QUOTE, escape)
                if at >= size:
                    return size, fields, lines, UNCLOSED, backslashed
                if data[at] == _BACKSLASH:
                    backslashed = True
                    at += data[at + 1] == _QUOTE or data[at + 1] == _BACKSLASH
                elif data[at] != _QUOTE:
                    lines, at = lines + 1, _after_break(data, at) - 1
                else:
                    backslashed |= data[at - 1] == _BACKSLASH
                    at += 1
                    if data[at] != _QUOTE:
                        break
            closed = at
            at = _next_of(data, at, separator, separator)
            if not _is_blank(data, closed, at, _SPACE):
                # Text after the closing quote: across lines, that quote opens another field.
                if lines > first_line:
                    return at, fields, lines, UNCLOSED, backslashed
                status = STRAY_QUOTE
        else:
            at = _next_of(data, at, separator, separator)
        if data[at] != separator:
            return at, fields, lines, status, backslashed
        fields, at = fields + 1, at + 1


@kernel
def find_records(
    data: Array,
    start: int,
    size: int,
    separator: int,
    quoting: int,
    width: int,
    final: bool,
    records: Records,
) -> int:
    """Returns how many whole records from `start` it found, stopping when `records` is full.

    Unless `final`, more data follows. `width` is the number of fields, or 0 if it is not known.
    """
    count = 0
    while start < size and count < len(records.ends):
        stop, fields, lines, status, backslashed = _record(data, start, size, separator, quoting)
        is_cut_off = not final and _after_break(data, stop) > size
        is_long = stop - start > _LONG_RECORD
        is_faulty = status != SOUND or (width != 0 and fields != width)
        if backslashed and quoting == BACKSLASHED and status == SOUND:
            status = ESCAPED
        elif backslashed and quoting == EITHER and (is_long or (is_faulty and not is_cut_off)):
            other = _record(data, start, size, separator, BACKSLASHED)
            if not final and _after_break(data, other[0]) > size:
                break
            if other[3] == SOUND and (width == 0 or other[1] == width):
                stop, fields, lines, status = other[0], other[1], other[2], ESCAPED
                is_cut_off = False
        if is_cut_off:
            break
        if status == UNCLOSED:  # only its first line is at fault; the rest are rows of their own
            stop, lines = _next_of(data, start, _NEWLINE, _NEWLINE), 1
        elif _is_blank(data, start, stop, separator):
            status = BLANK
        elif status != ESCAPED and lines > 1 and fields > 1:
            status = MERGED if _each_line_is_a_row(data, start, stop, separator, fields) else status
        start = min(_after_break(data, stop), size)
        records.ends[count], records.fields[count] = start, fields
        records.lines[count], records.status[count] = lines, status
        count += 1
    return count


@step
def _unescape(data: Array, at: int, stop: int, separator: int, out: Array, end: int) -> int:
    """Copy a record, with \\" as "" and a doubled backslash as one. Returns the end in `out`."""
    in_quotes, may_open = False, True
    while at < stop:
        byte = data[at]
        if in_quotes and byte == _BACKSLASH and data[at + 1] == _QUOTE:
            out[end], out[end + 1] = _QUOTE, _QUOTE
            at, end = at + 2, end + 2
            continue
        if in_quotes and byte == _BACKSLASH and data[at + 1] == _BACKSLASH:
            at += 1
        elif byte == _QUOTE and (in_quotes or may_open):
            in_quotes, may_open = not in_quotes, True
        else:
            may_open = byte == separator
        out[end] = byte
        at, end = at + 1, end + 1
    return end


@kernel
def copy_records(data: Array, separator: int, records: Records, kept: Array, out: Array) -> int:
    """Copy the `kept` records, in the one form that Arrow parses. Returns their size."""
    start, end = 0, 0
    for record in range(len(kept)):
        stop = records.ends[record]
        if kept[record] and records.status[record] == ESCAPED:
            end = _unescape(data, start, stop, separator, out, end)
        elif kept[record]:
            for at in range(start, stop, WINDOW):
                copy_window(out, end + at - start, data, at)
            end += stop - start
        start = stop
    return end
