"""Parquet, streamed in bounded pieces however large its row groups are."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
lazy import pyarrow.parquet as pq
lazy from pyarrow.parquet import ParquetSchema

from streamclf.arrays import is_list, offsets_of
from streamclf.errors import DataError
from streamclf.readers.copies.originals import Layout, Originals
from streamclf.readers.copies.tables import with_stored_index
from streamclf.readers.formats.arrow import (
    as_table,
    column_names,
    copied_schema,
    flat,
    no_rows,
    parts_of,
    reading_as,
    stored_names,
    table_layout,
    written_sizes,
)
from streamclf.readers.formats.base import COLUMN_OPTIONS, Format, Part
from streamclf.readers.formats.shelf import Shelf
from streamclf.readers.sources import Source
from streamclf.readers.streams import Stream

_MOST_ROWS = 8192  # read at once
_MOST_TEXTS = 1024  # likewise: long ones may lie together, and writers put so many in one page
_UNKNOWN_TEXT_BYTES = 1 << 16  # assumed where an encoding hides how long texts are
_PAGE_BYTES = 1 << 20  # as most writers make them
_OPEN_BLOCKS = 16  # the room for the pages of all the columns that are being read, in blocks


def _stored(stream: Stream) -> Any:
    if stream.source.is_pipe:
        raise DataError(f"{stream.source.name}: Parquet must be a file, not piped.")
    return stream.content.seekable_file()


def _reader(file: Any, **options: Any) -> Any:
    # With the defaults, Arrow would hold the whole file.
    return pq.ParquetFile(file, pre_buffer=False, buffer_size=_PAGE_BYTES, **options)


def _columns(stream: Stream) -> list[str]:
    with reading_as("Parquet", stream):
        return column_names(_reader(_stored(stream)).schema_arrow)


def _copied_schema(file: Any) -> pa.Schema:
    return copied_schema(file.schema_arrow, file.metadata.num_rows)


def _layout(stream: Stream, file: Any) -> Layout:
    group = file.metadata.row_group(0) if file.num_row_groups else None
    chunks = [group.column(number) for number in range(group.num_columns)] if group else []
    codec = chunks[0].compression.removesuffix("_RAW") if chunks else "SNAPPY"
    return table_layout(
        stream,
        "parquet",
        _copied_schema(file),
        compression=codec.replace("UNCOMPRESSED", "NONE"),
        use_deprecated_int96_timestamps=any(chunk.physical_type == "INT96" for chunk in chunks),
    )


def _without_rows(stream: Stream) -> Originals:
    with reading_as("Parquet", stream):
        file = _reader(_stored(stream))
        return no_rows(_layout(stream, file), _copied_schema(file))


def _first_rows(file: Any) -> list[int]:
    """Of each row group, and then the number of rows."""
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    return offsets_of([group.num_rows for group in groups]).tolist()


def _nominal_byte(row: int, rows: int, source: Source) -> int:
    """Where a row would start if all rows were of one size. Spans are ranges of these."""
    return row * (source.size or 0) // max(rows, 1)


def _cuts(stream: Stream, places: list[int]) -> list[int]:
    """Without those that would leave a span with no row group, and so a thread with no work."""
    if not stream.can_be_cut():
        return []
    with reading_as("Parquet", stream):
        *firsts, rows = _first_rows(_reader(_stored(stream)))
    starts = (_nominal_byte(first, rows, stream.source) for first in firsts)
    spans = {bisect_right(places, start) - 1 for start in starts}
    return [places[span] for span in sorted({0, *spans, len(places) - 1})]


def _open_bytes(chunk: Any) -> int:
    """What Arrow holds to read a column: a page and a dictionary, stored, unpacked and decoded."""
    return 3 * min(chunk.total_uncompressed_size, 2 * _PAGE_BYTES) + (1 << 13)


def _joined(tables: Iterable[pa.Table], room: int) -> Iterator[pa.Table]:
    """Rows are read as if all were the longest, so most batches turn out small."""
    held, size = [], 0
    for table in tables:
        held.append(table)
        size += table.get_total_buffer_size() + 256 * table.num_columns
        if size >= room:
            yield pa.concat_tables(held).combine_chunks()
            held, size = [], 0
    if held:
        yield pa.concat_tables(held).combine_chunks()


class _RowGroups:
    """Reads some columns of a file, in memory that follows the size of a block."""

    def __init__(self, stream: Stream) -> None:
        self._room = stream.request.block_bytes
        stored = _stored(stream)
        self.file = file = _reader(stored)
        self._schema = file.schema_arrow
        self.names = stored_names(stream, self._schema)
        self.layout = _layout(stream, file) if stream.request.copies else None
        wanted = self._schema.names if self.layout else self.names.values()
        # A list is stored as the column of its items, under a longer name.
        self._leaves: dict[str, list[int]] = {name: [] for name in wanted}
        # `file.schema` would tie the footer into a cycle, which stays until garbage is collected.
        leaves = list(ParquetSchema(file.metadata))
        for number, leaf in enumerate(leaves):
            for name in accumulate(leaf.path.split("."), "{}.{}".format):
                self._leaves.get(name, []).append(number)
        texts = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]
        self._coded = _reader(stored, metadata=file.metadata, read_dictionary=texts)

    def _longest_shared(self, number: int, chunk: Any) -> int:
        """Of the texts that are stored once for many rows."""
        if "DELTA_BYTE_ARRAY" in chunk.encodings:
            return _UNKNOWN_TEXT_BYTES
        if not any("DICTIONARY" in encoding for encoding in chunk.encodings):
            return 0
        if chunk.total_uncompressed_size * _MOST_TEXTS < self._room:
            return chunk.total_uncompressed_size
        first = self._coded.iter_batches(1, [number], [chunk.path_in_schema], use_threads=False)
        column = flat(as_table(next(first)))[0].chunk(0)
        while is_list(column.type):
            column = column.values
        if not pa.types.is_dictionary(column.type) or not len(column.dictionary):
            return _UNKNOWN_TEXT_BYTES
        return int(np.max(written_sizes(column.dictionary)))

    def _row_bytes(self, number: int, chunk: Any, rows: int) -> float:
        """That one column takes once it is read. Stored sizes say little where values repeat."""
        size = max(chunk.total_uncompressed_size, 8 * chunk.num_values)
        if chunk.physical_type != "BYTE_ARRAY":
            return size / rows
        # The worst case is rare, so it may take a few blocks.
        worst = chunk.num_values * self._longest_shared(number, chunk) / 4
        return max(size, worst) / rows

    def _tables(self, number: int, names: list[str] | None, rows: int) -> Iterator[pa.Table]:
        tables = map(as_table, self.file.iter_batches(rows, [number], names, use_threads=False))
        return tables if self.layout else map(flat, tables)

    def _in_bands(self, number: int, bands: list[list[str]], rows: int) -> Iterator[pa.Table]:
        """Too many columns to read side by side go through a temporary file, a band at a time."""
        with Shelf() as shelf:
            tables = (self._tables(number, band, rows) for band in bands)
            for pieces in zip(*[list(map(shelf.put, band)) for band in tables], strict=True):
                columns: dict[str, Any] = {}
                for table in (get() for get in pieces):
                    columns.update(zip(table.column_names, table.columns, strict=True))
                if self.layout:
                    yield pa.Table.from_pydict(columns, self._schema)
                else:
                    yield pa.Table.from_arrays(list(columns.values()), list(columns))

    def read(self, number: int) -> Iterator[pa.Table]:
        group = self.file.metadata.row_group(number)
        bands: list[list[str]] = [[]]
        row_bytes, most_rows, band_bytes = 1.0, _MOST_ROWS, 0
        for name, leaves in self._leaves.items():
            if band_bytes > _OPEN_BLOCKS * max(self._room, _PAGE_BYTES // 2):
                bands, band_bytes = [*bands, []], 0
            bands[-1].append(name)
            for chunk in map(group.column, leaves):
                band_bytes += _open_bytes(chunk)
                row_bytes += self._row_bytes(number, chunk, group.num_rows)
                if chunk.physical_type == "BYTE_ARRAY":
                    most_rows = _MOST_TEXTS
        rows = min(max(int(self._room / row_bytes), 1), most_rows)
        if len(bands) > 1:
            return _joined(self._in_bands(number, bands, rows), self._room // 4)
        names = None if self.layout else bands[0]
        return _joined(self._tables(number, names, rows), self._room // 4)


def _read(stream: Stream) -> Iterator[Part]:
    """The row groups that start within the span."""
    source, start, stop = stream.span
    with reading_as("Parquet", stream):
        groups = _RowGroups(stream)
        *_, rows = firsts = _first_rows(groups.file)
        for number, (row, end) in enumerate(pairwise(firsts)):
            byte = _nominal_byte(row, rows, source)
            if row == end or (stop is not None and not start <= byte < stop):
                continue
            for table in groups.read(number):
                consumed = _nominal_byte(len(table), rows, source)
                table = with_stored_index(table, row, rows) if groups.layout else table
                yield from parts_of(stream, table, groups.names, row, consumed, groups.layout)
                row += len(table)


PARQUET = Format(
    "parquet",
    "Parquet",
    read=_read,
    columns=_columns,
    cuts=_cuts,
    without_rows=_without_rows,
    suffixes=(".parquet", ".pq", ".parq"),
    signature=rb"PAR1[\x00-\x1f]",
    options=COLUMN_OPTIONS,
)
