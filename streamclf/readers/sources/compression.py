"""Unpacks gzip, zstd, bz2, xz and zip as streams. A file's first bytes tell which it is."""

import bz2
import io
import lzma
import re
import threading
import time
import weakref
import zipfile
import zlib
from collections.abc import Callable
from compression import zstd
from typing import Any, ClassVar

from streamclf.errors import DataError
from streamclf.readers.sources.foreign import refuse_zipped
from streamclf.readers.sources.source import Source, is_hidden, is_note
from streamclf.wording import readable_size

_SIGNATURES = {
    "gzip": re.compile(rb"\x1f\x8b\x08"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
    "bz2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    "xz": re.compile(rb"\xfd7zXZ\x00"),
    "zip": re.compile(rb"PK(\x03\x04|\x05\x06)"),
}
_DAMAGE = OSError, EOFError, lzma.LZMAError, zlib.error, zstd.ZstdError, zipfile.BadZipFile
_INPUT_BYTES = 1 << 18
_USUAL_WINDOW = 1 << 27  # the most that zstd uses unless it is asked for more
_ABANDONED_SECONDS = 120


def compression_of(start: bytes) -> str | None:
    return next((name for name, magic in _SIGNATURES.items() if magic.match(start)), None)


class _Gzip:
    """zlib's decompressor, with the interface that the other three share."""

    def __init__(self) -> None:
        self._zlib = zlib.decompressobj(wbits=31)
        self.eof, self.needs_input, self.unused_data = False, True, b""

    def decompress(self, data: bytes, max_length: int) -> bytes:
        plain = self._zlib.decompress(self._zlib.unconsumed_tail + data, max_length)
        self.eof, self.unused_data = self._zlib.eof, self._zlib.unused_data
        self.needs_input = len(plain) < max_length
        return plain


_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "gzip": _Gzip,
    "zstd": lambda: zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 31}),
    "bz2": bz2.BZ2Decompressor,
    "xz": lzma.LZMADecompressor,
}


class _Unpacked(io.RawIOBase):
    def __init__(self, source: Source, compression: str) -> None:
        self._source, self._compression, self._position = source, compression, 0

    def _unpack(self, size: int) -> bytes:
        raise NotImplementedError

    def readinto(self, buffer: Any) -> int:
        view, size = memoryview(buffer), 0
        try:
            while size < len(view) and (data := self._unpack(min(len(view) - size, 1 << 20))):
                view[size : size + len(data)] = data
                size, self._position = size + len(data), self._position + len(data)
        except _DAMAGE as error:
            if isinstance(error, OSError) and error.strerror:  # of the disk or the network
                raise
            raise _damaged(self._source, self._compression, self._position, error) from None
        return size

    def readable(self) -> bool:
        return True


def _damaged(source: Source, compression: str, position: int, error: Exception) -> DataError:
    return DataError(
        f"{source.name}: the {compression} data is damaged or cut short"
        f" after {position:,} unpacked bytes ({error}). Copy the file again."
    )


class _Frames(_Unpacked):
    """Compressed streams end to end, as `cat` and parallel compressors write them.

    `bz2.open` and `lzma.open` would take padding, or a damaged stream, for the end of the file.
    """

    def __init__(self, file: Any, source: Source, compression: str) -> None:
        super().__init__(source, compression)
        self._file, self._input = file, b""
        self._decompressor: Any = None

    def _begin_frame(self) -> bool:
        self._input = self._input.lstrip(b"\0")
        while len(self._input) < 16 and (more := self._file.read(_INPUT_BYTES)):
            self._input = (self._input + more).lstrip(b"\0")
        self._decompressor = _DECOMPRESSORS[self._compression]() if self._input else None
        return bool(self._input)

    def _unpack(self, size: int) -> bytes:
        while self._decompressor or self._begin_frame():
            data, self._input = self._input, b""
            if not data and self._decompressor.needs_input:
                data = self._file.read(_INPUT_BYTES)
                if not data:
                    raise EOFError("it ends too soon")
            plain = self._decompressor.decompress(data, size)
            if self._decompressor.eof:
                self._input, self._decompressor = self._decompressor.unused_data, None
            if plain:
                return plain
        return b""

    def close(self) -> None:
        self._decompressor = None
        super().close()


class _ZstdFrames(_Frames):
    """A decoder keeps a window of what it has unpacked: up to 2 GB after `zstd --long=31`."""

    _queue = threading.Lock()
    _large: ClassVar[weakref.WeakSet[Any]] = weakref.WeakSet()  # the one with a large window

    def __init__(self, file: Any, source: Source, largest_window: int) -> None:
        super().__init__(file, source, "zstd")
        self._largest_window = max(largest_window, _USUAL_WINDOW)
        self._window, self._frame_start, self._last_read = 0, 0, 0.0

    def _begin_frame(self) -> bool:
        began = super()._begin_frame()
        flags, descriptor = self._input[4:6].ljust(2)
        is_one_segment = flags & 0x20  # then the window is the whole frame
        self._window = 1 << (31 if is_one_segment else 10 + (descriptor >> 3))
        self._frame_start = self._position
        return began

    def _unpack(self, size: int) -> bytes:
        filled = min(self._window, self._position - self._frame_start)
        if filled > self._largest_window:
            raise DataError(
                f"{self._source.name} was packed with `zstd --long`, and unpacking it takes up to"
                f" {readable_size(self._window)}. Raise --memory to twice that or more, or"
                " pack it again: `zstd -dc --long=31 OLD.zst | zstd -o NEW.zst`"
            )
        self._last_read = time.monotonic()
        if filled > _USUAL_WINDOW and self not in self._large:
            self._wait_for_turn()
        return super()._unpack(size)

    def _wait_for_turn(self) -> None:
        """The budget has room for one large window. A reader left by a failed job yields it."""
        with self._queue:
            while any(
                not other.closed and time.monotonic() - other._last_read < _ABANDONED_SECONDS
                for other in self._large
            ):
                time.sleep(0.05)
            self._last_read = time.monotonic()
            self._large.clear()
            self._large.add(self)


def unpacked(file: Any, source: Source, compression: str, largest_window: int) -> io.RawIOBase:
    if compression == "zstd":
        return _ZstdFrames(file, source, largest_window)
    return _Frames(file, source, compression)


class ZipMember(_Unpacked):
    """The one data file of a zip archive."""

    def __init__(self, file: Any, source: Source) -> None:
        super().__init__(source, "zip")
        try:
            archive = zipfile.ZipFile(file)
            self.name = _only_member(archive.namelist(), source)
            self._member = archive.open(self.name)
        except zipfile.BadZipFile as error:
            raise _damaged(source, "zip", 0, error) from None
        except RuntimeError as error:  # a password, or a method that Python lacks
            raise DataError(f"{source.name}: {error}. Unzip it first.") from None

    def _unpack(self, size: int) -> bytes:
        return self._member.read(size)


def _only_member(names: list[str], source: Source) -> str:
    refuse_zipped(names, source)
    files = [
        name for name in names if name[-1:] != "/" and not any(map(is_hidden, name.split("/")))
    ]
    files = [name for name in files if not is_note(name.rpartition("/")[2])]
    if len(files) == 1:
        return files[0]
    if not files:
        raise DataError(f"{source.name} is a zip archive with no data file.")
    raise DataError(
        f"{source.name} is a zip archive of {len(files):,} files ({', '.join(files[:5])})."
        f" Unzip it, or name one: 'zip://{files[0]}::{source.name}'"
    )
