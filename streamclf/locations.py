"""Local paths and fsspec URLs, treated alike."""

import os
from collections.abc import Mapping
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from streamclf.errors import OptionError

FILE_MAGIC = b"\x89STREAMCLF\r\n"  # starts every model and scratch file
JOB_PREFIX = "streamclf-job-"  # starts the name of every scratch folder


class Location(str):
    """A path or URL, with the fsspec options (keys, an endpoint) that reach it.

    It prints and compares as the bare string, so that keys stay out of messages and files.
    """

    storage_options: Mapping[str, Any]

    def __new__(cls, text: str, storage_options: Mapping[str, Any] | None = None) -> "Location":
        location = super().__new__(cls, text)
        location.storage_options = storage_options or {}
        return location


def like(location: str, text: str) -> Location:
    """Another place that is reached with the same options."""
    return Location(text, getattr(location, "storage_options", None))


def inside(folder: str, name: str) -> Location:
    return like(folder, f"{absolute(folder)}/{name}")


def is_url(location: str) -> bool:
    return "://" in location and not location.startswith("file://")


def locate(location: str) -> tuple[Any, str]:
    """The file system, and the path within it."""
    if not is_url(location):
        return LocalFileSystem(), absolute(location)
    try:
        return fsspec.core.url_to_fs(str(location), **getattr(location, "storage_options", {}))
    except (ImportError, ValueError) as error:
        hint = "For S3 and Google Cloud Storage, install streamclf's s3 or gcs extra."
        raise OptionError(f"Cannot open {location}: {error}. {hint}") from None


def absolute(location: str | os.PathLike[str]) -> str:
    """A location that means the same in a worker with another working directory."""
    location = os.fspath(location)
    if is_url(location):
        return like(location, location.rstrip("/"))
    path = os.path.abspath(os.path.expanduser(location.removeprefix("file://")))
    return path.replace(os.sep, "/")


def open_for_reading(location: str) -> Any:
    if not is_url(location):
        return open(location, "rb")
    filesystem, path = locate(location)
    return filesystem.open(path, "rb", cache_type="none")


def is_special_file(location: str) -> bool:
    """A pipe or a device."""
    path = absolute(location)
    return (
        not is_url(path)
        and os.path.exists(path)
        and not (os.path.isfile(path) or os.path.isdir(path))
    )
