"""Reads a file's bytes as they are stored, and stops if it changed after it was listed."""

import io
import os
import select
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from streamclf.errors import DataError
from streamclf.locations import RemoteFile, is_url, locate, retrying
from streamclf.readers.sources.source import STDIN, Source, Version

FIRST_BYTES = 1 << 18
_PIPE_BYTES = 1 << 20  # the most that Linux grants; each read of a pipe needs the GIL
_GATHERING_SECONDS = 0.2  # a steady trickle never pauses, and must not wait for a whole block


def _current_version(location: str) -> Version:
    if not is_url(location):
        return Version.local(os.stat(location))
    filesystem, path = locate(location)
    filesystem.invalidate_cache()
    return Version.remote(filesystem.info(path))


def _check_unchanged(source: Source) -> None:
    try:
        if is_url(source.location):
            version = retrying(source.location, lambda: _current_version(source.location))
        else:
            version = _current_version(source.location)
    except FileNotFoundError:
        raise DataError(f"{source.name} was deleted or moved during the job.") from None
    if version.differs_from(source.version):
        raise DataError(f"{source.name} changed during the job. Run again once it is complete.")


class _LocalFile(io.FileIO):
    """Checks after each read, so that no bytes of another version get as far as a parser."""

    def __init__(self, source: Source) -> None:
        super().__init__(source.location)
        self._source = source

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        _check_unchanged(self._source)
        return data

    def readinto(self, buffer: Any) -> int:
        size = super().readinto(buffer)
        _check_unchanged(self._source)
        return size or 0

    def seeks_quickly(self) -> bool:
        return True


class _GrowingRequests(RemoteFile):
    """Fills a large buffer only in part at first, so that a look at a file's head is quick."""

    request_bytes = FIRST_BYTES

    def readinto(self, buffer: Any) -> int:
        size = super().readinto(memoryview(buffer)[: self.request_bytes])
        self.request_bytes = max(self.request_bytes, 8 * size)
        return size


class _Pipe(io.RawIOBase):
    """A read gives what has arrived, waiting only for the first byte."""

    def __init__(self, source: Source) -> None:
        is_stdin = source.location == STDIN
        self._file = io.FileIO(
            sys.stdin.fileno() if is_stdin else source.location, "r", not is_stdin
        )
        self._position = 0
        if sys.platform == "linux":
            import fcntl

            with suppress(OSError):  # a file or a terminal
                fcntl.fcntl(self._file, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer)
        size = more = self._file.readinto(view) or 0
        deadline = time.monotonic() + _GATHERING_SECONDS
        while more and size < len(view) and time.monotonic() < deadline and self._has_more():
            size += (more := self._file.readinto(view[size:]) or 0)
        self._position += size
        return size

    def _has_more(self) -> bool:
        return os.name == "posix" and bool(select.select([self._file], [], [], 0.005)[0])

    def tell(self) -> int:
        return self._position

    def seeks_quickly(self) -> bool:
        return False

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        self._file.close()
        super().close()


@contextmanager
def open_stored(source: Source) -> Iterator[Any]:
    """Unbuffered. A remote file is checked once, at the end, since each check is a request."""
    is_remote = is_url(source.location)
    try:
        try:
            if is_remote:
                file: Any = _GrowingRequests(source.location)
            else:
                file = _Pipe(source) if source.is_pipe else _LocalFile(source)
            with file:
                yield file
        except OSError, DataError:
            if not source.is_pipe:
                _check_unchanged(source)  # a change would be the real cause
            raise
        if is_remote:
            _check_unchanged(source)
    except OSError as error:
        raise DataError(f"Cannot read {source.name}: {error.strerror or error}.") from None
