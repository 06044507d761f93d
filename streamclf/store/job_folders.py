"""Creates, finds and removes the folders that jobs keep in a work directory."""

import hashlib
import json
import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from streamclf.errors import JobError, ModelError
from streamclf.locations import JOB_PREFIX, absolute, inside, is_url, locate
from streamclf.store.drafts import remove_abandoned
from streamclf.store.locks import Lock
from streamclf.store.workspace import SUFFIX, Workspace, remove_scratch

log = logging.getLogger(__name__)

MARKER = "job/marker"


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


class JobFolder:
    """A workspace, locked while a job uses it. Object stores have no locks."""

    def __init__(self, location: str) -> None:
        self.workspace, self._lock = Workspace(location), Lock(f"{location}/lock{SUFFIX}")
        self._process = os.getpid()

    @classmethod
    def create(cls, work_dir: str, marker: dict[str, Any]) -> JobFolder:
        folder = cls(inside(work_dir, JOB_PREFIX + secrets.token_hex(6)))
        if not is_url(work_dir):
            try:
                os.makedirs(absolute(work_dir), exist_ok=True)
                os.mkdir(folder.workspace.location, 0o700)
            except OSError as error:
                message = f"Cannot keep scratch data in {work_dir}: {error.strerror}."
                raise JobError(f"{message} Choose another place with --work-dir.") from None
        folder.claim()
        folder.workspace.write(MARKER, {}, marker)
        return folder

    @property
    def marker(self) -> dict[str, Any]:
        return self.workspace.open(MARKER).meta

    def claim(self) -> bool:
        """False if a running job has it."""
        return is_url(self.workspace.location) or self._lock.acquire()

    def has_finished_work(self) -> bool:
        return bool(self.workspace.files("done").items)

    def release(self) -> None:
        self._lock.release()

    def remove(self) -> None:
        if os.getpid() == self._process:  # a forked child runs its parent's exit handlers too
            self.release()
            remove_scratch(self.workspace.location)


def job_folders(work_dir: str) -> Iterator[JobFolder]:
    """Those with a marker that this user can read."""
    filesystem, path = locate(work_dir)
    filesystem.invalidate_cache()
    for entry in sorted(filesystem.ls(path, detail=False) if filesystem.isdir(path) else []):
        name = os.path.basename(entry.rstrip("/"))
        folder = JobFolder(inside(work_dir, name))
        with suppress(OSError, ModelError):
            if name.startswith(JOB_PREFIX) and not os.path.islink(entry) and folder.marker:
                yield folder


def find_interrupted(
    work_dir: str, purpose: str, identity: str, *, is_quiet: bool = False
) -> JobFolder | None:
    """The folder of an earlier run of this very job, claimed. Unless quiet, it says why not."""
    related = [folder for folder in job_folders(work_dir) if folder.marker["purpose"] == purpose]
    for folder in related:
        if folder.marker["identity"] == identity and folder.claim():
            log.info("Resuming from %s.", folder.workspace.location)
            return folder
    if is_quiet:
        return None
    if related:
        log.warning(
            "Starting afresh: the input or options have changed since %s was written, or its job is"
            " still running. `streamclf clean %s` removes old scratch data.",
            related[0].workspace.location,
            work_dir,
        )
    else:
        log.info("There is nothing to resume in %s; starting afresh.", work_dir)
    return None


def clean(work_dir: str) -> list[str]:
    """Remove the scratch data and drafts of jobs that are not running. Returns their paths."""
    removed = [] if is_url(work_dir) else remove_abandoned(absolute(work_dir))
    for folder in job_folders(work_dir):
        if folder.claim():
            folder.remove()
            removed.append(folder.workspace.location)
    return removed
