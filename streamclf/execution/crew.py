"""The threads of one process, and the turns they take at its memory."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Crew:
    """Sent to a cluster's worker, a crew becomes that worker's own."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.cancelled = threading.Event()
        self._taken, self._changed = 0.0, threading.Condition()

    def __reduce__(self) -> tuple[Any, ...]:
        return _worker_crew, ()

    @contextmanager
    def turn(self, share: float = 0.0) -> Iterator[None]:
        """Wait for a core and for a share of the memory. What needs it all runs alone."""
        share = min(max(share, 1 / self.threads), 1)
        with self._changed:
            self._changed.wait_for(lambda: self._taken + share < 1 + 1e-9)
            self._taken += share
        try:
            self.check()
            yield
        finally:
            with self._changed:
                self._taken -= share
                self._changed.notify_all()

    def check(self) -> None:
        if self.cancelled.is_set():
            raise CancelledError


@cache
def _worker_crew() -> Crew:
    from distributed import Worker

    return Crew(max((worker.state.nthreads for worker in Worker._instances), default=1))


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """`map` on threads, a bounded distance ahead. One more thread draws the items, so a result is
    handed on even while the next item is still awaited.
    """
    if threads == 1:
        yield from map(function, items)
        return
    pending: queue.SimpleQueue[Future[Result] | BaseException | None] = queue.SimpleQueue()
    room, pool = threading.Semaphore(threads + 1), ThreadPoolExecutor(threads)

    def feed() -> None:
        try:
            for item in items:
                pending.put(pool.submit(function, item))  # raises once the pool is shut
                room.acquire()
            pending.put(None)
        except BaseException as error:
            pending.put(error)

    threading.Thread(target=feed, daemon=True).start()
    try:
        while (entry := pending.get()) is not None:
            if isinstance(entry, BaseException):
                raise entry
            yield entry.result()
            room.release()
    finally:
        pool.shutdown(cancel_futures=True)
        room.release()


class _BlasLimit:
    """While any job runs, BLAS stays on the calling thread: the cores are busy already."""

    def __init__(self) -> None:
        self._jobs, self._lock = 0, threading.Lock()

    def __enter__(self) -> None:
        import scipy.linalg.cython_blas  # noqa: F401  # Numba's BLAS must be loaded to be limited
        from threadpoolctl import threadpool_limits

        with self._lock:
            if not self._jobs:
                self._limits = threadpool_limits(1, "blas")
            self._jobs += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._jobs -= 1
            if not self._jobs:
                self._limits.restore_original_limits()


one_blas_thread = _BlasLimit()
