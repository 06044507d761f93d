"""Lets the processes that have loaded one model keep one copy of its arrays in memory.

Mapping the model's own file would share less, since the look-up table is not in it, and a `cp` over
that file would crash them all. So they map a copy in the temporary folder, which never changes, and
which the last of them removes.
"""

import logging
import mmap
import os
import pickle
import sys
import tempfile
import weakref
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from streamclf.arrays import CACHE_LINE, Array, offsets_of

if sys.platform != "win32":
    import fcntl

log = logging.getLogger(__name__)

_SMALLEST_ARRAY, _SMALLEST_TOTAL = 1 << 16, 1 << 23  # bytes; less is not worth a file
_SAMPLED_EVERY = 4099  # bytes, to name a copy. A prime, so that it meets all bytes of a number
_PIECE = 1 << 20


def _folder() -> Path:
    """Kernels check no bounds, so no other user may be able to change what they read."""
    folder = Path(tempfile.gettempdir(), f"streamclf-models-{os.geteuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.geteuid() or status.st_mode & 0o077:
        raise PermissionError(f"{folder} is not this user's alone")
    return folder


def _remove_unused(folder: Path) -> None:
    """A copy's users each hold a shared lock on it, until they end or are killed."""
    for path in folder.glob("*"):
        with suppress(OSError), open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.unlink()


def _release(lock: Any, folder: Path) -> None:
    lock.close()
    _remove_unused(folder)


def _locked(path: Path, arrays: Sequence[Array], starts: Array) -> Any:
    """The copy, opened and locked. It is written unless another process has done that."""
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft:
        fcntl.flock(draft, fcntl.LOCK_SH)
        if not path.exists():
            for array, start in zip(arrays, starts, strict=False):
                draft.seek(start)
                for at in range(0, len(array), _PIECE):
                    draft.write(array[at : at + _PIECE].data)
            draft.flush()
            with suppress(FileExistsError):
                os.link(draft.name, path)
        lock = open(path, "rb")  # noqa: SIM115
        fcntl.flock(lock, fcntl.LOCK_SH)
    return lock


def _are_equal(one: Array, other: Array) -> bool:
    pieces = (slice(at, at + _PIECE) for at in range(0, len(one), _PIECE))
    return all(np.array_equal(one[piece], other[piece]) for piece in pieces)


def _mapped(arrays: Sequence[Array]) -> list[Array]:
    """Of bytes. Comparing them also brings every page in, so no prediction waits for one."""
    folder, starts = _folder(), offsets_of([-(-len(a) // CACHE_LINE) * CACHE_LINE for a in arrays])
    sample = zlib.crc32(np.concatenate([array[::_SAMPLED_EVERY] for array in arrays]).data)
    lock = _locked(path := folder / f"{starts[-1]}-{sample:08x}", arrays, starts)
    with open(path, "rb") as file:
        # Copy on write, since kernels would be compiled anew for arrays that are read-only.
        pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    weakref.finalize(pages, _release, lock, folder)
    _remove_unused(folder)
    whole = np.frombuffer(pages, np.uint8)
    views = [whole[start : start + len(own)] for own, start in zip(arrays, starts, strict=False)]
    if not all(map(_are_equal, arrays, views, strict=False)):
        raise OSError(f"{path} holds another model")
    return views


def shared[Value](value: Value) -> Value:
    """An equal value whose large arrays are shared; or if that cannot be, the value itself."""
    if sys.platform == "win32" or os.environ.get("STREAMCLF_SHARE_MODELS") == "0":
        return value
    arrays: list[Array] = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _SMALLEST_ARRAY:
            return True
        arrays.append(np.frombuffer(buffer.raw(), np.uint8))
        return False

    # Pickling finds the arrays, wherever they are. Only they are stored, and never the pickle.
    outline = pickle.dumps(value, 5, buffer_callback=stays_inside)
    if sum(map(len, arrays)) < _SMALLEST_TOTAL:
        return value
    try:
        return pickle.loads(outline, buffers=_mapped(arrays))
    except (OSError, ValueError) as error:  # the latter for an empty file
        log.info("This process keeps its own copy of the model: %s.", error)
        return value
