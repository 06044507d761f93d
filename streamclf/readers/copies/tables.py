"""The rows of Parquet and Arrow files, which are copied with their schema."""

import json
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


def with_stored_index(table: pa.Table, first_row: int, rows_in_file: int) -> pa.Table:
    """pandas notes a RangeIndex as a start and a step, which would not fit some of the rows.

    So one that has a name becomes a column, as any other index is.
    """
    metadata = table.schema.metadata or {}
    if b'"range"' not in metadata.get(b"pandas", b""):
        return table
    notes = json.loads(metadata[b"pandas"])
    index = next(iter(notes.get("index_columns", ())), None)
    if not isinstance(index, dict) or index["name"] is None:
        return table
    whole = range(index["start"], index["stop"], index["step"])
    if len(whole) != rows_in_file:  # the note is of a larger frame, and pandas ignores it
        return table
    own, name = whole[first_row : first_row + len(table)], index["name"]
    field = "__index_level_0__" if str(name) in table.column_names else str(name)
    types = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    notes["index_columns"] = [field]
    notes["columns"].append({"name": name, "field_name": field, **types})
    table = table.append_column(field, to_arrow(np.arange(own.start, own.stop, own.step)))
    return table.replace_schema_metadata(metadata | {b"pandas": json.dumps(notes)})


def described(schema: pa.Schema) -> list[str]:
    """For `Layout.columns`."""
    return [f"{field.name!r} ({field.type})" for field in schema]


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
