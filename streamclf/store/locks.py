"""Tells what a running process is using from what a dead one left behind."""

import errno
import os
import socket
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import locket
import psutil

_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.EINVAL)


def _signature(pid: int) -> str:
    """Of a running process. Its number alone may be used again."""
    process = psutil.Process(pid)
    is_dead = process.status() == psutil.STATUS_ZOMBIE
    return "" if is_dead else f"{pid} {process.create_time():.0f} {socket.gethostname()}"


class Lock:
    """Held until it is released or its process ends. It is pickled as one that is not held."""

    def __init__(self, path: str) -> None:
        self.path, self._held = path, ExitStack()

    def __reduce__(self) -> tuple[Any, ...]:
        return Lock, (self.path,)

    def acquire(self) -> bool:
        """False if it is held already."""
        try:
            self._held.enter_context(locket.lock_file(self.path, timeout=0))
        except locket.LockError:
            return False
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
            return self._sign()
        return True

    def _sign(self) -> bool:
        """Lustre and NFS may have no locks. A note of the owner then serves within one host."""
        note = Path(self.path + ".owner")
        with suppress(FileNotFoundError, ValueError, psutil.Error):
            if (owner := note.read_text()) == _signature(int(owner.partition(" ")[0])):
                return False
        note.write_text(_signature(os.getpid()))
        self._held.callback(note.unlink, missing_ok=True)
        return True

    def release(self) -> None:
        self._held.close()

    def remove(self) -> None:
        self.release()
        with suppress(OSError):
            os.remove(self.path)
