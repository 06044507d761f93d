"""Each block needs much the same arrays as the last. They cost no page faults if glibc's allocator
does not hurry to return them to the system. Elsewhere than on glibc, this does nothing.
"""

import ctypes
import os
from contextlib import suppress

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -2, -3, -8  # mallopt's parameters
_USUAL = 128 << 10


def _call(function: str, *arguments: int) -> None:
    with suppress(OSError):
        getattr(ctypes.CDLL("libc.so.6"), function)(*arguments)


def share_one_heap() -> None:
    """Among threads that are yet to start."""
    _call("mallopt", _ARENA_MAX, 1)


def keep_freed_memory() -> None:
    _call("mallopt", _MMAP_THRESHOLD, 32 << 20)
    _call("mallopt", _TRIM_THRESHOLD, 256 << 20)
    _call("mallopt", _TOP_PAD, 64 << 20)  # or a thread's own heaps would go as soon as they empty


def return_freed_memory() -> None:
    """Now, and from now on."""
    _call("mallopt", _TRIM_THRESHOLD, int(os.environ.get("MALLOC_TRIM_THRESHOLD_", _USUAL)))
    _call("mallopt", _TOP_PAD, _USUAL)
    _call("malloc_trim", 0)
