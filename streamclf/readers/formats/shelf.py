"""Arrow tables that wait in a temporary file, because memory has no room for them all."""

import io
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import pyarrow as pa

from streamclf.readers.copies.tables import as_stream


class Shelf(ExitStack):
    """A context, for one thread."""

    def __init__(self) -> None:
        super().__init__()
        self._file = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115

    def put(self, table: pa.Table) -> Callable[[], pa.Table]:
        """Returns the function that reads it back."""
        start = self._file.seek(0, io.SEEK_END)
        return partial(self._get, start, self._file.write(as_stream(table)))

    def _get(self, start: int, size: int) -> pa.Table:
        self._file.seek(start)
        return pa.ipc.open_stream(self._file.read(size)).read_all()
