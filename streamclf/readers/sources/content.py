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
from streamclf.readers.sources.stored import open_stored

START_BYTES = 1 << 18
REMOTE_BYTES = 1 << 23  # asked for at once, so that the wait for each answer counts for little


class Content(ExitStack):
    """A context that holds a source open. Nothing is opened or read until it is asked for."""

    def __init__(self, source: Source, largest_window: int, read_ahead: int = REMOTE_BYTES) -> None:
        super().__init__()
        self.source, self._largest_window = source, largest_window
        self._read_ahead = read_ahead if is_url(source.location) else START_BYTES
        self.name = source.file_name  # once `file` is open, that of the file within a zip archive
        self.is_packed = False  # likewise known only then

    @cached_property
    def stored(self) -> Any:
        return self.enter_context(open_stored(self.source))

    def buffered_from(self, start: int, stop: int) -> io.BufferedReader:
        """For a file that is known not to be packed."""
        self.stored.seek(start)
        return self._buffered(self.stored, min(max(stop - start, 1), 2 * self._read_ahead))

    def _buffered(self, file: Any, size: int) -> io.BufferedReader:
        return self.enter_context(io.BufferedReader(file, size))

    @cached_property
    def file(self) -> io.BufferedReader:
        """From the start, through all layers of compression."""
        file = self._buffered(self.stored, self._read_ahead)
        while compression := compression_of(file.peek(16)[:16]):
            if compression == "zip":
                inner: Any = ZipMember(self._seekable(file), self.source)
                self.name = inner.name
            else:
                inner = unpacked(file, self.source, compression, self._largest_window)
            file, self.is_packed = self._buffered(inner, START_BYTES), True
        return file

    @cached_property
    def start(self) -> bytes:
        """The first bytes, which stay to be read."""
        return self.file.peek(START_BYTES)[:START_BYTES]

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
