"""One job's scratch data: a private folder that all workers see, or a dictionary in memory."""

import io
import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from streamclf.arrays import Array
from streamclf.locations import inside, is_url, locate
from streamclf.records import record
from streamclf.store.atomic import writing
from streamclf.store.container import ArrayFile, ArrayWriter

SUFFIX = ".scratch"


@record
class Files(NamedTuple):
    """Some scratch files of one group."""

    group: str
    items: Sequence[str]

    @property
    def names(self) -> list[str]:
        return [f"{self.group}/{item}" for item in self.items]


class Workspace:
    """Files are named `group/item`. Each appears whole or not at all."""

    def __init__(self, location: str) -> None:
        self.location = location

    def path(self, name: str) -> str:
        return inside(self.location, name + SUFFIX)

    def create(self, name: str) -> Any:
        """A context that gives the file to write."""
        if not is_url(self.location):
            # Never the job's folder: a late task must not revive it.
            with suppress(FileExistsError):
                os.mkdir(os.path.dirname(self.path(name)))
        return writing(self.path(name))

    def write(self, name: str, arrays: Mapping[str, Array], meta: Any = None) -> None:
        with self.create(name) as file:
            writer = ArrayWriter(file, checked=False)
            writer.add("", arrays)
            writer.finish(meta)

    def source(self, name: str) -> str | bytes:
        return self.path(name)

    def open(self, name: str) -> ArrayFile:
        return ArrayFile(self.source(name))

    def has(self, name: str) -> bool:
        filesystem, path = locate(self.path(name))
        filesystem.invalidate_cache(os.path.dirname(path))
        return bool(filesystem.exists(path))

    def files(self, group: str) -> Files:
        filesystem, path = locate(inside(self.location, group))
        filesystem.invalidate_cache()
        found = filesystem.ls(path, detail=False) if filesystem.exists(path) else []
        names = [os.path.basename(name) for name in found if name.endswith(SUFFIX)]
        return Files(group, sorted(name.removesuffix(SUFFIX) for name in names))

    def delete(self, name: str) -> None:
        filesystem, path = locate(self.path(name))
        with suppress(FileNotFoundError):
            filesystem.rm_file(path)

    def delete_group(self, group: str) -> None:
        remove_scratch(inside(self.location, group))

    def free_bytes(self) -> int | None:
        return None if is_url(self.location) else shutil.disk_usage(self.location).free


def remove_scratch(location: str) -> None:
    """Remove the scratch files and their drafts below a folder, and folders left empty."""
    filesystem, path = locate(location)
    filesystem.invalidate_cache()
    if is_url(location):
        if files := [name for name in filesystem.find(path) if name.endswith(SUFFIX)]:
            filesystem.rm(files)
        return
    for folder, _, names in os.walk(path, topdown=False):
        for name in names:
            if name.endswith(SUFFIX) or (name.startswith(".") and f"{SUFFIX}." in name):
                with suppress(FileNotFoundError):
                    os.remove(os.path.join(folder, name))
        with suppress(OSError):
            os.rmdir(folder)


class _Draft(io.BytesIO):
    def __init__(self, files: dict[str, bytes], name: str) -> None:
        super().__init__()
        self._files, self._name = files, name

    def __exit__(self, *error: object) -> None:
        self._files[self._name] = self.getvalue()


class MemoryWorkspace(Workspace):
    """For small data that is in memory anyway."""

    def __init__(self) -> None:
        super().__init__("")
        self._files: dict[str, bytes] = {}

    def create(self, name: str) -> Any:
        return _Draft(self._files, name)

    def source(self, name: str) -> bytes:
        return self._files[name]

    def has(self, name: str) -> bool:
        return name in self._files

    def files(self, group: str) -> Files:
        names = [name for name in self._files if name.startswith(group + "/")]
        return Files(group, sorted(name.removeprefix(group + "/") for name in names))

    def delete(self, name: str) -> None:
        self._files.pop(name, None)

    def delete_group(self, group: str) -> None:
        for name in self.files(group).names:
            del self._files[name]

    def free_bytes(self) -> None:
        return None
