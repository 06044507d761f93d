"""The hidden files and folders in which results are made, and the removal of abandoned ones."""

import glob
import os
import shutil
from contextlib import suppress

from streamclf.store.locks import Lock

_SUFFIX = ".streamclf-draft"


def _start_of(name: str) -> str:
    return f".{name[:48]}."  # short enough for any file system, with all that follows it


def is_draft(name: str) -> bool:
    """Or the lock of one."""
    return name.removesuffix(".lock").endswith(_SUFFIX)


class Draft:
    """A name to write under. While it is claimed, no other process removes it."""

    def __init__(self, path: str) -> None:
        self.path, self._lock, self._is_claimed = path, Lock(f"{path}.lock"), False

    @classmethod
    def of(cls, target: str, tag: str) -> Draft:
        folder, name = os.path.split(target)
        return cls(os.path.join(folder, _start_of(name) + tag + _SUFFIX))

    def claim(self) -> bool:
        self._is_claimed = True  # first, so that an interruption leaves no lock behind
        self._is_claimed = self._lock.acquire()
        return self._is_claimed

    def release(self) -> None:
        if self._is_claimed:
            self._lock.remove()

    def remove(self) -> None:
        if os.path.isdir(self.path):
            shutil.rmtree(self.path, ignore_errors=True)
        with suppress(OSError):
            os.remove(self.path)
        self.release()


def remove_abandoned(folder: str, name: str | None = None) -> list[str]:
    """Remove the drafts that killed jobs left in a folder: of one output, or of all."""
    start, removed = glob.escape(os.path.join(folder, _start_of(name) if name else ".")), []
    found = filter(is_draft, glob.glob(f"{start}*{_SUFFIX}*"))  # a job may leave only the lock
    for draft in map(Draft, sorted({path.removesuffix(".lock") for path in found})):
        with suppress(OSError):  # another user's
            if draft.claim():
                draft.remove()
                removed.append(draft.path)
    return removed
