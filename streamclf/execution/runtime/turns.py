"""The turns that the threads of one process take at its cores and memory."""

import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import cache

lazy from distributed import get_worker

from streamclf import heap


class _Room:
    """Something of which threads take parts, and wait while too little is left."""

    def __init__(self) -> None:
        self._taken, self._changed = 0.0, threading.Condition()

    @contextmanager
    def take(self, part: float) -> Iterator[None]:
        part = min(part, 1)
        with self._changed:
            self._changed.wait_for(lambda: self._taken + part < 1 + 1e-9)
            self._taken += part
        try:
            yield
        finally:
            with self._changed:
                self._taken -= part
                self._changed.notify_all()


class Turns:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._working, self._reading = _Room(), _Room()
        self._is_cancelled = False

    @contextmanager
    def take(self, load: float) -> Iterator[None]:
        """Wait for a core, and for the `load`'s part of the memory. A load of 1 runs alone."""
        with self._working.take(max(load, 1 / self.threads)):
            self.check()
            yield
            heap.trim_if_high()

    @contextmanager
    def read(self, load: float) -> Iterator[None]:
        """Wait to read blocks whose work will take this `load`.

        A block's own load is known only once it is read. Without this wait, every thread would
        hold a block and an open file while it waited for its turn.
        """
        with self._reading.take(load):
            self.check()
            yield
            if load * self.threads > 1:  # the next to read will be another thread
                heap.trim_arrow()

    def cancel(self) -> None:
        self._is_cancelled = True

    def check(self) -> None:
        if self._is_cancelled:
            raise CancelledError


@cache
def _turns_of(worker: str, threads: int) -> Turns:
    return Turns(threads)


def worker_turns() -> Turns:
    """Those of the Dask worker that runs the calling task, which all its jobs share."""
    worker = get_worker()
    return _turns_of(worker.address, worker.state.nthreads)
