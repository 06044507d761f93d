"""Tunes glibc's allocator. With any other C library, that does nothing.

Each block of rows needs much the same arrays as the last. If the allocator keeps freed memory
instead of returning it to the system, the next block's arrays cost no page faults.
"""

import ctypes
import os
from contextlib import suppress
from typing import NamedTuple

import psutil
lazy import pyarrow


class _Setting(NamedTuple):
    parameter: int  # of mallopt, from malloc.h
    variable: str  # of the environment, from which glibc takes the first value
    raised: int  # bytes


_SETTINGS = [
    # Arrays below this size come from the heap, and not from a mapping that ends when they do.
    _Setting(-3, "MALLOC_MMAP_THRESHOLD_", 32 << 20),
    # The heap shrinks only when this much at its end is free.
    _Setting(-1, "MALLOC_TRIM_THRESHOLD_", 256 << 20),
    # It then keeps this much. With less, a thread's extra heaps are unmapped once they are empty.
    _Setting(-2, "MALLOC_TOP_PAD_", 64 << 20),
]
_DEFAULT = 128 << 10  # glibc's, for all three
_ARENA_MAX = -8
_MOST_KEPT = max(setting.raised for setting in _SETTINGS)  # by one heap
_ceiling: int | None = None  # of the process's memory, above which it keeps nothing


def _call(function: str, *arguments: int) -> None:
    # musl answers to glibc's file name, but lacks these functions.
    with suppress(OSError, AttributeError):
        getattr(ctypes.CDLL("libc.so.6"), function)(*arguments)


def share_one_heap() -> None:
    """Make threads that start later use one heap, so that each can reuse what another freed."""
    _call("mallopt", _ARENA_MAX, 1)


def keep_freed_memory(most: int = _MOST_KEPT, ceiling: int | None = None) -> None:
    """Keep freed memory for reuse: `most` bytes in each heap, and see `trim_if_high`."""
    global _ceiling
    _ceiling = ceiling
    for setting in _SETTINGS:
        scaled = setting.raised * min(most, _MOST_KEPT) // _MOST_KEPT
        _call("mallopt", setting.parameter, max(scaled, _DEFAULT))


def trim_arrow() -> None:
    """Arrow has an allocator of its own, which keeps tens of megabytes for each thread."""
    pyarrow.default_memory_pool().release_unused()


def trim() -> None:
    trim_arrow()
    _call("malloc_trim", 0)


def trim_if_high() -> None:
    """Each thread's heap stays as large as it ever was, if one small object lies at its end."""
    if _ceiling and psutil.Process().memory_info().rss > _ceiling:
        trim()


def return_freed_memory() -> None:
    """Undo `keep_freed_memory`, and give the memory that it kept back to the system.

    glibc cannot report its settings, so they go back to the environment's values or the defaults.
    Nor can it resume adapting its thresholds, which Dask's workers have turned off in any case.
    """
    global _ceiling
    _ceiling = None
    for setting in _SETTINGS:
        value = os.environ.get(setting.variable, "")
        _call("mallopt", setting.parameter, int(value) if value.isdecimal() else _DEFAULT)
    trim()
