"""The rows of data in memory, as their own container holds them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array, Strings
from streamclf.errors import DataError
from streamclf.readers.conversion import named_columns, to_column
from streamclf.readers.copies.json_values import json_fields
from streamclf.readers.copies.originals import picked
from streamclf.readers.copies.tables import rows_of, table_fields


def _for_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def _stretch(values: Any, rows: slice | int) -> Any:
    return getattr(values, "iloc", values)[rows]


def _named_index(data: Any, rows: slice) -> dict[str, pa.Array]:
    """A pandas index with a name is a field like any other."""
    if not hasattr(data, "iloc"):
        return {}
    index = data.index[rows]
    return {
        str(name): to_column(index.get_level_values(level).to_series())
        for level, name in enumerate(index.names)
        if name is not None
    }


@dataclass(frozen=True)
class MemoryOriginals:
    data: Any
    start: int
    stop: int
    has_fixed_fields = False

    @property
    def count(self) -> int:
        return self.stop - self.start

    def fields(self, names: Sequence[str] | None) -> pa.Table:
        data, rows = self.data, slice(self.start, self.stop)
        if isinstance(data, list | tuple) and isinstance(data[0], pa.RecordBatch):
            data = pa.Table.from_batches(data)
        if isinstance(data, pa.Table | pa.RecordBatch):
            return table_fields(pa.table(data)[rows], names)
        if isinstance(data, list | tuple) and isinstance(data[0], Mapping):
            texts = (json.dumps(dict(r), ensure_ascii=False, default=_for_json) for r in data[rows])
            return json_fields(Strings.of(texts).to_arrow(), names)
        if (columns := named_columns(data)) is not None:
            own = {name: to_column(_stretch(column, rows)) for name, column in columns.items()}
            return table_fields(picked(_named_index(data, rows) | own, None), names)
        is_text = not self.count or isinstance(_stretch(data, 0), str | None)
        if getattr(data, "ndim", 1) > 1 or not is_text:
            raise DataError("A matrix has no named columns to copy. Pass a table.")
        return picked(_named_index(data, rows) | {"text": to_column(_stretch(data, rows))}, names)


def chosen_rows(data: Any, chosen: Array) -> Any:
    """In a container like `data`."""
    if isinstance(data, list | tuple) and data and isinstance(data[0], pa.RecordBatch):
        data = pa.Table.from_batches(data)
    if isinstance(data, pa.Table | pa.RecordBatch | pa.Array | pa.ChunkedArray):
        return rows_of(data, chosen) if isinstance(data, pa.Table) else data.filter(chosen)
    if hasattr(data, "tocsr"):
        return data.tocsr()[chosen]
    if hasattr(data, "iloc") or isinstance(data, np.ndarray):
        return data[chosen]
    if isinstance(data, Mapping):
        return {name: chosen_rows(column, chosen) for name, column in data.items()}
    return data.filter(chosen) if hasattr(data, "to_arrow") else list(compress(data, chosen))
