"""Settings for the whole process, which the command line may choose and a library may not."""

import ctypes
import gc
import os
from contextlib import suppress

# Jobs fill the cores with their own threads, so BLAS need start none. Only large tables gain from
# huge pages, and they ask for them.
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "NUMPY_MADVISE_HUGEPAGE": "0",
}
# Each block needs much the same arrays as the last. From one heap, which does not hurry to return
# them to the system, they cost no page faults.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_GLIBC_MALLOC = {_M_TRIM_THRESHOLD: 256 << 20, _M_MMAP_THRESHOLD: 32 << 20, _M_ARENA_MAX: 1}


def prepare_process() -> None:
    """Before NumPy is imported."""
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    with suppress(OSError):
        for setting in _GLIBC_MALLOC.items():
            ctypes.CDLL("libc.so.6").mallopt(*setting)
    gc.set_threshold(1_000_000)  # importing makes many objects and no garbage
