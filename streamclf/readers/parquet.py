"""Parquet, streamed in bounded pieces however large its row groups are."""

from collections.abc import Iterator
from contextlib import contextmanager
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


def _place(source: Source, first_row: int) -> Any:
    return lambda row: f"{source.name}, row {first_row + row + 1}"


def read_cells(span: Span, wanted: list[str], request: Request) -> Iterator[tuple[Cells, int, int]]:
    """The row groups that start within the span, as (cells, bytes in memory, bytes consumed)."""
    source, size = span.source, span.source.size or 0
    with _opened(source) as file:
        names = _names(file)
        found = {name: names[find_column(name, names, source.name)] for name in wanted}
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
        starts = offsets_of([group.num_rows for group in groups]).tolist()
        for number, group in enumerate(groups):
            row = starts[number]
            # Spans divide the rows as they divide the bytes.
            if not group.num_rows or not span.start <= row * size // starts[-1] < (
                span.stop or size
            ):
                continue
            fitting = request.block_bytes * group.num_rows // (4 * group.total_byte_size + 1)
            batches = file.iter_batches(
                min(max(fitting, 1), _MOST_ROWS),
                [number],
                list(set(found.values())),
                use_threads=False,
            )
            for batch in batches:
                table = flattened(pa.Table.from_batches([batch]))
                columns = {name: table[actual].chunk(0) for name, actual in found.items()}
                cells = Cells(columns, len(batch), _place(source, row))
                yield cells, batch.nbytes, len(batch) * size // starts[-1]
                row += len(batch)
