"""A file's text as UTF-8, in pieces of bounded size that end where a row ends."""

import bz2
import codecs
import lzma
import os
import select
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array, Strings
from streamclf.errors import DataError
from streamclf.kernels.records import count_lines
from streamclf.kernels.simd import WINDOW
from streamclf.locations import open_for_reading
from streamclf.readers.assembly import too_large
from streamclf.readers.batch import ROW_BYTES, Request
from streamclf.readers.sources import STDIN, Source

NEWLINE = ord("\n")
_PEEK = 1 << 16
_DECOMPRESSORS: dict[str | None, Callable[[Any], Any]] = {
    "gzip": lambda file: pa.CompressedInputStream(file, "gzip"),
    "zstd": lambda file: pa.CompressedInputStream(file, "zstd"),
    "bz2": bz2.open,
    "xz": lzma.open,
    None: lambda file: file,
}


class Span(NamedTuple):
    """The rows of a file that start within a range of bytes."""

    source: Source
    start: int = 0
    stop: int | None = None


class Origin(NamedTuple):
    """Where a piece starts: so many lines after a byte of its file."""

    source: Source
    byte: int
    lines: int

    def place(self, line: int) -> str:
        """Names a line of the piece, counted from 0. Earlier lines are counted only now."""
        line += self.lines + 1
        if self.byte:
            with open_for_reading(self.source.location) as file:
                for start in range(0, self.byte, 1 << 24):
                    line += file.read(min(self.byte - start, 1 << 24)).count(b"\n")
        return f"{self.source.name}, line {line}"


class Piece(NamedTuple):
    data: Array  # uint8 [size + slack of line breaks]
    size: int
    lines: int
    origin: Origin
    consumed: int  # bytes of the file as stored
    cut: Any  # what the cutter learned about the rows

    def check_utf8(self) -> None:
        try:
            Strings(np.array([0, self.size]), self.data).to_arrow().validate(full=True)
        except pa.ArrowInvalid:
            _decode(
                codecs.getincrementaldecoder("utf-8")(), self.head(self.size), True, self.origin
            )

    def head(self, size: int) -> bytes:
        return self.data[: min(size, self.size)].tobytes()


# (data, size, final) -> how many bytes are whole rows, and anything learned on the way
Cutter = Callable[[Array, int, bool], tuple[int, Any]]


def padded(*parts: Any) -> tuple[Array, int]:
    """Bytes joined, with the slack that kernels need; and their size without it."""
    slack = np.full(2 * WINDOW, NEWLINE, np.uint8)
    data = np.concatenate([*(np.frombuffer(part, np.uint8) for part in parts), slack])
    return data, len(data) - len(slack)


def cut_at_line(data: Array, size: int, final: bool) -> tuple[int, None]:
    while size and not final and data[size - 1] != NEWLINE:
        start = max(size - _PEEK, 0)
        size = start + data[start:size].tobytes().rfind(b"\n") + 1
    return size, None


def _decode(decoder: codecs.IncrementalDecoder, raw: bytes, final: bool, origin: Origin) -> str:
    try:
        return decoder.decode(raw, final)
    except UnicodeError as error:
        line, what = 0, str(error)
        if isinstance(error, UnicodeDecodeError):
            line = error.object[: error.start].decode(error.encoding, "replace").count("\n")
            what = f"byte 0x{error.object[error.start]:02x} is not valid in this encoding"
        raise DataError(
            f"{origin.place(line)}: {what}. Name the file's encoding with --encoding,"
            " for example cp1252 or utf-16."
        ) from None


def decode_whole(raw: bytes, encoding: str, source: Source) -> str:
    return _decode(codecs.getincrementaldecoder(encoding)(), raw, True, Origin(source, 0, 0))


def _arrived(pipe: Any, size: int) -> bytes:
    """What the pipe holds now, waiting only for the first byte."""
    data = bytearray(os.read(pipe.fileno(), size))
    while 0 < len(data) < size and os.name == "posix" and select.select([pipe], [], [], 0.005)[0]:
        if not (more := os.read(pipe.fileno(), min(size - len(data), 1 << 20))):
            break
        data += more
    return bytes(data)


def _line_start(file: Any, byte: int, limit: int) -> int:
    """The start of the first line at or after `byte`. The search ends once it passes `limit`."""
    file.seek(max(byte - 1, 0))
    while byte and file.tell() < limit and (data := file.read(_PEEK)):
        if b"\n" in data:
            return file.tell() - len(data) + data.index(b"\n") + 1
    return file.tell()


def _whole_lines(file: Any, span: Span, request: Request) -> tuple[int, int]:
    """The bytes of the lines that start within a span."""
    assert span.stop is not None
    start = _line_start(file, span.start, span.stop)
    if start >= span.stop:
        return start, start
    stop = _line_start(file, span.stop, span.stop + request.max_row_bytes + 1)
    if stop > span.stop + request.max_row_bytes:
        raise too_large(Origin(span.source, span.stop, 0).place(0), request)
    return start, stop


class Stream:
    """Reads a span: decompressed, as UTF-8 and without a byte order mark."""

    def __init__(self, span: Span, encoding: str, request: Request) -> None:
        self.source = span.source
        self._request = request
        self._files = ExitStack()
        if span.source.location == STDIN:
            self._file = sys.stdin.buffer
        else:
            self._file = self._files.enter_context(open_for_reading(span.source.location))
        self._start, self._stop, self._size = 0, None, request.block_bytes
        if span.stop is not None:
            self._start, self._stop = _whole_lines(self._file, span, request)
            self._file.seek(self._start)
            length = self._stop - self._start
            self._size = length // max(round(length / self._size), 1) + 1  # blocks of equal size
        self._plain = _DECOMPRESSORS[span.source.compression](self._file)
        self._decoder = None if encoding == "utf-8" else codecs.getincrementaldecoder(encoding)()
        self._lines_read, self._reported, self._bytes_read = 0, self._start, 0
        self._unread, self._line_ends = b"", b""

    @property
    def is_within_a_line(self) -> bool:
        return self._start == self._stop

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *error: object) -> None:
        self._files.close()

    def _read_raw(self, size: int) -> bytes:
        if self._stop is not None:
            size = min(size, self._stop - self._file.tell())
        if self.source.size is None and not self.source.compression:
            return _arrived(self._file, size)
        try:
            return self._plain.read(size)
        except (OSError, EOFError, lzma.LZMAError) as error:
            if not self.source.compression:
                raise
            raise DataError(
                f"{self.source.name}: the {self.source.compression} data is damaged or cut short"
                f" after {self._bytes_read:,} unpacked bytes ({error}). Copy the file again."
            ) from None

    def read(self, size: int) -> bytes:
        """About `size` bytes; none only at the end."""
        data, self._unread = self._unread[:size], self._unread[size:]
        while not data:
            data = raw = self._read_raw(size)
            if self._decoder:
                origin = Origin(self.source, 0, self._lines_read)
                data = _decode(self._decoder, raw, not raw, origin).encode("utf-8", "replace")
                self._lines_read += data.count(b"\n")
            if not self._start and not self._bytes_read:
                data = data.removeprefix(codecs.BOM_UTF8)
            data = data.translate(self._line_ends) if self._line_ends else data
            self._bytes_read += len(raw)
            if not raw:
                break
        return data

    def peek(self, size: int) -> bytes:
        """The next lines, which stay to be read: about `size` bytes, and one line at least."""
        parts = [self.read(max(size, self._size))]
        while parts[-1] and b"\n" not in parts[-1] and b"\r" not in parts[-1]:
            if sum(map(len, parts)) > self._request.max_row_bytes:
                raise too_large(Origin(self.source, 0, 0).place(0), self._request)
            parts.append(self.read(self._size))
        data = b"".join(parts)
        if b"\n" not in data and b"\r" in data[:-1]:  # as old Macs end their lines
            data = data.replace(b"\r", b"\n")
            self._line_ends = bytes.maketrans(b"\r", b"\n")
        self._unread = data
        if self.source.size is not None and len(data) < size:
            return data
        return data[: max(data.rfind(b"\n", 0, size), data.find(b"\n")) + 1 or len(data)]

    def expect_lines_like(self, head: bytes) -> None:
        """Read less at a time where lines are very short."""
        lines = head.count(b"\n", 0, _PEEK)
        if ROW_BYTES * lines > (size := min(len(head), _PEEK)) > 1024:
            self._size = self._size * size // (ROW_BYTES * lines) + 1

    def _consumed(self) -> int:
        before = self._reported
        self._reported = self._bytes_read if self.source.size is None else self._file.tell()
        self._reported -= len(self._unread) * (not self.source.compression and not self._decoder)
        return self._reported - before

    def pieces(self, cutter: Cutter) -> Iterator[Piece]:
        rest, lines, final = np.empty(0, np.uint8), 0, False
        while not final:
            # Reads double while a row goes on, so that a long one costs linear time.
            data, size = padded(rest, self.read(max(self._size, len(rest))))
            final, origin = size == len(rest), Origin(self.source, self._start, lines)
            whole, cut = cutter(data, size, final)
            rest = data[whole:size].copy()
            if len(rest) > self._request.max_row_bytes:
                raise too_large(origin.place(0), self._request)
            if whole:
                data[whole : whole + 2 * WINDOW] = NEWLINE
                count = count_lines(data, whole)
                yield Piece(data, whole, count, origin, self._consumed(), cut)
                lines += count
