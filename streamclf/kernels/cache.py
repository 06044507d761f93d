"""Keeps compiled kernels on disk.

Numba's own cache misses edits to a callee in another file, lets concurrent writers claim the same
file, and fails where it cannot write. Here each entry is one file, named after all that it depends
on and written atomically. That takes private parts of Numba, so Numba's cache is the fallback for a
release in which they differ, and a kernel that cannot be loaded or saved is simply compiled.
"""

import hashlib
import inspect
import logging
import os
import pickle
import re
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba

log = logging.getLogger(__name__)

_NEWEST_TESTED = (0, 68)  # of Numba
_KEPT_UNUSED = 30 * 24 * 3600  # seconds
_OUR_FILE = re.compile(r"streamclf\.[\w.]+-([0-9a-f]{24}|\w+\.draft)")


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
    for source in [*sorted(here.rglob("*.py")), here.parent / "arrays.py"]:
        digest.update(source.read_bytes())
    return digest.hexdigest()


@cache
def _announce_compiling() -> None:
    log.info("Compiling kernels for this machine; later runs reuse them.")


@cache
def _warn_of_no_cache(cause: str) -> None:
    log.warning("Numba %s cannot keep compiled kernels: %s", numba.__version__, cause)


@cache
def _prune(folder: Path) -> None:
    """Goes by age and not by build, since other installations may be using the same folder."""
    for path in folder.iterdir():
        with suppress(OSError):
            if _OUR_FILE.fullmatch(path.name) and time.time() - path.stat().st_mtime > _KEPT_UNUSED:
                path.unlink()


def _write(path: Path, content: bytes) -> None:
    handle, draft = tempfile.mkstemp(".draft", "streamclf.kernel-", path.parent)
    try:
        with open(handle, "wb") as file:
            file.write(content)
        os.chmod(draft, 0o644)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


class _KernelCache:
    """Stands in for the do-nothing cache of a Numba function. Raises if Numba has changed."""

    def __init__(self, function: Callable[..., Any], replaced: Any) -> None:
        from numba.core import compiler, serialize
        from numba.core.runtime import rtsys

        _check_parameters(type(replaced))
        self._replaced = replaced
        self._name = f"{function.__module__}.{function.__qualname__}"
        self._start_runtime, self._dumps = rtsys.initialize, serialize.dumps
        self._reduce = compiler.CompileResult._reduce
        self._rebuild = compiler.CompileResult._rebuild

    def __getattr__(self, name: str) -> Any:
        return getattr(self._replaced, name)

    def _entry(self, signature: Any, codegen: Any) -> str:
        key = f"{_build()} {signature} {codegen.magic_tuple()}"
        return f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}"

    def _load(self, folder: Path, signature: Any, context: Any) -> Any:
        path = folder / self._entry(signature, context.codegen())
        parts = pickle.loads(path.read_bytes())
        with suppress(OSError):
            os.utime(path)  # in use, so not to be pruned
        # Finished code needs only the runtime; loading the compiler too costs 0.2 s. But a symbol
        # that is missing aborts the process, so an untested Numba gets all that it would load.
        self._start_runtime(context)
        if numba.version_info.short > _NEWEST_TESTED:
            context.refresh()
        return self._rebuild(context, *parts)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        for folder in _folders():
            try:
                return self._load(folder, sig, target_context)
            except Exception as error:  # absent, damaged, or not as this Numba expects
                log.debug("Did not load %s: %r", self._name, error)
        _announce_compiling()
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        try:
            # Such code holds addresses in this process, as of a large global array.
            if cres.library.has_dynamic_globals or cres.lifted:
                return
            entry, content = self._entry(sig, cres.codegen), self._dumps(self._reduce(cres))
        except Exception as error:
            _warn_of_no_cache(repr(error))
            return
        for folder in _folders()[-1:]:
            with suppress(OSError):
                _write(folder / entry, content)
                _prune(folder)


@cache
def _check_parameters(kind: type) -> None:
    for name in ("load_overload", "save_overload"):
        theirs, ours = (inspect.signature(getattr(each, name)) for each in (kind, _KernelCache))
        if list(theirs.parameters) != list(ours.parameters):
            raise TypeError(f"{name} takes {theirs}")


def cached_jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`numba.njit` with our cache, or else with Numba's, or else with none."""
    compiled = numba.njit(**options)(function)
    try:
        compiled._cache = _KernelCache(function, compiled._cache)
        return compiled
    except Exception as error:
        log.debug("Using Numba's own cache: %r", error)
    # Numba names its files after the function, so this makes it notice an edit to any callee.
    function.__qualname__ += f"_{_build()[:16]}"
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError, OSError:
        _warn_of_no_cache("set NUMBA_CACHE_DIR to a folder that can be written to.")
        return compiled
