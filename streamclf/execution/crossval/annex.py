"""Room for one fold's scratch data, so that training needs to know nothing of folds."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

from streamclf.execution.runtime.job import Job
from streamclf.store.workspace import Files, Workspace


class Annex(Workspace):
    """A folder in another workspace. It can read, but not delete, that one's `shared` groups."""

    def __init__(self, parent: Workspace, folder: str, shared: Collection[str]) -> None:
        super().__init__(parent.location)
        self._parent, self._folder, self._shared = parent, folder, shared

    def _inside(self, name: str) -> str:
        return f"{self._folder}/{name}"

    def _found(self, name: str) -> str:
        return name if name.partition("/")[0] in self._shared else self._inside(name)

    def path(self, name: str) -> str:
        return self._parent.path(self._found(name))

    def source(self, name: str) -> str | bytes:
        return self._parent.source(self._found(name))

    def has(self, name: str) -> bool:
        return self._parent.has(self._found(name))

    def files(self, group: str) -> Files:
        return Files(group, self._parent.files(self._found(group)).items)

    def create(self, name: str) -> Any:
        return self._parent.create(self._inside(name))

    def delete(self, name: str) -> None:
        self._parent.delete(self._inside(name))

    def delete_group(self, group: str) -> None:
        self._parent.delete_group(self._inside(group))

    def free_bytes(self) -> int | None:
        return self._parent.free_bytes()


@contextmanager
def annexed(job: Job, folder: str, shared: Collection[str]) -> Iterator[Job]:
    """The same job, with its files in a folder that is removed afterwards."""
    job.workspace.write(f"{folder}/made", {})  # a workspace makes one level of folders at a time
    own = copy(job)
    own.workspace = Annex(job.workspace, folder, shared)
    yield own
    job.forget_broadcasts()
    job.workspace.delete_group(folder)
