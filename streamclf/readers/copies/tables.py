"""The rows of Parquet and Arrow files, which are copied with their schema."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array, to_arrow
from streamclf.readers.copies.originals import Excerpt, Layout, places_of


def rows_of(table: pa.Table, chosen: Array) -> pa.Table:
    try:
        return table.filter(to_arrow(chosen))
    except pa.ArrowNotImplementedError:  # as for string views
        runs = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)
        slices = [table[start:stop] for start, stop in runs.tolist()]
        return pa.concat_tables(slices or [table[:0]]).combine_chunks()


def as_stream(table: pa.Table) -> pa.Buffer:
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def table_fields(table: pa.Table, names: Sequence[str] | None) -> pa.Table:
    """A dotted name reaches into a struct."""
    columns, found = table.columns, table.column_names
    while names and any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
        columns, found = table.columns + columns, table.column_names + found
    places = places_of(names, found)
    return pa.Table.from_arrays([columns[place] for _, place in places], [n for n, _ in places])


@dataclass(frozen=True)
class TableOriginals:
    layout: Layout
    table: pa.Table
    sizes: Array
    has_fixed_fields = True

    @property
    def count(self) -> int:
        return len(self.table)

    def excerpt(self, chosen: Array, *, with_rest: bool = False) -> Excerpt:
        return Excerpt(self.layout, as_stream(rows_of(self.table, chosen)))

    def fields(self, names: Sequence[str] | None) -> pa.Table:
        return table_fields(self.table, names)
