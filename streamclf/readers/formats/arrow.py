"""Arrow's IPC files and streams: Feather, and what Hugging Face's `save_to_disk` writes."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from streamclf.errors import DataError
from streamclf.readers.columns import Cells, flattened, is_text, refuse_spark_vectors
from streamclf.readers.formats.base import COLUMN_OPTIONS, Format, Part, find_columns
from streamclf.readers.sources import Source
from streamclf.readers.sources.foreign import refuse_foreign
from streamclf.readers.streams import Stream
from streamclf.wording import readable_size

_FILE_MAGIC = b"ARROW1"
_BATCH_IN_ROWS = 8  # the longest row is a fortieth of the budget, so this is a fifth of it


def column_names(schema: pa.Schema) -> list[str]:
    names = flattened(pa.Table.from_batches([], schema)).column_names
    return [name for name in names if not name.startswith("__index_level_")]


def stored_names(stream: Stream, schema: pa.Schema) -> dict[str, str]:
    """The file's name for each wanted column."""
    names = column_names(schema)
    refuse_spark_vectors(stream.request.features, set(names), stream.source.name)
    return {name: names[place] for name, place in find_columns(stream, names).items()}


def _place(source: Source, first_row: int, row: int) -> str:
    return f"{source.name}, row {first_row + row + 1}"


def _written_out(column: pa.Array) -> pa.Array:
    """Views and dictionaries share their texts, which hides their size from the budget."""
    if pa.types.is_dictionary(column.type):
        return _written_out(column.dictionary).take(column.indices)
    return column.cast(pa.large_string()) if column.type == pa.string_view() else column


def _written_size(column: pa.Array) -> int:
    if not pa.types.is_dictionary(column.type) or not is_text(column.type.value_type):
        return column.nbytes
    lengths = pc.binary_length(_written_out(column.dictionary))
    return pc.sum(lengths.take(column.indices)).as_py() or 0


def part_of(
    stream: Stream, table: pa.Table, names: dict[str, str], first_row: int, consumed: int
) -> Part:
    table = flattened(table)
    columns = {name: _written_out(table[stored].chunk(0)) for name, stored in names.items()}
    cells = Cells(columns, len(table), partial(_place, stream.source, first_row))
    size = sum(column.nbytes for column in columns.values())
    return Part(lambda: cells, max(size, stream.row_bytes * len(table)), consumed)


@contextmanager
def reading_as(title: str, stream: Stream) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, OSError) and error.strerror:  # of the disk or the network
            raise
        with Stream.of_head(stream.source, stream.options, stream.request) as again:
            refuse_foreign(b"" if stream.source.is_pipe else again.content.start, stream.source)
        raise DataError(f"{stream.source.name}: not readable as {title} ({error}).") from None


def _check_fits(size: int, stream: Stream) -> None:
    if size > _BATCH_IN_ROWS * stream.request.max_row_bytes:
        raise DataError(
            f"{stream.source.name}: Arrow reads a record batch whole, and one of"
            f" {readable_size(size)} is too large for this --memory. Raise it, or write the file"
            " as Parquet or in smaller batches."
        )


class _Bounded(io.RawIOBase):
    """Arrow asks for a whole record batch in one read, which is the time to refuse it."""

    def __init__(self, file: Any, stream: Stream) -> None:
        self._file, self._stream = file, stream

    def read(self, size: int | None = -1) -> bytes:
        _check_fits(size or 0, self._stream)
        return self._file.read(size)

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._file.seek(offset, whence)

    def readable(self) -> bool:
        return True


def _open(stream: Stream) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    if not stream.content.start.startswith(_FILE_MAGIC):
        reader = pa.ipc.open_stream(pa.PythonFile(_Bounded(stream.content.file, stream), "r"))
        return reader.schema, iter(reader)
    file = pa.ipc.open_file(pa.PythonFile(_Bounded(stream.content.seekable_file(), stream), "r"))
    return file.schema, map(file.get_batch, range(file.num_record_batches))


def _columns(stream: Stream) -> Sequence[str]:
    with reading_as("Arrow", stream):
        return column_names(_open(stream)[0])


def _read(stream: Stream) -> Iterator[Part]:
    with reading_as("Arrow", stream):
        schema, batches = _open(stream)
        names, row, unreported = stored_names(stream, schema), 0, stream.source.size or 0
        for batch in batches:
            _check_fits(batch.nbytes, stream)
            table = flattened(pa.Table.from_batches([batch])).select(list({*names.values()}))
            written = sum(_written_size(chunk) for column in table for chunk in column.chunks)
            size = max(written, stream.row_bytes * len(table), 1)
            step = max(len(table) * stream.request.block_bytes // size, 1)
            for start in range(0, len(table), step):
                rows = table.slice(start, step)
                consumed = min(batch.nbytes * len(rows) // len(table), unreported)
                yield part_of(stream, rows, names, row, consumed)
                row, unreported = row + len(rows), unreported - consumed


ARROW = Format(
    "arrow",
    "Arrow",
    read=_read,
    columns=_columns,
    suffixes=(".arrow", ".arrows", ".feather", ".ipc"),
    signature=rb"(?s)ARROW1\0\0|\xff\xff\xff\xff...\0.\0\0\0",
    options=COLUMN_OPTIONS,
)
