"""Stretches of a file's text that hold whole rows, and where in the file they are."""

import codecs
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array, Strings
from streamclf.errors import DataError
from streamclf.kernels.parsing.records import find_lines
from streamclf.kernels.simd import WINDOW
from streamclf.readers.sources import Source
from streamclf.readers.sources.stored import open_stored

NEWLINE = ord("\n")
SLACK = 2 * WINDOW  # line breaks after the data, since kernels load a window at a time
_SEARCHED_BYTES = 1 << 16

# (data, size, whether the file ends here) -> the bytes that are whole rows, and what was learned
Cutter = Callable[[Array, int, bool], tuple[int, Any]]


class Span(NamedTuple):
    """The rows of a file that start within a range of bytes."""

    source: Source
    start: int = 0
    stop: int | None = None


class Origin(NamedTuple):
    """Where a piece starts: so many lines after a byte of its file."""

    source: Source
    byte: int = 0
    lines: int = 0

    @property
    def is_first_line(self) -> bool:
        return not self.byte and not self.lines

    def place(self, line: int) -> str:
        """Names a line of the piece, counted from 0. This reads the file up to `byte`."""
        line += self.lines + 1
        if self.byte:
            with open_stored(self.source) as file:
                for start in range(0, self.byte, 1 << 24):
                    line += file.read(min(self.byte - start, 1 << 24)).count(b"\n")
        return f"{self.source.name}, line {line}"


class Piece(NamedTuple):
    data: Array  # uint8 [size + SLACK or more]
    size: int
    lines: int
    origin: Origin
    consumed: int  # bytes of the file as stored
    cut: Any  # what the cutter learned about the rows

    def check_utf8(self) -> None:
        if utf8_size(self.data, self.size) < self.size:
            decode(self.data[: self.size].tobytes(), self.origin)


def utf8_size(data: Array, size: int) -> int:
    """How many of the first bytes are valid. Arrow is quicker, and Python knows the place."""
    try:
        Strings(np.array([0, size]), data).to_arrow().validate(full=True)
    except pa.ArrowInvalid:
        try:
            data[:size].tobytes().decode()
        except UnicodeDecodeError as error:
            return error.start
    return size


def padded(*parts: Any) -> tuple[Array, int]:
    """Bytes joined and followed by slack; and their size without it."""
    slack = np.full(SLACK, NEWLINE, np.uint8)
    data = np.concatenate([*(np.frombuffer(part, np.uint8) for part in parts), slack])
    return data, len(data) - SLACK


def lines_in(data: Array, size: int, count: int) -> Strings:
    """Of padded bytes, each with its line break if it has one."""
    offsets = np.zeros(count + 1, np.int64)
    find_lines(data, offsets)
    offsets[-1] = min(offsets[-1], size)
    return Strings(offsets, data)


def cut_at_line(data: Array, size: int, final: bool) -> tuple[int, None]:
    while size and not final and data[size - 1] != NEWLINE:
        start = max(size - _SEARCHED_BYTES, 0)
        size = start + data[start:size].tobytes().rfind(b"\n") + 1
    return size, None


def decode(
    raw: bytes, origin: Origin, decoder: codecs.IncrementalDecoder | None = None, final: bool = True
) -> str:
    """As UTF-8, unless a decoder is given."""
    try:
        return decoder.decode(raw, final) if decoder else raw.decode()
    except UnicodeError as error:
        line, what = 0, str(error)
        if isinstance(error, UnicodeDecodeError):
            line = error.object[: error.start].decode(error.encoding, "replace").count("\n")
            what = f"byte 0x{error.object[error.start]:02x} is not valid in this encoding"
        raise DataError(
            f"{origin.place(line)}: {what}. Name the file's --encoding,"
            " for example cp1252 or utf-16."
        ) from None
