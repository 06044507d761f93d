"""Tunes glibc's allocator. With any other C library, these functions do nothing.

Each block of rows needs much the same arrays as the last. If the allocator keeps freed memory
instead of returning it to the system, the next block's arrays cost no page faults.
"""

import ctypes
import os
from contextlib import suppress
from typing import NamedTuple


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


def _call(function: str, *arguments: int) -> None:
    # musl answers to glibc's file name, but lacks these functions.
    with suppress(OSError, AttributeError):
        getattr(ctypes.CDLL("libc.so.6"), function)(*arguments)


def share_one_heap() -> None:
    """Make threads that start later use one heap, so that each can reuse what another freed."""
    _call("mallopt", _ARENA_MAX, 1)


def keep_freed_memory() -> None:
    """Keep freed memory in the process, for reuse."""
    for setting in _SETTINGS:
        _call("mallopt", setting.parameter, setting.raised)


def return_freed_memory() -> None:
    """Undo `keep_freed_memory`, and give the memory that it kept back to the system.

    glibc cannot report its settings, so they go back to the environment's values or the defaults.
    Nor can it resume adapting its thresholds, which Dask's workers have turned off in any case.
    """
    for setting in _SETTINGS:
        value = os.environ.get(setting.variable, "")
        _call("mallopt", setting.parameter, int(value) if value.isdecimal() else _DEFAULT)
    _call("malloc_trim", 0)
