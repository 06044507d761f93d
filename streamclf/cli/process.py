"""Settings for the whole process, which the command line may choose and a library may not."""

import gc
import os
import signal
import sys
from contextlib import ExitStack
from typing import Any

from streamclf import heap

# Jobs fill the cores with their own threads, so BLAS need start none. Only large tables gain from
# huge pages, and they ask for them. A model that is shared has none, and takes longer to load.
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "NUMPY_MADVISE_HUGEPAGE": "0",
    "STREAMCLF_SHARE_MODELS": "0",
}


def prepare_process() -> None:
    """Before NumPy is imported."""
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    heap.share_one_heap()
    heap.keep_freed_memory()
    gc.set_threshold(1_000_000)  # importing makes many objects and no garbage


class _Signalled(KeyboardInterrupt):
    """Python would exit as if by Ctrl-C once a plain one had passed through `exec`."""


def _is_unwinding() -> bool:
    error = sys.exception()
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


class Interruption(ExitStack):
    """A context in which Ctrl-C, or a batch system's SIGTERM, unwinds the job.

    A signal's exception is raised wherever Python happens to be. A finaliser or a library may
    swallow it there, so it is raised again until it takes hold, but never into the clean-up.
    """

    number: int | None = None  # of the first signal
    _is_over = False

    def __enter__(self) -> Interruption:
        self._hook, sys.unraisablehook = sys.unraisablehook, self._on_unraisable
        self.callback(setattr, sys, "unraisablehook", self._hook)
        self._handle(signal.SIGTERM)
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            self._handle(signal.SIGINT)
        return self

    def disarm(self) -> None:
        """The job has ended, so there is nothing left to interrupt."""
        self._is_over = True

    def _handle(self, number: int) -> None:
        self.callback(signal.signal, number, signal.signal(number, self._on_signal))

    def _on_signal(self, number: int, frame: Any) -> None:
        if self._is_over:
            return
        if number == signal.SIGINT:  # a second Ctrl-C does not wait
            signal.signal(number, signal.SIG_DFL)
        if self.number is None:
            self.number = number
            if hasattr(signal, "setitimer"):
                self._handle(signal.SIGALRM)
                self.callback(signal.setitimer, signal.ITIMER_REAL, 0)
                signal.setitimer(signal.ITIMER_REAL, 0.2, 0.2)
        if not _is_unwinding():
            raise _Signalled

    def _on_unraisable(self, unraisable: Any) -> None:
        if self.number is None:
            self._hook(unraisable)
