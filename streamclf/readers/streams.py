"""A file's text as UTF-8, in pieces of bounded size that end where a row ends."""

import codecs
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from streamclf.arrays import Array
from streamclf.errors import DataError
from streamclf.kernels.parsing.records import count_lines
from streamclf.options import FileOptions
from streamclf.readers.assembly import too_large
from streamclf.readers.batch import ROW_BYTES, Request
from streamclf.readers.copies.originals import Layout
from streamclf.readers.pieces import (
    NEWLINE,
    SLACK,
    Cutter,
    Origin,
    Piece,
    Span,
    cut_at_line,
    decode,
    padded,
    utf8_size,
)
from streamclf.readers.sources import Source
from streamclf.readers.sources.content import Content
from streamclf.readers.sources.foreign import check_is_text

HEAD_BYTES = 1 << 18
_SEARCHED_BYTES = 1 << 16
_WINDOW_IN_ROWS = 22  # the longest row is a fortieth of the budget, so this is just over half of it
_RETURNS_TO_NEWLINES = bytes.maketrans(b"\r", b"\n")


def _line_start(file: Any, byte: int, limit: int) -> int:
    """The start of the first line at or after `byte`. The search ends once it passes `limit`."""
    file.seek(max(byte - 1, 0))
    while byte and file.tell() < limit and (data := file.read(_SEARCHED_BYTES)):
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
        raise too_large(Origin(span.source, span.stop).place(0), request)
    return start, stop


class Stream:
    """A context that reads one span: unpacked, as UTF-8 and without a byte order mark."""

    def __init__(self, span: Span, options: FileOptions, request: Request) -> None:
        self.span, self.source, self.options, self.request = span, span.source, options, request
        self.content = Content(span.source, _WINDOW_IN_ROWS * request.max_row_bytes)
        self.has_header = options.header and request.header
        # What a row counts as, however short: its results take room, and so do its columns.
        self.row_bytes = max(ROW_BYTES, 2 * len(request.columns))
        is_utf8 = options.encoding == "utf-8"
        self._decoder = None if is_utf8 else codecs.getincrementaldecoder(options.encoding)()
        self._block_bytes = request.block_bytes
        self._start, self._stop, self._position = 0, span.stop, 0
        self._lines_read, self._reported = 0, 0
        self._unread, self.ends_lines_with_returns = b"", False
        self._undecoded = b""  # the start of a character whose rest is still to be read

    @classmethod
    def of_head(cls, source: Source, options: FileOptions, request: Request) -> Self:
        """For a look at the first rows."""
        return cls(Span(source), options, replace(request, block_bytes=HEAD_BYTES))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self.content.__exit__(*error)

    @property
    def from_start(self) -> Stream:
        """This stream, or if it is of a part of the file, one of the file's head."""
        return self if self.span.stop is None else self._head  # to keep itself would be a cycle

    @cached_property
    def _head(self) -> Stream:
        return self.content.enter_context(self.of_head(self.source, self.options, self.request))

    @cached_property
    def opening(self) -> bytes:
        """The file's first few thousand characters, however long its lines are."""
        start = self.from_start.content.start
        check_is_text(start, self.source, self.options.encoding)
        decoder = codecs.getincrementaldecoder(self.options.encoding)("replace")
        text = decode(start[:8192], Origin(self.source), decoder, final=False)
        return text.removeprefix("\ufeff").encode("utf-8", "replace")

    def head(self, lines: int = 1) -> bytes:
        """The file's first lines, which stay to be read: about HEAD_BYTES, and `lines` at least."""
        if self.from_start is not self:
            return self.from_start.head(lines)
        parts = [self.read(HEAD_BYTES)]
        while self._unread or (parts[-1] and not _has_lines(parts, lines)):
            if sum(map(len, parts)) > self.request.max_row_bytes + 2 * HEAD_BYTES:
                raise too_large(Origin(self.source).place(0), self.request)
            parts.append(self.read(HEAD_BYTES))
        data = b"".join(parts)
        if b"\n" not in data and b"\r" in data[:-1]:  # as old Macs end their lines
            data, self.ends_lines_with_returns = data.translate(_RETURNS_TO_NEWLINES), True
        self._unread = data
        if not self.source.is_pipe and len(data) < HEAD_BYTES and not self._file.peek(1):
            return data
        return data[: max(data.rfind(b"\n", 0, HEAD_BYTES), data.find(b"\n")) + 1 or len(data)]

    def peek(self) -> bytes:
        """The next HEAD_BYTES or so, which stay to be read."""
        self._unread = self._unread or self.read(HEAD_BYTES)
        return self._unread

    def can_be_cut(self) -> bool:
        """Whether a reader could start at any byte."""
        return bool(self.content.start) and (
            not self.content.is_packed and self.content.stored.seeks_quickly()
        )

    def can_be_cut_at_lines(self) -> bool:
        return self.can_be_cut() and not self._decoder and b"\n" in self.content.start

    @cached_property
    def _file(self) -> Any:
        if self.span.stop is None:
            check_is_text(self.content.start, self.source, self.options.encoding)
            return self.content.file
        self._start, self._stop = _whole_lines(self.content.stored, self.span, self.request)
        self._position = self._reported = self._start
        length = self._stop - self._start
        blocks = max(round(length / self._block_bytes), 1)
        self._block_bytes = length // blocks + 1  # of equal size, with no small one left over
        return self.content.file_from(self._start, self._stop)

    def _read_raw(self, size: int) -> bytes:
        file = self._file
        if self._stop is not None:
            size = min(size, self._stop - self._position)
        raw = file.read1(size) if self.source.is_pipe else file.read(size)
        self._position += len(raw)
        return raw

    def read(self, size: int) -> bytes:
        """About `size` bytes; none only at the end."""
        data, self._unread = self._unread[:size], self._unread[size:]
        while not data:
            data = raw = self._read_raw(max(size, 4))
            if self._decoder:
                origin = Origin(self.source, 0, self._lines_read)
                text = decode(raw, origin, self._decoder, not raw)
                if self.request.copies and not self.options.encoding.startswith("utf"):
                    self._check_spelled_alike(raw, text)
                data = text.encode("utf-8", "replace")
                self._lines_read += data.count(b"\n")
            if self._position == len(raw):
                data = data.removeprefix(codecs.BOM_UTF8)
            if self.ends_lines_with_returns:
                if self.request.copies and b"\n" in data:
                    raise DataError(
                        f"{self.source.name} ends its first lines with CR alone and later ones with"
                        " LF, so they cannot be copied as they are. Convert it with `mac2unix`."
                    )
                data = data.translate(_RETURNS_TO_NEWLINES)
            if not raw:
                break
        return data

    def _check_spelled_alike(self, raw: bytes, text: str) -> None:
        """Copies are encoded again, and some encodings have two ways to write a character."""
        raw, again = self._undecoded + raw, text.encode(self.options.encoding, "replace")
        if not raw.startswith(again):
            raise DataError(
                f"{self.source.name} cannot be copied byte for byte from {self.options.encoding}."
                f" Convert it first: `iconv -f {self.options.encoding} -t utf-8`"
            )
        self._undecoded = raw[len(again) :]

    @cached_property
    def layout(self) -> Layout:
        """What the file's start shows, whatever its format."""
        content, encoding = self.from_start.content, self.options.encoding.removesuffix("-sig")
        start = content.start
        if encoding in ("utf-16", "utf-32"):
            encoding += "-le" if start.startswith(codecs.BOM_LE) else "-be"
        mark = "\ufeff" if start[:4].decode(encoding, "replace").startswith("\ufeff") else ""
        packing = "+".join(content.layers)
        return Layout("", encoding, header=mark, packing=packing, source=self.source.name)

    def consumed(self) -> int:
        """The bytes of the file as stored that were read since the last call."""
        if self.source.size is None and not self.source.is_pipe:
            return 0  # it is no part of the corpus's size
        before = self._reported
        if self._position and not (self.content.is_packed or self._decoder):
            self._reported = self._position - len(self._unread)
        else:
            self._reported = self.content.stored.tell()
        return self._reported - before

    def _piece_bytes(self) -> int:
        """A block, or less where rows are so short that their number sets the cost."""
        sample = self.opening
        rows = max(sample.count(b"\n"), sample.count(b"},"))  # a JSON array may be one line
        cost = self.row_bytes * rows
        if cost > len(sample) > 1024:
            return self._block_bytes * len(sample) // cost + 1
        return self._block_bytes

    def pieces(self, cutter: Cutter) -> Iterator[Piece]:
        self._file.readable()  # settles where the span's lines start
        rest, lines, final, piece_bytes = np.empty(0, np.uint8), 0, False, self._piece_bytes()
        while not final:
            # Reads double while a row goes on, so that a long one costs linear time.
            data, size = padded(rest, *self._read_parts(max(piece_bytes, len(rest))))
            final, origin = size == len(rest), Origin(self.source, self._start, lines)
            rest, fault = data[:size], self._first_fault(data, size, final)
            if fault is not None:
                (data, size), final = padded(data[:fault]), False
            whole, cut = cutter(data, size, final)
            rest = rest[whole:].copy()
            if whole:
                data[whole : whole + SLACK] = NEWLINE
                count = count_lines(data, whole)
                yield Piece(data, whole, count, origin, self.consumed(), cut)
                lines += count if data[whole - 1] in (NEWLINE, ord("\r")) else count - 1
            if fault is not None:
                decode(rest.tobytes(), origin._replace(lines=lines))  # which raises
            if len(rest) > self.request.max_row_bytes:
                raise too_large(origin._replace(lines=lines).place(0), self.request)

    def _first_fault(self, data: Array, size: int, final: bool) -> int | None:
        """The place of a byte that is not UTF-8, if the rows before it are wanted all the same."""
        if not self.request.hands_on_faults:
            return None
        lines = cut_at_line(data, size, final)[0]  # a later character may not be whole yet
        return valid if (valid := utf8_size(data, lines)) < lines else None

    def _read_parts(self, size: int) -> list[bytes]:
        """The head is topped up to a whole block, unless that would mean waiting on a pipe."""
        is_short = 0 < len(self._unread) < size and not self.source.is_pipe
        first = self.read(size)
        return [first, self.read(size - len(first))] if is_short else [first]


def _has_lines(parts: list[bytes], lines: int) -> bool:
    if lines == 1:
        return b"\n" in parts[-1] or b"\r" in parts[-1]
    return sum(part.count(b"\n") or part.count(b"\r") for part in parts) >= lines
