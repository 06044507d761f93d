"""Writes a file whole or not at all."""

import io
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from streamclf.locations import absolute, is_special_file, is_url, locate

_PIECE = 1 << 18


class _PiecemealFile(io.BufferedWriter):
    """Linux finds huge pages for a huge write, which a virtual machine is slow to provide."""

    def write(self, data: Any) -> int:
        view = np.frombuffer(data, np.uint8).data
        for start in range(0, len(view), _PIECE):
            super().write(view[start : start + _PIECE])
        return len(view)


@contextmanager
def _remote(location: str) -> Iterator[Any]:
    filesystem, path = locate(location)
    file = filesystem.open(path, "wb", autocommit=False)
    try:
        with file:
            yield file
    except BaseException:
        file.discard()
        raise
    file.commit()


@contextmanager
def _local(path: str, durable: bool) -> Iterator[Any]:
    folder, name = os.path.split(os.path.realpath(path))
    path = os.path.join(folder, name)
    draft = os.path.join(folder, f".{name[:64]}.{secrets.token_hex(6)}")
    try:
        with _PiecemealFile(io.FileIO(draft, "x")) as file:
            replacing = os.path.exists(path)
            if replacing:
                shutil.copymode(path, draft)
            yield file
            if replacing and durable:  # a power cut must not take the old file and the new
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        if error.filename in (None, draft):
            error.filename = path
        raise
    finally:
        with suppress(OSError):
            os.remove(draft)


def writing(location: str, *, durable: bool = False) -> Any:
    """A context with a binary file, which takes `location`'s place if the context succeeds."""
    if is_url(location):
        return _remote(location)
    if is_special_file(location):
        return open(location, "wb")
    return _local(absolute(location), durable)
