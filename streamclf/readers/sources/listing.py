"""Lists the files that a path, glob, folder or URL stands for."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from streamclf.errors import DataError, OptionError
from streamclf.locations import (
    absolute,
    around_path,
    inside,
    is_http,
    is_url,
    like,
    locate,
    retrying,
)
from streamclf.readers.sources.source import STDIN, Version, is_hidden, is_note
from streamclf.wording import shown

Parts = tuple[str, ...]  # of a path, or of a glob
_MATCHED: Parts = ()


class Entry(NamedTuple):
    parts: Parts  # below the root
    version: Version
    target: str = ""  # for a local file, its path with all links resolved


class Listing(NamedTuple):
    root: str  # the file or folder; for a glob, the folder before its first wildcard
    pattern: Parts  # the rest of a glob
    entries: list[Entry]


def _split_glob(location: str) -> tuple[str, Parts]:
    before, path, after = around_path(location)
    start = re.match(r"\w+://(?:[^/]*[@:][^/]*)?|", path).end()  # type: ignore[union-attr]
    wildcard = re.compile(r"[*?[]").search(path, start)
    if not wildcard:
        return location, ()
    cut = path.rfind("/", 0, wildcard.start()) + 1
    return absolute(like(location, before + path[:cut] + after)), tuple(path[cut:].split("/"))


def _after(patterns: set[Parts], name: str) -> set[Parts]:
    """What is left of each glob below `name`. All that is in a matching folder matches."""
    left: set[Parts] = set()
    for pattern in patterns:
        if pattern == _MATCHED:
            left.add(_MATCHED)
        elif pattern[0] == "**":
            left |= {pattern} | _after({pattern[1:]}, name)
        elif fnmatchcase(name, pattern[0]):
            left.add(pattern[1:])
    return left


def _holds(folder: str, path: str) -> bool:
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)


def _walk(folder: str, parts: Parts, patterns: set[Parts], above: Parts) -> Iterator[Entry]:
    """The matching files, through links too. `above` has the real paths of the folders entered.

    The libraries' walkers pass over what they cannot read, and go round loops of links.
    """
    with os.scandir(folder) as scan:
        children = list(scan)
    for child in children:
        if not (left := _after(patterns, child.name)):
            continue
        own, target = (*parts, child.name), os.path.join(above[-1], child.name)
        target = os.path.realpath(target) if child.is_symlink() else target
        try:
            if child.is_dir():
                is_endless = any(each == _MATCHED or "**" in each for each in left)
                if not (is_endless and any(_holds(target, entered) for entered in above)):
                    yield from _walk(child.path, own, left, (*above, target))
            elif _MATCHED in left or "." not in child.name:  # a broken link may mean a folder
                status = child.stat()
                if _MATCHED in left and child.is_file():
                    yield Entry(own, Version.local(status), target)
        except OSError as error:
            if not any(map(is_hidden, own)) and not is_note(child.name):
                raise _unreadable(child.path, error) from None


def _unreadable(path: str, error: OSError) -> DataError:
    if os.path.islink(path) and not os.path.exists(path):
        return DataError(
            f"{path} is a broken link to {os.readlink(path)}. Restore the data, or remove the link."
        )
    advice = " Check the URL and --storage-options." if is_url(path) else ""
    return DataError(f"{shown(path)}: {error.strerror or error}.{advice}")


def _list_local(path: str) -> Listing:
    if os.path.isfile(path):
        return Listing(path, (), [Entry((), Version.local(os.stat(path)), os.path.realpath(path))])
    root, pattern = (path, ()) if os.path.lexists(path) else _split_glob(path)
    while len(pattern) > 1 and os.path.isdir(inside(root, pattern[0])):  # such as `run [2]`
        root, pattern = inside(root, pattern[0]), pattern[1:]
    return Listing(root, pattern, list(_walk(root, (), {pattern}, (os.path.realpath(root),))))


def _refuse_index_page(written: str, details: dict[str, Any]) -> None:
    """A web server answers for a folder with a page of links. Data may be served as HTML too."""
    paths = [around_path(url)[1] for url in (written, details.get("url", ""))]  # after redirects
    if details.get("mimetype") == "text/html" and any(path.endswith("/") for path in paths):
        raise OptionError(
            f"{written} is a web page, not data. If it lists a folder, name the files in it, or"
            f" use a glob such as '{paths[0].rstrip('/')}/*.csv'."
        )


def _list_remote(location: str, written: str) -> Listing:
    filesystem, path = locate(location)
    filesystem.invalidate_cache()  # this process may have listed the folder before it changed
    root, pattern = _split_glob(location)
    if pattern and (is_http(location) or not filesystem.exists(path)):
        found = filesystem.glob(path, detail=True)
        for name, details in list(found.items()):
            if details["type"] == "directory":
                found |= filesystem.find(name, detail=True)
    elif (details := filesystem.info(path))["type"] != "directory":
        _refuse_index_page(written, details)
        return Listing(location, (), [Entry((), Version.remote(details))])
    else:
        root, pattern, found = location, (), filesystem.find(path, detail=True)
    prefix, entries = locate(root)[1].strip("/"), []
    for name, details in found.items():
        if details["type"] != "directory" and not name.endswith("/"):
            parts = tuple(name.strip("/").removeprefix(prefix).strip("/").split("/"))
            details = filesystem.info(name) if details.get("size") is None else details
            entries.append(Entry(parts, Version.remote(details)))
    return Listing(root, pattern, entries)


def list_files(location: str, name: str) -> Listing:
    """In order of name. `location` is absolute, and `name` is how the user wrote it."""
    try:
        if is_url(location):
            listing = retrying(location, lambda: _list_remote(location, name))
        else:
            listing = _list_local(location)
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not os.path.islink(location):
            raise DataError(f"{shown(name)}: no such file or folder.") from None
        raise _unreadable(location, error) from None
    listing.entries.sort(key=lambda entry: "/".join(entry.parts))
    return listing


def _resolved(location: str) -> list[str]:
    path = absolute(location)
    return (path if is_url(path) else os.path.realpath(path).replace(os.sep, "/")).split("/")


def would_read(given: str, location: str) -> bool:
    """Whether a file written at `location` would be among the files that `given` stands for."""
    if given == STDIN:
        return False
    pattern, parts = _resolved(given), _resolved(location)
    patterns = {tuple(pattern)}
    for part in parts:
        patterns = _after(patterns, part)
    return _MATCHED in patterns or parts[: len(pattern)] == pattern
