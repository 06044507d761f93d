"""Parquet, streamed in bounded pieces however large its row groups are."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa

from streamclf.arrays import offsets_of
from streamclf.errors import DataError
from streamclf.locations import open_for_reading
from streamclf.readers.batch import Request
from streamclf.readers.columns import Cells, find_column
from streamclf.readers.sources import Source
from streamclf.readers.streams import Span

_MOST_ROWS = 8192  # read at once: dictionary encoding can hide how large rows really are


@contextmanager
def _opened(source: Source) -> Iterator[Any]:
    import pyarrow.parquet

    if source.size is None or source.compression:
        raise DataError(
            f"{source.name}: Parquet must be a plain file, not piped or compressed whole."
        )
    with open_for_reading(source.location) as file:
        try:
            # With the defaults, Arrow would hold the whole file.
            yield pyarrow.parquet.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"{source.name}: not readable as Parquet ({error}).") from None


def flattened(table: pa.Table) -> pa.Table:
    """With the fields of structs as columns under dotted names."""
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


def _names(file: Any) -> list[str]:
    names = flattened(pa.Table.from_batches([], file.schema_arrow)).column_names
    return [name for name in names if not name.startswith("__index_level_")]


def column_names(source: Source) -> list[str]:
    with _opened(source) as file:
        return _names(file)


def _first_rows(file: Any) -> list[int]:
    """Of each row group, and then the number of rows."""
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    return offsets_of([group.num_rows for group in groups]).tolist()


def _share(rows: int, all_rows: int, source: Source) -> int:
    """Spans divide the rows as they divide the bytes."""
    return rows * (source.size or 0) // max(all_rows, 1)


def useful_cuts(source: Source, cuts: list[int]) -> list[int]:
    """Without those that would leave a span with no row group, and so a thread with no work."""
    with _opened(source) as file:
        *firsts, rows = _first_rows(file)
    spans = {bisect_right(cuts, _share(first, rows, source)) - 1 for first in firsts}
    return [cuts[span] for span in sorted({0, *spans, len(cuts) - 1})]


def _place(source: Source, first_row: int, row: int) -> str:
    return f"{source.name}, row {first_row + row + 1}"


def read_cells(span: Span, wanted: list[str], request: Request) -> Iterator[tuple[Cells, int, int]]:
    """The row groups that start within the span, as (cells, bytes in memory, bytes consumed)."""
    source, stop = span.source, span.stop or span.source.size or 0
    with _opened(source) as file:
        names = _names(file)
        found = {name: names[find_column(name, names, source.name)] for name in wanted}
        *firsts, rows = _first_rows(file)
        for number, row in enumerate(firsts):
            group = file.metadata.row_group(number)
            if not group.num_rows or not span.start <= _share(row, rows, source) < stop:
                continue
            fitting = request.block_bytes * group.num_rows // (4 * group.total_byte_size + 1)
            size, stored = min(max(fitting, 1), _MOST_ROWS), list(set(found.values()))
            for batch in file.iter_batches(size, [number], stored, use_threads=False):
                table = flattened(pa.Table.from_batches([batch]))
                columns = {name: table[actual].chunk(0) for name, actual in found.items()}
                cells = Cells(columns, len(batch), partial(_place, source, row))
                yield cells, batch.nbytes, _share(len(batch), rows, source)
                row += len(batch)
