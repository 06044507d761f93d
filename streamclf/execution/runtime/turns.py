"""The turns that the threads of one process take at its cores and memory."""

import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import cache


class Turns:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._taken, self._changed = 0.0, threading.Condition()
        self._is_cancelled = False

    @contextmanager
    def take(self, load: float) -> Iterator[None]:
        """Wait for a core, and for the `load`'s part of the memory. A load of 1 runs alone."""
        load = min(max(load, 1 / self.threads), 1)
        with self._changed:
            self._changed.wait_for(lambda: self._taken + load < 1 + 1e-9)
            self._taken += load
        try:
            self.check()
            yield
        finally:
            with self._changed:
                self._taken -= load
                self._changed.notify_all()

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
    from distributed import get_worker

    worker = get_worker()
    return _turns_of(worker.address, worker.state.nthreads)
