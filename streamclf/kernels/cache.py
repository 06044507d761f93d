"""Keeps compiled kernels on disk.

Numba's own cache misses edits to a callee in another file, lets concurrent writers claim the same
file, and fails where it cannot write. Here each entry is one file, named after all that it depends
on and written atomically.
"""

import hashlib
import logging
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

log = logging.getLogger(__name__)


def _is_trusted(folder: Path) -> bool:
    """Entries are machine code, so no other user may be able to plant one."""
    if not hasattr(os, "geteuid"):
        return True
    status = folder.stat()
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & 0o022


@cache
def _folders() -> list[Path]:
    """Where entries may be, best first."""
    user = os.geteuid() if hasattr(os, "geteuid") else "cache"
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    candidates = [
        Path(os.environ.get("STREAMCLF_CACHE_DIR") or Path(home, "streamclf")),
        Path(tempfile.gettempdir(), f"streamclf-{user}"),
    ]
    usable = []
    for folder in candidates:
        with suppress(OSError):
            # A home folder that does not exist is not ours to make.
            if folder.is_absolute() and folder.parent.parent.exists():
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if _is_trusted(folder):
                usable.append(folder)
                if os.access(folder, os.W_OK):
                    break
    return usable


@cache
def _build() -> str:
    digest = hashlib.sha256(f"{sys.version} {numba.__version__}".encode())
    digest.update(f"{numba.config.BOUNDSCHECK}".encode())
    here = Path(__file__).parent
    for source in [*sorted(here.glob("*.py")), here.parent / "arrays.py"]:
        digest.update(source.read_bytes())
    return digest.hexdigest()


@cache
def _announce_compiling() -> None:
    log.info("Compiling kernels for this machine; later runs reuse them.")


class KernelCache(caching.NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"

    def _entry(self, signature: Any, codegen: Any) -> str:
        key = f"{_build()} {signature} {codegen.magic_tuple()}"
        return f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Finished code needs only the runtime; loading the compiler too would cost 0.2 s.
        rtsys.initialize(context)
        for folder in _folders():
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                entry = (folder / self._entry(signature, context.codegen())).read_bytes()
                return compiler.CompileResult._rebuild(context, *pickle.loads(entry))
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        for folder in _folders()[-1:]:
            with suppress(OSError):
                with tempfile.NamedTemporaryFile(dir=folder, delete=False) as draft:
                    draft.write(serialize.dumps(result._reduce()))
                os.chmod(draft.name, 0o644)
                os.replace(draft.name, folder / self._entry(signature, result.codegen))
