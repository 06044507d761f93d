"""Local paths and fsspec URLs, treated alike."""

import io
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from streamclf.errors import OptionError
from streamclf.wording import shown

FILE_MAGIC = b"\x89STREAMCLF\r\n"  # starts every model and scratch file
COMPLETE, STARTED = "_SUCCESS", "_started"  # the markers in a folder of results
JOB_PREFIX = "streamclf-job-"  # starts the name of every scratch folder

_CACHES = ("simplecache", "filecache", "blockcache")  # links of a chain that hold no path
_EXTRAS = {"http": "http", "https": "http", "s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}
_RETRY_SECONDS = (0.2, 1.0, 3.0)
_LARGEST_REQUEST = 1 << 26
_BUSY_STATUSES = (408, 429, 500, 502, 503, 504)


class Location(str):
    """A path or URL, with the fsspec options (keys, an endpoint) that reach it.

    It prints and compares as the bare string, so that keys stay out of messages and files.
    """

    storage_options: Mapping[str, Any]

    def __new__(cls, text: str, storage_options: Mapping[str, Any] | None = None) -> Location:
        location = super().__new__(cls, text)
        location.storage_options = storage_options or {}
        return location


def like(location: str, text: str) -> Location:
    """Another place that is reached with the same options."""
    return Location(text, getattr(location, "storage_options", None))


def is_url(location: str) -> bool:
    return "://" in location and not location.startswith("file://")


def is_http(location: str) -> bool:
    return location.startswith(("http://", "https://"))


def _last_link(location: str) -> str:
    """Of a chain of URLs, the one that says where the bytes are kept."""
    return re.split(r"::(?=\w+://)", location)[-1]


def refuse_read_only(location: str, what: str) -> None:
    if is_http(_last_link(location)):
        raise OptionError(
            f"Cannot write {what} to {location}: HTTP is for reading only. Name a local path, or a"
            " URL such as s3://bucket/name."
        )


def around_path(location: str) -> tuple[str, str, str]:
    """The part that names the file, between what comes before and after it.

    In `zip://a.csv::s3://b/c.zip` that is `zip://a.csv`; in `https://b/a.csv?c`, all but `?c`.
    """
    caches = "|".join(_CACHES)
    ending = r"::(?![\w:]*\])|\?(?=.*=)" + (r"|\?" if is_http(location) else "")
    match = re.match(rf"((?:(?:{caches})(?:://)?::)*)(.*?)((?:{ending}).*)?$", location, re.DOTALL)
    if not match or not is_url(location):
        return "", location, ""
    return match[1], match[2], match[3] or ""


def inside(folder: str, name: str) -> Location:
    before, path, after = around_path(absolute(folder))
    return like(folder, f"{before}{path.removesuffix('/')}/{name}{after}")


def absolute(location: str | os.PathLike[str]) -> str:
    """A location that means the same in a worker with another working directory."""
    location = os.fspath(location)
    if not is_url(location):
        path = os.path.abspath(os.path.expanduser(location.removeprefix("file://")))
        return path.replace(os.sep, "/")
    before, path, after = around_path(location)
    chain, joint, last = after.rpartition("::")
    if joint and not is_url(last):  # an archive on this machine
        after = chain + joint + absolute(last)
    return like(location, before + (path if path.endswith("://") else path.rstrip("/")) + after)


def _http_options(url: str, given: Mapping[str, Any]) -> dict[str, Any]:
    import aiohttp  # here, where `locate` can name the extra that it needs

    client = {
        # By default aiohttp ends any download after five minutes.
        "timeout": aiohttp.ClientTimeout(total=None, sock_connect=30, sock_read=300),
        "headers": {"Accept-Encoding": "identity"},  # so that sizes and ranges are the file's
    }
    is_signed = "?" in url and url.isascii() and " " not in url  # requoting would break it
    return {"encoded": is_signed, **given, "client_kwargs": client | given.get("client_kwargs", {})}


def locate(location: str) -> tuple[Any, str]:
    """The file system, and the path within it."""
    if not is_url(location):
        return LocalFileSystem(), absolute(location)
    options = getattr(location, "storage_options", {})
    try:
        options = _http_options(location, options) if is_http(location) else options
        return fsspec.core.url_to_fs(str(location), **options)
    except (ImportError, ValueError, TypeError) as error:
        extra = _EXTRAS.get(_last_link(location).partition("://")[0])
        is_missing = extra and isinstance(error, ImportError)
        hint = f" Run: pip install 'streamclf[{extra}]'" if is_missing else ""
        cause = _without_secrets(str(error), location)
        raise OptionError(f"Cannot open {shown(location)}: {cause}.{hint}") from None


def _texts_in(options: Mapping[str, Any]) -> Iterator[str]:
    for value in options.values():
        if isinstance(value, Mapping):
            yield from _texts_in(value)
        elif isinstance(value, str) and len(value) > 3:
            yield value


def _without_secrets(message: str, location: str) -> str:
    for secret in _texts_in(getattr(location, "storage_options", {})):
        message = message.replace(secret, "...")
    return shown(message).rstrip(".")


def _may_pass(error: BaseException) -> bool:
    if isinstance(status := getattr(error, "status", None), int):
        return status in _BUSY_STATUSES
    broken = type(error).__name__ in ("ServerDisconnectedError", "ClientPayloadError")  # aiohttp's
    return broken or isinstance(error, ConnectionResetError | TimeoutError)


def retrying[Value](location: str, request: Callable[[], Value]) -> Value:
    """Repeat a request while the server is busy. Any failure is an OSError without secrets."""
    waits = iter(_RETRY_SECONDS)
    while True:
        try:
            return request()
        except OptionError, MemoryError:
            raise
        except Exception as error:  # each file system has its own classes
            # fsspec reports any HTTP failure as a missing file, caused by the real one.
            is_disguised = isinstance(error, FileNotFoundError) and is_http(_last_link(location))
            cause = (error.__cause__ or error) if is_disguised else error
            if _may_pass(cause) and (seconds := next(waits, None)):
                time.sleep(seconds)
                continue
            status = getattr(cause, "status", None)
            if status == 404 or isinstance(cause, FileNotFoundError):
                raise FileNotFoundError(2, "no such file or folder", shown(location)) from None
            what = f"HTTP status {status}" if status else str(cause) or type(cause).__name__
            raise OSError(None, _without_secrets(what, location), shown(location)) from None


class RemoteFile(io.RawIOBase):
    """Each read asks for just its bytes. A server without ranges sends one stream instead."""

    def __init__(self, location: str) -> None:
        self._location, self._position, self._has_ranges = location, 0, True
        self._file: Any = None
        retrying(location, self._open)
        self.size: int | None = getattr(self._file, "size", None)

    def _open(self) -> None:
        self._filesystem, path = locate(self._location)  # kept, since an archive closes with it
        self._filesystem.invalidate_cache()
        manner = {"cache_type": "none"} if self._has_ranges else {"block_size": 0}
        self._file = self._filesystem.open(path, "rb", **manner)

    def _fetch(self, size: int) -> bytes:
        if self._file is None or (not self._has_ranges and self._file.tell() > self._position):
            self._open()
        file, self._file = self._file, None  # a failure leaves it to be opened again
        try:
            if self._has_ranges:
                file.seek(self._position)
            while (gap := self._position - file.tell()) > 0 and file.read(min(gap, 1 << 20)):
                pass
            data = file.read(size)
        except ValueError:
            if not (self._has_ranges and is_http(self._location)):
                raise
            self._has_ranges = False
            return self._fetch(size)
        self._file = file
        return data

    def read(self, size: int | None = -1) -> bytes:
        parts, left = [], sys.maxsize if size is None or size < 0 else size
        while left and (self.size is None or self._position < self.size):
            data = retrying(self._location, partial(self._fetch, min(left, _LARGEST_REQUEST)))
            if not data:
                break
            parts.append(data)
            self._position, left = self._position + len(data), left - len(data)
        return b"".join(parts)

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        while whence == os.SEEK_END and self.size is None:
            if not self.read(1 << 20):
                self.size = self._position
        self._position = offset + (0, self._position, self.size or 0)[whence]
        return self._position

    def seeks_quickly(self) -> bool:
        """Otherwise all that comes before a place must be fetched or unpacked to reach it."""
        if is_http(self._location):
            position, self._position = self._position, 1
            self.read(1)
            self._position = position
        return self._has_ranges and not around_path(self._location)[2].startswith("::")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        super().close()


def open_for_reading(location: str) -> Any:
    return RemoteFile(location) if is_url(location) else open(location, "rb")


def is_special_file(location: str) -> bool:
    """A pipe or a device."""
    path = absolute(location)
    return (
        not is_url(path)
        and os.path.exists(path)
        and not (os.path.isfile(path) or os.path.isdir(path))
    )
