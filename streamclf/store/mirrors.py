"""A folder with a file for each input file. They appear one by one; a marker says when all have."""

import json
import os
import posixpath
from collections.abc import Mapping, Sequence
from typing import Any

from streamclf.errors import OptionError
from streamclf.locations import COMPLETE, STARTED, absolute, around_path, inside, is_url, locate
from streamclf.readers.sources import Source
from streamclf.store.atomic import writing
from streamclf.store.drafts import remove_abandoned
from streamclf.store.outputs import Each, files_in, marker_of, remove_published


def is_folder(output: str) -> bool:
    if output == "-" or around_path(output)[1].endswith(("/", os.sep)):
        return output != "-"
    filesystem, path = locate(output)
    return bool(filesystem.isdir(path))


def mirrored_names(sources: Sequence[Source]) -> list[str]:
    """Each file's path below its input; if two are alike, below the folder that holds them all."""
    names = ["/".join([*source.folders, source.file_name]) for source in sources]
    if len(set(names)) < len(names):
        paths = [around_path(source.location)[1].rpartition("://")[2] for source in sources]
        paths = [posixpath.normpath("/" + path.lstrip("/")) for path in paths]
        top = posixpath.commonpath(list(map(posixpath.dirname, paths)))
        names = [posixpath.relpath(path, top) for path in paths]
    return names


def check_names(names: Sequence[str], sources: Sequence[Source]) -> None:
    first: dict[str, Source] = {}
    for name, source in zip(names, sources, strict=True):
        if name in (COMPLETE, STARTED) or {"", ".", ".."} & set(name.split("/")):
            raise OptionError(f"{source.name} has a name that a folder of results cannot hold.")
        if name in first:
            raise OptionError(
                f"{first[name].name} and {source.name} would both be written as {name}."
                " Rename one, or write one file."
            )
        first[name] = source


class Mirror:
    """While it is being written, its marker names the job, whose files alone it then holds."""

    def __init__(
        self, output: str, names: Sequence[str], identity: str | None, grounds: Mapping[str, str]
    ) -> None:
        """`grounds` has a digest for each part of the job's `identity`."""
        self.output, self._names, self._identity = absolute(output), list(names), identity
        self.marker = inside(self.output, STARTED)
        marker = marker_of(self.output) or {}
        self.is_same_job = identity is not None and marker.get("identity") == identity
        self.result = marker.get("result") if self.is_same_job else None  # if it was complete
        self._grounds, self.is_new = grounds, not marker
        earlier = marker.get("grounds") or grounds
        self.changes = [part for part in grounds if earlier.get(part) != grounds[part]]

    def path(self, number: int) -> str:
        return inside(self.output, self._names[number])

    def missing(self) -> set[int]:
        present = files_in(self.output)
        return {number for number, name in enumerate(self._names) if name not in present}

    def _folders(self) -> list[str]:
        folders = {posixpath.dirname(name) for name in self._names}
        return [inside(self.output, name) if name else self.output for name in sorted(folders)]

    def _mark(self, marker: str, **details: Any) -> None:
        job = {"identity": self._identity, "grounds": self._grounds}
        content = {**details, **job, "streamclf_files": self._names}
        with writing(inside(self.output, marker)) as file:
            file.write(json.dumps(content).encode())

    def _unmark(self, marker: str) -> None:
        filesystem, path = locate(inside(self.output, marker))
        filesystem.invalidate_cache()
        if filesystem.exists(path):
            filesystem.rm_file(path)

    def begin(self, each: Each, *, resuming: bool) -> None:
        if not resuming:
            remove_published(self.output, each)
        for filesystem, path in map(locate, self._folders()):
            filesystem.makedirs(path, exist_ok=True)
        self._mark(STARTED)
        self._unmark(COMPLETE)

    def finish(self, rows: int, result: Any) -> None:
        for folder in [] if is_url(self.output) else self._folders():
            remove_abandoned(folder)  # by workers that were lost
        self._mark(COMPLETE, rows=rows, result=result)
        self._unmark(STARTED)
