"""Converts lists, arrays, and pandas, Polars and Arrow data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from streamclf.arrays import Inputs, SparseRows, Strings
from streamclf.errors import DataError
from streamclf.readers.batch import is_list
from streamclf.readers.columns import is_text
from streamclf.readers.parquet import flattened


def _is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or value != value


def _spelled(value: Any) -> Any:
    """A value of a column that mixes types, as the text that a file would hold."""
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):
        return [_spelled(item) for item in value]
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return None if _is_missing(value) else str(value).encode("utf-8", "replace").decode()


def to_column(values: Any) -> pa.Array:
    if hasattr(values, "to_arrow"):  # Polars
        values = values.to_arrow()
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        if not isinstance(values, list) and not hasattr(values, "iloc"):
            values = np.asarray(values) if hasattr(values, "__array__") else list(values)
        try:
            values = pa.array(values, from_pandas=True)
        except (pa.ArrowException, UnicodeError, OverflowError):
            values = pa.array([_spelled(value) for value in values])
    if pa.types.is_dictionary(values.type):
        values = pa.chunked_array(getattr(values, "chunks", [values]), values.type)
        values = pa.chunked_array(
            [c.dictionary_decode() for c in values.chunks], values.type.value_type
        )
    if is_text(values.type):
        values = values.cast(pa.large_string())
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def named_columns(data: Any) -> Mapping[str, Any] | None:
    if isinstance(data, list) and data and isinstance(data[0], pa.RecordBatch):
        data = pa.Table.from_batches(data)
    if isinstance(data, list) and data and isinstance(data[0], Mapping):
        names = dict.fromkeys(name for row in data for name in row)
        return {name: [row.get(name) for row in data] for name in names}
    if isinstance(data, pa.Table | pa.RecordBatch):
        table = flattened(pa.table(data))
        return dict(zip(table.column_names, table.columns, strict=True))
    if hasattr(data, "columns"):
        return {str(name): data[name] for name in data.columns}
    return data if isinstance(data, Mapping) and not hasattr(data, "tocsr") else None


def _matrix(data: Any) -> Inputs:
    if hasattr(data, "tocsr") and data.ndim == 2:
        return SparseRows.from_scipy(data)
    try:
        matrix = np.asarray(data)
        matrix = matrix.astype(np.float64) if matrix.dtype.kind in "Ob" else matrix
    except ValueError as error:
        raise DataError(
            f"The data must be texts, or rows of numbers of one length: {error}"
        ) from None
    if matrix.dtype.kind == "c":
        raise DataError("Complex data not supported.")
    if matrix.ndim != 2 or matrix.dtype.kind not in "iuf":
        raise DataError(
            f"Expected texts or a 2-D array of numbers, not {matrix.dtype} of shape {matrix.shape}."
            " Reshape your data to [rows, features]."
        )
    if not matrix.shape[1]:
        raise DataError(f"0 feature(s) (shape={matrix.shape}) while a minimum of 1 is required.")
    return matrix


def to_inputs(data: Any) -> Inputs:
    """Texts or a matrix."""
    if isinstance(data, str | bytes):
        raise DataError("Expected many rows, not one string. Pass [text], or streamclf.read(path).")
    if isinstance(data, list | tuple) and all(type(text) is str for text in data):
        return Strings.of(data)
    is_one_column = isinstance(data, np.ndarray) and data.shape[1:] == (1,)
    if is_one_column and len(data) and isinstance(data[0, 0], str):
        data = data[:, 0]
    if getattr(data, "ndim", 1) != 1 or hasattr(data, "tocsr"):
        return _matrix(data)
    if isinstance(data, list | tuple) and np.ndim(data[0]):
        return _matrix(data)
    column = to_column(data) if hasattr(data, "__iter__") else None
    if column is not None and (is_text(column.type) or column.null_count == len(column)):
        return Strings.from_arrow(column)
    return _matrix(column.to_pylist() if column is not None and is_list(column.type) else data)


def to_labels(labels: Any) -> pa.Array:
    if getattr(labels, "ndim", 1) == 2:
        if labels.shape[1] != 1:
            raise DataError("y must have one label, or one list of labels, for each row.")
        labels = np.asarray(labels)[:, 0]
    return to_column(labels)


def label_type(column: pa.Array) -> str:
    values = column.flatten() if is_list(column.type) else column
    if pa.types.is_floating(values.type):
        numbers = values.drop_null().to_numpy()
        if np.isinf(numbers).any() or (numbers % 1 > 0).any():
            raise DataError(
                "Unknown label type: continuous. Labels name classes; use text or integers."
            )
    elif not (pa.types.is_integer(values.type) or pa.types.is_boolean(values.type)):
        return "str"
    return np.dtype(values.type.to_pandas_dtype()).name
