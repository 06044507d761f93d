"""What a file holds, once it is unpacked."""

import io
import shutil
import tempfile
from contextlib import ExitStack
from functools import cached_property
from typing import Any

from streamclf.locations import is_url
from streamclf.readers.sources.compression import ZipMember, compression_of, unpacked
from streamclf.readers.sources.source import Source
from streamclf.readers.sources.stored import FIRST_BYTES, open_stored

_REMOTE_BYTES = 1 << 23  # asked for at once, so that the wait for each answer counts for little
_MOST_LAYERS = 3  # of compression, as with a .gz in a zip


class Content(ExitStack):
    """A context that holds a source open. Nothing is opened or read until it is asked for."""

    def __init__(self, source: Source, largest_window: int) -> None:
        super().__init__()
        self.source, self._largest_window = source, largest_window
        buffer_bytes = _REMOTE_BYTES if is_url(source.location) else FIRST_BYTES
        self._buffer_bytes = min((source.size or buffer_bytes) + 1, buffer_bytes)
        self.name = source.file_name  # once `file` is open, that of the file within a zip archive
        self.layers: list[str] = []  # of compression, likewise known only then

    @property
    def is_packed(self) -> bool:
        return bool(self.layers)

    @cached_property
    def stored(self) -> Any:
        return self.enter_context(open_stored(self.source))

    def file_from(self, start: int, stop: int) -> Any:
        """For a file that is known not to be packed."""
        self.stored.seek(start)
        if not is_url(self.source.location):
            return self.stored
        self.stored.request_bytes = 2 * self._buffer_bytes  # all of it is wanted
        return self._buffered(self.stored, min(max(stop - start, 1), 2 * self._buffer_bytes))

    def _buffered(self, file: Any, size: int) -> io.BufferedReader:
        return self.enter_context(io.BufferedReader(file, size))

    @cached_property
    def file(self) -> io.BufferedReader:
        """From the start, through all layers of compression."""
        file = self._buffered(self.stored, self._buffer_bytes)
        for _ in range(_MOST_LAYERS):
            if not (compression := compression_of(file.peek(16)[:16])):
                break
            if compression == "zip":
                inner: Any = ZipMember(self._seekable(file), self.source)
                self.name = inner.name
            else:
                inner = unpacked(file, self.source, compression, self._largest_window)
            file = self._buffered(inner, FIRST_BYTES)
            self.layers.append(compression)
        return file

    @cached_property
    def start(self) -> bytes:
        """The first bytes, which stay to be read."""
        return self.file.peek(FIRST_BYTES)[:FIRST_BYTES]

    def _seekable(self, file: io.BufferedReader) -> Any:
        if not self.is_packed and self.stored.seeks_quickly():
            return file
        copy = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(file, copy, 1 << 20)
        copy.seek(0)
        return copy

    def seekable_file(self) -> Any:
        """For formats that are read out of order. What comes only as a stream is copied to disk."""
        if "file" not in vars(self) and self.stored.seeks_quickly():
            if not compression_of(self.stored.read(16)):
                return self.stored
            self.stored.seek(0)
        file = self._seekable(self.file)
        return self.stored if file is self.file else file
