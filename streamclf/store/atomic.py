"""Writes a file whole or not at all."""

import io
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from streamclf.locations import (
    JOB_PREFIX,
    absolute,
    is_special_file,
    is_url,
    locate,
    open_for_reading,
)
from streamclf.store.drafts import Draft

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
def _draft_of(path: str, durable: bool) -> Iterator[str]:
    """The name of a file to make, which then takes the place of `path`."""
    path = os.path.realpath(path) if os.path.islink(path) else path
    draft = Draft.of(path, secrets.token_hex(6))
    try:
        if JOB_PREFIX not in path:  # a job's own folders are claimed whole
            draft.claim()
        yield draft.path
        if durable and os.path.exists(path):  # a power cut must not take the old file and the new
            with open(draft.path, "rb" if os.name == "posix" else "r+b") as file:
                os.fsync(file.fileno())
        os.replace(draft.path, path)
    except OSError as error:
        if error.filename is None or str(error.filename).startswith(draft.path):
            error.filename = path
        raise
    finally:
        draft.remove()


def _keep_mode(path: str, draft: str) -> None:
    with suppress(FileNotFoundError):
        shutil.copymode(path, draft)


@contextmanager
def _local(path: str, durable: bool) -> Iterator[Any]:
    with _draft_of(path, durable) as draft, _PiecemealFile(io.FileIO(draft, "x")) as file:
        _keep_mode(path, draft)
        yield file


def writing(location: str, *, durable: bool = False) -> Any:
    """A context with a binary file, which takes `location`'s place if the context succeeds."""
    if is_url(location):
        return _remote(location)
    if is_special_file(location):
        return open(location, "wb")
    return _local(absolute(location), durable)


def copy_file(source: str, target: str, *, durable: bool = False) -> None:
    """Of a file that never changes, so that a link will do where one is possible."""
    if not (is_url(source) or is_url(target) or is_special_file(target)):
        with suppress(OSError), _draft_of(absolute(target), durable) as draft:
            _keep_mode(absolute(target), source)
            return os.link(source, draft)
    if is_url(source) and source.split("://")[0] == target.split("://")[0]:
        return locate(source)[0].cp_file(locate(source)[1], locate(target)[1])
    with open_for_reading(source) as reader, writing(target, durable=durable) as writer:
        shutil.copyfileobj(reader, writer, 1 << 24)
