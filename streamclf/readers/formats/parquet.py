"""Parquet, streamed in bounded pieces however large its row groups are."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from streamclf.arrays import offsets_of
from streamclf.errors import DataError
from streamclf.readers.formats.arrow import column_names, part_of, reading_as, stored_names
from streamclf.readers.formats.base import COLUMN_OPTIONS, Format, Part
from streamclf.readers.sources import Source
from streamclf.readers.streams import Stream

_MOST_ROWS = 8192  # read at once: dictionary encoding can hide how large rows really are


def _open(stream: Stream) -> Any:
    import pyarrow.parquet

    if stream.source.is_pipe:
        raise DataError(f"{stream.source.name}: Parquet must be a file, not piped.")
    # With the defaults, Arrow would hold the whole file.
    file = stream.content.seekable_file()
    return pyarrow.parquet.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)


def _columns(stream: Stream) -> list[str]:
    with reading_as("Parquet", stream):
        return column_names(_open(stream).schema_arrow)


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
        *firsts, rows = _first_rows(_open(stream))
    starts = (_nominal_byte(first, rows, stream.source) for first in firsts)
    spans = {bisect_right(places, start) - 1 for start in starts}
    return [places[span] for span in sorted({0, *spans, len(places) - 1})]


def _read(stream: Stream) -> Iterator[Part]:
    """The row groups that start within the span."""
    source, start, stop = stream.span
    with reading_as("Parquet", stream):
        file = _open(stream)
        names = stored_names(stream, file.schema_arrow)
        *firsts, rows = _first_rows(file)
        for number, row in enumerate(firsts):
            group, byte = file.metadata.row_group(number), _nominal_byte(row, rows, source)
            if not group.num_rows or (stop is not None and not start <= byte < stop):
                continue
            fitting = stream.request.block_bytes * group.num_rows // (4 * group.total_byte_size + 1)
            size, stored = min(max(fitting, 1), _MOST_ROWS), list(set(names.values()))
            for batch in file.iter_batches(size, [number], stored, use_threads=False):
                consumed = _nominal_byte(len(batch), rows, source)
                yield part_of(stream, pa.Table.from_batches([batch]), names, row, consumed)
                row += len(batch)


PARQUET = Format(
    "parquet",
    "Parquet",
    read=_read,
    columns=_columns,
    cuts=_cuts,
    suffixes=(".parquet", ".pq", ".parq"),
    signature=rb"PAR1[\x00-\x1f]",
    options=COLUMN_OPTIONS,
)
