"""Finds the files that paths, globs, folders and URLs stand for."""

import logging
import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import unquote

from fsspec.utils import glob_translate

from streamclf.errors import DataError
from streamclf.locations import (
    FILE_MAGIC,
    JOB_PREFIX,
    absolute,
    is_special_file,
    is_url,
    locate,
    open_for_reading,
)

log = logging.getLogger(__name__)

STDIN = "-"
COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2", ".xz": "xz"}
FORMAT_OF_SUFFIX = {
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".tsv", ".tab"], "tsv"),
    **dict.fromkeys([".parquet", ".pq", ".parq"], "parquet"),
    **dict.fromkeys([".svm", ".libsvm", ".svmlight"], "libsvm"),
    ".csv": "csv",
}
_MARKERS = re.compile(
    rf"\.|__|{JOB_PREFIX}|_(SUCCESS|committed|started|temporary|.*(metadata|log))"
)
_NOTES = re.compile(r"(readme|license|licence|notice)(\.\w+)?|.*\.(md|log)", re.IGNORECASE)


def _suffix(name: str) -> str:
    return name[name.rfind(".") :].lower()


@dataclass(frozen=True)
class Source:
    location: str
    name: str  # as shown in messages
    size: int | None  # None for a pipe, which can be read only once
    stamp: str = ""  # changes when the file does
    folders: tuple[str, ...] = ()  # between the folder that was given and the file
    constants: Mapping[str, str | None] = field(default_factory=dict)  # Hive keys

    @cached_property
    def compression(self) -> str | None:
        return COMPRESSIONS.get(_suffix(self.location))

    @property
    def unpacked_size(self) -> int:
        """A guess, if the file is compressed."""
        return (self.size or 0) * (4 if self.compression else 1)

    @cached_property
    def named_format(self) -> str | None:
        name = self.location.rpartition(".")[0] if self.compression else self.location
        return FORMAT_OF_SUFFIX.get(_suffix(name))


@lru_cache(1024)
def _mention(message: str) -> None:
    """Once, though each job lists its files again."""
    log.warning(message)


def _hive_keys(path: str) -> dict[str, str | None]:
    pairs = [part.split("=", 1) for part in path.split("/")[:-1] if "=" in part]
    return {
        unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in pairs
    }


def _source(given: str, filesystem: Any, info: Mapping[str, Any], root: str | None) -> Source:
    path = info["name"]
    location = filesystem.unstrip_protocol(path) if is_url(given) else path
    stamp = [info.get(key) for key in ("mtime", "created", "ETag", "etag", "generation")]
    name = location
    if not (is_url(given) or os.path.isabs(given)):
        here = os.path.join(os.getcwd(), "")
        name = path.removeprefix(here) if path.startswith(here) else os.path.relpath(path)
    folders = tuple(path.removeprefix(root).strip("/").split("/")[:-1]) if root else ()
    return Source(location, name, info["size"], repr(stamp), folders, _hive_keys(path))


def _is_data(source: Source) -> bool:
    """Leaves out hidden files, markers such as _SUCCESS, and streamclf's own files."""
    parts = [*source.folders, posixpath.basename(source.location)]
    hidden = [part for part in parts if part.startswith((".", "_", JOB_PREFIX)) and "=" not in part]
    if hidden and source.size and not any(map(_MARKERS.match, hidden)):
        _mention(f"Not reading {source.name}, since a name in its path starts with _.")
    return not hidden and not _is_ours(source)


def _is_ours(source: Source) -> bool:
    if source.named_format or source.location.endswith(".txt") or not source.size:
        return False
    with open_for_reading(source.location) as file:
        return file.read(len(FILE_MAGIC)) == FILE_MAGIC


def _walk(filesystem: Any, folder: str) -> list[Mapping[str, Any]]:
    """Every file below a folder, through links too."""
    found: list[Mapping[str, Any]] = []
    for info in filesystem.find(folder, detail=True).values():
        if not info.get("islink") or not os.path.isdir(info["name"]):
            found.append(info)
        elif not os.path.realpath(info["name"] + "/..").startswith(os.path.realpath(info["name"])):
            found += _walk(filesystem, info["name"] + "/")
    return found


def _expand(given: str) -> list[Source]:
    filesystem, path = locate(given)
    if is_special_file(given):
        return [Source(path, given, None)]
    if filesystem.isfile(path):
        source = _source(given, filesystem, filesystem.info(path), None)
        if _is_ours(source):
            raise DataError(f"{given} is a streamclf model, not data. Check the arguments' order.")
        return [source]

    if filesystem.isdir(path):
        root, files = path, _walk(filesystem, path)
    elif magic := re.search(r"[*?[]", path):
        root, files = posixpath.dirname(path[: magic.start()]), []
        for match, info in filesystem.glob(path, detail=True).items():
            files += _walk(filesystem, match) if info["type"] == "directory" else [info]
    else:
        raise DataError(f"{given}: no such file or folder.")
    unique = {info["name"]: info for info in files if not info["name"].endswith("/")}
    sources = [_source(given, filesystem, unique[name], root) for name in sorted(unique)]
    sources = _without_notes([source for source in sources if _is_data(source)])
    if not sources:
        raise DataError(f"{given}: no data files found.")
    return sources


def _without_notes(sources: list[Source]) -> list[Source]:
    """Leaves out a README and the like that lies beside shards or class folders."""
    tables = any(source.named_format for source in sources)
    nested = any(source.folders for source in sources)
    data = []
    for source in sources:
        beside = tables or (nested and not source.folders)
        if beside and _NOTES.fullmatch(posixpath.basename(source.location)):
            _mention(f"Not reading {source.name} as data.")
        else:
            data.append(source)
    return data


def find_sources(paths: Sequence[str]) -> list[Source]:
    """In the order given; the files of one glob or folder in order of name."""
    sources = []
    for given in paths:
        sources += [Source(STDIN, "standard input", None)] if given == STDIN else _expand(given)
    return sources


def _resolved(location: str) -> str:
    return location if is_url(location) else os.path.realpath(absolute(location))


def would_read(given: str, location: str) -> bool:
    """Whether a file written at `location` would be among the files that `given` stands for."""
    if given == STDIN:
        return False
    pattern, location = _resolved(given), _resolved(location)
    inside = (location + "/").startswith(pattern + "/")
    return inside or bool(re.match(glob_translate(pattern), location))
