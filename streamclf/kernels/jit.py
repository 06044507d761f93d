"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba

from streamclf.kernels.cache import KernelCache

# Sums may be reordered, which lets them use vector registers. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
_COMMON = {"error_model": "numpy", "fastmath": _FAST_MATH, "no_cfunc_wrapper": True}


def _entry_point(function: Callable[..., Any], *, runtime: bool) -> Callable[..., Any]:
    compiled = numba.njit(nogil=True, _nrt=runtime, **_COMMON)(function)
    compiled._cache = KernelCache(function)
    return compiled


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A loop called from Python. It allocates nothing, so it pays for no reference counts."""
    return _entry_point(function, runtime=False)


def blas_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel that calls `np.dot`, which needs Numba's memory runtime."""
    return _entry_point(function, runtime=True)


def step(function: Callable[..., Any]) -> Callable[..., Any]:
    """A named part of a kernel, inlined into it."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_COMMON)(function)
