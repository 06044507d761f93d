"""A file of named arrays and some JSON, used for models and for scratch data.

magic (12 bytes) | format version (uint32) | arrays, little-endian | footer (JSON) |
footer length (uint64) | footer CRC-32 (uint32) | "END\\n"
"""

import io
import json
import math
import os
import struct
import weakref
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from streamclf.arrays import Array, aligned
from streamclf.errors import ModelError, UnknownContentError
from streamclf.locations import FILE_MAGIC, is_url, open_for_reading

FORMAT_VERSION = 2
_HEADER = struct.Struct("<12sI")
_TRAILER = struct.Struct("<QI4s")
_END = b"END\n"


def _bytes_of(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


class ArrayWriter:
    """Takes arrays as they come, so they need not fit in memory together."""

    def __init__(self, file: Any, *, checked: bool) -> None:
        self._file, self._checked = file, checked
        self._entries: dict[str, Any] = {}
        self._offset = _HEADER.size
        file.write(_HEADER.pack(FILE_MAGIC, FORMAT_VERSION))

    def add(self, prefix: str, arrays: Mapping[str, Array]) -> None:
        for name, array in arrays.items():
            data = _bytes_of(np.ascontiguousarray(array))
            checksum = zlib.crc32(data) if self._checked else None
            self._entries[prefix + name] = [array.dtype.str, array.shape, self._offset, checksum]
            self._file.write(data)
            self._offset += len(data)

    def finish(self, meta: Any) -> None:
        footer = json.dumps({"meta": meta, "arrays": self._entries}, separators=(",", ":")).encode()
        self._file.write(footer + _TRAILER.pack(len(footer), zlib.crc32(footer), _END))


class _Cursor(io.RawIOBase):
    """Reads a file that threads and forked processes share, without moving its position."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._position = descriptor, 0

    def readinto(self, buffer: Any) -> int:
        size = os.preadv(self._descriptor, [buffer], self._position)
        self._position += size
        return size

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, os.fstat(self._descriptor).st_size)[whence]
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


class ArrayFile:
    """Reads such a file from a location, or from its bytes.

    A local file that is `held` stays open, and so readable after it is replaced or deleted.
    """

    def __init__(self, source: str | bytes, *, held: bool = False) -> None:
        self.source = source
        self._descriptor: int | None = None
        self.checksum: int | None = None  # of the footer, which has those of the arrays
        if held and isinstance(source, str) and not is_url(source) and hasattr(os, "preadv"):
            self._descriptor = os.open(source, os.O_RDONLY)
            weakref.finalize(self, os.close, self._descriptor).atexit = False
        with self.opened() as file:
            header = file.read(_HEADER.size)
            if not header.startswith(FILE_MAGIC):
                raise ModelError(
                    f"{self.name} is not a streamclf model. Check the arguments' order."
                )
            self.size = file.seek(0, io.SEEK_END)
            if self.size < _HEADER.size + _TRAILER.size:
                raise self.damaged("it is cut short")
            self.version = _HEADER.unpack(header)[1]
            if not self.version:
                raise self.damaged("it has no format version")
            if self.version > FORMAT_VERSION:
                raise self._newer(f"format version {self.version}")
            file.seek(self.size - _TRAILER.size)
            length, checksum, end = _TRAILER.unpack(file.read(_TRAILER.size))
            if end != _END or length > self.size - _TRAILER.size:
                raise self.damaged("it is cut short")
            file.seek(self.size - _TRAILER.size - length)
            footer = file.read(length)
        if zlib.crc32(footer) != checksum:
            raise self.damaged("its table of contents fails its checksum")
        contents = json.loads(footer)
        self.meta, self.entries = contents["meta"], contents["arrays"]
        self.checksum = checksum

    def is_in_place(self) -> bool:
        """Whether its location still has this very file."""
        with suppress(OSError, ModelError):
            return ArrayFile(self.source).checksum == self.checksum
        return False

    def replaced(self) -> ModelError:
        return ModelError(f"{self.name} has changed since the model was loaded. Load it again.")

    @property
    def name(self) -> str:
        return self.source if isinstance(self.source, str) else "The model"

    def damaged(self, how: str) -> ModelError:
        if self.checksum is not None and not self.is_in_place():
            return self.replaced()
        return ModelError(f"{self.name} is damaged: {how}. Copy it again, or train again.")

    def _newer(self, what: str) -> ModelError:
        return ModelError(
            f"{self.name} was written by a newer streamclf: it has {what}, which this release does"
            " not know. Upgrade streamclf."
        )

    @contextmanager
    def interpreting(self) -> Iterator[None]:
        """Turns whatever goes wrong with the file's contents into an error that names it."""
        try:
            yield
        except ModelError:
            raise
        except UnknownContentError as error:
            raise self._newer(str(error)) from None
        except (LookupError, TypeError, ValueError) as error:
            raise self.damaged(f"its contents are inconsistent ({error})") from None

    @contextmanager
    def opened(self) -> Iterator[Any]:
        if self._descriptor is not None:
            file: Any = io.BufferedReader(_Cursor(self._descriptor))
        elif isinstance(self.source, bytes):
            file = io.BytesIO(self.source)
        else:
            file = open_for_reading(self.source)
        with file:
            yield file

    def length_of(self, name: str) -> int:
        return self.entries[name][1][0]

    def empty(self, name: str, length: int | None = None) -> Array:
        """Room for `length` items of an array; by default, all."""
        kind, shape = np.dtype(self.entries[name][0]), self.entries[name][1]
        if kind.kind not in "biuf" or math.prod(shape) * kind.itemsize > self.size:
            raise self.damaged(f"array {name} is not what it should be")
        shape = [shape[0] if length is None else length, *shape[1:]]
        return aligned(math.prod(shape), kind, zeroed=False).reshape(shape)

    def read_into(self, file: Any, name: str, start: int, out: Array) -> None:
        """`out[:] = array[start : start + len(out)]`, unchecked, from the `opened` file."""
        if out.size:
            file.seek(self.entries[name][2] + start * (out.nbytes // len(out)))
            if file.readinto(_bytes_of(out)) != out.nbytes:
                raise self.damaged("it is cut short")

    def read(self, prefix: str = "", names: Iterable[str] | None = None) -> dict[str, Array]:
        """The arrays `prefix + name`, checked. By default, all that start with `prefix`."""
        if names is None:
            names = [name.removeprefix(prefix) for name in self.entries if name.startswith(prefix)]
        arrays = {}
        with self.opened() as file:
            for name in names:
                array = arrays[name] = self.empty(prefix + name)
                self.read_into(file, prefix + name, 0, array)
                self._check(prefix + name, [_bytes_of(array)])
        return arrays

    def verify(self, name: str) -> None:
        """Check an array without holding it."""
        kind, shape, offset, _ = self.entries[name]
        size, piece = math.prod(shape) * np.dtype(kind).itemsize, 1 << 24
        with self.opened() as file:
            file.seek(offset)
            self._check(name, (file.read(min(piece, size - at)) for at in range(0, size, piece)))

    def _check(self, name: str, pieces: Iterable[Any]) -> None:
        expected = self.entries[name][3]
        if expected is None:
            return
        checksum = 0
        for piece in pieces:
            checksum = zlib.crc32(piece, checksum)
        if checksum != expected:
            raise self.damaged(f"array {name} fails its checksum")
