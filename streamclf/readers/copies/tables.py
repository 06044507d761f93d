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


def named_range(schema: pa.Schema) -> range | None:
    """The values of a pandas RangeIndex that has a name. They are noted, and not stored."""
    if b'"range"' not in (schema.metadata or {}).get(b"pandas", b""):
        return None
    index = next(iter(schema.pandas_metadata.get("index_columns", ())), None)
    if not isinstance(index, dict) or index["name"] is None:
        return None
    return range(index["start"], index["stop"], index["step"])


def with_stored_index(table: pa.Table, first_row: int, rows_in_file: int | None) -> pa.Table:
    """A `named_range` would not fit some of the rows, so it becomes a column like any index.

    `rows_in_file` is None if they cannot be counted beforehand.
    """
    whole = named_range(table.schema)
    if whole is None or rows_in_file not in (None, len(whole)):  # pandas ignores such a note too
        return table
    metadata, notes = table.schema.metadata, table.schema.pandas_metadata
    values = whole.start + whole.step * np.arange(first_row, first_row + len(table))
    name = notes["index_columns"][0]["name"]
    field = "__index_level_0__" if str(name) in table.column_names else str(name)
    types = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    notes["index_columns"] = [field]
    notes["columns"].append({"name": name, "field_name": field, **types})
    table = table.append_column(field, to_arrow(values))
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
