"""Settings for the whole process, which the command line may choose and a library may not."""

import gc
import os

from streamclf import heap

# Jobs fill the cores with their own threads, so BLAS need start none. Only large tables gain from
# huge pages, and they ask for them.
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "NUMPY_MADVISE_HUGEPAGE": "0",
}


def prepare_process() -> None:
    """Before NumPy is imported."""
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    heap.share_one_heap()
    heap.keep_freed_memory()
    gc.set_threshold(1_000_000)  # importing makes many objects and no garbage
