"""Checks where results may go, and publishes folders of shards."""

import json
import os
import posixpath
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from streamclf.errors import OptionError
from streamclf.locations import (
    COMPLETE,
    FILE_MAGIC,
    STARTED,
    absolute,
    inside,
    is_url,
    like,
    locate,
    open_for_reading,
)
from streamclf.readers.batch import Corpus
from streamclf.readers.sources import would_read
from streamclf.store.atomic import copy_file, writing
from streamclf.store.drafts import Draft, is_draft, remove_abandoned

Each = Callable[[Callable[[str], object], Sequence[str]], object]  # calls a function on each item


def beside(output: str) -> str:
    return like(output, posixpath.dirname(absolute(output)))


def _is_model(location: str) -> bool:
    with open_for_reading(absolute(location)) as file:
        return file.read(len(FILE_MAGIC)) == FILE_MAGIC


def _is_among(output: str, locations: Sequence[str]) -> bool:
    """Under any name, through links too."""
    output = absolute(output)
    if is_url(output) or not os.path.isfile(output):
        return output in locations
    own = os.stat(output)
    return any(os.path.samestat(own, os.stat(each)) for each in filter(os.path.isfile, locations))


def _held_in(folder: str, locations: Sequence[str]) -> str | None:
    """One of the files, if replacing the folder would remove it."""
    if not marker_of(folder):
        return None
    resolved = absolute if is_url(folder) else lambda path: os.path.realpath(absolute(path))
    start = resolved(folder).rstrip("/") + "/"
    return next((own for own in locations if resolved(own).startswith(start)), None)


def marker_of(folder: str, names: Sequence[str] = (STARTED, COMPLETE)) -> dict[str, Any] | None:
    """What streamclf noted in a folder that it wrote, or began to; None for any other folder."""
    for name in names:
        with (
            suppress(OSError, ValueError, KeyError, TypeError),
            open_for_reading(inside(folder, name)) as file,
        ):
            marker = json.loads(file.read(1 << 26))
            return marker | {"streamclf_files": list(marker["streamclf_files"])}
    return None


def published_files(folder: str) -> list[str] | None:
    """The files of a complete folder that streamclf wrote; None for any other folder."""
    return (marker_of(folder, [COMPLETE]) or {}).get("streamclf_files")


def files_in(folder: str) -> set[str]:
    """At any depth, without drafts."""
    filesystem, path = locate(folder)
    filesystem.invalidate_cache()
    found = filesystem.find(path) if filesystem.exists(path) else []
    names = (name.strip("/").removeprefix(path.strip("/")).lstrip("/") for name in found)
    return {name for name in names if name and not is_draft(name)}


def _names_in(folder: str) -> set[str]:
    filesystem, path = locate(folder)
    filesystem.invalidate_cache()
    entries = filesystem.ls(path, detail=False) if filesystem.exists(path) else []
    return {posixpath.basename(entry.rstrip("/")) for entry in entries}


def _check_replaceable(output: str, kind: str) -> None:
    """Only a model replaces a model, and only a folder that streamclf wrote is replaced."""
    filesystem, path = locate(output)
    if filesystem.isdir(path):
        if kind != "folder":
            raise OptionError(f"{output} is a folder, not a {kind}. Name a file to write.")
        marker = marker_of(output)
        own = {COMPLETE, STARTED, *marker["streamclf_files"]} if marker else set()
        if files_in(output) - own if marker else not all(map(is_draft, _names_in(output))):
            raise OptionError(
                f"{output} holds files that streamclf did not write. Name a new folder."
            )
    elif filesystem.isfile(path):
        if kind == "folder":
            raise OptionError(f"{output} is a file, and this output is a folder.")
        if filesystem.size(path) and _is_model(output) != (kind == "model"):
            what = "is not a model" if kind == "model" else "is a model"
            raise OptionError(
                f"{output} exists and {what}, so it is not replaced. Choose another output."
            )


def check_output(output: str, kind: str, corpora: Sequence[Corpus]) -> None:
    """Refuse, before any work, to write a "model", "file" or "folder" where it would do harm.

    What killed jobs wrote of the same output is removed, to make room.
    """
    for corpus in corpora:
        if _is_among(output, corpus.locations):
            raise OptionError(f"{output} is also an input. Choose another output.")
        if kind != "model" and any(would_read(given, output) for given in corpus.paths):
            raise OptionError(f"{output} is among the inputs, and would be read as data next time.")
        if kind == "folder" and (held := _held_in(output, corpus.locations)):
            raise OptionError(f"{output} holds the input {held}. Choose another output.")
    _check_replaceable(output, kind)
    if is_url(output):
        return
    path, folder = absolute(output), beside(output)
    if not os.path.isdir(folder):
        raise OptionError(f"Cannot write {output}: the folder {folder} does not exist.")
    if not os.access(path if os.path.exists(path) else folder, os.W_OK):
        raise OptionError(f"Cannot write {output}: permission denied.")
    remove_abandoned(*os.path.split(os.path.realpath(path)))


def remove_published(folder: str, each: Each) -> None:
    """The files that streamclf wrote there, and the folders that this leaves empty."""
    filesystem, path = locate(folder)
    if names := (marker_of(folder) or {}).get("streamclf_files", []):
        with writing(inside(folder, STARTED)) as file:  # if this is cut short, the rest are known
            file.write(json.dumps({"streamclf_files": names}).encode())
    present = files_in(folder)
    for group in [COMPLETE], names, [STARTED]:  # so that a part is never taken for the whole
        each(filesystem.rm_file, [f"{path}/{name}" for name in group if name in present])
    for inner, _, _ in [] if is_url(folder) else os.walk(path, topdown=False):
        remove_abandoned(inner)
        with suppress(OSError):
            if inner != path:
                os.rmdir(inner)


class Publication:
    """A folder that appears whole: locally by one rename, in an object store by its marker."""

    def __init__(self, output: str, tag: str) -> None:
        self.output = absolute(output) if is_url(output) else os.path.realpath(absolute(output))
        self._hidden = Draft.of(self.output, tag)
        self.draft = self.output if is_url(output) else self._hidden.path

    def begin(self, each: Each) -> None:
        if is_url(self.output):
            remove_published(self.output, each)
        else:
            self._hidden.claim()
            os.makedirs(self.draft, exist_ok=True)

    def add(self, files: Sequence[tuple[str, str]]) -> None:
        """Give scratch files names in the folder."""
        for source, name in files:
            copy_file(source, inside(self.draft, name))

    def finish(self, names: Sequence[str], rows: int, each: Each) -> None:
        with writing(inside(self.draft, COMPLETE)) as file:
            file.write(json.dumps({"rows": rows, "streamclf_files": names}).encode())
        if self.draft != self.output:
            replaced = self.draft + ".old"
            with suppress(FileNotFoundError):
                os.rename(self.output, replaced)
            os.rename(self.draft, self.output)
            with suppress(FileNotFoundError):  # if this job is killed now, the next one removes it
                os.rename(replaced, self.draft)
            remove_published(self.draft, each)
            with suppress(OSError):
                os.rmdir(self.draft)
            with suppress(FileNotFoundError):  # files that someone else put there meanwhile
                os.rename(self.draft, replaced)
            self._hidden.release()

    def abandon(self, names: Sequence[str]) -> None:
        if self.draft != self.output:
            self._hidden.remove()
        elif written := _names_in(self.output) & set(names):
            filesystem, path = locate(self.output)
            filesystem.rm([f"{path}/{name}" for name in written])
