"""Keeps BLAS from starting threads of its own."""

import threading

lazy from threadpoolctl import threadpool_limits


class _BlasLimit:
    """While any job runs, BLAS stays on the calling thread: the cores are busy already."""

    def __init__(self) -> None:
        self._jobs, self._lock = 0, threading.Lock()

    def __enter__(self) -> None:
        import scipy.linalg.cython_blas  # noqa: F401  # Numba's BLAS must be loaded to be limited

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
