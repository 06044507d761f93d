"""Arrow's IPC files and streams: Feather, and what Hugging Face's `save_to_disk` writes."""

import io
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamclf import heap
from streamclf.arrays import Array, is_list, offsets_of, to_numpy
from streamclf.errors import DataError
from streamclf.readers.columns import Cells, flattened, refuse_spark_vectors
from streamclf.readers.copies.originals import Layout
from streamclf.readers.copies.tables import (
    TableOriginals,
    described,
    named_range,
    with_stored_index,
)
from streamclf.readers.formats.base import COLUMN_OPTIONS, Format, Part, find_columns
from streamclf.readers.formats.shelf import Shelf
from streamclf.readers.labels import without_unlabelled
from streamclf.readers.sources import Source
from streamclf.readers.sources.foreign import refuse_foreign
from streamclf.readers.streams import Stream
from streamclf.readers.tables.periods import with_periods_as_dates
from streamclf.wording import readable_size

_FILE_MAGIC = b"ARROW1"
_FRAME_STARTS = {"lz4": 0x184D2204, "zstd": 0xFD2FB528}
_BATCH_IN_ROWS = 8  # the longest row is a fortieth of the budget, so this is a fifth of it
_large_batch = threading.RLock()  # a process has room for one, however many files it reads


def column_names(schema: pa.Schema) -> list[str]:
    names = flattened(pa.Table.from_batches([], schema)).column_names
    return [name for name in names if not name.startswith("__index_level_")]


def stored_names(stream: Stream, schema: pa.Schema) -> dict[str, str]:
    """The file's name for each wanted column."""
    names = column_names(schema)
    refuse_spark_vectors(stream.request.features, set(names), stream.source.name)
    return {name: names[place] for name, place in find_columns(stream, names).items()}


def flat(table: pa.Table) -> pa.Table:
    return flattened(with_periods_as_dates(without_unlabelled(table)))


def as_table(batch: pa.RecordBatch) -> pa.Table:
    return pa.Table.from_batches([batch])


def table_layout(stream: Stream, name: str, schema: pa.Schema, **settings: Any) -> Layout:
    columns = described(schema)
    packing = "+".join(stream.content.layers)
    return Layout(
        name, None, columns, packing=packing, settings=settings, source=stream.source.name
    )


def no_rows(layout: Layout, schema: pa.Schema) -> TableOriginals:
    return TableOriginals(layout, pa.Table.from_batches([], schema), np.empty(0, int))


def _place(source: Source, first_row: int, row: int) -> str:
    return f"{source.name}, row {first_row + row + 1}"


def _written_out(column: pa.Array) -> pa.Array:
    """Views and dictionaries share their texts, which hides their size from the budget."""
    if pa.types.is_dictionary(column.type):
        return _written_out(column.dictionary).take(column.indices)
    return column.cast(pa.large_string()) if column.type == pa.string_view() else column


def written_sizes(column: pa.Array) -> Array | int:
    """The bytes of each value once nothing is shared; one number if they are all alike."""
    kind = column.type
    if not len(column) or pa.types.is_primitive(kind):
        return kind.bit_width // 8 if len(column) and kind != pa.null() else 0
    if pa.types.is_dictionary(kind):
        sizes = written_sizes(column.dictionary)
        return sizes if isinstance(sizes, int) else sizes[_numbers(column.indices)]
    if kind in (pa.string_view(), pa.binary_view()):  # each view starts with its length
        views = np.frombuffer(column.buffers()[1], np.int32, 4 * len(column), 16 * column.offset)
        return views[::4] * to_numpy(column.is_valid())
    if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return _numbers(pc.binary_length(column))
    if is_list(kind):
        lengths, sizes = _numbers(pc.list_value_length(column)), written_sizes(column.flatten())
        if isinstance(sizes, int):
            return lengths * sizes
        return np.diff(offsets_of(sizes)[offsets_of(lengths)])
    return column.get_total_buffer_size() // len(column)


def _numbers(column: pa.Array) -> Array:
    """With 0 for null."""
    numbers = np.zeros(len(column), np.int64)
    numbers[to_numpy(column.is_valid())] = to_numpy(column.drop_null())
    return numbers


def parts_of(
    stream: Stream,
    table: pa.Table,
    names: dict[str, str],
    first_row: int,
    consumed: int,
    layout: Layout | None = None,
) -> Iterator[Part]:
    """The rows of a table of one chunk, cut into blocks before anything is written out.

    With a `layout`, the table is as the file has it, and is handed on for copies. Else it is flat.
    """
    if not len(table):
        return
    whole, table = table, flat(table) if layout else table
    columns = {name: table[stored].chunk(0) for name, stored in names.items()}
    held = [column.chunk(0) for column in table.columns] if layout else columns.values()
    sizes = np.broadcast_to(sum(map(written_sizes, held)), len(table))
    offsets = offsets_of(np.maximum(sizes, stream.row_bytes))
    cuts = np.flatnonzero(np.diff(offsets[:-1] // stream.request.block_bytes, prepend=-1)).tolist()
    for start, stop in pairwise([*cuts, len(table)]):
        own = columns if len(cuts) == 1 else {n: c[start:stop] for n, c in columns.items()}
        place = partial(_place, stream.source, first_row + start)
        share = consumed * stop // len(table) - consumed * start // len(table)
        size = int(offsets[stop] - offsets[start])
        originals = layout and TableOriginals(layout, whole[start:stop], sizes[start:stop])
        yield Part(partial(_cells, own, stop - start, place, originals), size, share)


def _cells(
    columns: dict[str, pa.Array], rows: int, place: Callable[[int], str], originals: Any
) -> Cells:
    written = {name: _written_out(column) for name, column in columns.items()}
    return Cells(written, rows, place, originals=originals)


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


def _unpacked_size(body: bytes) -> int:
    """Of a record batch. If it is compressed, each buffer is its length and then a frame."""
    words = np.frombuffer(body, "<i8", len(body) // 8)
    if len(words) and body.startswith(b"\xff" * 4) and words[0] > 0:  # its header comes first
        words = words[1 + (words[0] >> 32) // 8 :]
    frame_starts = list(_FRAME_STARTS.values())
    if len(words) < 2 or not (words[0] == -1 or int(words[1]) & 0xFFFFFFFF in frame_starts):
        return len(body)
    lengths = words[:-1][np.isin(words.view("<u4")[2::2], frame_starts)]
    return int(lengths[(lengths > 0) & (lengths < len(body) << 16)].sum())


class _Bounded(io.RawIOBase):
    """Arrow asks for a whole record batch in one read: the time to refuse it, or wait for room."""

    def __init__(self, file: Any, stream: Stream, room: ExitStack | None) -> None:
        self._file, self._stream, self._room = file, stream, room

    def _admit(self, size: int) -> None:
        _check_fits(size, self._stream)
        if self._room and size > self._stream.request.max_row_bytes:
            self._room.enter_context(_large_batch)

    def read(self, size: int | None = -1) -> bytes:
        self._admit(size or 0)
        data = self._file.read(size)
        self._admit(_unpacked_size(data))
        return data

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._file.seek(offset, whence)

    def readable(self) -> bool:
        return True


def _open(
    stream: Stream, room: ExitStack | None = None
) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """The room for a large batch is taken as it is read, and is free once `room` is closed."""
    is_file = stream.content.start.startswith(_FILE_MAGIC)
    stored = stream.content.seekable_file() if is_file else stream.content.file
    bounded = pa.PythonFile(_Bounded(stored, stream, room), "r")
    if not is_file:
        reader = pa.ipc.open_stream(bounded)
        return reader.schema, iter(reader)
    file = pa.ipc.open_file(bounded)
    return file.schema, map(file.get_batch, range(file.num_record_batches))


def _columns(stream: Stream) -> Sequence[str]:
    with reading_as("Arrow", stream):
        return column_names(_open(stream)[0])


def _contents(cells: Cells) -> pa.Table:
    return cells.originals.table if cells.originals else pa.table(cells.columns)


def _layout(stream: Stream, schema: pa.Schema) -> Layout:
    """Arrow does not say how a file's buffers are compressed, but their first bytes do."""
    start = stream.content.start
    frames = np.frombuffer(start, "<u4", len(start) // 8 * 2)[::2]
    codecs = (name for name, magic in _FRAME_STARTS.items() if magic in frames)
    is_file = start.startswith(_FILE_MAGIC)
    return table_layout(stream, "arrow", schema, compression=next(codecs, None), is_file=is_file)


def _rows_to_index(stream: Stream, schema: pa.Schema) -> int | None:
    """Arrow does not state how many rows a file has, so they are counted where it matters."""
    if stream.source.is_pipe or named_range(schema) is None:
        return None
    with Stream.of_head(stream.source, stream.options, stream.request) as again:
        return sum(map(len, _open(again)[1]))


def copied_schema(schema: pa.Schema, rows: int | None) -> pa.Schema:
    return with_stored_index(pa.Table.from_batches([], schema), 0, rows).schema


def _without_rows(stream: Stream) -> TableOriginals:
    with reading_as("Arrow", stream):
        schema = _open(stream)[0]
        schema = copied_schema(schema, _rows_to_index(stream, schema))
        return no_rows(_layout(stream, schema), schema)


def _tables(
    stream: Stream,
    batches: Iterator[pa.RecordBatch],
    names: dict[str, str],
    room: ExitStack,
    layout: Layout | None,
) -> Iterator[tuple[pa.Table, int]]:
    """The wanted columns, and the bytes that they stand for. A large batch waits on disk."""
    for batch in batches:
        _check_fits(size := batch.get_total_buffer_size(), stream)
        table = as_table(batch) if layout else flat(as_table(batch)).select([*{*names.values()}])
        del batch
        if size <= stream.request.max_row_bytes or not table.num_columns:
            room.close()
            yield table, size
            continue
        with Shelf() as shelf:
            own = {} if layout else {name: name for name in table.column_names}
            parts = parts_of(stream, table, own, 0, size, layout)
            shelved = [(shelf.put(_contents(part.parse())), part.consumed) for part in parts]
            del table
            heap.trim_arrow()
            room.close()
            yield from ((get(), consumed) for get, consumed in shelved)


def _read(stream: Stream) -> Iterator[Part]:
    with reading_as("Arrow", stream), ExitStack() as room:
        schema, batches = _open(stream, room)
        names, row, unreported = stored_names(stream, schema), 0, stream.source.size or 0
        rows = _rows_to_index(stream, schema) if stream.request.copies else None
        layout = _layout(stream, copied_schema(schema, rows)) if stream.request.copies else None
        for table, size in _tables(stream, batches, names, room, layout):
            consumed = min(size, unreported)
            table = with_stored_index(table, row, rows) if layout else table
            yield from parts_of(stream, table, names, row, consumed, layout)
            row, unreported = row + len(table), unreported - consumed


ARROW = Format(
    "arrow",
    "Arrow",
    read=_read,
    columns=_columns,
    without_rows=_without_rows,
    suffixes=(".arrow", ".arrows", ".feather", ".ipc"),
    signature=rb"(?s)ARROW1\0\0|\xff\xff\xff\xff...\0.\0\0\0",
    options=COLUMN_OPTIONS,
)
