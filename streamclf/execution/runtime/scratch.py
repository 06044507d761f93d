"""A job's scratch folder: made when needed, taken over on --resume, and kept or removed."""

import logging
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from streamclf import __version__
from streamclf.errors import OptionError
from streamclf.locations import Location
from streamclf.options import RunOptions
from streamclf.readers.batch import Corpus
from streamclf.store.job_folders import JobFolder, digest, find_interrupted

log = logging.getLogger(__name__)

_SLIGHT_BYTES = 8 << 20  # of input, which is read again in a moment


@dataclass(frozen=True)
class Purpose:
    """What a job makes. An interrupted job is resumed only by one with the same purpose."""

    name: str
    settings: Any  # JSON: all that the result depends on, apart from the corpora
    mirrors: bool = False  # then its output folder tells what is left to do, even without scratch


class Resources(NamedTuple):
    """What a job plans its work for."""

    memory: int  # the budget of one process
    threads: int  # in all
    processes: int


class Scratch:
    def __init__(self, run: RunOptions, corpora: Sequence[Corpus], purpose: Purpose | None) -> None:
        self._work_dir, self._purpose = (
            run.work_dir and Location(run.work_dir, run.storage_options),
            purpose,
        )
        self._is_slight = sum(corpus.unpacked_size or 0 for corpus in corpora) <= _SLIGHT_BYTES
        self.folder: JobFolder | None = None
        self.resumed = False
        self.identity: str | None = None  # only a job that has one can be resumed
        self.grounds: dict[str, str] = {}  # digests of its parts, to tell which one has changed
        identities = [corpus.identity for corpus in corpora]
        if purpose and run.work_dir and None not in identities:
            self.identity = digest([__version__, purpose.settings, identities, run.memory])
            self.grounds = {
                "the version of streamclf": digest(__version__),
                "the input, or how it is read,": digest(identities),
                "the model or an option": digest(purpose.settings),
                "--memory": digest(run.memory),
            }
        elif run.resume:
            raise OptionError(
                "--resume needs input files (not a pipe), an output and a work directory."
            )

    def take_over(self) -> Resources | None:
        """Those of an interrupted run of this job, if there is one."""
        assert self._work_dir and self._purpose and self.identity
        name, is_quiet = self._purpose.name, self._purpose.mirrors
        self.folder = find_interrupted(self._work_dir, name, self.identity, is_quiet=is_quiet)
        self.resumed = self.folder is not None
        return Resources(*self.folder.marker["resources"]) if self.folder else None

    def open(self, resources: Resources) -> JobFolder:
        if not self.folder:
            marker = {"purpose": self._purpose and self._purpose.name, "identity": self.identity}
            self.folder = JobFolder.create(
                self._work_dir or tempfile.gettempdir(), marker | {"resources": resources}
            )
        return self.folder

    def close(self, error: BaseException | None) -> None:
        """Keep the folder only after a failure that is worth resuming from."""
        if not self.folder:
            return
        is_mistake = isinstance(error, ValueError)
        is_worthless = not self.identity or (is_mistake and self._is_slight and not self.resumed)
        if error is None or is_worthless or not self.folder.has_finished_work():
            self.folder.remove()
            return
        self.folder.release()
        advice = "Remove" if is_mistake else "Continue with --resume, or remove"
        message = "Scratch data is kept in %s. %s it with `streamclf clean %s`."
        log.warning(message, self.folder.workspace.location, advice, self._work_dir)
