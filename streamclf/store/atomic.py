"""Writes a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from streamclf.locations import absolute, is_special_file, is_url, locate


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
    path, draft = (
        os.path.join(folder, name),
        os.path.join(folder, f".{name[:64]}.{secrets.token_hex(6)}"),
    )
    try:
        with open(draft, "xb") as file:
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
