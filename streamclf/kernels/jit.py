"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba

from streamclf.kernels.cache import cached_jit


def if_supported(**options: bool) -> dict[str, bool]:
    """Those of some undocumented options that this Numba has. They only save time."""
    try:
        from numba.core.cpu import CPUTargetOptions
    except ImportError:
        return {}
    return {name: value for name, value in options.items() if hasattr(CPUTargetOptions, name)}


# Sums may be reordered, which lets them use vector registers. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
_COMMON = {"error_model": "numpy", "fastmath": _FAST_MATH, **if_supported(no_cfunc_wrapper=True)}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A loop called from Python. It allocates nothing, so it pays for no reference counts."""
    return cached_jit(function, nogil=True, **if_supported(_nrt=False), **_COMMON)


def step(function: Callable[..., Any]) -> Callable[..., Any]:
    """A named part of a kernel, inlined into it."""
    options = if_supported(no_cpython_wrapper=True, _nrt=False)
    compiled = numba.njit(forceinline=True, **options, **_COMMON)(function)
    # A counter that starts at 0 first has the type "the constant 0", for which Numba would compile
    # the step, and all that it calls, a second time.
    if resolve := getattr(compiled, "get_call_template", None):
        plain = numba.types.unliteral
        compiled.get_call_template = lambda types, named: resolve([*map(plain, types)], named)
    return compiled
