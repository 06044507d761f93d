"""One input file, as it was when a job began."""

import logging
import os
import platform
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from streamclf.locations import JOB_PREFIX, around_path

log = logging.getLogger(__name__)

STDIN = "-"
_MACHINE = platform.node()
PACKED_SUFFIXES = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz", ".zip")
# What file systems call the detail that changes with a file's content, the most telling first.
_STAMPS = ("generation", "ETag", "etag", "CRC", "Last-Modified", "modify", "mtime", "created")
_NOTES = re.compile(
    r"(readme|license|licence|notice)(\.\w+)?|.*\.(md|log)|dataset_(infos?|dict)\.json",
    re.IGNORECASE,
)


@lru_cache(1024)
def mention(message: str) -> None:
    """Warn once, though each job lists and reads its files again."""
    log.warning(message)


def is_hidden(name: str) -> bool:
    return (name.startswith((".", "_", JOB_PREFIX)) and "=" not in name) or name == "lost+found"


def is_note(name: str) -> bool:
    return bool(_NOTES.fullmatch(name))


def format_suffix(name: str) -> str:
    """`.csv` for `a.CSV` and for `a.csv.gz`."""
    stem, suffix = posixpath.splitext(name.lower())
    return format_suffix(stem) if suffix in PACKED_SUFFIXES else suffix


def _spelled(stamp: Any) -> str:
    """One way, since a listing and a request for one file may give it in different forms."""
    return str(stamp.timestamp() if isinstance(stamp, datetime) else stamp).strip('"')


class Version(NamedTuple):
    """Tells one content of a file from the next."""

    size: int | None = None  # None for a pipe, or where a server does not say
    stamp: tuple[str, str] = ("", "")  # the name and value of a time or a checksum
    inode: tuple[str, int] = ("", 0)  # with the machine, since mounts number files differently

    @classmethod
    def local(cls, status: os.stat_result) -> Version:
        stamp = "mtime", str(status.st_mtime_ns)
        return cls(status.st_size, stamp, (_MACHINE, status.st_ino))

    @classmethod
    def remote(cls, details: Mapping[str, Any]) -> Version:
        stamps = ((name, _spelled(details[name])) for name in _STAMPS if details.get(name))
        return cls(details.get("size"), next(stamps, ("", "")))

    def differs_from(self, other: Version) -> bool:
        pairs = (self.stamp, other.stamp), (self.inode, other.inode)
        return self.size != other.size or any(a[0] == b[0] and a != b for a, b in pairs)


@dataclass(frozen=True)
class Source:
    location: str
    name: str  # as shown in messages and results
    version: Version = field(default_factory=Version)
    folders: tuple[str, ...] = ()  # between the folder that was given and the file
    hive_keys: Mapping[str, str | None] = field(default_factory=dict)
    is_pipe: bool = False  # it can be read only once
    label: str | None = None  # of all its rows, from --class
    integer_ids: bool | None = None  # whether the first id of its JSON corpus is one, if known

    @property
    def size(self) -> int | None:
        return self.version.size

    @cached_property
    def file_name(self) -> str:
        return posixpath.basename(around_path(self.location)[1])

    @property
    def is_named_packed(self) -> bool:
        return self.file_name.lower().endswith(PACKED_SUFFIXES)

    @property
    def unpacked_size(self) -> int:
        """A guess, if the file is compressed."""
        return (self.size or 0) * (4 if self.is_named_packed else 1)
