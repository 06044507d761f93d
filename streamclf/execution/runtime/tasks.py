"""What runs on a thread or a worker. Tasks take names and small values, and may be repeated."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

from streamclf import __version__
from streamclf.errors import JobError
from streamclf.execution.runtime.checkpoints import remembered
from streamclf.execution.runtime.turns import Turns, worker_turns
from streamclf.progress import Advance
from streamclf.store.workspace import Workspace


@dataclass
class _Running:
    turns: Turns
    advance: Advance | None
    progress: float = 0


_running: ContextVar[_Running] = ContextVar("running")


def report_progress(amount: float = 0) -> None:
    """From within a task. Raises if the job has been cancelled."""
    if task := _running.get(None):
        task.turns.check()
        task.progress += amount
        if task.advance:
            task.advance(amount)


def current_turns() -> Turns:
    """Of the process that runs the calling task."""
    return _running.get().turns


class Outcome(NamedTuple):
    result: Any
    unreported: float  # progress that has not yet been passed on


@dataclass(frozen=True)
class Task:
    """Runs `function(item)`. Its one outcome is a partition of a bag."""

    function: Callable[[Any], Any]
    name: str = ""
    load: float | None = None  # its part of the memory; None if the function takes its own turns
    checkpoints: Workspace | None = None
    consumed: Sequence[str] = ()  # scratch files that nothing needs once this task is checkpointed
    # Only an executor in this process can give a task these two.
    turns: Turns | None = None
    advance: Advance | None = None
    version: str = __version__

    def __call__(self, item: Any) -> list[Outcome]:
        if self.version != __version__:
            message = f"A worker has streamclf {__version__}, not {self.version}. Install the same."
            raise JobError(message)
        running = _Running(self.turns or worker_turns(), self.advance)

        def compute() -> tuple[Any, float]:
            if self.load is None:
                return self.function(item), running.progress
            with running.turns.take(self.load):
                return self.function(item), running.progress

        token = _running.set(running)
        try:
            result, progress = remembered(self.checkpoints, self.name, compute)
        finally:
            _running.reset(token)
        if self.checkpoints:
            for name in self.consumed:
                self.checkpoints.delete(name)
        return [Outcome(result, progress - running.progress if self.advance else progress)]
